# The prior of priors/mixture.py, with the present values of its scales.

cdef double SIGMA_DF = 3

cdef enum Local:
    CONSTANT
    EXPONENTIAL
    HALF_T
    CHI

LOCAL_KINDS = {"constant": CONSTANT, "exponential": EXPONENTIAL, "half_t": HALF_T, "chi": CHI}


cdef struct Scales:
    double tau
    double slab_precision  # 1 / c^2, or 0 without a slab
    double sigma


cdef inline double variance_at(Scales* scales, double local) noexcept nogil:
    """Give a penalized coefficient's prior variance at this lambda."""
    cdef double square = (scales.tau * local) * (scales.tau * local)
    return square / (1 + scales.slab_precision * square)


@cython.final
cdef class Prior(Arrays):
    """The scales of all linear predictors, and their prior."""

    cdef Scales scales
    cdef double* local  # lambda, predictor after predictor
    cdef int size

    cdef Local kind
    cdef bint samples_tau, follows_noise, has_slab, has_sigma
    cdef double local_df, local_constant, global_df, global_scale
    cdef double tau_ceiling  # 0 without one
    cdef double explained, unexplained  # R2 ~ Beta(explained, unexplained)
    cdef double slab_shape, slab_rate  # 1 / c^2 ~ Gamma(shape, rate)
    cdef double free_sd, sigma_scale, smallest_sigma
    # tau's prior follows the family's noise, and sigma sets the SDs of the effects.
    cdef Augmentation data
    cdef Effects effects

    def __init__(self, regression, mixture, int size, Effects effects not None):
        self.local, self.size = self.zeros(size), size
        self.data, self.effects = effects.data, effects
        self.kind, self.local_df = LOCAL_KINDS[mixture.local], mixture.local_df
        self.local_constant = half_t_constant(mixture.local_df)
        self.samples_tau, self.follows_noise = mixture.tau is None, mixture.follows_noise
        self.global_df, self.global_scale = mixture.global_df, mixture.global_scale
        self.tau_ceiling = mixture.tau_ceiling or 0
        self.explained, self.unexplained = mixture.r2_shapes
        self.has_sigma = regression.likelihood.has_sigma
        self.has_slab = mixture.slab_scale is not None
        if self.has_slab:
            self.slab_shape = mixture.slab_df / 2
            self.slab_rate = mixture.slab_df / 2 * mixture.slab_scale**2
        self.free_sd = regression.free_sd
        self.sigma_scale, self.smallest_sigma = regression.sigma_scale, regression.smallest_sigma

    cdef inline double variance(self, double local) noexcept nogil:
        return variance_at(&self.scales, local)

    cdef inline double local_density(self, double local) noexcept nogil:
        """Give the prior density of a half-t lambda."""
        if self.local_df == 1:
            return self.local_constant / (1 + local * local)
        return self.local_constant * exp(log_half_t_kernel(local, self.local_df))

    cdef double log_rescaling(
        self, double local, double beta, double new_local, double new_beta
    ) noexcept nogil:
        """Give the log prior ratio of a new coefficient and log(lambda), under a half-t."""
        cdef double old = self.variance(local), new = self.variance(new_local)
        cdef double ratio = new_local * self.local_density(new_local) / self.local_density(local)
        return log(ratio / local * sqrt(old / new)) + (beta**2 / old - new_beta**2 / new) / 2

    cdef inline double log_r2_kernel(self, double odds) noexcept nogil:
        """Give the log density of the logarithm of R2 / (1 - R2), without its constant."""
        return self.explained * log(odds) - (self.explained + self.unexplained) * log1p(odds)

    cdef inline double log_intercept_ratio(self, double intercept, double step) noexcept nogil:
        return -step * (intercept + step / 2) / self.free_sd ** 2

    cdef double relative_tau(self, Scales* scales) noexcept nogil:
        """Give tau over the scale of its prior."""
        cdef double relative = scales.tau / self.global_scale
        if self.follows_noise:
            return relative / scales.sigma / self.data.relative_noise()
        return relative

    cdef double r2_odds(self, Scales* scales) noexcept nogil:
        return self.relative_tau(scales) ** 2 * dot(self.size, self.local, self.local)

    cdef double log_tau_kernel(self, Scales* scales) noexcept nogil:
        """Give the log density of log(tau) under a half-t and any ceiling, without its constant."""
        if self.tau_ceiling == 0:
            return log_scale_kernel(self.relative_tau(scales), self.global_df)
        cdef double height = scales.tau / self.tau_ceiling
        cdef double half_t = self.relative_tau(scales) * sinh(height) / height
        if not half_t < RANGE:
            return -INFINITY
        return log_scale_kernel(half_t, self.global_df) + log(height / tanh(height))

    cdef double log_hyperprior(self, Scales* scales) noexcept nogil:
        """Give the log density of the logarithms of tau, 1 / c^2, sigma and the effects' SDs.

        It leaves out `log_hyperprior_constant`.
        """
        cdef double total = self.effects.log_hyperprior(scales.sigma)
        if self.samples_tau:
            if not in_range(scales.tau):
                return -INFINITY
            if self.kind == CHI:
                total += self.log_r2_kernel(self.r2_odds(scales))
            else:
                total += self.log_tau_kernel(scales)
        if self.has_slab:
            if not in_range(scales.slab_precision):
                return -INFINITY
            total += self.slab_shape * log(scales.slab_precision)
            total -= self.slab_rate * scales.slab_precision
        if self.has_sigma:
            if not self.smallest_sigma < scales.sigma < RANGE:
                return -INFINITY
            total += log_scale_kernel(scales.sigma / self.sigma_scale, SIGMA_DF)
        return total

    cdef double log_hyperprior_constant(self) noexcept nogil:
        """Give what turns `log_hyperprior` into the whole log density of the scales themselves."""
        cdef double total = self.effects.log_hyperprior_constant(self.scales.sigma)
        if self.kind == CHI:
            total += log(2 / self.scales.tau) + lgamma(self.explained + self.unexplained)
            total -= lgamma(self.explained) + lgamma(self.unexplained)
        elif self.samples_tau:
            total += log(half_t_constant(self.global_df) / self.scales.tau)
        if self.has_slab:
            total += self.slab_shape * log(self.slab_rate) - lgamma(self.slab_shape)
            total += log(2 * sqrt(self.scales.slab_precision))
        if self.has_sigma:
            total += log(half_t_constant(SIGMA_DF) / self.scales.sigma)
        return total

    cdef void fill_local_squares(self, double* out) noexcept nogil:
        cdef int j
        for j in range(self.size):
            out[j] = self.local[j] * self.local[j]

    cdef double log_local_prior(self, double* work) noexcept nogil:
        """Give the log density of all the lambdas, with its constants."""
        cdef double df = self.local_df if self.kind != EXPONENTIAL else 2  # that is a chi too
        if self.kind == CONSTANT:
            return 0
        if self.kind == HALF_T:
            self.fill_local_squares(work)
            logs = sum_log1p(self.size, 1 / df, work)
            return self.size * log(self.local_constant) - (df + 1) / 2 * logs
        return (
            (df - 1) * sum_logs(self.size, self.local, 1)
            - dot(self.size, self.local, self.local) / 2
            - self.size * ((df / 2 - 1) * log(2) + lgamma(df / 2))
        )
