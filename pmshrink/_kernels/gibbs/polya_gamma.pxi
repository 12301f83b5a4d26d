# The logit link, whose rows are Gaussian given Polya-Gamma variables.
#
# PG(b, z) is a sum of jumps, whose sizes x have the intensity
#     b theta(x) exp(-z^2 x / 2) / sqrt(8 pi x^3),    theta(x) = sum of (-1)^n exp(-n^2 / (2 x)).
# With exp(-DECAY x) for theta, they add up to an inverse Gaussian. The rest are finitely many, and
# are thinned from an envelope. So the draw is exact for any b > 0, whole or not, and at any z. The
# polyagamma package (2.0.2) returns about 0.16 for every |z| from 180 on, which separation reaches.

cdef double DECAY = M_PI * M_PI / 2
# 0 <= theta(x) - exp(-DECAY x) <= DECAY x exp(-ENVELOPE_DECAY x), for all x.
cdef double ENVELOPE_DECAY = 2.4


cdef inline bint keeps_jump(double u, double x) noexcept nogil:
    """Whether u is under the ratio of those two. Each series is summed to full precision."""
    if u < 1 - 1.55 * x:  # a lower bound, which settles most jumps
        return True
    cdef double decayed = exp(-DECAY * x), q, theta
    if x < 1 / (2 * M_PI):
        q = exp(-1 / (2 * x))
        theta = 1 - 2 * q * (1 - q * q * q * (1 - q * q * q * q * q))
    else:
        q = decayed * decayed * decayed * decayed
        q *= q
        theta = sqrt(8 * M_PI * x) * decayed * (1 + q * (1 + q * q))
    return u * DECAY * x * exp(-ENVELOPE_DECAY * x) < theta - decayed


cdef double polya_gamma(bitgen_t* rng, double trials, double z) noexcept nogil:
    """PG(trials, z), for a finite z."""
    cdef double half = fmax(trials, 1 / RANGE) / 2, x
    cdef double total = half * inverse_gaussian(rng, 1 / sqrt(2 * DECAY + z * z), half)
    cdef double precision = 2 * ENVELOPE_DECAY + z * z
    cdef double time_left = half * DECAY / sqrt(precision) - random_standard_exponential(rng)
    while time_left > 0:
        x = random_standard_normal(rng)
        x *= x / precision
        if keeps_jump(rng.next_double(rng.state), x):
            total += x
        time_left -= random_standard_exponential(rng)
    return total


cdef double least_loss(State* s, double* fit) noexcept nogil:
    """A bound that vectorizes, from log(1 + exp(-x)) >= 0.075 max(3 - x, 0)^2 for x >= 0."""
    cdef Likelihood* data = &s.likelihood
    cdef double total = 0, eta, size, near
    cdef Py_ssize_t i
    for i in range(data.count):
        eta = fit[i] + data.offset[i]
        size = fabs(eta)
        near = (3 - size + fabs(3 - size)) / 2
        total += data.mass[i] * ((eta + size) / 2 + 0.075 * near * near) - data.y[i] * eta
    return total


cdef double log_logistic(State* s, double* fit) noexcept nogil:
    """For `y` events in `mass` trials."""
    cdef Likelihood* data = &s.likelihood
    cdef double total = 0, running = 1, eta, wrong_side
    cdef int i
    if data.floor > -INFINITY and -least_loss(s, fit) < data.floor:
        return -INFINITY
    for i in range(data.count):
        eta = fit[i] + data.offset[i]
        wrong_side = data.y[i] if eta < 0 else data.mass[i] - data.y[i]
        total -= wrong_side * fabs(eta)
        if data.mass[i] == 1:  # one logarithm serves many rows
            running *= 1 + exp(-fabs(eta))
            if running > RANGE:
                total, running = total - log(running), 1
        else:
            total -= data.mass[i] * log(1 + exp(-fabs(eta)))
    return total - log(running)


cdef void draw_logistic_weights(State* s) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef int i
    for i in range(data.count):
        data.weight[i] = polya_gamma(s.rng, data.mass[i], data.fit[i] + data.offset[i])
        data.weighted_target[i] = data.y[i] - data.mass[i] / 2 - data.weight[i] * data.offset[i]


cdef Expansion expand_binomial(State* s, int i, double eta) noexcept nogil:
    return expand_logistic(s.likelihood.y[i], s.likelihood.mass[i] - s.likelihood.y[i], exp(eta))


cdef inline Measure measure_logistic(double events, double trials, double eta) noexcept nogil:
    cdef double odds = exp(-fabs(eta)), likelier = 1 / (1 + odds)
    return Measure(
        events * eta - trials * (fmax(eta, 0) - log(likelier)),
        events - trials * (likelier if eta > 0 else odds * likelier),
        trials * odds * likelier * likelier,
    )


cdef Measure measure_binomial(State* s, int i, double eta) noexcept nogil:
    return measure_logistic(s.likelihood.y[i], s.likelihood.mass[i], eta)


cdef Augmentation POLYA_GAMMA = Augmentation(
    log_logistic, draw_logistic_weights, expand_binomial, NULL, NULL, NULL, measure_binomial
)
AUGMENTATIONS["polya_gamma"] = AUGMENTATIONS["classes"] = <size_t> &POLYA_GAMMA
