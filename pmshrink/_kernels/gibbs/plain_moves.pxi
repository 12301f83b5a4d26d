# Moves under the plain likelihood: the family's own, with the latent variables integrated out.


cdef bint settle_fit(State* s, int walk, double log_ratio) noexcept nogil:
    """Accept or reject `trial_fit`."""
    cdef Likelihood* data = &s.likelihood
    cdef double log_density = data.augmentation.log_likelihood(s, data.trial_fit)
    if not settle(s, walk, log_ratio + log_density - data.log_density):
        return False
    data.fit, data.trial_fit = data.trial_fit, data.fit
    data.log_density = log_density
    return True


cdef inline void walk_positive(State* s, int k) noexcept nogil:
    """For an augmentation to call: move the logarithm of the k-th of its own parameters."""
    cdef Likelihood* data = &s.likelihood
    cdef int walk = <int> OWN_PARAMETER + k
    cdef double old = data.parameters[k], step = propose(s, walk)
    cdef double before = data.augmentation.log_prior(s) + log_hyperprior(s, &s.scales)
    data.parameters[k] *= exp(step)
    cdef double after = data.augmentation.log_prior(s) + log_hyperprior(s, &s.scales)
    copy(data.count, data.fit, data.trial_fit)
    if not settle_fit(s, walk, step + after - before):
        data.parameters[k] = old


cdef void rescale(State* s) noexcept nogil:
    """Stretch all coefficients, tau and c together: the direction that separation leaves open."""
    cdef double step = propose(s, PLAIN_RESCALE), times = exp(step)
    cdef Scales new = s.scales
    new.tau *= times
    new.slab_precision /= times * times
    cdef double free_squares = dot(s.free, s.free_beta, s.free_beta) / s.prior.free_sd ** 2
    cdef double log_ratio = log_prior_ratio(s, &new)
    log_ratio += s.free * step - (times * times - 1) * free_squares / 2
    copy(s.likelihood.count, s.likelihood.fit, s.likelihood.trial_fit)
    multiply(s.likelihood.count, times, s.likelihood.trial_fit)
    if settle_fit(s, PLAIN_RESCALE, log_ratio):
        s.scales = new
        multiply(s.free + s.penalized, times, s.free_beta)
        stretch_background(s, times)
        if s.gram_is_current:
            multiply(s.rows.count * s.rows.count, times * times, s.factor.gram)


cdef void walk_standardized(State* s, Walk walk) noexcept nogil:
    """Move tau or c, with each collapsed coefficient fixed in units of its prior SD.

    The held ones, which the slab hardly touches, follow tau.
    """
    cdef Scales new = s.scales
    cdef double* beta = s.column_work
    cdef double times = exp(propose_tau(s, walk) if walk == PLAIN_TAU else propose(s, walk))
    cdef double square
    cdef int i, j
    if walk == PLAIN_TAU:
        new.tau *= times
    else:
        new.slab_precision *= times
    cdef double old_slab = s.scales.slab_precision * s.scales.tau * s.scales.tau
    cdef double new_slab = new.slab_precision * new.tau * new.tau
    times = new.tau / s.scales.tau
    copy(s.free + s.penalized, s.free_beta, beta)
    multiply(s.penalized, times, beta + s.free)
    for i in range(s.collapsed_count):
        j = s.collapsed[i]
        square = s.local[j] * s.local[j]
        beta[s.free + j] *= sqrt((1 + old_slab * square) / (1 + new_slab * square))
    fill_split_fit(s, beta, times, s.likelihood.trial_fit)
    cdef double log_ratio = log_prior_ratio(s, &new)
    log_ratio += log_held_prior(s, &new, times) - log_held_prior(s, &s.scales, 1)
    if settle_fit(s, walk, log_ratio):
        s.scales = new
        copy(s.free + s.penalized, beta, s.free_beta)
        stretch_background(s, times)
        s.gram_is_current = False


cdef void walk_intercept(State* s) noexcept nogil:
    """Latent variables can hold the intercept back, as they do when events are rare."""
    cdef double step = propose(s, PLAIN_INTERCEPT)
    cdef double log_ratio = -step * (s.free_beta[0] + step / 2) / s.prior.free_sd ** 2
    cdef int i
    for i in range(s.likelihood.count):
        s.likelihood.trial_fit[i] = s.likelihood.fit[i] + step
    if settle_fit(s, PLAIN_INTERCEPT, log_ratio):
        s.free_beta[0] += step


cdef void update_fit(State* s) noexcept nogil:
    """`refresh_fit`, without a pass over the held columns."""
    cdef Likelihood* data = &s.likelihood
    update_background(s)
    fill_split_fit(s, s.free_beta, 1, data.fit)
    data.log_density = data.augmentation.log_likelihood(s, data.fit)


cdef void move_under_plain_likelihood(State* s) noexcept nogil:
    cdef int _
    follow_tau(s)
    update_fit(s)
    for _ in range(s.plan.plain_steps):
        if s.likelihood.augmentation.move_parameters != NULL:
            s.likelihood.augmentation.move_parameters(s)
        walk_intercept(s)
        if s.prior.samples_tau:
            rescale(s)
        if s.prior.has_slab:
            walk_standardized(s, PLAIN_SLAB)
            if s.prior.samples_tau:
                walk_standardized(s, PLAIN_TAU)
    swap_under_plain_likelihood(s)
