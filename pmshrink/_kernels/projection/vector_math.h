/* exp and log on vectors of LANES doubles, to about 2 ulp. The C library's don't vectorize. */
#include <stdint.h>

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
typedef float floats __attribute__((vector_size(8 * LANES)));
typedef int32_t flags __attribute__((vector_size(8 * LANES)));

#define FLOAT_LANES (2 * LANES)
#define FLOATS_AT(array, i) (*(floats *)((array) + (i)))
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#define AT(array, i) (*(vec *)((array) + (i)))
#define SIGN_BIT 0x8000000000000000ULL

/* Cover `count` vectors by tiles of nearly equal heights, as a short one is slow. Calls
 * tile(height) with a constant, while `a` is the tile's first vector. */
#define TALLEST 6
#define IN_TILES(count, tile)                                                            \
    for (int a = 0, height, left = ((count) + TALLEST - 1) / TALLEST; left; a += height) \
        switch (height = ((int)(count) - a) / left--) {                                  \
        case 1: tile(1); break;                                                          \
        case 2: tile(2); break;                                                          \
        case 3: tile(3); break;                                                          \
        case 4: tile(4); break;                                                          \
        case 5: tile(5); break;                                                          \
        case 6: tile(6); break;                                                          \
        }

/* ln 2 in two parts; the first times an exponent is exact. */
static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;

INLINE vec splat(double x) { return x - (vec){0}; }

INLINE vec choose(bits mask, vec yes, vec no) {
    return (vec)((mask & (bits)yes) | (~mask & (bits)no));
}

INLINE floats choose_floats(flags mask, floats yes, floats no) {
    return (floats)((mask & (flags)yes) | (~mask & (flags)no));
}

/* Both let a NaN through. */
INLINE vec at_least(vec x, double low) { return choose((bits)(x < low), splat(low), x); }
INLINE vec at_most(vec x, double high) { return choose((bits)(x > high), splat(high), x); }

INLINE double total(vec x) {
    double sum = x[0];
    for (int lane = 1; lane < LANES; lane++) sum += x[lane];
    return sum;
}

/* For x up to 700. Stops at exp(-500), as subnormal products would be slow. */
INLINE vec vec_exp(vec x) {
    const double round_to_integer = 0x1.8p52;
    x = at_least(x, -500);
    vec shifted = x * 0x1.71547652b82fep0 + round_to_integer;
    vec exponent = shifted - round_to_integer;
    vec r = x - exponent * LN2_HIGH - exponent * LN2_LOW, r2 = r * r, r4 = r2 * r2;
    /* Taylor's series, in three short chains that the processor overlaps. */
    vec low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
    vec middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
    vec high = (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600);
    vec series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return series * (vec)(((bits)shifted + 1023) << 52);
}

/* In single precision. It stops at exp(-40) and exp(40), so that squares stay in range. */
INLINE floats floats_exp(floats x) {
    const floats limit = 40 - (floats){0};
    x = choose_floats(x < -limit, -limit, choose_floats(x > limit, limit, x));
    floats shifted = x * 0x1.715476p0f + 0x1.8p23f, exponent = shifted - 0x1.8p23f;
    floats r = x - exponent * 0x1.62e4p-1f - exponent * 0x1.7f7d1cp-20f, r2 = r * r;
    floats low = 1.f / 2 + r * (1.f / 6), high = 1.f / 24 + r * (1.f / 120) + r2 * (1.f / 720);
    floats power = (floats)((((flags)shifted + 127) & 255) << 23);
    return (1 + (r + r2 * (low + r2 * high))) * power;
}

/* log((1 + s) / (1 - s)), for |s| up to 0.172. */
INLINE vec twice_atanh(vec s) {
    vec z = s * s, z2 = z * z, z4 = z2 * z2;
    vec low = (2. / 3 + z * (2. / 5)) + z2 * (2. / 7 + z * (2. / 9));
    vec high = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17));
    return s * (2 + z * (low + z4 * (high + z4 * (2. / 19))));
}

/* Finite at 0, so x * vec_log(x) is 0 there. */
INLINE vec vec_log(vec x) {
    const uint64_t root_half = 0x3fe6a09e667f3bcdULL, one = 0x3ff0000000000000ULL;
    bits moved = (bits)x + (one - root_half);
    vec exponent = (vec)((moved >> 52) | 0x4330000000000000ULL) - (0x1p52 + 1023);
    vec mantissa = (vec)((moved & 0x000fffffffffffffULL) + root_half);
    vec rest = twice_atanh((mantissa - 1) / (mantissa + 1));
    return exponent * LN2_HIGH + (rest + exponent * LN2_LOW);
}

/* log(1 + x) for x in [0, 1], with full relative accuracy near 0. */
INLINE vec log1p_of_fraction(vec x) {
    bits halve = (bits)(x > 0.41421356237309503);
    vec one = (vec)(halve & (bits)splat(1));
    return one * (LN2_HIGH + LN2_LOW) + twice_atanh((x - one) / (x + 2 + one));
}
