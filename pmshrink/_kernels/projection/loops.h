/* The inner loops of _proj.pyx, compiled once for each instruction set.
 *
 * Every loop runs along the data's rows. Arrays are aligned to 64 bytes and padded with zeros
 * to `n`, a multiple of ROW_MULTIPLE; the vectors of a matrix lie `stride` apart. */
#ifndef PMSHRINK_LOOPS_H
#define PMSHRINK_LOOPS_H

#include <stddef.h>

#define ROW_MULTIPLE 16
#define PANEL 16
#define NEGLIGIBLE 1e-150 /* added to a sum that must not be 0 */
/* The first of a stratum's intervals that lies in one of its periods. */
#define FIRST_IN(period, target) ((period) * (target)->intervals / (target)->periods)
#define SERIES_TERMS 10

/* One target: the means to get close to. */
typedef struct {
    ptrdiff_t n;
    double *mu;
    const double *share; /* row weights that sum to 1 */
    int equal_shares;    /* whether they are all the same, but for the padding */
    double dispersion;
    ptrdiff_t levels; /* of grades or classes; `mu` then has a vector for each */
    /* For hazards, as in layout.pxi; other likelihoods have no intervals. */
    ptrdiff_t intervals, periods, strata, stride;
    /* Each row's stratum; and for each stratum, the ends of aligned rows that hold all its own. */
    const double *stratum;
    const ptrdiff_t *spans;
    double *exposure, *events;
    const double *zeros;
    /* Left by the loss: share * exp(eta); the best hazards; and for each stratum's periods, the fitted
     * events times its `period_scale`. As the baseline follows eta, it takes the outer products of those
     * vectors out of the rows' curvature. */
    double *risk, *own_risk, *baseline, *absorbed, *period_scale;
} Target;

/* One draw's hazards of one or more causes, whose targets lie `width` apart. */
typedef struct {
    ptrdiff_t count, width;
    double *risks;     /* a vector of exp(eta) for each cause */
    double *baselines; /* causes x strata x intervals: the cumulative hazard over the interval */
    double *times;     /* for each interval, the three vectors of selection/exposure.py */
} Causes;

/* As a `loss` writes them, but in single precision, for rows x lanes. `slope` begins as eta. */
typedef void (*Derivatives)(ptrdiff_t n, const float *shares, const float *mu,
                            const float *dispersion, float *slope, float *curvature);

/* Several targets in single precision, one in each lane of a vector. Here n is a multiple of 8. */
typedef struct {
    ptrdiff_t n, stride, size;
    Derivatives derivatives;
    float *basis, *offset, *share;
    const double *ridge; /* NULL, or a ridge's precision, which is `size` x `size` */
    /* The rest have lanes as their last axis. */
    float *mu, *dispersion, *beta;
    float *step; /* scratch space for twice `size` */
    /* The last Hessian: its factor, the mean of its diagonal, and the coefficients it was at. */
    float *factor, *scale, *anchor;
    float *sound; /* 0 where `beta` and the Hessian are not to be used */
} Batch;

typedef struct {
    /* The expected negative log density at `eta`, up to a constant. Writes each row's slope of
     * the log density and its curvature, both times the row's share. With `fisher` the
     * curvature is the IRLS weight, else the exact one. */
    double (*loss)(const Target *, const double *eta, int fisher, double *slope, double *curvature);
    /* The least value of `loss`; KL is the difference. */
    double (*saturated_loss)(const Target *);
    /* The inverse link, in place. */
    void (*mean)(ptrdiff_t n, double *eta);
    Derivatives derivatives; /* NULL where there is no fit in single precision */
} Likelihood;

