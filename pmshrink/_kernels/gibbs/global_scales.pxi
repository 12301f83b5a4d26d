# Moves of tau and sigma with the collapsed coefficients integrated out and each lambda fixed.


cdef double log_held_prior(State* s, Scales* scales, double beta_times) noexcept nogil:
    """The density of the held beta / tau, as far as tau changes it: through the slab."""
    cdef double precision = scales.slab_precision
    cdef int held = s.penalized - s.collapsed_count
    return (
        sum_log1p(held, precision * scales.tau * scales.tau, s.held_squares)
        - precision * beta_times * beta_times * s.held_beta_squares
    ) / 2


cdef void fill_trial_gram(State* s, Scales* new) noexcept nogil:
    cdef double times = new.tau / s.scales.tau
    cdef Py_ssize_t cell
    if s.prior.has_slab and times != 1:
        fill_gram(s, new, s.trial.gram)
    else:
        for cell in range(<Py_ssize_t> s.rows.count * s.rows.count):
            s.trial.gram[cell] = times * times * s.factor.gram[cell]


cdef void walk_collapsed(State* s, Walk walk) noexcept nogil:
    cdef Scales new = s.scales
    cdef double times = exp(propose_tau(s, walk) if walk == COLLAPSED_TAU else propose(s, walk))
    cdef double tau_times = 1
    if s.stop[0]:
        return
    if walk == COLLAPSED_TAU:
        tau_times = times
        new.tau *= times
    else:
        new.sigma *= times

    cdef double log_ratio = log_prior_ratio(s, &new)
    if log_ratio == -INFINITY:
        settle(s, walk, log_ratio)
        return
    if s.prior.has_slab and walk == COLLAPSED_TAU:
        log_ratio += log_held_prior(s, &new, tau_times) - log_held_prior(s, &s.scales, 1)
    if not s.moves.by_columns:
        fill_trial_gram(s, &new)
    if factorize(s, &new, tau_times, &s.trial):
        log_ratio += log_marginal(s, &new, &s.trial) - log_marginal(s, &s.scales, &s.factor)
    else:
        log_ratio = NAN

    if settle(s, walk, log_ratio):
        s.scales = new
        s.factor, s.trial = s.trial, s.factor
        if walk == COLLAPSED_TAU:
            multiply(s.penalized, times, s.beta)
            stretch_background(s, times)
            if s.moves.by_columns:
                stretch_weighted_background(s, times)


cdef void move_global_scales(State* s) noexcept nogil:
    cdef int taus = s.plan.tau_steps if s.prior.samples_tau else 0, i
    cdef int steps = taus + (s.plan.sigma_steps if s.likelihood.has_sigma else 0)
    for i in range(steps):
        walk_collapsed(s, COLLAPSED_TAU if in_turn(s, i, steps) < taus else COLLAPSED_SIGMA)
