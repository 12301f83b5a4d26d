/* The loops over rows that a plain move spends its time in. Any length and alignment will do. */
#include <math.h>
#include <string.h>

#ifdef __x86_64__
#define LANES 4
/* Define `name` to call `name##_loop` as built for AVX2 and FMA, if the processor has them. */
#define DISPATCHED(type, name, parameters, ...)                                        \
    __attribute__((target("avx2,fma"))) static type name##_avx2 parameters {           \
        return name##_loop(__VA_ARGS__);                                               \
    }                                                                                  \
    static type name parameters {                                                      \
        int is_able = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); \
        return is_able ? name##_avx2(__VA_ARGS__) : name##_loop(__VA_ARGS__);          \
    }
#else
#define LANES 2
#define DISPATCHED(type, name, parameters, ...) \
    static type name parameters { return name##_loop(__VA_ARGS__); }
#endif
#include "../projection/vector_math.h"

/* Run `step` with `i` at each vector from `start` to `end`. Past the end, LOAD gives zeros. */
#define EACH_VECTOR(start, end, step)                               \
    {                                                               \
        int i = start, width = LANES;                               \
        for (; i + LANES <= (end); i += LANES) { step; }            \
        if ((width = (end) - i)) { step; }                          \
    }
#define LOAD(array) load((array) + i, width)
#define STORE(array, value) store((array) + i, width, value)
#define RUN 256 /* terms whose product is found before its logarithm */

INLINE vec load(const double *from, int width) {
    vec x = {0};
    if (width == LANES) memcpy(&x, from, sizeof x);
    else UNROLLED for (int lane = 0; lane < LANES; lane++) x[lane] = lane < width ? from[lane] : 0;
    return x;
}

INLINE void store(double *to, int width, vec x) {
    if (width == LANES) memcpy(to, &x, sizeof x);
    else UNROLLED for (int lane = 0; lane < LANES; lane++) if (lane < width) to[lane] = x[lane];
}

INLINE double product_of(vec x) {
    double product = x[0];
    for (int lane = 1; lane < LANES; lane++) product *= x[lane];
    return product;
}

INLINE void set_moved_loop(
    int n, double *x, double a, double *u, double b, double *v, double *out
) {
    EACH_VECTOR(0, n, STORE(out, LOAD(x) + a * LOAD(u) + b * LOAD(v)))
}
DISPATCHED(void, set_moved,
           (int n, double *x, double a, double *u, double b, double *v, double *out),
           n, x, a, u, b, v, out)

INLINE void set_exp_loop(int n, double *x, double *shift, double *out) {
    EACH_VECTOR(0, n, STORE(out, vec_exp(at_most(LOAD(x) + LOAD(shift), 700))))
}
DISPATCHED(void, set_exp, (int n, double *x, double *shift, double *out), n, x, shift, out)

INLINE double sum_squares_loop(int n, double *weight, double *y, double *x, double *shift) {
    vec sum = {0};
    EACH_VECTOR(0, n, vec gap = LOAD(y) - LOAD(shift) - LOAD(x); sum += LOAD(weight) * gap * gap)
    return total(sum);
}
DISPATCHED(double, sum_squares, (int n, double *weight, double *y, double *x, double *shift),
           n, weight, y, x, shift)

INLINE double sum_weighted_loop(int n, double *weight, double *x, double *y, double *squares) {
    vec own[2] = {{0}}, sum[2] = {{0}}; /* two sets hide the latency of an addition */
    int whole = n - n % (2 * LANES);
    for (int first = 0; first < whole; first += 2 * LANES)
        UNROLLED for (int set = 0; set < 2; set++) {
            int i = first + set * LANES, width = LANES;
            vec weighted = LOAD(weight) * LOAD(x);
            own[set] += weighted * LOAD(x), sum[set] += weighted * LOAD(y);
        }
    EACH_VECTOR(whole, n, vec weighted = LOAD(weight) * LOAD(x);
                own[0] += weighted * LOAD(x); sum[0] += weighted * LOAD(y))
    *squares = total(own[0] + own[1]);
    return total(sum[0] + sum[1]);
}
DISPATCHED(double, sum_weighted, (int n, double *weight, double *x, double *y, double *squares),
           n, weight, x, y, squares)

INLINE double sum_logistic_loop(
    int n, double *events, double *trials, int are_ones, double *x, double *shift
) {
    vec sum = {0};
    double logs = 0;
    for (int start = 0; start < n; start += RUN) {
        vec running = splat(1);
        EACH_VECTOR(start, n < start + RUN ? n : start + RUN,
            vec eta = LOAD(x) + LOAD(shift); vec size = (vec)((bits)eta & ~SIGN_BIT);
            vec odds = vec_exp(-size); vec mass = LOAD(trials);
            sum += size * choose((bits)(eta < 0), LOAD(events), mass - LOAD(events));
            if (are_ones) running *= 1 + mass * odds;
            else sum += mass * log1p_of_fraction(odds))
        logs += log(product_of(running));
    }
    return -total(sum) - logs;
}
DISPATCHED(double, sum_logistic,
           (int n, double *events, double *trials, int are_ones, double *x, double *shift),
           n, events, trials, are_ones, x, shift)

typedef double doubled __attribute__((vector_size(16 * LANES), aligned(8), may_alias));
#define DOUBLED(array) (*(doubled *)((array) + first))

INLINE double sum_rough_logistic_loop(int n, double *events, double *x, double *shift) {
    flags lane;
    double sum = 0;
    UNROLLED for (int k = 0; k < FLOAT_LANES; k++) lane[k] = k;
    for (int start = 0; start < n; start += RUN) {
        floats zero = {0}, wrong = zero, running = 1 + zero;
        for (int i = start; i < n && i < start + RUN; i += FLOAT_LANES) {
            /* The last vector overlaps the one before it, whose rows it leaves out. */
            int first = i + FLOAT_LANES <= n ? i : n - FLOAT_LANES;
            flags is_new = lane >= i - first;
            floats against = __builtin_convertvector(
                (DOUBLED(x) + DOUBLED(shift)) * (1 - 2 * DOUBLED(events)), floats);
            floats size = (floats)((flags)against & INT32_MAX);
            wrong += (floats)(is_new & (flags)(size + against));
            running *= 1 + (floats)(is_new & (flags)floats_exp(-size));
        }
        double product = 1;
        UNROLLED for (int k = 0; k < FLOAT_LANES; k++) sum += wrong[k] / 2, product *= running[k];
        sum += log(product);
    }
    return -sum;
}
DISPATCHED(double, sum_rough_logistic, (int n, double *events, double *x, double *shift),
           n, events, x, shift)

INLINE double sum_log1p_loop(int n, double times, double *x) {
    double sum = 0;
    for (int start = 0; start < n && times != 0; start += RUN) {
        int end = n < start + RUN ? n : start + RUN;
        vec running = splat(1);
        EACH_VECTOR(start, end, running *= 1 + times * LOAD(x))
        if (product_of(running) < INFINITY) sum += log(product_of(running));
        else for (int i = start; i < end; i++) sum += log1p(times * x[i]);
    }
    return sum;
}
DISPATCHED(double, sum_log1p, (int n, double times, double *x), n, times, x)
