# Moves of tau and sigma with the collapsed coefficients integrated out.


cdef double log_held_prior(State* s, Scales* scales, double beta_times) noexcept nogil:
    """The density of the held beta / tau, as far as tau changes it: through the slab."""
    cdef double precision = scales.slab_precision
    cdef int held = s.penalized - s.collapsed_count
    return (
        sum_log1p(held, precision * scales.tau * scales.tau, s.held_squares)
        - precision * beta_times * beta_times * s.held_beta_squares
    ) / 2


cdef void fill_trial_gram(State* s, Scales* new, Walk walk) noexcept nogil:
    cdef double times = new.tau / s.scales.tau
    cdef Py_ssize_t cell
    if walk == ANCHORED_TAU or (walk == COLLAPSED_TAU and s.prior.has_slab):
        fill_gram(s, new, s.trial.gram)
    else:
        for cell in range(<Py_ssize_t> s.rows.count * s.rows.count):
            s.trial.gram[cell] = times * times * s.factor.gram[cell]


cdef double anchor_large_scales(State* s, double tau_times) noexcept nogil:
    """Divide each large lambda's excess over its threshold, so that tau lambda hardly moves.

    Returns the log of their prior ratio and Jacobian. The old values go to `local_work`.
    """
    cdef double total = 0, old, threshold
    cdef int i, j
    for i in range(s.collapsed_count):
        j = s.collapsed[i]
        old = s.local_work[i] = s.local[j]
        threshold = s.moves.large_above[j]
        if old > threshold:
            s.local[j] = threshold + (old - threshold) / tau_times
            if not in_range(s.local[j]):
                total = -INFINITY
            else:
                total += log(local_density(s, s.local[j]) / local_density(s, old) / tau_times)
    return total


cdef void restore_large_scales(State* s) noexcept nogil:
    cdef int i
    for i in range(s.collapsed_count):
        s.local[s.collapsed[i]] = s.local_work[i]


cdef double log_collapsed_ratio(State* s, Scales* new, Walk walk, double tau_times) noexcept nogil:
    """It leaves the new factor in `trial`."""
    cdef double total = log_prior_ratio(s, new)
    if walk == ANCHORED_TAU:
        total += anchor_large_scales(s, tau_times)
    if total == -INFINITY:
        return total
    if s.prior.has_slab and walk != COLLAPSED_SIGMA:
        total += log_held_prior(s, new, tau_times) - log_held_prior(s, &s.scales, 1)
    if not s.moves.by_columns:
        fill_trial_gram(s, new, walk)
    if not factorize(s, new, tau_times, &s.trial):
        return NAN
    return total + log_marginal(s, new, &s.trial) - log_marginal(s, &s.scales, &s.factor)


cdef void walk_collapsed(State* s, Walk walk) noexcept nogil:
    """The held coefficients follow tau."""
    cdef Scales new = s.scales
    cdef double tau_times = 1
    if s.stop[0]:
        return
    if walk == COLLAPSED_SIGMA:
        new.sigma *= exp(propose(s, walk))
    else:
        tau_times = exp(propose_tau(s, walk))
        new.tau *= tau_times
    if settle(s, walk, log_collapsed_ratio(s, &new, walk, tau_times)):
        s.scales = new
        s.factor, s.trial = s.trial, s.factor
        multiply(s.penalized, tau_times, s.beta)
        stretch_background(s, tau_times)
        if s.moves.by_columns:
            stretch_weighted_background(s, tau_times)
    elif walk == ANCHORED_TAU:
        restore_large_scales(s)


cdef void move_global_scales(State* s) noexcept nogil:
    """The two walks of tau are held back by different things, so they take turns."""
    cdef int plain = s.plan.tau_steps, anchored = s.plan.anchored_steps, i, place
    cdef int taus = 2 * max(plain, anchored) if s.prior.samples_tau else 0
    cdef int steps = taus + (s.plan.sigma_steps if s.likelihood.has_sigma else 0)
    # Only one class is collapsed at a time. And where light sweeps pay, they move tau for less.
    for i in range(0 if has_classes(s) or s.plan.light_sweeps else steps):
        place = in_turn(s, i, steps)
        if place >= taus:
            walk_collapsed(s, COLLAPSED_SIGMA)
        elif place // 2 < (anchored if place % 2 else plain):
            walk_collapsed(s, ANCHORED_TAU if place % 2 else COLLAPSED_TAU)
