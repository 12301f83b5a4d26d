/* Each family's loss; see Likelihood in loops.h. */
#include <math.h>

static void inverse_log(ptrdiff_t n, double *eta) {
    for (ptrdiff_t i = 0; i < n; i += LANES) AT(eta, i) = vec_exp(at_most(AT(eta, i), 700));
}

static void inverse_logit(ptrdiff_t n, double *eta) {
    for (ptrdiff_t i = 0; i < n; i += LANES)
        AT(eta, i) = 1 / (1 + vec_exp(at_most(-AT(eta, i), 500)));
}

/* Least squares under a penalty. The least loss is 0, and `dispersion` is sigma. */
static double normal_loss(const Target *target, const double *eta, int fisher, double *slope,
                          double *curvature) {
    const double precision = 1 / (target->dispersion * target->dispersion);
    vec sum = splat(0);
    (void)fisher;
    for (ptrdiff_t i = 0; i < target->n; i += LANES) {
        vec gap = AT(target->mu, i) - AT(eta, i);
        AT(curvature, i) = precision * AT(target->share, i);
        AT(slope, i) = AT(curvature, i) * gap;
        sum += AT(slope, i) * gap / 2;
    }
    return total(sum);
}

/* The sum of log(1 + x) over the rows with a share, for x in [0, 1], as the log of a product. */
INLINE double sum_of_log1p(ptrdiff_t n, const double *x, const double *shares) {
    enum { CHAINS = 4, FACTORS = 512 }; /* so few factors of at most 2 can't overflow */
    double sum = 0;
    for (ptrdiff_t first = 0; first < n; first += FACTORS) {
        /* Products are held less 1, which keeps a tiny x from rounding away. */
        vec products[CHAINS] = {{0}};
        for (ptrdiff_t i = first; i < n && i < first + FACTORS; i += CHAINS * LANES) {
            UNROLLED for (int c = 0; c < CHAINS; c++) {
                ptrdiff_t at = i + c * LANES;
                vec term = choose((bits)(AT(shares, at) > 0), AT(x, at), splat(0));
                products[c] = products[c] * (1 + term) + term;
            }
        }
        for (int c = 1; c < CHAINS; c++) products[0] = products[0] * (1 + products[c]) + products[c];
        double product = 0;
        for (int lane = 0; lane < LANES; lane++)
            product = product * (1 + products[0][lane]) + products[0][lane];
        sum += log1p(product);
    }
    return sum;
}

/* A negative binomial is a logistic model with mu successes, phi failures and log odds
 * eta - log(phi), so one loop serves both. */
INLINE double odds_loss(const Target *target, const double *eta, int counts, int fisher,
                        double *slope, double *curvature) {
    const ptrdiff_t n = target->n;
    const double *mu = target->mu, *shares = target->share;
    const double phi = target->dispersion, shift = counts ? log(phi) : 0;
    vec sum = splat(0);
    /* Three short passes overlap better than one long one. `slope` holds the smaller odds. */
    for (ptrdiff_t i = 0; i < n; i += LANES)
        AT(slope, i) = vec_exp((vec)((bits)(AT(eta, i) - shift) | SIGN_BIT));
    if (!counts && target->equal_shares)
        sum[0] = shares[0] * sum_of_log1p(n, slope, shares);
    else
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            vec trials = counts ? AT(mu, i) + phi : splat(1);
            sum += AT(shares, i) * trials * log1p_of_fraction(AT(slope, i));
        }
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec z = AT(eta, i) - shift, share = AT(shares, i), successes = AT(mu, i);
        vec failures = counts ? splat(phi) : 1 - successes;
        vec likelier = 1 / (1 + AT(slope, i)), rarer = AT(slope, i) * likelier;
        bits positive = (bits)(z > 0);
        vec p = choose(positive, likelier, rarer), q = choose(positive, rarer, likelier);
        sum += share * z * choose(positive, failures, -successes);
        AT(slope, i) = share * (successes * q - failures * p);
        AT(curvature, i) = share * p * (!counts ? q : fisher ? failures : (successes + phi) * q);
    }
    return total(sum);
}

static double logistic_loss(const Target *target, const double *eta, int fisher, double *slope,
                            double *curvature) {
    return odds_loss(target, eta, 0, fisher, slope, curvature);
}

static void logistic_derivatives(ptrdiff_t n, const float *shares, const float *mu,
                                 const float *dispersion, float *slope, float *curvature) {
    (void)dispersion;
    for (ptrdiff_t i = 0; i < n * FLOAT_LANES; i += FLOAT_LANES)
        FLOATS_AT(slope, i) = floats_exp(-FLOATS_AT(slope, i));
    for (ptrdiff_t row = 0, i = 0; row < n; row++, i += FLOAT_LANES) {
        floats against = FLOATS_AT(slope, i), p = 1 / (1 + against);
        FLOATS_AT(slope, i) = shares[row] * (FLOATS_AT(mu, i) - p);
        FLOATS_AT(curvature, i) = shares[row] * p * (against * p);
    }
}

