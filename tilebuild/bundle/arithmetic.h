/* The operations of bundle/expressions.py, for the C extension and for `tilebuild export`.
 * Each takes and gives 64-bit words. The word of a float has the bits of a double. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __FAST_MATH__
#error "Compile this file without -ffast-math: it must round as Python does."
#endif

/* It stands for a result that has no value. As an integer it is too large to be one, and as a
 * double it is a signalling NaN, which no arithmetic gives. */
#define TB_UNDEFINED INT64_C(0x7FF4DEADBEEF0001)
#define TB_LARGEST (INT64_C(1) << 62)
#define TB_HELPER static inline __attribute__((unused))

TB_HELPER double tb_real(int64_t word) {
    double value;
    return memcpy(&value, &word, sizeof word), value;
}

TB_HELPER int64_t tb_word(double value) {
    volatile double stored = value; /* so that no product is fused with a sum */
    int64_t word;
    return value = stored, memcpy(&word, &value, sizeof word), word;
}

TB_HELPER int64_t tb_checked(int64_t value) {
    return value < -TB_LARGEST || value > TB_LARGEST ? TB_UNDEFINED : value;
}

TB_HELPER int64_t tb_product(int64_t a, int64_t b) {
    return __builtin_mul_overflow(a, b, &a) ? TB_UNDEFINED : tb_checked(a);
}

TB_HELPER int64_t tb_quotient(int64_t a, int64_t b) { return a / b - (a % b && (a < 0) != (b < 0)); }

TB_HELPER int64_t tb_whole(double x) { return fabs(x) <= 0x1p62 ? (int64_t)x : TB_UNDEFINED; }

TB_HELPER int64_t tb_if_finite(double x, double y, double result) {
    return isfinite(x) && isfinite(y) && isfinite(result) ? tb_word(result) : TB_UNDEFINED;
}

/* To the nearest float with this many binary digits, and this range of exponents. */
TB_HELPER int64_t tb_rounded(double value, int digits, int least, int most) {
    int exponent;
    if (!isfinite(value)) return tb_word(value);
    frexp(value, &exponent);
    int unit = (exponent > least ? exponent : least) - digits;
    double result = ldexp(nearbyint(ldexp(value, -unit)), unit);
    return tb_word(fabs(result) < ldexp(1, most) ? result : copysign(INFINITY, value));
}

TB_HELPER int64_t tb_float_bits(double value) {
    float narrow = (float)value;
    uint32_t bits;
    return memcpy(&bits, &narrow, sizeof bits), bits;
}

/* The operands are a and b as integers, and x and y as floats. */
#define TB_BINARY(X)                                                                     \
    X(tb_add, __builtin_add_overflow(a, b, &a) ? TB_UNDEFINED : tb_checked(a))           \
    X(tb_sub, __builtin_sub_overflow(a, b, &a) ? TB_UNDEFINED : tb_checked(a))           \
    X(tb_mul, tb_product(a, b))                                                          \
    X(tb_floordiv, b ? tb_checked(tb_quotient(a, b)) : TB_UNDEFINED)                     \
    X(tb_cdiv, b ? tb_checked(-tb_quotient(-a, b)) : TB_UNDEFINED)                       \
    X(tb_mod, b ? tb_checked(a % b + (a % b && (a < 0) != (b < 0) ? b : 0)) : TB_UNDEFINED) \
    X(tb_min, tb_checked(b < a ? b : a))                                                 \
    X(tb_max, tb_checked(b > a ? b : a))                                                 \
    X(tb_and, tb_checked(a & b))                                                         \
    X(tb_or, tb_checked(a | b))                                                          \
    X(tb_xor, tb_checked(a ^ b))                                                         \
    X(tb_lshift, b < 0 || b > 62 ? TB_UNDEFINED : tb_product(a, INT64_C(1) << b))        \
    X(tb_rshift, b < 0 || b > 62 ? TB_UNDEFINED : tb_checked(a >> b))                    \
    X(tb_lt, a < b)                                                                      \
    X(tb_le, a <= b)                                                                     \
    X(tb_eq, a == b)                                                                     \
    X(tb_fadd, tb_word(x + y))                                                           \
    X(tb_fsub, tb_word(x - y))                                                           \
    X(tb_fmul, tb_word(x * y))                                                           \
    X(tb_fdiv, y == 0 ? TB_UNDEFINED : tb_word(x / y))                                   \
    X(tb_fmin, y < x ? b : a)                                                            \
    X(tb_fmax, y > x ? b : a)                                                            \
    X(tb_flt, x < y)                                                                     \
    X(tb_fle, x <= y)                                                                    \
    X(tb_feq, x == y)                                                                    \
    X(tb_fpow, tb_if_finite(x, y, pow(x, y)))

#define TB_UNARY(X)                                                                      \
    X(tb_float, -(INT64_C(1) << 53) <= a && a <= INT64_C(1) << 53 ? tb_word((double)a) : TB_UNDEFINED) \
    X(tb_fabs, tb_word(fabs(x)))                                                         \
    X(tb_fsqrt, tb_if_finite(x, x, sqrt(x)))                                             \
    X(tb_fexp, tb_if_finite(x, x, exp(x)))                                               \
    X(tb_flog, tb_if_finite(x, x, log(x)))                                               \
    X(tb_flog2, tb_if_finite(x, x, log2(x)))                                             \
    X(tb_ffloor, tb_whole(floor(x)))                                                     \
    X(tb_fceil, tb_whole(ceil(x)))                                                       \
    X(tb_ftrunc, tb_whole(x))                                                            \
    X(tb_fround32, tb_word((double)(float)x))                                            \
    X(tb_fround16, tb_rounded(x, 11, -13, 16))                                           \
    X(tb_froundbf16, tb_rounded(x, 8, -125, 128))                                        \
    X(tb_fbits32, tb_float_bits(x))

#define TB_DEFINE_BINARY(name, result)                                                   \
    TB_HELPER int64_t name(int64_t a, int64_t b) {                                       \
        __attribute__((unused)) const double x = tb_real(a), y = tb_real(b);             \
        return a == TB_UNDEFINED || b == TB_UNDEFINED ? TB_UNDEFINED : (result);         \
    }
#define TB_DEFINE_UNARY(name, result)                                                    \
    TB_HELPER int64_t name(int64_t a) {                                                  \
        __attribute__((unused)) const double x = tb_real(a);                             \
        return a == TB_UNDEFINED ? TB_UNDEFINED : (result);                              \
    }
TB_BINARY(TB_DEFINE_BINARY)
TB_UNARY(TB_DEFINE_UNARY)

TB_HELPER int tb_within(int64_t value, int64_t low, int64_t high) {
    return value != TB_UNDEFINED && low <= value && value <= high;
}
