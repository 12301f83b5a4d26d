# R2D2's local scales, given the coefficients. Each lambda^2 is chi-square, so their shares of the
# total are Dirichlet, and tau's prior depends on that total: see `log_r2_kernel`.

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


cdef void draw_shares(State* s) noexcept nogil:
    cdef double* later = s.local_work  # subtracting a dominant share from the total would cancel
    cdef double total = 0
    cdef Share share
    cdef int j
    for j in range(s.penalized - 1, -1, -1):
        later[j] = total
        total += s.local[j] * s.local[j]
    share.tau_square, total = relative_tau(s, &s.scales) ** 2, 0
    for j in range(s.penalized):
        share.others, share.beta_square = total + later[j], (s.beta[j] / s.scales.tau) ** 2
        s.local[j] = exp(slice_share(s, &share, 2 * log(s.local[j])) / 2)
        total += s.local[j] * s.local[j]
    s.local_total = total
    s.gram_is_current = False


cdef void draw_total(State* s) noexcept nogil:
    """With each tau lambda fixed, the sum of lambda^2 has its prior distribution."""
    cdef double total = 2 * random_standard_gamma(s.rng, s.penalized * s.prior.local_df / 2)
    cdef double times = sqrt(total / s.local_total)
    cdef int j
    for j in range(s.penalized):
        if not in_range(times * s.local[j]):
            return
    if in_range(s.scales.tau / times):
        multiply(s.penalized, times, s.local)
        s.scales.tau /= times
        s.local_total = total


cdef double r2_of(State* s) noexcept nogil:
    cdef double odds = relative_tau(s, &s.scales) ** 2 * s.local_total
    return odds / (1 + odds)
