/* Newton's method in single precision, with a target in each lane; see `Batch` in loops.h. */
#include <math.h>
#include <string.h>

enum { CHUNK_ROWS = 128 }; /* so many rows' vectors stay in the first-level cache */

/* The Hessian is found again when eta has moved this far in root mean square, or when the squared
 * step shrinks by less than SLOW. */
static const float STALE = 0.1f, SLOW = 0.05f;
/* Below this share of the Hessian's mean diagonal, a pivot has too few right digits. */
static const float LEAST_PIVOT = 1e-4f;
static const float NOISE = 1e-9f; /* a squared step that may be rounding alone */

INLINE int any(flags mask) {
    int found = 0;
    for (int lane = 0; lane < FLOAT_LANES; lane++) found |= mask[lane];
    return found;
}

INLINE floats roots(floats x) {
    for (int lane = 0; lane < FLOAT_LANES; lane++) x[lane] = sqrtf(x[lane]);
    return x;
}

/* out[w * out_stride + a] += vectors[a] . lanes[w], for a < height and w < width. */
INLINE void lane_tile(ptrdiff_t n, ptrdiff_t stride, const float *vectors, const int height,
                      floats lanes[][CHUNK_ROWS], const int width, floats *out,
                      ptrdiff_t out_stride) {
    const int sets = height * width <= 6 ? 2 : 1; /* as in `tile` */
    floats sum[2][TALLEST][2] = {{{{0}}}};
    for (ptrdiff_t first = 0; first < n; first += sets) {
        UNROLLED for (int s = 0; s < sets; s++) {
            UNROLLED for (int a = 0; a < height; a++) {
                UNROLLED for (int w = 0; w < width; w++)
                    sum[s][a][w] += vectors[a * stride + first + s] * lanes[w][first + s];
            }
        }
    }
    UNROLLED for (int a = 0; a < height; a++) {
        UNROLLED for (int w = 0; w < width; w++)
            out[w * out_stride + a] += sets == 2 ? sum[0][a][w] + sum[1][a][w] : sum[0][a][w];
    }
}

INLINE void lane_dots(ptrdiff_t n, ptrdiff_t stride, const float *vectors, ptrdiff_t count,
                      floats lanes[][CHUNK_ROWS], const int width, floats *out,
                      ptrdiff_t out_stride) {
#define LANE_TILE(h) lane_tile(n, stride, vectors + a * stride, h, lanes, width, out + a, out_stride)
    IN_TILES(count, LANE_TILE)
}

/* The gradient at `beta`; and with `hessian`, its lower triangle. */
static void lane_derivatives(const Batch *batch, floats *gradient, floats *hessian) {
    const ptrdiff_t size = batch->size, stride = batch->stride;
    const floats *beta = (const floats *)batch->beta;
    floats weighted[2][CHUNK_ROWS], curvature[CHUNK_ROWS], *slope = weighted[0];
    memset(gradient, 0, size * sizeof(floats));
    if (hessian) memset(hessian, 0, size * size * sizeof(floats));
    for (ptrdiff_t first = 0; first < batch->n; first += CHUNK_ROWS) {
        const ptrdiff_t n = batch->n - first < CHUNK_ROWS ? batch->n - first : CHUNK_ROWS;
        const float *basis = batch->basis + first;
        for (ptrdiff_t i = 0; i < n; i += 8) {
            floats eta[8];
            UNROLLED for (int r = 0; r < 8; r++)
                eta[r] = batch->offset[first + i + r] - (floats){0};
            for (ptrdiff_t a = 0; a < size; a++) {
                UNROLLED for (int r = 0; r < 8; r++) eta[r] += basis[a * stride + i + r] * beta[a];
            }
            UNROLLED for (int r = 0; r < 8; r++) slope[i + r] = eta[r];
        }
        batch->derivatives(n, batch->share + first, batch->mu + first * FLOAT_LANES,
                           batch->dispersion, (float *)slope, (float *)curvature);
        lane_dots(n, stride, basis, size, weighted, 1, gradient, 0);
        if (!hessian) continue;
        /* Two rows at a time, after the first if their number is odd. */
        for (ptrdiff_t i = 0; size % 2 && i < n; i++)
            hessian[0] += curvature[i] * (basis[i] * basis[i]);
        for (ptrdiff_t a = size % 2; a < size; a += 2) {
            for (ptrdiff_t i = 0; i < n; i++) {
                weighted[0][i] = curvature[i] * basis[a * stride + i];
                weighted[1][i] = curvature[i] * basis[(a + 1) * stride + i];
            }
            lane_dots(n, stride, basis, a + 2, weighted, 2, hessian + a * size, size);
        }
    }
}

