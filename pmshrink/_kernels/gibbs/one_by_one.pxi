# Each half-t scale and its coefficient in turn, given the Gaussian rows and all the others.
#
# Where many columns matter, tau can move only as fast as their scales and coefficients are
# renewed. The collapsed moves take the rows squared for each column to do that, and this a pass.


cdef Evidence evidence_alone(State* s, int j) noexcept nogil:
    """With all other coefficients held. Call `start_alone` first."""
    cdef double* x = column_at(s, s.free + j)
    cdef double* weighted = s.column_work
    cdef double* weight = s.block_work
    cdef int n = s.rows.count, i
    for i in range(n):
        weighted[i] = x[i] * weight[i]
    cdef double q = dot(n, weighted, x)
    return Evidence(q, dot(n, weighted, s.row_work) + q * s.beta[j])


cdef void draw_alone(State* s, int j, Evidence seen) noexcept nogil:
    cdef double variance = 1 / (seen.q + 1 / variance_at(&s.scales, s.local[j]))
    cdef double beta = variance * seen.b + sqrt(variance) * normal(s)
    add_multiple(s.rows.count, s.beta[j] - beta, column_at(s, s.free + j), s.row_work)
    s.beta[j] = beta


cdef void start_alone(State* s, double* fit) noexcept nogil:
    """Keep the residuals in `row_work`, and the rows' weights in `block_work`."""
    cdef int i
    for i in range(s.rows.count):
        s.row_work[i] = s.rows.target[i] - fit[i]
        s.block_work[i] = 1 / (s.scales.sigma * s.scales.sigma * s.rows.noise[i])


cdef void move_one_by_one(State* s) noexcept nogil:
    """Propose each lambda from its prior. It leaves the fit out of date."""
    cdef double* proposed = s.local_work
    cdef double old, new, gain
    cdef Evidence seen
    cdef int j
    start_alone(s, s.likelihood.fit)
    fill_half_t(s, s.penalized, proposed)
    for j in range(s.penalized):
        seen = evidence_alone(s, j)
        old, new = variance_at(&s.scales, s.local[j]), variance_at(&s.scales, proposed[j])
        gain = seen.b * seen.b * (new - old) / (2 * (1 + new * seen.q) * (1 + old * seen.q))
        gain += log((1 + old * seen.q) / (1 + new * seen.q)) / 2
        if in_range(proposed[j]) and accepts(s, gain):
            s.local[j] = proposed[j]
        draw_alone(s, j, seen)
    s.gram_is_current = False
