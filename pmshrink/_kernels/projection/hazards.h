/* Proportional hazards, with the baseline at its best for each eta. See docs/survival.md.
 *
 * Time is counted in units of each interval's own width. */
#include <string.h>

/* Fit one stratum's baseline, add its fitted events to `curvature`, and return its part of the loss. */
static double stratum_loss(const Target *target, ptrdiff_t stratum, double *curvature) {
    const ptrdiff_t from = target->spans[2 * stratum], n = target->spans[2 * stratum + 1] - from;
    const ptrdiff_t count = target->intervals, stride = target->stride;
    const double *exposure = target->exposure + from, *events = target->events + stratum * count;
    const double *strata = target->stratum + from;
    double *risk = target->risk + from, *baseline = target->baseline + stratum * count, loss = 0;
    if (target->strata > 1) {
        for (ptrdiff_t i = 0; i < n; i += LANES)
            AT(target->own_risk, i) =
                choose((bits)(AT(strata, i) == (double)stratum), AT(risk, i), splat(0));
        risk = target->own_risk;
    }
    dots(n, stride, exposure, count, risk, baseline);
    for (ptrdiff_t j = 0; j < count; j++) {
        baseline[j] = events[j] / (baseline[j] + NEGLIGIBLE);
        loss -= events[j] * log(baseline[j]);
    }
    curvature += from;
    for (ptrdiff_t period = 0; period < target->periods; period++) {
        const ptrdiff_t first = FIRST_IN(period, target), stop = FIRST_IN(period + 1, target);
        const ptrdiff_t at = stratum * target->periods + period;
        double sum = NEGLIGIBLE, *absorbed = target->absorbed + at * stride + from;
        for (ptrdiff_t j = first; j < stop; j++) sum += events[j];
        const double scale = target->period_scale[at] = 1 / sqrt(sum);
        combine(n, stride, exposure + first * stride, stop - first, baseline + first, target->zeros,
                absorbed);
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            vec fitted = AT(absorbed, i) * AT(risk, i);
            AT(curvature, i) += fitted, AT(absorbed, i) = fitted * scale;
        }
    }
    return loss;
}

static double hazards_loss(const Target *target, const double *eta, int fisher, double *slope,
                           double *curvature) {
    const ptrdiff_t n = target->n;
    const double *mu = target->mu, *shares = target->share;
    vec sum = splat(0);
    (void)fisher;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        AT(target->risk, i) = AT(shares, i) * vec_exp(at_most(AT(eta, i), 700));
        sum -= AT(shares, i) * AT(mu, i) * AT(eta, i);
    }
    double loss = total(sum);
    memset(curvature, 0, n * sizeof(double));
    for (ptrdiff_t stratum = 0; stratum < target->strata; stratum++)
        loss += stratum_loss(target, stratum, curvature);
    for (ptrdiff_t i = 0; i < n; i += LANES)
        AT(slope, i) = AT(shares, i) * AT(mu, i) - AT(curvature, i);
    return loss;
}

static double hazards_saturated_loss(const Target *target) {
    return target->events[target->strata * target->intervals];
}

static const double EXP_SERIES[] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040,
                                    1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800};

/* Of (exp(x) - 1) / x. */
#define MEAN_EXP_SERIES (EXP_SERIES + 1)

/* With an even number of terms, in two chains that the processor overlaps. */
INLINE vec polynomial(const double *coefficients, const int terms, vec x) {
    vec even = splat(0), odd = splat(0);
    UNROLLED for (int k = terms - 2; k >= 0; k -= 2)
        even = even * (x * x) + coefficients[k], odd = odd * (x * x) + coefficients[k + 1];
    return even + x * odd;
}

/* From a table whose points are even in 1 / a, for a from 1 up. */
INLINE vec interpolated(const double *table, ptrdiff_t cells, vec a) {
    vec place = choose((bits)(a >= 1), (double)cells / a, splat(0));
    for (int lane = 0; lane < LANES; lane++) {
        const int cell = (int)place[lane];
        place[lane] = table[cell] + (table[cell + 1] - table[cell]) * (place[lane] - cell);
    }
    return place;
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
        const double baseline = exp(fmin(log_baseline[j], 300));
        const double *table = uncensored + j * (SERIES_TERMS + cells + 2);
        double *exposure = target->exposure + j * target->stride;
        vec events = splat(0);
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            /* The cumulative hazard over the interval, which is seldom large. */
            const vec a = baseline * AT(risk, i);
            const bits large = (bits)(a > 1);
            vec survives = polynomial(EXP_SERIES, 12, -a), lasts = polynomial(table, SERIES_TERMS, a);
            if (any((flags)large)) {
                survives = choose(large, vec_exp(-a), survives);
                vec seen = interpolated(table + SERIES_TERMS, cells, a);
                lasts = choose(large, (1 - survives) / a * seen, lasts);
            }
            vec at_risk = AT(alive, i) * lasts, left = AT(alive, i) * survives;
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

/* One stratum's part of `follow_causes`. Its rows alone begin `alive`. */
static void follow_stratum(const Target *target, const Causes *causes, ptrdiff_t stratum) {
    const ptrdiff_t from = target->spans[2 * stratum], to = target->spans[2 * stratum + 1];
    const ptrdiff_t count = target->intervals, stride = target->stride, cells = count * target->strata;
    double *alive = target->risk, *at_risk = target->own_risk;
    for (ptrdiff_t i = from; i < to; i += LANES)
        AT(alive, i) = choose((bits)(AT(target->stratum, i) == (double)stratum), splat(1), splat(0));
    for (ptrdiff_t j = 0; j < count; j++) {
        const double *present = causes->times + 3 * j * stride;
        const double *followed = present + stride, *reach = followed + stride;
        const double *baselines = causes->baselines + stratum * count + j;
        for (ptrdiff_t i = from; i < to; i += LANES) {
            vec hazard = splat(0);
            for (ptrdiff_t c = 0; c < causes->count; c++)
                hazard += baselines[c * cells] * AT(causes->risks, c * stride + i);
            const vec whole = hazard * AT(present, i), within = hazard * AT(reach, i);
            vec survives = polynomial(EXP_SERIES, 12, -whole);
            vec lasts = polynomial(MEAN_EXP_SERIES, 10, -within);
            if (any((flags)(whole > 0.5))) {
                survives = vec_exp(-whole);
                lasts = choose((bits)(within > 0.5), (1 - vec_exp(-within)) / within, lasts);
            }
            AT(at_risk, i) = AT(alive, i) * AT(followed, i) * lasts;
            AT(alive, i) = choose((bits)(AT(alive, i) > 0), at_least(AT(alive, i) * survives, 1e-80),
                                  splat(0)); /* subnormals are slow */
        }
        for (ptrdiff_t c = 0; c < causes->count; c++) {
            const ptrdiff_t own = c * causes->width;
            vec events = splat(0);
            for (ptrdiff_t i = from; i < to; i += LANES) {
                const vec mu = baselines[c * cells] * AT(causes->risks, c * stride + i) * AT(at_risk, i);
                AT(target->exposure, own + j * stride + i) += AT(at_risk, i);
                AT(target->mu, own + i) += mu;
                events += AT(target->share, i) * mu;
            }
            target->events[own + stratum * count + j] = total(events) + NEGLIGIBLE;
        }
    }
}

static void follow_causes(const Target *target, const Causes *causes) {
    memset(target->mu, 0, causes->count * causes->width * sizeof(double));
    for (ptrdiff_t stratum = 0; stratum < target->strata; stratum++)
        follow_stratum(target, causes, stratum);
}
