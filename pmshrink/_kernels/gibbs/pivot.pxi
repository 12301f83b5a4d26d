# Thresholds that follow tau.
#
# On wide data tau can range over a factor of 100, and the number of columns that matter with it.
# But a move of tau can't depend on where it starts. So the plan follows a pivot instead: a noisy
# copy of log(tau), which is part of the target until it is drawn again.

cdef double PIVOT_SD = 0.5
cdef double SHORTEST_REACH = 0.1
cdef double LONGEST_REACH = 3


cdef void follow_tau(State* s) noexcept nogil:
    """Draw the pivot, and lower the plan's thresholds by the factor `reach`."""
    cdef Moves* moves = &s.moves
    if s.plan.tau_power == 0:
        return
    moves.pivot = log(s.scales.tau) + PIVOT_SD * normal(s)
    cdef double reach = exp(s.plan.tau_power * (moves.pivot - log(s.plan.usual_tau)))
    set_reach(s, min(max(reach, SHORTEST_REACH), LONGEST_REACH))


cdef void set_reach(State* s, double reach) noexcept nogil:
    s.moves.reach = reach
    copy(s.penalized, s.moves.planned_large, s.moves.large_above)
    multiply(s.penalized, 1 / reach, s.moves.large_above)
    copy(s.penalized, s.moves.planned_collapse, s.moves.collapse_above)
    multiply(s.penalized, 1 / reach, s.moves.collapse_above)
    s.gram_is_current = False


cdef inline double propose_tau(State* s, Walk walk) noexcept nogil:
    """The more columns matter, the more closely they hold tau."""
    return propose(s, walk) / sqrt(s.moves.reach)


cdef double log_prior_ratio(State* s, Scales* new) noexcept nogil:
    """Of the global scales and the pivot."""
    cdef double total = log_hyperprior(s, new) - log_hyperprior(s, &s.scales), before, after
    if s.plan.tau_power != 0:
        before, after = log(s.scales.tau) - s.moves.pivot, log(new.tau) - s.moves.pivot
        total += (before * before - after * after) / (2 * PIVOT_SD * PIVOT_SD)
    return total