/* Add a ridge to what `lane_derivatives` found. */
static void lane_ridge(const Batch *batch, floats *gradient, floats *hessian) {
    const floats *beta = (const floats *)batch->beta;
    for (ptrdiff_t a = 0; a < batch->size; a++)
        for (ptrdiff_t b = 0; b < batch->size; b++) {
            const float entry = batch->ridge[a * batch->size + b];
            gradient[a] -= entry * beta[b];
            if (hessian) hessian[a * batch->size + b] += entry;
        }
}

/* Row `a` of a forward substitution. */
INLINE floats lane_substitute(const floats *row, const floats *x, ptrdiff_t a) {
    floats even = x[a], odd = {0};
    for (ptrdiff_t b = 0; b + 1 < a; b += 2) even -= row[b] * x[b], odd -= row[b + 1] * x[b + 1];
    return a % 2 ? even + odd - row[a - 1] * x[a - 1] : even + odd;
}

/* As `cholesky` in triangles.h. Returns the lanes whose pivots are all sound. */
static flags lane_cholesky(floats *matrix, ptrdiff_t size, floats *scale) {
    flags sound = ~(flags){0};
    *scale = (floats){0};
    for (ptrdiff_t a = 0; a < size; a++) *scale += matrix[a * size + a] / (float)size;
    for (ptrdiff_t b = 0; b < size; b++) {
        floats *row = matrix + b * size, pivot = lane_substitute(row, row, b);
        sound &= pivot > LEAST_PIVOT * *scale;
        row[b] = choose_floats(sound, 1 / roots(choose_floats(sound, pivot, *scale)), (floats){0});
        for (ptrdiff_t a = b + 1; a < size; a++)
            matrix[a * size + b] = lane_substitute(row, matrix + a * size, b) * row[b];
    }
    return sound;
}

static void approach(const Batch *batch, double tolerance, int max_iterations) {
    const ptrdiff_t size = batch->size;
    floats *beta = (floats *)batch->beta, *step = (floats *)batch->step;
    floats *taken = step + size, *factor = (floats *)batch->factor;
    floats drift = {0}, last_gain = INFINITY - drift, last_length = last_gain;
    flags moving = ~(flags){0}, sound = moving, stale = moving;
    for (int iteration = 0; iteration < max_iterations && any(moving); iteration++) {
        const int fresh = any(stale & moving);
        lane_derivatives(batch, step, fresh ? factor : NULL);
        if (batch->ridge) lane_ridge(batch, step, fresh ? factor : NULL);
        if (fresh) {
            sound &= lane_cholesky(factor, size, (floats *)batch->scale);
            memcpy(batch->anchor, beta, size * sizeof(floats));
            drift = (floats){0};
        }
        floats gain = {0}, length = {0};
        for (ptrdiff_t a = 0; a < size; a++) {
            step[a] = lane_substitute(factor + a * size, step, a) * factor[a * size + a];
            gain += step[a] * step[a];
        }
        for (ptrdiff_t a = size - 1; a >= 0; a--) {
            step[a] *= factor[a * size + a];
            length += step[a] * step[a];
            for (ptrdiff_t b = 0; b < a; b++) step[b] -= factor[a * size + b] * step[a];
        }
        /* A lane with more left to gain than before has overshot, and takes back half its step. */
        flags gains = gain < last_gain;
        sound &= gains | (last_gain < INFINITY);
        moving &= sound & (gains | ~(length < NOISE));
        for (ptrdiff_t a = 0; a < size; a++) {
            taken[a] = choose_floats(gains, step[a], taken[a] / 2);
            beta[a] += choose_floats(moving, choose_floats(gains, step[a], -taken[a]), (floats){0});
        }
        drift += roots(length);
        /* The next step will be shorter than this one by about the drift. */
        moving &= (length * drift * drift > (float)tolerance) & (length > (float)tolerance);
        stale = ~gains | (drift > STALE) | (length > SLOW * last_length);
        last_gain = choose_floats(gains, gain, last_gain), last_length = length;
    }
    for (int lane = 0; lane < FLOAT_LANES; lane++) batch->sound[lane] = sound[lane] != 0;
}
