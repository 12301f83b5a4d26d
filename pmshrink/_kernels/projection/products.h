/* Products of a few long vectors. At these sizes BLAS spends its time on packing. */

/* So many rows of a whole basis stay in the cache, and a processor reads ahead in so many vectors. */
enum { CACHED_ROWS = 1024, STREAMS = 12 };

INLINE void combine_few(ptrdiff_t n, ptrdiff_t stride, const double *basis, ptrdiff_t count,
                        const double *coefficients, const double *offset, double *eta) {
    enum { WIDTH = ROW_MULTIPLE / LANES };
    for (ptrdiff_t i = 0; i < n; i += ROW_MULTIPLE) {
        vec sum[WIDTH];
        UNROLLED for (int w = 0; w < WIDTH; w++) sum[w] = AT(offset, i + w * LANES);
        for (ptrdiff_t a = 0; a < count; a++) {
            UNROLLED for (int w = 0; w < WIDTH; w++)
                sum[w] += coefficients[a] * AT(basis, a * stride + i + w * LANES);
        }
        UNROLLED for (int w = 0; w < WIDTH; w++) AT(eta, i + w * LANES) = sum[w];
    }
}

static void combine(ptrdiff_t n, ptrdiff_t stride, const double *basis, ptrdiff_t count,
                    const double *coefficients, const double *offset, double *eta) {
    _Alignas(64) double sums[CACHED_ROWS]; /* as `eta` may be one of the vectors */
    for (ptrdiff_t i = 0; i < n; i += CACHED_ROWS) {
        const ptrdiff_t rows = n - i < CACHED_ROWS ? n - i : CACHED_ROWS;
        const double *from = offset + i;
        ptrdiff_t a = 0;
        for (; n > CACHED_ROWS && count - a > STREAMS; a += STREAMS, from = sums)
            combine_few(rows, stride, basis + a * stride + i, STREAMS, coefficients + a, from, sums);
        combine_few(rows, stride, basis + a * stride + i, count - a, coefficients + a, from, eta + i);
    }
}

static void weigh(ptrdiff_t n, ptrdiff_t stride, const double *vectors, ptrdiff_t count,
                  const double *weights, double *out) {
    for (ptrdiff_t a = 0; a < count * stride; a += stride)
        for (ptrdiff_t i = 0; i < n; i += ROW_MULTIPLE) {
            UNROLLED for (int w = 0; w < ROW_MULTIPLE; w += LANES)
                AT(out, a + i + w) = AT(vectors, a + i + w) * AT(weights, i + w);
        }
}

static void squares(ptrdiff_t n, ptrdiff_t stride, const double *vectors, ptrdiff_t count,
                    const double *weights, double *out) {
    enum { WIDTH = ROW_MULTIPLE / LANES };
    /* Backwards, as the last vectors are still in the cache after `cross`. */
    for (ptrdiff_t a = count - 1; a >= 0; a--) {
        vec sum[WIDTH] = {{0}};
        for (ptrdiff_t i = 0; i < n; i += ROW_MULTIPLE) {
            UNROLLED for (int w = 0; w < WIDTH; w++) {
                vec x = AT(vectors, a * stride + i + w * LANES);
                sum[w] += x * AT(weights, i + w * LANES) * x;
            }
        }
        UNROLLED for (int w = 1; w < WIDTH; w++) sum[0] += sum[w];
        out[a] = total(sum[0]);
    }
}

/* A tile of dot products whose sums stay in registers. Its constants are known once inlined. */
INLINE void tile(ptrdiff_t n, ptrdiff_t stride, const double *left, const int height,
                 const double *right, const int width, const int weighted, const double *weights,
                 int adds, double *out, ptrdiff_t out_stride) {
    /* A thin tile has too few sums to hide the latency of an addition, so it keeps two sets. */
    const int sets = height * width <= 4 ? 2 : 1;
    vec sum[2][3][4] = {{{{0}}}};
    for (ptrdiff_t first = 0; first < n; first += sets * LANES) {
        UNROLLED for (int s = 0; s < sets; s++) {
            ptrdiff_t i = first + s * LANES;
            vec held[3];
            UNROLLED for (int a = 0; a < height; a++)
                held[a] = weighted ? AT(left, a * stride + i) * AT(weights, i)
                                   : AT(left, a * stride + i);
            UNROLLED for (int b = 0; b < width; b++) {
                vec passing = AT(right, b * stride + i);
                UNROLLED for (int a = 0; a < height; a++) sum[s][a][b] += held[a] * passing;
            }
        }
    }
    UNROLLED for (int a = 0; a < height; a++) {
        UNROLLED for (int b = 0; b < width; b++)
            out[a * out_stride + b] = (adds ? out[a * out_stride + b] : 0)
                + total(sets == 2 ? sum[0][a][b] + sum[1][a][b] : sum[0][a][b]);
    }
}

/* With `is_gram` the products are weighted, and tiles above the diagonal are skipped. */
INLINE void tiles_in(ptrdiff_t n, ptrdiff_t stride, const double *left, ptrdiff_t left_count,
                     const double *right, ptrdiff_t right_count, const int is_gram,
                     const double *weights, int adds, double *out) {
    for (ptrdiff_t b = 0; b < right_count; b += 4)
        for (ptrdiff_t a = is_gram ? b : 0; a < left_count; a += 3) {
            int height = left_count - a < 3 ? left_count - a : 3;
            int width = right_count - b < 4 ? right_count - b : 4;
            if (is_gram && a + height - b < width) width = a + height - b;
#define TILE(h, w)                                                                     \
    case 4 * h + w:                                                                    \
        tile(n, stride, left + a * stride, h, right + b * stride, w, is_gram, weights, \
             adds, out + a * right_count + b, right_count);                            \
        break;
            switch (4 * height + width) {
                TILE(1, 1) TILE(1, 2) TILE(1, 3) TILE(1, 4)
                TILE(2, 1) TILE(2, 2) TILE(2, 3) TILE(2, 4)
                TILE(3, 1) TILE(3, 2) TILE(3, 3) TILE(3, 4)
            }
        }
}

/* The same, a block of rows at a time, as each vector is in many tiles. */
INLINE void tiles(ptrdiff_t n, ptrdiff_t stride, const double *left, ptrdiff_t left_count,
                  const double *right, ptrdiff_t right_count, const int is_gram,
                  const double *weights, double *out) {
    ptrdiff_t i = 0;
    do tiles_in(n - i < CACHED_ROWS ? n - i : CACHED_ROWS, stride, left + i, left_count, right + i,
                right_count, is_gram, is_gram ? weights + i : NULL, i > 0, out);
    while ((i += CACHED_ROWS) < n);
}

static void cross(ptrdiff_t n, ptrdiff_t stride, const double *left, ptrdiff_t left_count,
                  const double *right, ptrdiff_t right_count, double *out) {
    tiles(n, stride, left, left_count, right, right_count, 0, NULL, out);
}

static void gram(ptrdiff_t n, ptrdiff_t stride, const double *vectors, ptrdiff_t count,
                 const double *weights, double *out) {
    tiles(n, stride, vectors, count, vectors, count, 1, weights, out);
}

static void dots(ptrdiff_t n, ptrdiff_t stride, const double *vectors, ptrdiff_t count,
                 const double *other, double *out) {
    tiles(n, stride, other, 1, vectors, count, 0, NULL, out);
}
