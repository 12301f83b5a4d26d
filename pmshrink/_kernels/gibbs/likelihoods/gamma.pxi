# Positive amounts, whose Gaussian rows come from a surrogate.


cdef class Gamma(Augmentation):
    """A gamma outcome whose mean is exp(eta). The parameter is its shape."""

    cdef double total_mass
    cdef double* log_y
    cdef double* ratio  # of each outcome to its mean

    def __init__(self, regression):
        Augmentation.__init__(self, regression)
        self.total_mass = regression.likelihood.mass.sum()
        self.log_y = self.shared(np.log(regression.likelihood.y), self.count)
        self.ratio = self.zeros(self.count)

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        cdef double shape = self.parameters[0]
        cdef int i
        for i in range(self.count):
            self.work[i] = -fit[i] - self.offset[i]
        set_exp(self.count, self.work, self.log_y, self.ratio)
        for i in range(self.count):
            self.work[i] = self.ratio[i] - 1 - (self.work[i] + self.log_y[i])
        cdef double misfit = dot(self.count, self.mass, self.work)
        return self.total_mass * log_gamma_peak(shape) - shape * misfit

    cdef Measure measure(self, int i, double eta, double sigma) noexcept nogil:
        cdef double size = self.mass[i] * self.parameters[0], gap = self.log_y[i] - eta
        cdef double ratio = exp(gap)
        return Measure(-size * (ratio - 1 - gap), size * (ratio - 1), size * ratio)

    cdef Expansion expand(self, int i, double eta, double sigma) noexcept nogil:
        """Expand the row as a Poisson count's mirror image, whose skew has the other sign."""
        cdef double size = self.mass[i] * self.parameters[0], ratio = exp(self.log_y[i] - eta)
        return Expansion(size * (ratio - 1), size * ratio, -1)

    cdef double log_prior(self) noexcept nogil:
        return log_shape_prior(self.parameters[0])

    cdef double relative_noise(self) noexcept nogil:
        return 1 / sqrt(self.parameters[0])


cdef inline double log_gamma_peak(double shape) noexcept nogil:
    """Give the log density of log(y) where y equals its mean."""
    if shape < STIRLING_SHAPE:
        return shape * (log(shape) - 1) - lgamma(shape)
    return (log(shape) - LOG_2PI) / 2 - 1 / (12 * shape)
