# Thresholds that follow tau.
#
# On wide data tau can range over a factor of 100, and the number of columns that matter with it.
# But a move of tau can't depend on where it starts. So the plan follows a pivot instead: a noisy
# copy of log(tau), which is part of the target until it is drawn again.
#
# With few rows, tau / sigma can also soar, until the held coefficients outweigh the noise. They
# then can't move, and hold tau and sigma where they are. So a rung on a ladder of such ratios is
# drawn too, and each rung holds fewer. Unlike the pivot, it hardly restrains a usual tau.

cdef double PIVOT_SD = 0.5
cdef double SHORTEST_REACH = 0.1
cdef double LONGEST_REACH = 3
cdef double RUNG_RATIO = 4
# A steeper choice of rung would restrain tau more, and a flatter one climb at more needless cost.
cdef double STEEPNESS = 2.5


cdef void follow_tau(State* s) noexcept nogil:
    """Draw the pivot and the rung, and lower the plan's thresholds as they say."""
    cdef Moves* moves = &s.moves
    cdef double reach = 1, noise
    cdef int rung = 0
    if s.plan.tau_power != 0:
        moves.pivot = log(s.scales.tau) + PIVOT_SD * normal(s)
        reach = exp(s.plan.tau_power * (moves.pivot - log(s.plan.usual_tau)))
        reach = min(max(reach, SHORTEST_REACH), LONGEST_REACH)
    if s.plan.first_rung < INFINITY:
        noise = 1 / (1 - uniform(s)) - 1
        while noise < odds_above(s, &s.scales, rung):
            rung += 1
    if reach != moves.reach or rung != moves.rung:
        set_thresholds(s, reach, rung)


cdef inline double odds_above(State* s, Scales* scales, int rung) noexcept nogil:
    """The odds of drawing a higher rung than this."""
    return (scales.tau / scales.sigma / (s.plan.first_rung * RUNG_RATIO ** rung)) ** STEEPNESS


cdef double log_rung_chance(State* s, Scales* scales) noexcept nogil:
    """Without a constant. A difference of two logistic curves is such a product."""
    cdef double total = -log1p(odds_above(s, scales, s.moves.rung))
    if s.moves.rung:
        total -= log1p(1 / odds_above(s, scales, s.moves.rung - 1))
    return total


cdef void set_thresholds(State* s, double reach, int rung) noexcept nogil:
    s.moves.reach, s.moves.rung = reach, rung
    copy(s.penalized, s.moves.planned_large, s.moves.large_above)
    multiply(s.penalized, 1 / reach, s.moves.large_above)
    copy(s.penalized, s.moves.planned_collapse, s.moves.collapse_above)
    multiply(s.penalized, 1 / (reach * RUNG_RATIO ** rung), s.moves.collapse_above)
    s.gram_is_current = False


cdef inline double propose_tau(State* s, Walk walk) noexcept nogil:
    """The more columns matter, the more closely they hold tau."""
    return propose(s, walk) / sqrt(s.moves.reach)


cdef double log_prior_ratio(State* s, Scales* new) noexcept nogil:
    """Of the global scales, the pivot and the rung."""
    cdef double total = log_hyperprior(s, new) - log_hyperprior(s, &s.scales), before, after
    if s.plan.tau_power != 0:
        before, after = log(s.scales.tau) - s.moves.pivot, log(new.tau) - s.moves.pivot
        total += (before * before - after * after) / (2 * PIVOT_SD * PIVOT_SD)
    if s.plan.first_rung < INFINITY:
        total += log_rung_chance(s, new) - log_rung_chance(s, &s.scales)
    return total
