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


cdef inline Evidence evidence_of(State* s, int i) noexcept nogil:
    """Of the i-th visited column. `q` is infinite where rounding has lost it."""
    cdef int j = s.visit.column[i]
    cdef double square = s.visit.inner[i * (s.visit.count + 1)], product = s.visit.products[i]
    if not is_collapsed(s, j):
        return Evidence(square, product + square * s.beta[j])
    cdef double kept = 1 - variance_at(&s.scales, s.local[j]) * square
    if kept * (1 + STRONGEST) <= 1:
        return Evidence(INFINITY, 0)
    return Evidence(square / kept, product / kept)


cdef inline double log_gain(Evidence evidence, double variance) noexcept nogil:
    """The log marginal likelihood at this prior variance, less that at 0."""
    cdef double spread = 1 + variance * evidence.q
    return (evidence.b * evidence.b * variance / spread - log(spread)) / 2


cdef void choose_visits(State* s) noexcept nogil:
    """The columns' hazards use up an exponential variate, which saves a variate for each."""
    cdef int* column = s.visit.column
    cdef int count = 0, first, j
    cdef double more = max(s.moves.reach - 1, 0) * s.moves.least_hazard
    cdef double large_hazard = -log1p(-s.plan.large_rate), left = random_standard_exponential(s.rng)
    for j in range(s.penalized):
        left -= large_hazard if is_large(s, j, s.local[j]) else more + s.moves.small_hazard[j]
        if left < 0:
            column[count], left = j, random_standard_exponential(s.rng)
            s.moves.small_rate[j] = -expm1(-more - s.moves.small_hazard[j])
            count += 1
    if count > MOST_VISITS:  # which of the chosen ones are moved has no bearing on the target
        first = <int> (uniform(s) * (count - MOST_VISITS + 1))
        count = MOST_VISITS
        for j in range(count):
            column[j] = column[first + j]
    s.visit.count = count


cdef void measure_visits(State* s) noexcept nogil:
    cdef Visit* visit = &s.visit
    cdef int n = s.rows.count, k = s.factor.rank
    cdef Py_ssize_t i
    for i in range(visit.count):
        copy(n, column_at(s, s.free + visit.column[i]), visit.white + i * n)
    whiten(s, visit.count, visit.white, visit.loadings)
    add_inner(n, visit.count, 1, visit.white, 0, visit.inner)
    if k:
        add_inner(k, visit.count, -1, visit.loadings, 1, visit.inner)
    for i in range(visit.count):
        visit.products[i] = with_residual(s, &s.factor, visit.white + i * n, visit.loadings + i * k)


cdef double* inner_with(State* s, int i, int first) noexcept nogil:
    """The i-th column of `inner`, filled in from `first` on."""
    cdef Visit* visit = &s.visit
    cdef int count = visit.count, k
    for k in range(first, i):
        visit.work[k] = visit.inner[k * count + i]
    copy(count - i, visit.inner + i * (count + 1), visit.work + i)
    return visit.work


cdef void shift_held(State* s, int i, double beta, int first) noexcept nogil:
    cdef int j = s.visit.column[i], count = s.visit.count - first
    cdef double change = beta - s.beta[j]
    if change != 0:
        add_multiple(count, -change, inner_with(s, i, first) + first, s.visit.products + first)
        add_multiple(s.rows.count, change, column_at(s, s.free + j), s.background)
        s.beta[j] = s.moves.counted[j] = beta


cdef void add_variance(State* s, int i, double change, int first) noexcept nogil:
    """Update the columns from `first` on for M + change x x'."""
    cdef Visit* visit = &s.visit
    cdef int count = visit.count, rest = count - first, k
    cdef double* u = inner_with(s, i, first)
    cdef double shrink = 1 / (1 + change * u[i]), times = -change * shrink, own = visit.products[i]
    add_multiple(rest, times * own, u + first, visit.products + first)
    blas.dsyr("L", &rest, &times, u + first, &ONE, visit.inner + first * (count + 1), &count)
    # For the column itself that difference cancels.
    visit.products[i] = shrink * own
    for k in range(first, i):
        visit.inner[k * count + i] = shrink * u[k]
    for k in range(i, count):
        visit.inner[i * count + k] = shrink * u[k]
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
    shift_held(s, i, beta, first)
    if change != 0:
        add_variance(s, i, change, first)
