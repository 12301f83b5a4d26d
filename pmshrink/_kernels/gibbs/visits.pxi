# The columns that a round of local moves visits, and rank-one changes to them.
#
# A column is visited with a probability that depends on whether its lambda is large. The moves
# then target the posterior times that probability, which makes the choice exact. So a small
# scale that is seldom visited is the likelier to grow when it is.

# Taking v x x' out of M loses a factor 1 + v q of precision. Moves to and from scales beyond this
# are left to `draw_local_scales`, which mixes well just there.
cdef double STRONGEST = 1e7


# With all else integrated out or held, a coefficient's log-likelihood is b beta - q beta^2 / 2.
cdef struct Evidence:
    double q
    double b


cdef inline bint is_large(State* s, int j, double local) noexcept nogil:
    return local > s.moves.large_above[j]


cdef inline double visit_rate(State* s, int j, double local) noexcept nogil:
    return s.plan.large_rate if is_large(s, j, local) else s.moves.small_rate[j]


cdef inline double* white_at(State* s, int i) noexcept nogil:
    """The i-th visited column, whitened; after the last comes the residual."""
    return s.visit.white + <Py_ssize_t> i * s.rows.count


cdef inline Evidence evidence_from(State* s, int j, double square, double product) noexcept nogil:
    """From x' M^-1 x and x' M^-1 residual. `q` is infinite where rounding has lost it."""
    cdef double kept
    if not is_collapsed(s, j):
        return Evidence(square, product + square * s.beta[j])
    kept = 1 - variance_at(&s.scales, s.local[j]) * square
    if kept * (1 + STRONGEST) <= 1:
        return Evidence(INFINITY, 0)
    return Evidence(square / kept, product / kept)


cdef inline Evidence evidence_of(State* s, int i) noexcept nogil:
    cdef int n = s.rows.count
    cdef double* u = white_at(s, i)
    return evidence_from(s, s.visit.column[i], dot(n, u, u), dot(n, u, white_at(s, s.visit.count)))


cdef inline double log_gain(Evidence evidence, double variance) noexcept nogil:
    """The log marginal likelihood at this prior variance, less that at 0."""
    cdef double spread = 1 + variance * evidence.q
    return (evidence.b * evidence.b * variance / spread - log(spread)) / 2


cdef void choose_visits(State* s) noexcept nogil:
    cdef Visit* visit = &s.visit
    cdef int n = s.rows.count, count = 0, i, j
    cdef double one = 1
    for j in range(s.penalized):
        if uniform(s) < visit_rate(s, j, s.local[j]):
            visit.column[count] = j
            copy(n, column_at(s, s.free + j), white_at(s, count))
            count += 1
    visit.count = count
    blas.dtrsm("L", "L", "N", "N", &n, &count, &one, s.factor.lower, &n, visit.white, &n)
    copy(n, s.factor.white, white_at(s, count))
    for i in range(count):
        visit.squares[i] = dot(n, white_at(s, i), white_at(s, i))


cdef void note_for_tuning(State* s) noexcept nogil:
    """Count the large scales, and measure tau^2 q for a typical column of variance 1."""
    cdef int i, j, counted = 0
    cdef double total = 0, q
    for i in range(s.visit.count):
        j = s.visit.column[i]
        q = evidence_from(s, j, s.visit.squares[i], 0).q
        if 0 < q < INFINITY:
            total += q / s.column_size[j]
            counted += 1
    if counted:
        total *= s.scales.tau * s.scales.tau / counted
        s.moves.information += total
        s.moves.log_information += log(total)
        s.moves.rounds_seen += 1
        for j in range(s.penalized):
            s.moves.times_large[j] += is_large(s, j, s.local[j])


cdef void shift_held(State* s, int i, double beta) noexcept nogil:
    cdef int n = s.rows.count, j = s.visit.column[i]
    cdef double change = beta - s.beta[j]
    if change != 0:
        add_multiple(n, -change, white_at(s, i), white_at(s, s.visit.count))
        add_multiple(n, change, column_at(s, s.free + j), s.background)
        s.beta[j] = beta


cdef void add_variance(State* s, int i, double change, int first) noexcept nogil:
    """Whiten the columns from `first` on, and the residual, for M + change x x'."""
    cdef Visit* visit = &s.visit
    cdef int n = s.rows.count, count = visit.count + 1 - first, k
    cdef double* u = s.row_work
    copy(n, white_at(s, i), u)
    cdef double spread = 1 + change * dot(n, u, u)
    cdef double times = -change / (spread + sqrt(spread))
    cross(n, count, white_at(s, first), u, visit.products)
    blas.dger(&n, &count, &times, u, &ONE, visit.products, &ONE, white_at(s, first), &n)
    times = change / spread
    for k in range(count - 1):
        visit.squares[first + k] -= times * visit.products[k] * visit.products[k]
    s.gram_is_current = False


cdef void set_local(State* s, int i, double local, double beta, int first) noexcept nogil:
    """Give the i-th visited column this lambda, and this coefficient if that leaves it held.

    The columns before `first`, which is at most `i`, are no longer kept up to date.
    """
    cdef int j = s.visit.column[i]
    cdef double change = -variance_at(&s.scales, s.local[j]) if is_collapsed(s, j) else 0
    s.local[j] = local
    if is_collapsed(s, j):
        change += variance_at(&s.scales, local)
        beta = 0
    shift_held(s, i, beta)
    if change != 0:
        add_variance(s, i, change, first)
