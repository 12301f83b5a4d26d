# Swaps: a large scale moves to whichever column can stand in for its own.
#
# The scale is lifted off its column, which gets a small one from the prior. It is then put down
# on any visited column with a small scale, in proportion to the posterior. Every such end has the
# same choice of ends, so this is a Gibbs step and needs no test for acceptance.


cdef int next_largest(State* s, double below) noexcept nogil:
    """The visited column with the largest of the large scales under `below`, or -1."""
    cdef int i, j, best = -1
    cdef double largest = 0
    for i in range(s.visit.count):
        j = s.visit.column[i]
        if largest < s.local[j] < below and is_large(s, j, s.local[j]):
            best, largest = i, s.local[j]
    return best


cdef int of_rank(State* s, int rank) noexcept nogil:
    """The visited column whose large scale has `rank` larger ones, or -1."""
    cdef int i = next_largest(s, INFINITY)
    while rank and i >= 0:
        i, rank = next_largest(s, s.local[s.visit.column[i]]), rank - 1
    return i


cdef double log_swap_weight(State* s, int i, double local, bint is_origin) noexcept nogil:
    """The log posterior with `local` on the i-th column, less that with its small scale."""
    cdef int j = s.visit.column[i]
    if is_large(s, j, s.local[j]) or not is_large(s, j, local):
        return -INFINITY
    cdef Evidence evidence = evidence_of(s, i)
    cdef double variance = variance_at(&s.scales, local), beta = s.beta[j]
    if not (is_origin or variance * evidence.q < STRONGEST):
        return -INFINITY
    if is_collapsed(s, j):
        return log_gain(evidence, variance) - log_gain(evidence, variance_at(&s.scales, s.local[j]))
    return log_gain(evidence, variance) - beta * (evidence.b - evidence.q * beta / 2)


cdef int choose_stand_in(State* s, int origin, double local) noexcept nogil:
    cdef Visit* visit = &s.visit
    cdef double largest = -INFINITY, total = 0
    cdef int i
    for i in range(visit.count):
        visit.work[i] = log_swap_weight(s, i, local, i == origin)
        largest = fmax(largest, visit.work[i])
    for i in range(visit.count):
        if visit.work[i] > -INFINITY:
            total += exp(visit.work[i] - largest) / s.moves.small_rate[visit.column[i]]
        visit.work[i] = total
    total *= uniform(s)
    for i in range(visit.count):
        if total < visit.work[i]:
            return i
    s.refused += 1
    return origin


cdef void swap_largest(State* s) noexcept nogil:
    """Swaps leave the large values as they are, so choosing them by rank is exact."""
    cdef double local, small
    cdef int origin, j, i
    for i in range(s.plan.swaps):
        origin = of_rank(s, in_turn(s, i, s.plan.swaps))
        if origin < 0 or s.stop[0]:
            continue
        j = s.visit.column[origin]
        local, small = s.local[j], half_t(s)
        if is_large(s, j, small) or not in_range(small):
            continue
        if not variance_at(&s.scales, local) * evidence_of(s, origin).q < STRONGEST:
            continue
        set_local(s, origin, small, sqrt(variance_at(&s.scales, small)) * normal(s), 0)
        # A large scale is always collapsed, so it needs no coefficient.
        set_local(s, choose_stand_in(s, origin, local), local, 0, 0)
