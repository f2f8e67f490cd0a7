/* From an array's description to the facts about it. What no kernel can address is refused. */
#include "native.h"

#define LARGEST ((Word)1 << 56)

RARE static int too_large(const Call *call) {
    return refuse(call, PyExc_OverflowError, "has extents or strides past any address space");
}

/* Whether each axis, from the smallest stride up, steps over all that the ones before it span.
 * That proves the elements distinct. Interleaved axes, which only as_strided makes, fail it. */
static INLINED bool is_nested(const Word *shape, const Word *strides, int rank) {
    for (int i = 0; i < rank; i++) {
        if (shape[i] == 1) continue;
        Word below = 0;
        for (int j = 0; j < rank; j++)
            if (j != i && shape[j] > 1 && strides[j] <= strides[i])
                below += (shape[j] - 1) * strides[j];
        if (strides[i] <= below) return false;
    }
    return true;
}

static int check_device(Call *call, const View *view) {
    if (view->device == ANY_DEVICE || view->device == call->device) return 0;
    if (call->device != ANY_DEVICE)
        return refuse(call, PyExc_ValueError, "is on GPU %d, but '%S' is on GPU %d", view->device,
                      PyTuple_GetItem(call->table->names, call->device_position), call->device);
    call->device = view->device;
    call->device_position = call->position;
    return 0;
}

/* Writes 1 + 2 * rank words to `facts`, for the key at `key_index`, and as many to `out`. */
static INLINED int describe(Call *call, const View *view, int rank, Word *facts, size_t key_index,
                            Words *out) {
    const Word size = item_size(view->dtype);
    if (size < 1 || size > 8 || size & (size - 1))
        return refuse(call, PyExc_TypeError, "has a dtype that cuTile cannot take");
    if (check_device(call, view)) return -1;

    size_t start = out->size;
    Word *words = words_add(out, 1 + 2 * rank);
    if (!words) return -1;
    Word *shape = words + 1, *strides = shape + rank;
    words[0] = view->address;

    bool empty = false;
    Word compact = 1, largest = 0, span = 0;
    for (int i = rank - 1; i >= 0; i--) {
        Word extent = shape[i] = view->shape[i];
        if (extent < 0) return refuse(call, PyExc_ValueError, "has a negative extent");
        if (extent > LARGEST) return too_large(call);
        empty |= !extent;
        strides[i] = view->strides ? view->strides[i] : compact;
        if (!view->strides && __builtin_mul_overflow(compact, extent, &compact))
            return too_large(call);
    }
    for (int i = 0; i < rank; i++) {
        Word extent = shape[i], stride = strides[i], reach;
        if (extent > largest) largest = extent;
        facts[1 + i] = (is_watched(call, extent) ? extent << 4 | KNOWN : 0) |
                       (extent * size & 15 ? 0 : OF_16_BYTES) | (extent & 15 ? 0 : OF_16_ELEMENTS);
        if ((empty || extent == 1) && !call->table->reads_strides) {
            Word *free = words_add(&call->free, 3);
            if (!free) return -1;
            free[0] = out == &call->lists;
            free[1] = start + 1 + rank + i;
            free[2] = key_index + 1 + rank + i;
            facts[1 + rank + i] = FREE;
            continue;
        }
        if (stride < 0)
            return refuse(call, PyExc_ValueError, "has a stride that is %s on axis %d; pass a copy",
                          stride == FRACTIONAL_STRIDE ? "no whole element" : "negative", i);
        if (__builtin_mul_overflow(empty ? 0 : extent - 1, stride, &reach) || reach > LARGEST ||
            stride > LARGEST)
            return too_large(call);
        span += reach;
        if (stride > largest) largest = stride;
        facts[1 + rank + i] = (stride == 1 || is_watched(call, stride) ? stride << 4 | KNOWN : 0) |
                              (stride * size & 15 ? 0 : OF_16_BYTES);
    }
    if (span > LARGEST) return too_large(call);
    if (!empty && !view->address)
        return refuse(call, PyExc_ValueError, "has elements but no memory");
    if (view->address & (size - 1))
        return refuse(call, PyExc_ValueError, "starts in the middle of an element; pass a copy");

    facts[0] = rank << 8 | (Word)view->dtype << 32 | (view->address & 15 ? 0 : BASE_16) |
               (empty || is_nested(shape, strides, rank) ? DISTINCT : 0) | (empty ? 0 : OCCUPIED) |
               (largest <= INT32_MAX ? FITS_INT32 : 0) | (span <= INT32_MAX ? SPAN_INT32 : 0);
    return 0;
}

static INLINED int add_first(Call *call, const View *view, int rank, enum Tag tag, Words *out) {
    size_t key_index = call->key.size;
    Word *facts = words_add(&call->key, 1 + 2 * rank);
    if (!facts || describe(call, view, rank, facts, key_index, out)) return -1;
    facts[0] |= tag;
    return 0;
}

int add_array(Call *call, const View *view) {
    /* The common ranks get code of their own, without loops. */
    if (view->rank == 1) return add_first(call, view, 1, TAG_ARRAY, &call->values);
    if (view->rank == 2) return add_first(call, view, 2, TAG_ARRAY, &call->values);
    return add_first(call, view, view->rank, TAG_ARRAY, &call->values);
}

/* The key of a list, which starts at `key_index`, keeps the facts that hold for every item. */
int add_list_item(Call *call, const View *view, size_t key_index) {
    if (call->key.size == key_index)
        return add_first(call, view, view->rank, TAG_LIST, &call->lists);
    Word facts[1 + 2 * MAX_RANK], *common = call->key.data + key_index;
    if ((common[0] >> 8 & 0xff) != view->rank || (uint64_t)common[0] >> 32 != view->dtype)
        return refuse(call, PyExc_TypeError, "holds arrays that differ in dtype or rank");
    if (describe(call, view, view->rank, facts, key_index, &call->lists)) return -1;
    common[0] &= facts[0] | TAG_LIST;
    for (int i = 1; i <= 2 * view->rank; i++) {
        if (common[i] == FREE) common[i] = facts[i];
        else if (facts[i] != FREE && facts[i] != common[i])
            common[i] &= facts[i] & (OF_16_BYTES | OF_16_ELEMENTS);
    }
    return 0;
}

/* A fit above zero is a divisor of the stride; any other is minus the stride's fixed value. */
void refit_free_strides(Call *call, const Entry *entry) {
    for (size_t i = 0; i < call->free.size; i += 3) {
        const Word *free = call->free.data + i, fit = entry->words[entry->key_size + free[2]];
        Word *stride = (free[0] ? call->lists.data : call->values.data) + free[1];
        if (fit <= 0) *stride = -fit;
        else if (*stride <= 0 || *stride > INT32_MAX || *stride % fit) *stride = fit;
    }
}