typedef struct {
    const char *name;
    Likelihood normal, logistic, poisson, negative_binomial, gamma, hazards, levels;
    /* One cutpoint's part of the loss of grades. It adds to `slope` and `curvature`, writes its
     * `own` curvature, and puts the totals of its slope and its curvature in `sums`. */
    double (*cut_loss)(const Target *, ptrdiff_t cut, double at, const double *eta, double *slope,
                       double *curvature, double *own, double *sums);
    /* `cut_loss` without the loss, and wrong at extreme values. Cut 0 turns `eta` into odds. */
    void (*cut_derivatives)(const Target *, ptrdiff_t cut, double at, double *eta, double *slope,
                            double *curvature, double *own, double *sums);
    /* The loss of classes. Each array has a vector for each class. `eta` becomes their chances,
     * and its last vector is not read. A curvature is that of one class against the rest. */
    double (*softmax_loss)(const Target *, double *eta, double *slopes, double *curvatures);
    /* `softmax_loss` without the loss or the last class's derivatives; wrong at extreme values. */
    void (*softmax_derivatives)(const Target *, double *eta, double *slopes, double *curvatures);
    /* Factor the lower triangle in place, keeping reciprocals on the diagonal. A column whose
     * pivot is not above `least` gets reciprocal 0, and so drops out of solves. No alignment. */
    void (*cholesky)(double *matrix, ptrdiff_t size, const double *least);
    void (*solve_lower)(const double *factor, ptrdiff_t size, double *x);
    void (*solve_upper)(const double *factor, ptrdiff_t size, double *x);
    /* Fill in a draw's target. For each interval, `uncensored` has SERIES_TERMS coefficients and
     * `cells` + 2 points: see selection/censoring.py. `alive` is scratch space. */
    void (*follow_up)(const Target *, const double *eta, const double *log_baseline,
                      const double *uncensored, ptrdiff_t cells, double *alive);
    /* The same with entry, strata or several causes, but for the saturated loss. */
    void (*follow_causes)(const Target *, const Causes *);
    /* eta = offset + coefficients' basis */
    void (*combine)(ptrdiff_t n, ptrdiff_t stride, const double *basis, ptrdiff_t count,
                    const double *coefficients, const double *offset, double *eta);
    /* out[a] = weights * vectors[a] */
    void (*weigh)(ptrdiff_t n, ptrdiff_t stride, const double *vectors, ptrdiff_t count,
                  const double *weights, double *out);
    /* out[a] = vectors[a] . other */
    void (*dots)(ptrdiff_t n, ptrdiff_t stride, const double *vectors, ptrdiff_t count,
                 const double *other, double *out);
    /* out[a] = (weights * vectors[a]) . vectors[a] */
    void (*squares)(ptrdiff_t n, ptrdiff_t stride, const double *vectors, ptrdiff_t count,
                    const double *weights, double *out);
    /* out[a * right_count + b] = left[a] . right[b] */
    void (*cross)(ptrdiff_t n, ptrdiff_t stride, const double *left, ptrdiff_t left_count,
                  const double *right, ptrdiff_t right_count, double *out);
    /* out[a * count + b] = (weights * vectors[a]) . vectors[b], at least where b <= a */
    void (*gram)(ptrdiff_t n, ptrdiff_t stride, const double *vectors, ptrdiff_t count,
                 const double *weights, double *out);
    /* out = factor * vector */
    void (*to_floats)(ptrdiff_t n, const double *vector, double factor, float *out);
    /* For each column x: adds (vectors[a] . x)^2 to `gain` for a < split, and to `explained` for
     * the other vectors; and with `weights`, sets squares = (weights * x) . x. The columns come in
     * panels, each a matrix of n rows x PANEL columns. Here n need only be even. */
    void (*screen)(ptrdiff_t n, ptrdiff_t stride, const float *vectors, ptrdiff_t count,
                   ptrdiff_t split, const float *weights, const float *panels, ptrdiff_t columns,
                   float *gain, float *explained, float *squares);
    /* Move a batch of `lanes` fits until their next squared steps should be under `tolerance`. */
    ptrdiff_t lanes;
    void (*approach)(const Batch *, double tolerance, int max_iterations);
} Loops;

const Loops *baseline_loops(void);
const Loops *avx2_loops(void); /* NULL where the processor lacks AVX2 or FMA */

#endif
