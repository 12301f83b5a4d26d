# Moves under the plain likelihood: the family's own, with the latent variables integrated out.


cdef bint settle_fit(State* s, int walk, double log_ratio) noexcept nogil:
    """Accept or reject `trial_fit`."""
    cdef Likelihood* data = &s.likelihood
    cdef double log_density = log_density_at(s, data.trial_fit)
    if not settle(s, walk, log_ratio + log_density - data.log_density):
        return False
    data.fit, data.trial_fit = data.trial_fit, data.fit
    data.log_density = log_density
    return True


cdef bint settle_all_fits(State* s, int walk, double log_ratio) noexcept nogil:
    """Likewise for those of all linear predictors together."""
    if not has_classes(s):
        return settle_fit(s, walk, log_ratio)
    cdef double log_density = log_softmax(s, True)
    if not settle(s, walk, log_ratio + log_density - s.likelihood.log_density):
        return False
    s.likelihood.log_density = log_density
    while s:
        s.likelihood.fit, s.likelihood.trial_fit = s.likelihood.trial_fit, s.likelihood.fit
        s = s.next
    return True


cdef inline void walk_positive(State* s, int k) noexcept nogil:
    """For an augmentation to call: move the logarithm of the k-th of its own parameters."""
    cdef Likelihood* data = &s.likelihood
    cdef int walk = <int> OWN_PARAMETER + k
    cdef double old = data.parameters[k], step = propose(s, walk)
    cdef double before = data.augmentation.log_prior(s) + log_hyperprior(s, &s.scales)
    data.parameters[k] *= exp(step)
    cdef double after = data.augmentation.log_prior(s) + log_hyperprior(s, &s.scales)
    copy(data.length, data.fit, data.trial_fit)
    if not settle_fit(s, walk, step + after - before):
        data.parameters[k] = old


cdef double stretch_cutpoints(State* s, double times) noexcept nogil:
    """If there are any. Returns the log of their prior ratio and Jacobian."""
    cdef Likelihood* data = &s.likelihood
    if not data.are_cutpoints:
        return 0
    cdef double before = data.augmentation.log_prior(s)
    multiply(data.parameter_count, times, data.parameters)
    return data.augmentation.log_prior(s) - before + (data.parameter_count - 1) * log(times)


cdef void rescale(State* first) noexcept nogil:
    """Stretch all coefficients, tau and c together: the direction that separation leaves open."""
    cdef double step = propose(first, PLAIN_RESCALE), times = exp(step), free_squares
    cdef Scales new = first.scales
    cdef State* s = first
    new.tau *= times
    new.slab_precision /= times * times
    cdef double log_ratio = log_prior_ratio(first, &new) + stretch_cutpoints(first, times)
    while s:
        free_squares = dot(s.free, s.free_beta, s.free_beta) / s.prior.free_sd ** 2
        log_ratio += s.free * step - (times * times - 1) * free_squares / 2
        copy(s.likelihood.length, s.likelihood.fit, s.likelihood.trial_fit)
        multiply(s.likelihood.length, times, s.likelihood.trial_fit)
        s = s.next
    if not settle_all_fits(first, PLAIN_RESCALE, log_ratio):
        stretch_cutpoints(first, 1 / times)
        return
    s = first
    while s:
        s.scales = new
        multiply(s.free + s.penalized, times, s.free_beta)
        stretch_background(s, times)
        if s.gram_is_current:
            multiply(s.rows.count * s.rows.count, times * times, s.factor.gram)
        s = s.next


cdef double try_standardized(State* s, Scales* new, bint is_anchored) noexcept nogil:
    """Leaves the coefficients in `column_work`, and their fit. Returns its part of the log ratio."""
    cdef double* beta = s.column_work
    cdef double times = new.tau / s.scales.tau, old
    cdef double log_ratio = anchor_large_scales(s, times) if is_anchored else 0
    cdef int i, j
    copy(s.free + s.penalized, s.free_beta, beta)
    multiply(s.penalized, times, beta + s.free)
    for i in range(s.collapsed_count):
        j = s.collapsed[i]
        old = variance_at(&s.scales, s.local_work[i] if is_anchored else s.local[j])
        beta[s.free + j] = s.beta[j] * sqrt(variance_at(new, s.local[j]) / old)
    fill_split_fit(s, beta, times, s.likelihood.trial_fit)
    return log_ratio + log_held_prior(s, new, times) - log_held_prior(s, &s.scales, 1)