static double logistic_saturated_loss(const Target *target) {
    vec sum = splat(0);
    for (ptrdiff_t i = 0; i < target->n; i += LANES) {
        vec p = AT(target->mu, i), q = 1 - p;
        sum -= AT(target->share, i) * (p * vec_log(p) + q * vec_log(q));
    }
    return total(sum);
}

static double negative_binomial_loss(const Target *target, const double *eta, int fisher,
                                     double *slope, double *curvature) {
    return odds_loss(target, eta, 1, fisher, slope, curvature);
}

static void negative_binomial_derivatives(ptrdiff_t n, const float *shares, const float *mu,
                                          const float *dispersion, float *slope, float *curvature) {
    const floats inverse_phi = 1 / FLOATS_AT(dispersion, 0);
    for (ptrdiff_t row = 0, i = 0; row < n; row++, i += FLOAT_LANES) {
        floats fitted = floats_exp(FLOATS_AT(slope, i)), wanted = FLOATS_AT(mu, i);
        floats q = 1 / (1 + fitted * inverse_phi);
        FLOATS_AT(slope, i) = shares[row] * q * (wanted - fitted);
        FLOATS_AT(curvature, i) = shares[row] * q * fitted * q * (1 + wanted * inverse_phi);
    }
}

static double negative_binomial_saturated_loss(const Target *target) {
    vec sum = splat(0), phi = splat(target->dispersion);
    for (ptrdiff_t i = 0; i < target->n; i += LANES) {
        vec mu = AT(target->mu, i);
        bits above = (bits)(mu > phi);
        vec smaller = choose(above, phi, mu), odds = smaller / choose(above, mu, phi);
        vec loss = (mu + phi) * log1p_of_fraction(odds) - smaller * vec_log(odds);
        sum += AT(target->share, i) * loss;
    }
    return total(sum);
}

static double poisson_loss(const Target *target, const double *eta, int fisher, double *slope,
                           double *curvature) {
    const ptrdiff_t n = target->n;
    const double *mu = target->mu, *shares = target->share;
    vec sum = splat(0);
    (void)fisher; /* the link is canonical, so the two curvatures agree */
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec fitted = AT(shares, i) * vec_exp(at_most(AT(eta, i), 700));
        vec wanted = AT(shares, i) * AT(mu, i);
        sum += fitted - wanted * AT(eta, i);
        AT(slope, i) = wanted - fitted;
        AT(curvature, i) = fitted;
    }
    return total(sum);
}

static void poisson_derivatives(ptrdiff_t n, const float *shares, const float *mu,
                                const float *dispersion, float *slope, float *curvature) {
    (void)dispersion;
    for (ptrdiff_t row = 0, i = 0; row < n; row++, i += FLOAT_LANES) {
        floats fitted = floats_exp(FLOATS_AT(slope, i));
        FLOATS_AT(slope, i) = shares[row] * (FLOATS_AT(mu, i) - fitted);
        FLOATS_AT(curvature, i) = shares[row] * fitted;
    }
}

static double poisson_saturated_loss(const Target *target) {
    vec sum = splat(0);
    for (ptrdiff_t i = 0; i < target->n; i += LANES) {
        vec mu = AT(target->mu, i);
        sum += AT(target->share, i) * mu * (1 - vec_log(mu));
    }
    return total(sum);
}

/* `dispersion` is the shape. */
static double gamma_loss(const Target *target, const double *eta, int fisher, double *slope,
                         double *curvature) {
    vec sum = splat(0);
    for (ptrdiff_t i = 0; i < target->n; i += LANES) {
        vec size = target->dispersion * AT(target->share, i);
        vec ratio = AT(target->mu, i) * vec_exp(at_most(-AT(eta, i), 700));
        sum += size * (ratio + AT(eta, i));
        AT(slope, i) = size * (ratio - 1);
        AT(curvature, i) = fisher ? size : size * ratio;
    }
    return total(sum);
}

static void gamma_derivatives(ptrdiff_t n, const float *shares, const float *mu,
                              const float *dispersion, float *slope, float *curvature) {
    for (ptrdiff_t row = 0, i = 0; row < n; row++, i += FLOAT_LANES) {
        floats size = shares[row] * FLOATS_AT(dispersion, 0);
        floats ratio = FLOATS_AT(mu, i) * floats_exp(-FLOATS_AT(slope, i));
        FLOATS_AT(slope, i) = size * (ratio - 1);
        FLOATS_AT(curvature, i) = size * ratio;
    }
}

static double gamma_saturated_loss(const Target *target) {
    vec sum = splat(0);
    for (ptrdiff_t i = 0; i < target->n; i += LANES)
        sum += AT(target->share, i) * (1 + vec_log(AT(target->mu, i)));
    return target->dispersion * total(sum);
}
