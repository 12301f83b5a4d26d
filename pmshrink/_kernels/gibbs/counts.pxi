# Poisson and negative binomial counts, whose Gaussian rows come from surrogate.pxi.

# Above this phi, a difference of lgamma loses more digits than Stirling's series does.
cdef double STIRLING_PHI = 1e4


cdef double log_poisson(State* s, double* fit) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef double total = 0, eta
    cdef int i
    for i in range(data.count):
        eta = fit[i] + data.offset[i]
        total += data.mass[i] * (data.y[i] * eta - exp(eta))
    return total


cdef Expansion expand_poisson(State* s, int i, double eta) noexcept nogil:
    cdef double mass = s.likelihood.mass[i], mean = exp(eta)
    return Expansion(mass * (s.likelihood.y[i] - mean), mass * mean, 1)


cdef inline Measure measure_count(double mass, double y, double eta, double exposure) noexcept nogil:
    cdef double mean = exposure * exp(eta)
    return Measure(mass * (y * eta - mean), mass * (y - mean), mass * mean)


cdef Measure measure_poisson(State* s, int i, double eta) noexcept nogil:
    return measure_count(s.likelihood.mass[i], s.likelihood.y[i], eta, 1)


cdef double log_rising(Likelihood* data, double phi) noexcept nogil:
    """The sum of log(Gamma(y + phi) / Gamma(phi) / phi^y), which is 0 for a count of 0 or 1."""
    cdef double total = 0, log_gamma = lgamma(phi), log_phi = log(phi), y, term
    cdef int i
    for i in range(data.count):
        y = data.y[i]
        if y > 1:
            if phi < STIRLING_PHI:
                term = lgamma(y + phi) - log_gamma - y * log_phi
            else:
                term = (y + phi - 0.5) * log1p(y / phi) - y - y / (12 * phi * (y + phi))
            total += data.mass[i] * term
    return total


cdef double log_negative_binomial(State* s, double* fit) noexcept nogil:
    cdef Likelihood* data = &s.likelihood
    cdef double phi = data.parameters[0], total = 0, eta
    cdef int i
    if data.constant_at != phi:
        data.constant_at, data.constant = phi, log_rising(data, phi)
    for i in range(data.count):
        eta = fit[i] + data.offset[i]
        total += data.mass[i] * (data.y[i] * eta - (data.y[i] + phi) * log1p(exp(eta) / phi))
    return total + data.constant


cdef Expansion expand_negative_binomial(State* s, int i, double eta) noexcept nogil:
    cdef double mass = s.likelihood.mass[i], phi = s.likelihood.parameters[0]
    return expand_logistic(mass * s.likelihood.y[i], mass * phi, exp(eta) / phi)


cdef Measure measure_negative_binomial(State* s, int i, double eta) noexcept nogil:
    cdef double mass = s.likelihood.mass[i], y = s.likelihood.y[i], phi = s.likelihood.parameters[0]
    cdef double odds = exp(eta) / phi
    cdef Expansion at = expand_logistic(mass * y, mass * phi, odds)
    return Measure(mass * (y * eta - (y + phi) * log1p(odds)), at.slope, at.curvature)


cdef double log_phi_prior(State* s) noexcept nogil:
    """1 / sqrt(phi) ~ half-Normal(1), as in families/negative_binomial.py."""
    cdef double phi = s.likelihood.parameters[0]
    return -(LOG_2PI + 3 * log(phi) + 1 / phi) / 2 if in_range(phi) else -INFINITY


cdef void move_phi(State* s) noexcept nogil:
    walk_positive(s, 0)
    walk_positive(s, 0)


cdef double negative_binomial_noise(State* s) noexcept nogil:
    return sqrt(1 / s.prior.noise_statistic + 1 / s.likelihood.parameters[0])


cdef Augmentation POISSON = Augmentation(
    log_poisson, NULL, expand_poisson, NULL, NULL, NULL, measure_poisson
)
cdef Augmentation NEGATIVE_BINOMIAL = Augmentation(
    log_negative_binomial,
    NULL,
    expand_negative_binomial,
    log_phi_prior,
    move_phi,
    negative_binomial_noise,
    measure_negative_binomial,
)
AUGMENTATIONS["poisson"] = <size_t> &POISSON
AUGMENTATIONS["negative_binomial"] = <size_t> &NEGATIVE_BINOMIAL
