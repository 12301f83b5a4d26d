# Counts, whose Gaussian rows come from a surrogate.


cdef class Poisson(Augmentation):
    """A Poisson count whose mean is exposure exp(eta). Only a subclass changes the exposure."""

    cdef double* exposure

    def __init__(self, regression):
        Augmentation.__init__(self, regression)
        self.exposure = self.shared(np.ones(self.count), self.count)

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        cdef int i
        set_exp(self.count, fit, self.offset, self.work)
        for i in range(self.count):
            self.work[i] = self.y[i] * (fit[i] + self.offset[i]) - self.exposure[i] * self.work[i]
        return dot(self.count, self.mass, self.work)

    cdef Measure measure(self, int i, double eta, double sigma) noexcept nogil:
        cdef double mass = self.mass[i], y = self.y[i], mean = self.exposure[i] * exp(eta)
        return Measure(mass * (y * eta - mean), mass * (y - mean), mass * mean)

    cdef Expansion expand(self, int i, double eta, double sigma) noexcept nogil:
        cdef double mean = self.exposure[i] * exp(eta)
        return Expansion(self.mass[i] * (self.y[i] - mean), self.mass[i] * mean, 1)


cdef class NegativeBinomial(Augmentation):
    """A negative binomial count. The parameter is phi."""

    cdef double mean_count
    cdef double rising, rising_at  # the terms without eta, and the phi of these and `trials`
    cdef double* events
    cdef double* trials

    def __init__(self, regression):
        Augmentation.__init__(self, regression)
        self.mean_count, self.rising_at = regression.noise_statistic, NAN
        self.events = self.shared(regression.likelihood.mass * regression.likelihood.y, self.count)
        self.trials = self.zeros(self.count)

    cdef double log_rising(self, double phi) noexcept nogil:
        """Sum log(Gamma(y + phi) / Gamma(phi) / phi^y), which is 0 for a count of 0 or 1."""
        cdef double total = 0, log_gamma = lgamma(phi), log_phi = log(phi), y, term
        cdef int i
        for i in range(self.count):
            y = self.y[i]
            if y > 1:
                if phi < STIRLING_SHAPE:
                    term = lgamma(y + phi) - log_gamma - y * log_phi
                else:
                    term = (y + phi - 0.5) * log1p(y / phi) - y - y / (12 * phi * (y + phi))
                total += self.mass[i] * term
        return total

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        """In eta, a count is binomial: y events in y + phi trials, at the odds exp(eta) / phi."""
        cdef double phi = self.parameters[0], log_phi = log(phi)
        cdef int i
        if self.rising_at != phi:
            self.rising_at, self.rising = phi, self.log_rising(phi)
            for i in range(self.count):
                self.trials[i] = self.events[i] + self.mass[i] * phi
                self.rising += self.events[i] * log_phi
        for i in range(self.count):
            self.work[i] = self.offset[i] - log_phi
        total = sum_logistic(self.count, self.events, self.trials, False, fit, self.work)
        return total + self.rising

    cdef Measure measure(self, int i, double eta, double sigma) noexcept nogil:
        cdef double mass = self.mass[i], y = self.y[i], phi = self.parameters[0]
        cdef double odds = exp(eta) / phi
        cdef Expansion at = expand_logistic(mass * y, mass * phi, odds)
        return Measure(mass * (y * eta - (y + phi) * log1p(odds)), at.slope, at.curvature)

    cdef Expansion expand(self, int i, double eta, double sigma) noexcept nogil:
        cdef double mass = self.mass[i], phi = self.parameters[0]
        return expand_logistic(mass * self.y[i], mass * phi, exp(eta) / phi)

    cdef double log_prior(self) noexcept nogil:
        return log_shape_prior(self.parameters[0])

    cdef double relative_noise(self) noexcept nogil:
        return sqrt(1 / self.mean_count + 1 / self.parameters[0])
