# The prior of priors/mixture.py, with the present values of its scales.
#
# All blocks' variances are written with the first block's tau. Another block's own tau is that
# times its *unit*, which is the scale of its lambdas. So a threshold on lambda means the same in
# every block.

cdef double SIGMA_DF = 3

cdef enum Local:
    CONSTANT
    EXPONENTIAL
    HALF_T
    CHI

LOCAL_KINDS = {"constant": CONSTANT, "exponential": EXPONENTIAL, "half_t": HALF_T, "chi": CHI}


cdef enum:
    MOST_BLOCKS = 62


cdef struct Scales:
    double tau
    double slab_precision  # 1 / c^2, or 0 without a slab
    double sigma
    double units[MOST_BLOCKS]  # the first is 1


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

    cdef int blocks
    cdef int* block_of  # each penalized column
    cdef int* leader  # the first column of its curve, whose half-t lambda it shares; or -1
    cdef double* global_scale  # by block
    cdef double* tau_ceiling  # by block, and 0 without one
    cdef int penalized

    cdef Local kind
    cdef bint samples_tau, follows_noise, has_slab, has_sigma
    cdef double local_df, local_constant, global_df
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
        blocks, self.global_df = (mixture, *mixture.further), mixture.global_df
        self.blocks, self.penalized = len(blocks), len(regression.block_of)
        if self.blocks > MOST_BLOCKS or (self.kind == CHI and mixture.further):
            raise ValueError("The Gibbs kernel can't give so many blocks this prior.")
        self.block_of = self.indices(np.minimum(regression.block_of, self.blocks - 1))
        self.leader = self.indices(np.where(self.kind == HALF_T, regression.leaders, -1))
        self.global_scale = self.shared([each.global_scale for each in blocks], self.blocks)
        self.tau_ceiling = self.shared([each.tau_ceiling or 0 for each in blocks], self.blocks)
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

    cdef inline double unit(self, int j) noexcept nogil:
        return self.scales.units[self.block_of[j]]

    cdef void stretch_tau(self, Scales* scales, int block, double times) noexcept nogil:
        """Multiply one block's tau, and no other's."""
        if block:
            scales.units[block] *= times
        else:
            scales.tau *= times
            multiply(self.blocks - 1, 1 / times, scales.units + 1)

    cdef inline bint is_in_curve(self, int j) noexcept nogil:
        return self.leader[j] >= 0

    cdef inline bint has_own_local(self, int j) noexcept nogil:
        """Say whether the j-th column's lambda is not just that of the column before."""
        return self.leader[j] < 0 or self.leader[j] == j

    cdef inline double local_density(self, int j, double local) noexcept nogil:
        """Give the prior density of the j-th column's half-t lambda."""
        cdef double unit = self.unit(j)
        if self.local_df == 1:
            return self.local_constant * unit / (unit * unit + local * local)
        return self.local_constant / unit * exp(log_half_t_kernel(local / unit, self.local_df))

    cdef inline double draw_local(self, bitgen_t* rng, int j) noexcept nogil:
        return self.unit(j) * half_t(rng, self.local_df)

    cdef inline double propose_local(self, bitgen_t* rng, int j, double least) noexcept nogil:
        """Draw a half-t lambda from an even mixture of its prior and a Pareto above `least`."""
        return self.draw_local(rng, j) if uniform(rng) < 0.5 else least / uniform(rng)

    cdef inline double excess(self, int j, double local, double least) noexcept nogil:
        """Give twice the density of that mixture, over the prior's."""
        return 1 + least / (local * local * self.local_density(j, local)) if local > least else 1

    cdef double log_rescaling(
        self, int j, double local, double beta, double new_local, double new_beta
    ) noexcept nogil:
        """Give the log prior ratio of a new coefficient and log(lambda), under a half-t."""
        cdef double old = self.variance(local), new = self.variance(new_local)
        cdef double ratio = new_local * self.local_density(j, new_local) / self.local_density(j, local)
        return log(ratio / local * sqrt(old / new)) + (beta**2 / old - new_beta**2 / new) / 2

    cdef inline double log_r2_kernel(self, double odds) noexcept nogil:
        """Give the log density of the logarithm of R2 / (1 - R2), without its constant."""
        return self.explained * log(odds) - (self.explained + self.unexplained) * log1p(odds)

    cdef inline double log_intercept_ratio(self, double intercept, double step) noexcept nogil:
        return -step * (intercept + step / 2) / self.free_sd ** 2

    cdef double relative_tau(self, Scales* scales, int block) noexcept nogil:
        """Give a block's tau over the scale of its prior."""
        cdef double relative = scales.tau * scales.units[block] / self.global_scale[block]
        if self.follows_noise:
            return relative / scales.sigma / self.data.relative_noise()
        return relative

    cdef double r2_odds(self, Scales* scales) noexcept nogil:
        return self.relative_tau(scales, 0) ** 2 * dot(self.size, self.local, self.local)

    cdef double log_tau_kernel(self, Scales* scales, int block) noexcept nogil:
        """Give the log density of log(tau) under a half-t and any ceiling, without its constant."""
        if self.tau_ceiling[block] == 0:
            return log_scale_kernel(self.relative_tau(scales, block), self.global_df)
        cdef double height = scales.tau * scales.units[block] / self.tau_ceiling[block]
        cdef double half_t = self.relative_tau(scales, block) * sinh(height) / height
        if not half_t < RANGE:
            return -INFINITY
        return log_scale_kernel(half_t, self.global_df) + log(height / tanh(height))

    cdef double log_hyperprior(self, Scales* scales) noexcept nogil:
        """Give the log density of the logarithms of each tau, 1 / c^2, sigma and the effects' SDs.

        It leaves out `log_hyperprior_constant`.
        """
        cdef double total = self.effects.log_hyperprior(scales.sigma)
        cdef int block
        for block in range(self.blocks if self.samples_tau else 0):
            if not (in_range(scales.tau) and in_range(scales.units[block])):
                return -INFINITY
            if self.kind == CHI:
                total += self.log_r2_kernel(self.r2_odds(scales))
            else:
                total += self.log_tau_kernel(scales, block)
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
            total += self.blocks * log(half_t_constant(self.global_df) / self.scales.tau)
            total -= sum_logs(self.blocks, self.scales.units, 1)
        if self.has_slab:
            total += self.slab_shape * log(self.slab_rate) - lgamma(self.slab_shape)
            total += log(2 * sqrt(self.scales.slab_precision))
        if self.has_sigma:
            total += log(half_t_constant(SIGMA_DF) / self.scales.sigma)
        return total

    cdef int fill_plain_locals(self, int block, double* out) noexcept nogil:
        """List a block's lambdas over its unit, with a curve's just once. Return their number."""
        cdef double times = 1 / self.scales.units[block]
        cdef int count = 0, k, j
        for k in range(self.size // max(self.penalized, 1)):
            for j in range(self.penalized):
                out[count] = times * self.local[k * self.penalized + j]
                count += self.block_of[j] == block and self.has_own_local(j)
        return count

    cdef double log_local_prior(self, double* work) noexcept nogil:
        """Give the log density of all the lambdas, with its constants."""
        cdef double df = self.local_df if self.kind != EXPONENTIAL else 2  # that is a chi too
        cdef double total = 0
        cdef int block, count
        for block in range(self.blocks if self.kind != CONSTANT else 0):
            count = self.fill_plain_locals(block, work)
            total -= count * log(self.scales.units[block])
            if self.kind == HALF_T:
                set_products(count, work, work, work)
                total += count * log(self.local_constant)
                total -= (df + 1) / 2 * sum_log1p(count, 1 / df, work)
            else:
                total += (df - 1) * sum_logs(count, work, 1) - dot(count, work, work) / 2
                total -= count * ((df / 2 - 1) * log(2) + lgamma(df / 2))
        return total
