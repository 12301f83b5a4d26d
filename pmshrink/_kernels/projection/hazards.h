/* Proportional hazards, with the baseline at its best for each eta. See docs/survival.md.
 *
 * Time is counted in units of each interval's own width. */
#include <string.h>

static double hazards_loss(const Target *target, const double *eta, int fisher, double *slope,
                           double *curvature) {
    const ptrdiff_t n = target->n, count = target->intervals;
    const double *mu = target->mu, *shares = target->share;
    double *risk = target->risk, *baseline = target->baseline;
    vec sum = splat(0);
    (void)fisher;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        AT(risk, i) = AT(shares, i) * vec_exp(at_most(AT(eta, i), 700));
        sum -= AT(shares, i) * AT(mu, i) * AT(eta, i);
    }
    dots(n, target->stride, target->exposure, count, risk, baseline);
    double loss = total(sum);
    for (ptrdiff_t j = 0; j < count; j++) {
        baseline[j] = target->events[j] / (baseline[j] + NEGLIGIBLE);
        loss -= target->events[j] * log(baseline[j]);
    }
    memset(curvature, 0, n * sizeof(double));
    combine(n, target->stride, target->exposure, count, baseline, curvature, curvature);
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        AT(curvature, i) *= AT(risk, i);
        AT(slope, i) = AT(shares, i) * AT(mu, i) - AT(curvature, i);
    }
    return loss;
}

static double hazards_saturated_loss(const Target *target) {
    return target->events[target->intervals];
}

static void follow_up(const Target *target, const double *eta, const double *log_baseline,
                      const double *uncensored, ptrdiff_t cells, double *alive) {
    const ptrdiff_t n = target->n, count = target->intervals;
    double *risk = target->risk, *mu = target->mu, saturated = 0;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        AT(risk, i) = vec_exp(at_most(AT(eta, i), 300));
        AT(alive, i) = splat(1), AT(mu, i) = splat(0);
    }
    for (ptrdiff_t j = 0; j < count; j++) {
        const double baseline = exp(fmin(log_baseline[j], 300)), *table = uncensored + j * (cells + 2);
        double *exposure = target->exposure + j * target->stride;
        vec events = splat(0);
        /* Two short passes overlap better than one long one. */
        for (ptrdiff_t i = 0; i < n; i += LANES) AT(exposure, i) = vec_exp(-baseline * AT(risk, i));
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            vec a = baseline * AT(risk, i), survives = AT(exposure, i), seen, rise;
            vec series = 1 - a * (1. / 2 - a * (1. / 6 - a * (1. / 24)));
            vec lasts = choose((bits)(a < 1e-3), series, (1 - survives) / a);
            vec place = choose((bits)(a >= 0), (double)cells * a / (1 + a), splat(0));
            UNROLLED for (int lane = 0; lane < LANES; lane++) {
                const int cell = (int)place[lane];
                seen[lane] = table[cell], rise[lane] = table[cell + 1] - table[cell];
                place[lane] -= cell;
            }
            vec at_risk = AT(alive, i) * lasts * (seen + rise * place), left = AT(alive, i) * survives;
            AT(exposure, i) = at_risk;
            AT(alive, i) = choose((bits)(left < 1e-80), splat(0), left); /* subnormals are slow */
            AT(mu, i) += at_risk * a;
            events += AT(target->share, i) * (at_risk * a);
        }
        target->events[j] = total(events) + NEGLIGIBLE;
        saturated -= target->events[j] * log_baseline[j];
    }
    vec sum = splat(0);
    for (ptrdiff_t i = 0; i < n; i += LANES) sum += AT(target->share, i) * AT(mu, i) * AT(eta, i);
    target->events[count] = saturated - total(sum);
}
