# Log densities.

cdef double SIGMA_DF = 3
cdef double LOG_2PI = log(2 * M_PI)


cdef inline double half_t_constant(double df) noexcept nogil:
    return 2 * exp(lgamma((df + 1) / 2) - lgamma(df / 2)) / sqrt(df * M_PI)


cdef inline double log_half_t_kernel(double x, double df) noexcept nogil:
    return -(df + 1) / 2 * log1p(x * x / df)


cdef inline double log_r2_kernel(Prior* prior, double odds) noexcept nogil:
    """The density of the logarithm of R2 / (1 - R2)."""
    return prior.explained * log(odds) - (prior.explained + prior.unexplained) * log1p(odds)


cdef double relative_tau(State* s, Scales* scales) noexcept nogil:
    """tau over the scale of its prior."""
    cdef double relative = scales.tau / s.prior.global_scale
    if s.prior.follows_noise:
        relative /= scales.sigma
        if s.likelihood.augmentation.relative_noise != NULL:
            relative /= s.likelihood.augmentation.relative_noise(s)
    return relative


cdef double local_total_beside(State* s, State* without) noexcept nogil:
    """`local_total` over all linear predictors, or all but one."""
    cdef double total = 0
    s = s.first
    while s:
        total += 0 if s == without else s.local_total
        s = s.next
    return total


cdef double log_hyperprior(State* s, Scales* scales) noexcept nogil:
    """The density of log(tau), log(1 / c^2), log(sigma) and each log group SD, without constants."""
    cdef double total = log_group_sd_prior(s, scales.sigma), relative
    if s.prior.samples_tau:
        if not in_range(scales.tau):
            return -INFINITY
        relative = relative_tau(s, scales)
        if s.prior.local == CHI:
            total += log_r2_kernel(&s.prior, relative * relative * local_total_beside(s, NULL))
        else:
            total += log(relative) + log_half_t_kernel(relative, s.prior.global_df)
    if s.prior.has_slab:
        if not in_range(scales.slab_precision):
            return -INFINITY
        total += s.prior.slab_shape * log(scales.slab_precision)
        total -= s.prior.slab_rate * scales.slab_precision
    if s.likelihood.has_sigma:
        if not s.prior.smallest_sigma < scales.sigma < RANGE:
            return -INFINITY
        relative = scales.sigma / s.prior.sigma_scale
        total += log(relative) + log_half_t_kernel(relative, SIGMA_DF)
    return total


cdef double log_joint(State* s) noexcept nogil:
    """The density of the data, the coefficients, lambda, tau, c and the family's parameters.

    It leaves out the family's `log_constant`.
    """
    cdef Prior* prior = &s.prior
    cdef Scales* scales = &s.scales

    cdef int term
    cdef double total = s.likelihood.log_density + log_hyperprior(s, scales)
    if s.likelihood.augmentation.log_prior != NULL:
        total += s.likelihood.augmentation.log_prior(s)
    if prior.local == CHI:
        total += log(2 / scales.tau) + lgamma(prior.explained + prior.unexplained)
        total -= lgamma(prior.explained) + lgamma(prior.unexplained)
    elif prior.samples_tau:
        total += log(half_t_constant(prior.global_df) / scales.tau)
    if prior.has_slab:
        total += prior.slab_shape * log(prior.slab_rate) - lgamma(prior.slab_shape)
        total += log(2 * sqrt(scales.slab_precision))
    if s.likelihood.has_sigma:
        total += log(half_t_constant(SIGMA_DF) / scales.sigma)

    for term in range(s.groups.terms):
        total += log(half_t_constant(GROUP_SD_DF) / group_sd(s, term))
    while s:
        total += log_coefficient_prior(s)
        s = s.next
    return total


cdef double log_coefficient_prior(State* s) noexcept nogil:
    """With that of lambda."""
    cdef Prior* prior = &s.prior
    cdef Scales* scales = &s.scales
    cdef double total = -(s.free + s.penalized) * LOG_2PI / 2 - s.free * log(prior.free_sd)
    cdef double variance, local
    cdef int j
    if prior.local == CHI:
        total -= s.penalized * ((prior.local_df / 2 - 1) * log(2) + lgamma(prior.local_df / 2))
    total -= dot(s.free, s.free_beta, s.free_beta) / (2 * prior.free_sd * prior.free_sd)
    for j in range(s.penalized):
        local = s.local[j]
        variance = variance_at(scales, local)
        total -= s.beta[j] * s.beta[j] / (2 * variance)
        s.column_work[j] = variance
        s.local_work[j] = local * local
        if prior.local == EXPONENTIAL:
            total += log(local) - local * local / 2
        elif prior.local == CHI:
            total += (prior.local_df - 1) * log(local) - local * local / 2
    total -= sum_logs(s.penalized, s.column_work, 1) / 2
    if prior.local == HALF_T:
        total += s.penalized * log(prior.local_constant)
        total -= (prior.local_df + 1) / 2 * sum_log1p(s.penalized, 1 / prior.local_df, s.local_work)
    return total
