# Random variates, and Metropolis steps.

cdef double TARGET_ACCEPTANCE = 0.45
cdef double LONGEST_STEP = 5


cdef inline double uniform(State* s) noexcept nogil:
    return s.rng.next_double(s.rng.state)


cdef inline double normal(State* s) noexcept nogil:
    return random_standard_normal(s.rng)


cdef inline int sign(State* s) noexcept nogil:
    return 1 if uniform(s) < 0.5 else -1


cdef inline bint accepts(State* s, double log_ratio) noexcept nogil:
    """False for NaN."""
    return log_ratio >= 0 or random_standard_exponential(s.rng) > -log_ratio


cdef double inverse_gaussian(bitgen_t* rng, double mean, double shape) noexcept nogil:
    # The smaller root is written as a quotient: the usual difference cancels at a large mean.
    cdef double z = random_standard_normal(rng)
    cdef double t = mean * z * z / (2 * shape)
    cdef double ratio = 1 + t + sqrt(t) * sqrt(2 + t)
    return mean / ratio if rng.next_double(rng.state) * (1 + ratio) < ratio else mean * ratio


cdef inline double half_t(State* s) noexcept nogil:
    """A local scale from its prior."""
    if s.prior.local_df == 1:
        return fabs(normal(s) / normal(s))
    return fabs(random_standard_t(s.rng, s.prior.local_df))


cdef void fill_half_t(State* s, int count, double* out) noexcept nogil:
    """A half-Cauchy is the slope of a point in a quarter circle, which needs no branch."""
    cdef int i = 0
    cdef double x, y
    while i < count and s.prior.local_df == 1:
        x, y = 1 - uniform(s), uniform(s)
        out[i] = y / x
        i += x * x + y * y < 1
    for i in range(i, count):
        out[i] = half_t(s)


cdef inline double propose(State* s, int walk) noexcept nogil:
    """A step that avoids 0, where little is gained, and is sometimes long.

    A walk keeps its direction until a step is rejected, which is exact and wanders less.
    """
    cdef double size = s.step[walk] * (1 + 0.3 * normal(s))
    return s.direction[walk] * (3 * size if uniform(s) < 0.1 else size)


cdef bint settle(State* s, int walk, double log_ratio) noexcept nogil:
    """Accept or reject a walk's step, and in warm-up adapt its size."""
    cdef bint accepted = accepts(s, log_ratio)
    if not accepted:
        s.direction[walk] *= -1
    if isnan(log_ratio):
        s.refused += 1
    if s.adaptation > 0:
        s.step[walk] *= exp(s.adaptation * (accepted - TARGET_ACCEPTANCE))
        s.step[walk] = fmin(LONGEST_STEP, s.step[walk])
    return accepted
