# Normal and Student-t errors.


cdef class Normal(Augmentation):
    """Normal errors, whose rows are Gaussian as they are. They may sum up more observations."""

    cdef double observations, unseen_squares

    def __init__(self, regression):
        Augmentation.__init__(self, regression)
        self.observations, self.is_quadratic = regression.mass, True
        self.unseen_squares = regression.likelihood.unseen_squares

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        cdef double squares = sum_squares(self.count, self.mass, self.y, fit, self.offset)
        squares += self.unseen_squares
        return -self.observations * log(sigma) - squares / (2 * sigma * sigma)

    cdef Measure measure(self, int i, double eta, double sigma) noexcept nogil:
        cdef double precision = self.mass[i] / (sigma * sigma), residual = self.y[i] - eta
        return Measure(-precision * residual * residual / 2, precision * residual, precision)

    cdef void draw_latent(
        self, bitgen_t* rng, double* fit, double sigma, Latent out
    ) noexcept nogil:
        """Set the rows from the offsets. Only a model whose offsets change needs this."""
        cdef int i
        for i in range(self.count):
            out.weight[i] = self.mass[i]
            out.weighted_target[i] = self.mass[i] * (self.y[i] - self.offset[i])


cdef inline double t_weight(bitgen_t* rng, double mass, double nu, double z) noexcept nogil:
    """Draw the weight that makes a Student-t row normal, given its residual in units of sigma."""
    # Under a tiny mass the variate can underflow, and the noise must stay finite.
    return fmax(gamma(rng, mass * (nu + 1) / 2), 1 / RANGE) * 2 / (nu + z * z)


cdef class StudentT(Augmentation):
    """Student-t errors, which are normal given a gamma weight for each row. The parameter is nu."""

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        cdef double nu = self.parameters[0], times = 1 / (nu * sigma * sigma), total = 0
        cdef double peak = lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(nu) / 2 - log(sigma)
        cdef int i
        for i in range(self.count):
            self.work[i] = (self.y[i] - self.offset[i] - fit[i]) ** 2
        if self.is_unweighted:
            return self.count * peak - (nu + 1) / 2 * sum_log1p(self.count, times, self.work)
        for i in range(self.count):
            total += self.mass[i] * (peak - (nu + 1) / 2 * log1p(times * self.work[i]))
        return total

    cdef Measure measure(self, int i, double eta, double sigma) noexcept nogil:
        cdef double mass = self.mass[i], nu = self.parameters[0]
        cdef double z = (self.y[i] - eta) / sigma, weight = mass * (nu + 1) / (nu + z * z)
        return Measure(
            mass * log_half_t_kernel(z, nu), weight * z / sigma, weight / (sigma * sigma)
        )

    cdef void draw_latent(
        self, bitgen_t* rng, double* fit, double sigma, Latent out
    ) noexcept nogil:
        cdef double nu = self.parameters[0], z
        cdef int i
        for i in range(self.count):
            z = (self.y[i] - self.offset[i] - fit[i]) / sigma
            out.weight[i] = t_weight(rng, self.mass[i], nu, z)
            out.weighted_target[i] = out.weight[i] * (self.y[i] - self.offset[i])

    cdef Expansion expand(self, int i, double eta, double sigma) noexcept nogil:
        """Give the expected curvature, as an outlier's own is negative."""
        cdef double nu = self.parameters[0], z = (self.y[i] - eta) / sigma
        cdef double size = self.mass[i] * (nu + 1) / sigma
        return Expansion(size * z / (nu + z * z), size / (nu + 3) / sigma, 0)

    cdef double log_prior(self) noexcept nogil:
        """Give the density of nu - 1 ~ Gamma(2, rate 0.1), as in families/student_t.py."""
        cdef double beyond_one = self.parameters[0] - 1
        return log(0.01 * beyond_one) - 0.1 * beyond_one if beyond_one > 0 else -INFINITY

    cdef double relative_noise(self) noexcept nogil:
        return sqrt((self.parameters[0] + 3) / (self.parameters[0] + 1))
