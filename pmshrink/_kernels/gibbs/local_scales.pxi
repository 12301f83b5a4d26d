# Half-t local scales, moved with the collapsed coefficients integrated out.


cdef inline double local_density(State* s, double local) noexcept nogil:
    if s.prior.local_df == 1:
        return s.prior.local_constant / (1 + local * local)
    return s.prior.local_constant * exp(log_half_t_kernel(local, s.prior.local_df))


cdef double log_importance(State* s, int j, Evidence evidence, double local) noexcept nogil:
    """The target over the proposal: an even mixture of the prior and a Pareto over large values."""
    cdef double variance = variance_at(&s.scales, local)
    if not (in_range(local) and variance * evidence.q < STRONGEST):
        return -INFINITY
    cdef double weight = visit_rate(s, j, local), spread = 1 + variance * evidence.q
    if is_large(s, j, local):
        weight /= 1 + s.moves.large_above[j] / (local * local * local_density(s, local))
    return evidence.b * evidence.b * variance / (2 * spread) + log(weight / sqrt(spread))


cdef void move_visited(State* s, int i) noexcept nogil:
    """Move one lambda with its own coefficient integrated out too."""
    cdef int j = s.visit.column[i], _
    cdef Evidence evidence = evidence_of(s, i)
    cdef double local = s.local[j], new, new_importance, variance, beta = 0
    cdef double importance = log_importance(s, j, evidence, local)
    if importance == -INFINITY:
        return
    for _ in range(s.plan.local_steps):
        new = half_t(s) if uniform(s) < 0.5 else s.moves.large_above[j] / uniform(s)
        new_importance = log_importance(s, j, evidence, new)
        if accepts(s, new_importance - importance):
            local, importance = new, new_importance
    if local <= s.moves.collapse_above[j]:
        variance = variance_at(&s.scales, local)
        variance /= 1 + variance * evidence.q
        beta = variance * evidence.b + sqrt(variance) * normal(s)
    set_local(s, i, local, beta, 0 if s.backwards else i)


cdef void move_local_scales(State* s) noexcept nogil:
    """One round. It leaves the factor out of date."""
    cdef int i
    choose_visits(s)
    if not s.visit.count:
        return
    measure_visits(s)
    if s.adaptation > 0:
        note_for_tuning(s)
    if not s.backwards:
        swap_largest(s)
    for i in range(s.visit.count if s.plan.local_steps else 0):
        if s.stop[0]:
            break
        move_visited(s, in_turn(s, i, s.visit.count))
    if s.backwards:
        swap_largest(s)
    split_columns(s)
