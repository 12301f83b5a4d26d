/* The screen's products with every column, in single precision; see `screen` in loops.h. */
/* Adds the squared products of `height` vectors with 2 * FLOAT_LANES columns of a panel: those of
 * the first `split` vectors to `gain`, and the others' to `explained`. */
INLINE void panel_tile(ptrdiff_t n, ptrdiff_t stride, const float *vectors, const int height,
                       ptrdiff_t split, const float *panel, float *gain, float *explained) {
    const int sets = height <= 2 ? 2 : 1; /* as in `tile` */
    floats sum[2][TALLEST][2] = {{{{0}}}};
    for (ptrdiff_t first = 0; first < n; first += sets) {
        UNROLLED for (int s = 0; s < sets; s++) {
            ptrdiff_t i = first + s;
            floats x[2] = {FLOATS_AT(panel, i * PANEL), FLOATS_AT(panel, i * PANEL + FLOAT_LANES)};
            UNROLLED for (int a = 0; a < height; a++) {
                UNROLLED for (int b = 0; b < 2; b++) sum[s][a][b] += vectors[a * stride + i] * x[b];
            }
        }
    }
    UNROLLED for (int a = 0; a < height; a++) {
        UNROLLED for (int b = 0; b < 2; b++) {
            floats product = sets == 2 ? sum[0][a][b] + sum[1][a][b] : sum[0][a][b];
            FLOATS_AT(a < split ? gain : explained, b * FLOAT_LANES) += product * product;
        }
    }
}

INLINE void panel_squares(ptrdiff_t n, const float *weights, const float *panel, float *out) {
    floats sum[2][2] = {{{0}}};
    for (ptrdiff_t first = 0; first < n; first += 2) {
        UNROLLED for (int s = 0; s < 2; s++) {
            UNROLLED for (int b = 0; b < 2; b++) {
                floats x = FLOATS_AT(panel, (first + s) * PANEL + b * FLOAT_LANES);
                sum[s][b] += weights[first + s] * x * x;
            }
        }
    }
    UNROLLED for (int b = 0; b < 2; b++) FLOATS_AT(out, b * FLOAT_LANES) = sum[0][b] + sum[1][b];
}

static void screen(ptrdiff_t n, ptrdiff_t stride, const float *vectors, ptrdiff_t count,
                   ptrdiff_t split, const float *weights, const float *panels, ptrdiff_t columns,
                   float *gain, float *explained, float *squares) {
    for (ptrdiff_t j = 0; j < columns; j += 2 * FLOAT_LANES) {
        const float *panel = panels + j / PANEL * PANEL * n + j % PANEL;
#define PANEL_TILE(h) \
    panel_tile(n, stride, vectors + a * stride, h, split - a, panel, gain + j, explained + j)
        IN_TILES(count, PANEL_TILE)
        if (weights) panel_squares(n, weights, panel, squares + j);
    }
}

static void to_floats(ptrdiff_t n, const double *vector, double factor, float *out) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec x = AT(vector, i) * factor;
        /* Tiny values become 0, as subnormal products would be slow. */
        x = choose((bits)((vec)((bits)x & ~SIGN_BIT) < 1e-25), splat(0), x);
        UNROLLED for (int lane = 0; lane < LANES; lane++) out[i + lane] = x[lane];
    }
}
