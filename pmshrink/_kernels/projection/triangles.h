/* Cholesky factors of small matrices, stored by rows. See `cholesky` in loops.h. */

typedef double unaligned_vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
#define NEAR(array, i) (*(const unaligned_vec *)((array) + (i)))

INLINE double short_dot(const double *a, const double *b, ptrdiff_t count) {
    vec sum = splat(0);
    double rest = 0;
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES) sum += NEAR(a, i) * NEAR(b, i);
    for (; i < count; i++) rest += a[i] * b[i];
    return total(sum) + rest;
}

static void cholesky(double *matrix, ptrdiff_t size, const double *least) {
    enum { HEIGHT = 4 };
    for (ptrdiff_t b = 0; b < size; b++) {
        double *row = matrix + b * size;
        const double pivot = row[b] - short_dot(row, row, b);
        const double inverse = row[b] = pivot > least[b] ? 1 / sqrt(pivot) : 0;
        ptrdiff_t a = b + 1;
        /* Several rows at a time, so that their sums overlap. */
        for (; a + HEIGHT <= size; a += HEIGHT) {
            double *below = matrix + a * size;
            vec sum[HEIGHT] = {{0}};
            ptrdiff_t i = 0;
            for (; i + LANES <= b; i += LANES) {
                UNROLLED for (int h = 0; h < HEIGHT; h++)
                    sum[h] += NEAR(below, h * size + i) * NEAR(row, i);
            }
            UNROLLED for (int h = 0; h < HEIGHT; h++) {
                double entry = below[h * size + b] - total(sum[h]);
                for (ptrdiff_t j = i; j < b; j++) entry -= below[h * size + j] * row[j];
                below[h * size + b] = entry * inverse;
            }
        }
        for (; a < size; a++) {
            double *below = matrix + a * size;
            below[b] = (below[b] - short_dot(below, row, b)) * inverse;
        }
    }
}

static void solve_lower(const double *factor, ptrdiff_t size, double *x) {
    for (ptrdiff_t a = 0; a < size; a++)
        x[a] = (x[a] - short_dot(factor + a * size, x, a)) * factor[a * size + a];
}

static void solve_upper(const double *factor, ptrdiff_t size, double *x) {
    for (ptrdiff_t a = size - 1; a >= 0; a--) {
        const double solved = x[a] *= factor[a * size + a];
        for (ptrdiff_t b = 0; b < a; b++) x[b] -= factor[a * size + b] * solved;
    }
}
