/* The losses of outcomes with several levels. `mu` has a vector for each level. */

static double entropy(const Target *target) {
    vec sum = splat(0);
    for (const double *mu = target->mu; mu < target->mu + target->levels * target->stride;
         mu += target->stride)
        for (ptrdiff_t i = 0; i < target->n; i += LANES)
            sum -= AT(target->share, i) * AT(mu, i) * vec_log(AT(mu, i));
    return total(sum);
}

static double cut_loss(const Target *target, ptrdiff_t cut, double at, const double *eta,
                       double *slope, double *curvature, double *own, double *sums) {
    const ptrdiff_t n = target->n;
    const double *lower = target->mu + cut * target->stride, *upper = lower + target->stride;
    vec sum = splat(0), slopes = splat(0), curvatures = splat(0);
    /* As in `odds_loss`, `own` first holds the smaller odds. */
    for (ptrdiff_t i = 0; i < n; i += LANES)
        AT(own, i) = vec_exp((vec)((bits)(AT(eta, i) - at) | SIGN_BIT));
    for (ptrdiff_t i = 0; i < n; i += LANES)
        sum += AT(target->share, i) * (AT(lower, i) + AT(upper, i)) * log1p_of_fraction(AT(own, i));
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec z = AT(eta, i) - at, share = AT(target->share, i);
        vec below = share * AT(lower, i), above = share * AT(upper, i);
        vec likelier = 1 / (1 + AT(own, i)), rarer = AT(own, i) * likelier;
        bits positive = (bits)(z > 0);
        vec rise = choose(positive, above * rarer - below * likelier, above * likelier - below * rarer);
        sum += z * choose(positive, below, -above);
        AT(own, i) = (below + above) * likelier * rarer;
        AT(slope, i) += rise, AT(curvature, i) += AT(own, i);
        slopes += rise, curvatures += AT(own, i);
    }
    sums[0] = total(slopes), sums[1] = total(curvatures);
    return total(sum);
}

static void cut_derivatives(const Target *target, ptrdiff_t cut, double at, double *eta,
                            double *slope, double *curvature, double *own, double *sums) {
    const double *lower = target->mu + cut * target->stride, *upper = lower + target->stride;
    const double times = exp(-fmin(at, 150));
    vec slopes = splat(0), curvatures = splat(0);
    for (ptrdiff_t i = 0; i < target->n && !cut; i += LANES)
        AT(eta, i) = vec_exp(at_most(at_least(AT(eta, i), -150), 150));
    for (ptrdiff_t i = 0; i < target->n; i += LANES) {
        vec odds = AT(eta, i) * times, q = 1 / (1 + odds), weight = AT(target->share, i) * q;
        vec rise = weight * (AT(upper, i) - AT(lower, i) * odds);
        AT(own, i) = weight * (AT(lower, i) + AT(upper, i)) * (odds * q);
        AT(slope, i) += rise, AT(curvature, i) += AT(own, i);
        slopes += rise, curvatures += AT(own, i);
    }
    sums[0] = total(slopes), sums[1] = total(curvatures);
}

static double softmax_loss(const Target *target, double *eta, double *slopes, double *curvatures) {
    const ptrdiff_t stride = target->stride, end = target->levels * stride;
    vec sum = splat(0);
    /* Rows in blocks, whose short passes overlap better than one long one. */
    for (ptrdiff_t first = 0; first < target->n; first += ROW_MULTIPLE) {
        enum { WIDTH = ROW_MULTIPLE / LANES };
#define EACH_VECTOR UNROLLED for (ptrdiff_t w = 0, i = first; w < WIDTH; w++, i += LANES)
        vec top[WIDTH] = {{0}}, earlier[WIDTH] = {{0}}, later[WIDTH] = {{0}}, inverse[WIDTH];
        /* Beside a sure class, the others would be lost in a sum with its 1. So their odds against
           the likeliest class, and their targets, are added up apart. */
        vec odds[WIDTH] = {{0}}, targets[WIDTH] = {{0}};
        EACH_VECTOR AT(eta, end - stride + i) = splat(0);
        for (ptrdiff_t k = 0; k < end - stride; k += stride)
            EACH_VECTOR top[w] = choose((bits)(AT(eta, k + i) > top[w]), AT(eta, k + i), top[w]);
        for (ptrdiff_t k = 0; k < end; k += stride)
            EACH_VECTOR {
                vec gap = AT(eta, k + i) - top[w];
                sum -= AT(target->share, i) * AT(target->mu, k + i) * gap;
                AT(curvatures, k + i) = earlier[w];
                /* A product of two chances must not be subnormal, which would be slow. */
                earlier[w] += AT(eta, k + i) = vec_exp(at_least(gap, -200));
                odds[w] += choose((bits)(gap < 0), AT(eta, k + i), splat(0));
                targets[w] += choose((bits)(gap < 0), AT(target->mu, k + i), splat(0));
            }
        EACH_VECTOR {
            vec lost = choose((bits)(earlier[w] < 1.5), odds[w] - (earlier[w] - 1), splat(0));
            inverse[w] = 1 / earlier[w];
            sum += AT(target->share, i) * (vec_log(earlier[w]) + lost * inverse[w]);
        }
        /* The other classes' chances are added up, as 1 - p would lose them beside a sure class. */
        for (ptrdiff_t k = end - stride; k >= 0; k -= stride)
            EACH_VECTOR {
                vec others = (AT(curvatures, k + i) + later[w]) * inverse[w];
                later[w] += AT(eta, k + i);
                vec p = AT(eta, k + i) *= inverse[w];
                vec rise = choose((bits)(p > 0.75), others - targets[w], AT(target->mu, k + i) - p);
                AT(slopes, k + i) = AT(target->share, i) * rise;
                AT(curvatures, k + i) = AT(target->share, i) * p * others;
            }
    }
    return total(sum);
}

static void softmax_derivatives(const Target *target, double *eta, double *slopes,
                                double *curvatures) {
    const ptrdiff_t n = target->n, stride = target->stride, last = (target->levels - 1) * stride;
    double *inverse = eta + last; /* which is the last class's chance */
    for (ptrdiff_t i = 0; i < n; i += LANES) AT(inverse, i) = splat(1);
    for (ptrdiff_t k = 0; k < last; k += stride)
        for (ptrdiff_t i = 0; i < n; i += LANES)
            AT(inverse, i) += AT(eta, k + i) = vec_exp(at_most(at_least(AT(eta, k + i), -100), 100));
    for (ptrdiff_t i = 0; i < n; i += LANES) AT(inverse, i) = 1 / AT(inverse, i);
    for (ptrdiff_t k = 0; k < last; k += stride)
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            vec p = AT(eta, k + i) *= AT(inverse, i), weighted = AT(target->share, i) * p;
            AT(slopes, k + i) = AT(target->share, i) * AT(target->mu, k + i) - weighted;
            AT(curvatures, k + i) = weighted * (1 - p);
        }
}