cdef void walk_standardized(State* first, Walk walk) noexcept nogil:
    """Move tau or c, with each collapsed coefficient fixed in units of its prior SD.

    The held ones, which the slab hardly touches, follow tau.
    """
    cdef Scales new = first.scales
    cdef State* s = first
    if walk == PLAIN_SLAB:
        new.slab_precision *= exp(propose(s, walk))
    else:
        new.tau *= exp(propose_tau(s, walk))
    cdef double log_ratio = log_prior_ratio(s, &new)
    while s:
        log_ratio += try_standardized(s, &new, walk == PLAIN_ANCHORED_TAU)
        s = s.next
    cdef bint accepted = settle_all_fits(first, walk, log_ratio)
    s = first
    while s:
        if accepted:
            copy(s.free + s.penalized, s.column_work, s.free_beta)
            stretch_background(s, new.tau / s.scales.tau)
            s.scales, s.gram_is_current = new, False
        elif walk == PLAIN_ANCHORED_TAU:
            restore_large_scales(s)
        s = s.next


cdef void walk_intercept(State* s) noexcept nogil:
    """Latent variables can hold the intercept back, as they do when events are rare."""
    cdef double step = propose(s, PLAIN_INTERCEPT)
    cdef double log_ratio = -step * (s.free_beta[0] + step / 2) / s.prior.free_sd ** 2
    cdef int i
    for i in range(s.likelihood.length):
        s.likelihood.trial_fit[i] = s.likelihood.fit[i] + step * s.likelihood.constant_column[i]
    if settle_fit(s, PLAIN_INTERCEPT, log_ratio):
        s.free_beta[0] += step


cdef void update_fit(State* s) noexcept nogil:
    """`refresh_fit`, without a pass over the held columns."""
    update_background(s)
    fill_split_fit(s, s.free_beta, 1, s.likelihood.fit)
    s.likelihood.log_density = log_density_at(s, s.likelihood.fit)


cdef void walk_scales(State* s) noexcept nogil:
    if s.prior.samples_tau:
        rescale(s)
    if s.prior.has_slab:
        walk_standardized(s, PLAIN_SLAB)
        if s.prior.samples_tau:
            walk_standardized(s, PLAIN_TAU)


cdef void walk_anchored(State* s, int steps) noexcept nogil:
    """In place of the collapsed walks of tau, where those aren't made."""
    cdef int _
    for _ in range(steps if s.prior.samples_tau else 0):
        walk_standardized(s, PLAIN_ANCHORED_TAU)


cdef inline int steps_in(int planned, bint is_light) noexcept nogil:
    return min(planned, 1) if is_light else planned


cdef void move_under_plain_likelihood(State* s, bint is_light) noexcept nogil:
    cdef int _
    follow_tau(s)
    update_fit(s)
    move_effects(s)
    move_group_scales(s)
    for _ in range(steps_in(s.plan.plain_steps, is_light)):
        if s.likelihood.augmentation.move_parameters != NULL:
            s.likelihood.augmentation.move_parameters(s)
        walk_intercept(s)
        walk_scales(s)
    if is_light:
        walk_anchored(s, steps_in(s.plan.anchored_steps, True))
    else:
        swap_under_plain_likelihood(s)


cdef void move_class_alone(State* s, bint is_light) noexcept nogil:
    """Those of the moves above that leave the shared scales as they are."""
    update_fit(s)
    move_effects(s)
    if s.plan.plain_steps:
        walk_intercept(s)
    if not is_light:
        swap_under_plain_likelihood(s)


cdef void move_classes_together(State* first, bint is_light) noexcept nogil:
    """The others."""
    cdef State* s = first
    cdef int _
    follow_tau(first)  # a pivot and a rung for each class would restrain tau more
    while s:
        if s.moves.reach != first.moves.reach or s.moves.rung != first.moves.rung:
            set_thresholds(s, first.moves.reach, first.moves.rung)
        note_effects(s)
        s = s.next
    if first.plan.plain_steps:
        shift_classes(first)
    s = first
    while s:
        update_background(s)
        fill_split_fit(s, s.free_beta, 1, s.likelihood.fit)
        restore_effects(s)
        s = s.next
    first.likelihood.log_density = log_softmax(first, False)
    move_group_scales(first)
    for _ in range(steps_in(first.plan.plain_steps, is_light)):
        walk_scales(first)
    walk_anchored(first, steps_in(first.plan.anchored_steps, is_light))
