# R2D2's local scales. Each lambda^2 is chi-square, so their shares of the total are Dirichlet,
# and tau's prior depends on that total: see `log_r2_kernel`.

cdef double SLICE_WIDTH = 4


cdef struct Share:
    double others  # the sum of the other lambda^2
    double beta_square  # over tau^2
    double tau_square  # over its prior's scale


cdef inline double log_share(State* s, Share* share, double at) noexcept nogil:
    """The density of log(lambda^2)."""
    cdef double square = exp(at)
    if not 1 / (RANGE * RANGE) < square < RANGE * RANGE:
        return -INFINITY
    return (
        ((s.prior.local_df - 1) * at - square - share.beta_square / square) / 2
        + log_r2_kernel(&s.prior, share.tau_square * (share.others + square))
    )


cdef double slice_share(State* s, Share* share, double at) noexcept nogil:
    """Slice sampling by stepping out (Neal 2003)."""
    cdef double level = log_share(s, share, at) - random_standard_exponential(s.rng), new
    cdef double low = at - SLICE_WIDTH * uniform(s), high = low + SLICE_WIDTH
    if not isfinite(level):
        return at
    while log_share(s, share, low) > level:
        low -= SLICE_WIDTH
    while log_share(s, share, high) > level:
        high += SLICE_WIDTH
    while True:
        new = low + (high - low) * uniform(s)
        if log_share(s, share, new) >= level:
            return new
        if new < at:
            low = new
        else:
            high = new


cdef void draw_share(State* s, Share* share, int j) noexcept nogil:
    share.beta_square = (s.beta[j] / s.scales.tau) ** 2
    s.local[j] = exp(slice_share(s, share, 2 * log(s.local[j])) / 2)


cdef inline double log_jump(State* s, Share* share, Evidence seen, double square) noexcept nogil:
    """The posterior of this lambda^2 over its chi-square density, with beta integrated out."""
    cdef double spread = 1 + s.scales.tau * s.scales.tau * square * seen.q
    cdef double prior = log_r2_kernel(&s.prior, share.tau_square * (share.others + square))
    return prior - (seen.b * seen.b / (seen.q * spread) + log(spread)) / 2


cdef void jump_share(State* s, Share* share, int j) noexcept nogil:
    """Propose lambda from its prior, and draw beta."""
    cdef Evidence seen = evidence_alone(s, j)
    cdef double square = s.local[j] * s.local[j], new
    cdef int i
    cdef double density = log_jump(s, share, seen, square), new_density
    for i in range(s.plan.local_steps):
        new = 2 * random_standard_gamma(s.rng, s.prior.local_df / 2)
        new_density = log_jump(s, share, seen, new)
        if in_range(sqrt(new)) and accepts(s, new_density - density):
            square, density = new, new_density
    s.local[j] = sqrt(square)
    draw_alone(s, j, seen)


cdef void move_shares(State* s, void (*move)(State*, Share*, int) noexcept nogil) noexcept nogil:
    cdef double* later = s.local_work  # subtracting a dominant share from the total would cancel
    cdef double total = 0, elsewhere = local_total_beside(s, s)
    cdef Share share
    cdef int p = s.penalized, i, j
    for i in range(p - 1, -1, -1):
        later[i] = total
        total += s.local[in_turn(s, i, p)] ** 2
    share.tau_square, total = relative_tau(s, &s.scales) ** 2, 0
    for i in range(p):
        j, share.others = in_turn(s, i, p), total + later[i] + elsewhere
        move(s, &share, j)
        total += s.local[j] ** 2
    s.local_total = total
    s.gram_is_current = False


cdef void jump_shares(State* s) noexcept nogil:
    """A small share and its coefficient hold each other down, unless they move together."""
    product(s.rows.count, s.free + s.penalized, s.rows.X, s.free_beta, s.row_work)
    start_alone(s, s.row_work)
    move_shares(s, jump_share)


cdef void draw_total(State* first) noexcept nogil:
    """With each tau lambda fixed, the sum of lambda^2 has its prior distribution."""
    cdef State* s = first
    cdef double count = 0, least = INFINITY, most = 0
    cdef int j
    while s:
        for j in range(s.penalized):
            least, most = min(least, s.local[j]), max(most, s.local[j])
        count, s = count + s.penalized, s.next
    cdef double total = 2 * random_standard_gamma(first.rng, count * first.prior.local_df / 2)
    cdef double times = sqrt(total / local_total_beside(first, NULL))
    if in_range(times * least) and in_range(times * most) and in_range(first.scales.tau / times):
        s = first
        while s:
            multiply(s.penalized, times, s.local)
            s.scales.tau /= times
            s.local_total *= times * times
            s = s.next


cdef double r2_of(State* s) noexcept nogil:
    cdef double odds = relative_tau(s, &s.scales) ** 2 * local_total_beside(s, NULL)
    return odds / (1 + odds)
