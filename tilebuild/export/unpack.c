/* ---- Unpacks the start of a block, which is a raw LZMA stream with lc = 0, lp = 4, pb = 4. ---- */

typedef struct {
    uint16_t is_long, is_longer, few[16][8], more[16][8], most[256];
} tb_lengths;

/* For each kind of bit, how likely a 0 is, in 2048ths. */
typedef struct {
    uint16_t is_match[12][16], is_repeat[12], is_older[3][12], is_whole[12][16];
    uint16_t slots[4][64], middle[128], low[16], literals[16][0x300];
    tb_lengths lengths[2];
} tb_odds;

typedef struct {
    const char *const *pieces;
    size_t at, size;
    uint32_t range, code;
} tb_stream;

static void tb_shift(tb_stream *s) {
    unsigned char next = s->at < s->size ? (unsigned char)s->pieces[s->at / TB_PIECE][s->at % TB_PIECE] : 0;
    s->at++, s->range <<= 8, s->code = s->code << 8 | next;
}

static unsigned tb_bit(tb_stream *s, uint16_t *odds) {
    uint32_t bound = (s->range >> 11) * *odds;
    unsigned bit = s->code >= bound;
    if (bit) s->code -= bound, s->range -= bound, *odds = (uint16_t)(*odds - (*odds >> 5));
    else s->range = bound, *odds = (uint16_t)(*odds + ((2048 - *odds) >> 5));
    if (s->range >> 24 == 0) tb_shift(s);
    return bit;
}

/* A number whose bits each have odds that depend on the bits before. */
static uint32_t tb_number(tb_stream *s, uint16_t *odds, unsigned bits, bool lowest_first) {
    uint32_t path = 1, turned = 0;
    for (unsigned i = 0; i < bits; i++) path = path << 1 | tb_bit(s, odds + path), turned |= (path & 1) << i;
    return lowest_first ? turned : path - (1u << bits);
}

static uint32_t tb_length(tb_stream *s, tb_lengths *odds, size_t place) {
    if (!tb_bit(s, &odds->is_long)) return 2 + tb_number(s, odds->few[place], 3, false);
    if (!tb_bit(s, &odds->is_longer)) return 10 + tb_number(s, odds->more[place], 3, false);
    return 18 + tb_number(s, odds->most, 8, false);
}

static uint32_t tb_distance(tb_stream *s, tb_odds *odds, uint32_t length) {
    uint32_t slot = tb_number(s, odds->slots[length < 5 ? length - 2 : 3], 6, false);
    if (slot < 4) return slot;
    uint32_t bits = slot / 2 - 1, distance = (2 | (slot & 1)) << bits;
    if (slot < 14) return distance + tb_number(s, odds->middle + distance - slot, bits, true);
    while (bits-- > 4) { /* these have even odds */
        if (s->code >= (s->range >>= 1)) s->code -= s->range, distance += 1u << bits;
        if (s->range >> 24 == 0) tb_shift(s);
    }
    return distance + tb_number(s, odds->low, 4, true);
}

/* After a match, the byte that would have come next guides the odds until one bit differs. */
static char tb_literal(tb_stream *s, uint16_t *odds, bool is_guided, unsigned guide) {
    unsigned path = 1;
    for (; path < 256; guide <<= 1) {
        unsigned expected = guide >> 7 & 1, bit = tb_bit(s, odds + path + (is_guided ? 256 << expected : 0));
        path = path << 1 | bit, is_guided &= bit == expected;
    }
    return (char)(path & 255);
}

static bool tb_unpack(const char *const *pieces, size_t size, char *out, size_t wanted) {
    tb_stream s = {pieces, 0, size, 0, 0};
    union { tb_odds named; uint16_t all[sizeof(tb_odds) / 2]; } both;
    tb_odds *odds = &both.named;
    uint32_t back[4] = {0, 0, 0, 0}, state = 0; /* the last distances, and the last kinds of item */
    for (size_t i = 0; i < sizeof both.all / 2; i++) both.all[i] = 1024;
    for (int i = 0; i < 5; i++) tb_shift(&s);
    s.range = UINT32_MAX;
    for (size_t at = 0; at < wanted;) {
        size_t place = at % 16;
        uint32_t length = 1, distance, age = 0;
        if (!tb_bit(&s, &odds->is_match[state][place])) {
            out[at] = tb_literal(&s, odds->literals[place], state >= 7, state >= 7 ? (unsigned char)out[at - back[0] - 1] : 0);
            at++, state = state < 4 ? 0 : state < 10 ? state - 3 : state - 6;
            continue;
        }
        if (tb_bit(&s, &odds->is_repeat[state])) {
            while (age < 3 && tb_bit(&s, &odds->is_older[age][state])) age++;
            if (age || tb_bit(&s, &odds->is_whole[state][place])) length = tb_length(&s, &odds->lengths[1], place);
            distance = back[age], state = state >= 7 ? 11 : length == 1 ? 9 : 8;
        } else {
            length = tb_length(&s, &odds->lengths[0], place);
            distance = tb_distance(&s, odds, length), age = 3, state = state >= 7 ? 10 : 7;
        }
        for (; age; age--) back[age] = back[age - 1];
        if ((back[0] = distance) >= at) return false;
        for (; length && at < wanted; length--, at++) out[at] = out[at - distance - 1];
    }
    return true;
}

