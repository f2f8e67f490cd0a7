/* Runs an entry's program: arithmetic on a call's numbers, and tests of the results.
 *
 * bundle/expressions.py defines the operations, and runtime/programs.py writes the programs.
 */
#include "native.h"

#include <math.h>

/* It stands for a result that has no value. As an integer it is too large to be one, and as a
 * double it is a signalling NaN, which no arithmetic gives. */
#define UNDEFINED ((Word)0x7FF4DEADBEEF0001)
#define LARGEST ((Word)1 << 62)

/* `literal` gives a. `inside` and `outside` test the value at index a against b and c, and end the
 * program if they fail. `constant` adds the value at index a to the call's hash of its lifted
 * constants. The others compute with the values at the indices a and b. */
#define STEPS(X)                                                                                  \
    X(literal) X(inside) X(outside) X(add) X(sub) X(mul) X(floordiv) X(cdiv) X(mod) X(min) X(max) \
    X(and) X(or) X(xor) X(lshift) X(rshift) X(lt) X(le) X(eq) X(float) X(fadd) X(fsub) X(fmul)    \
    X(fdiv) X(fmin) X(fmax) X(fabs) X(flt) X(fle) X(feq) X(fpow) X(fsqrt) X(fexp) X(flog)         \
    X(flog2) X(ffloor) X(fceil) X(ftrunc) X(fround32) X(fround16) X(froundbf16) X(fbits32)    \
    X(constant)
#define ENUMERATE(name) STEP_##name,
#define SPELL(name) #name " "
enum { STEPS(ENUMERATE) };
const char STEP_NAMES[] = STEPS(SPELL);

static inline double as_double(Word word) {
    double value;
    return memcpy(&value, &word, sizeof word), value;
}

static inline Word as_word(double value) {
    Word word;
    return memcpy(&word, &value, sizeof word), word;
}

static inline Word checked(__int128 value) {
    return value < -LARGEST || value > LARGEST ? UNDEFINED : (Word)value;
}

static inline Word floor_divide(Word a, Word b) { return a / b - (a % b && (a < 0) != (b < 0)); }

static Word whole(double value) { return fabs(value) <= LARGEST ? (Word)value : UNDEFINED; }

static Word if_finite(double x, double y, double result) {
    return isfinite(x) && isfinite(y) && isfinite(result) ? as_word(result) : UNDEFINED;
}

/* To the nearest float with this many binary digits, and this range of exponents. */
static double rounded(double value, int digits, int least, int most) {
    int exponent;
    if (!isfinite(value)) return value;
    frexp(value, &exponent);
    int unit = (exponent > least ? exponent : least) - digits;
    double result = ldexp(nearbyint(ldexp(value, -unit)), unit);
    return fabs(result) < ldexp(1, most) ? result : copysign(INFINITY, value);
}

static inline Word compute(Word operation, Word a, Word b) {
    double x = as_double(a), y = as_double(b);
    switch (operation) {
    case STEP_add: return checked((__int128)a + b);
    case STEP_sub: return checked((__int128)a - b);
    case STEP_mul: return checked((__int128)a * b);
    case STEP_floordiv: return b ? floor_divide(a, b) : UNDEFINED;
    case STEP_cdiv: return b ? -floor_divide(-a, b) : UNDEFINED;
    case STEP_mod: return b ? a % b + (a % b && (a < 0) != (b < 0) ? b : 0) : UNDEFINED;
    case STEP_min: return b < a ? b : a;
    case STEP_max: return b > a ? b : a;
    case STEP_and: return checked(a & b);
    case STEP_or: return checked(a | b);
    case STEP_xor: return checked(a ^ b);
    case STEP_lshift: return b < 0 || b > 62 ? UNDEFINED : checked((__int128)a * ((Word)1 << b));
    case STEP_rshift: return b < 0 || b > 62 ? UNDEFINED : a >> b;
    case STEP_lt: return a < b;
    case STEP_le: return a <= b;
    case STEP_eq: return a == b;
    case STEP_float: return llabs(a) <= (Word)1 << 53 ? as_word(a) : UNDEFINED;
    case STEP_fadd: return as_word(x + y);
    case STEP_fsub: return as_word(x - y);
    case STEP_fmul: return as_word(x * y);
    case STEP_fdiv: return y == 0 ? UNDEFINED : as_word(x / y);
    case STEP_fmin: return y < x ? b : a;
    case STEP_fmax: return y > x ? b : a;
    case STEP_fabs: return as_word(fabs(x));
    case STEP_flt: return x < y;
    case STEP_fle: return x <= y;
    case STEP_feq: return x == y;
    case STEP_fpow: return if_finite(x, y, pow(x, y));
    case STEP_fsqrt: return if_finite(x, x, sqrt(x));
    case STEP_fexp: return if_finite(x, x, exp(x));
    case STEP_flog: return if_finite(x, x, log(x));
    case STEP_flog2: return if_finite(x, x, log2(x));
    case STEP_ffloor: return whole(floor(x));
    case STEP_fceil: return whole(ceil(x));
    case STEP_ftrunc: return whole(x);
    case STEP_fround32: return as_word((float)x);
    case STEP_fround16: return as_word(rounded(x, 11, -13, 16));
    case STEP_froundbf16: return as_word(rounded(x, 8, -125, 128));
    case STEP_fbits32: {
        float narrow = (float)x;
        Word bits = 0;
        return memcpy(&bits, &narrow, sizeof narrow), bits;
    }
    }
    return UNDEFINED;
}

/* Step i leaves its result at index values->size + i. The size itself does not change. */
bool program_passes(const Step *steps, size_t count, Call *call) {
    Words *values = &call->values;
    Word *results = words_add(values, count), *all = values->data;
    if (!results) return PyErr_Clear(), false;
    values->size -= count;
    for (size_t i = 0; i < count; i++) {
        Step step = steps[i];
        if (step.operation == STEP_literal) {
            results[i] = step.a;
        } else if (step.operation == STEP_constant) {
            call->constants = mix(call->constants | 1, all[step.a]);
        } else if (step.operation == STEP_inside || step.operation == STEP_outside) {
            Word value = all[step.a];
            bool is_inside = value != UNDEFINED && step.b <= value && value <= step.c;
            if (is_inside != (step.operation == STEP_inside)) return false;
        } else {
            Word a = all[step.a], b = all[step.b];
            results[i] = a == UNDEFINED || b == UNDEFINED ? UNDEFINED : compute(step.operation, a, b);
        }
    }
    return true;
}
