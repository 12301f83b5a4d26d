# M's factor where fewer columns are integrated out than there are rows.
#
# In units of the noise M = I + U U', where U holds those columns times their prior SDs. With
# I + U' U = L L', M^-1 = I - U (L L')^-1 U'. So a vector's white part is the vector in those
# units, and its loadings are L^-1 U' times that. A new tau or sigma only needs a new L.

# That difference loses (v x' x)^2 of precision in a collapsed column's `Evidence`. Beyond this
# v x' x, M is factored by rows.
cdef double COLUMNS_UP_TO = 1e5


cdef inline void weigh(State* s, double times, double* x, double* out) noexcept nogil:
    cdef double* root_weight = s.moves.root_weight
    cdef int i
    for i in range(s.rows.count):
        out[i] = times * root_weight[i] * x[i]


cdef void weigh_rows(State* s) noexcept nogil:
    cdef int i
    for i in range(s.rows.count):
        s.moves.root_weight[i] = 1 / sqrt(s.rows.noise[i])
    s.moves.log_noise = sum_logs(s.rows.count, s.rows.noise, 1)


cdef bint weigh_columns(State* s) noexcept nogil:
    """Fill in `weighted` and `inner`. False if M is better factored by rows."""
    cdef int n = s.rows.count, k = s.free + s.collapsed_count, i
    cdef double* out = s.moves.weighted
    if k > n or s.prior.local == CONSTANT:  # a ridge keeps its Gram matrix from sweep to sweep
        return False
    for i in range(k):
        weigh(s, 1, column_at(s, integrated_column(s, i)), out)
        if i >= s.free:
            sd = integrated_sd(s, &s.scales, i) / s.scales.sigma
            if not sd * sd * dot(n, out, out) < COLUMNS_UP_TO:
                return False
        out += n
    weigh(s, 1, s.background, out)
    weigh(s, 1, s.rows.target, out + n)
    add_inner(n, k + 2, 1, s.moves.weighted, 0, s.moves.inner)
    return True


cdef void stretch_weighted_background(State* s, double times) noexcept nogil:
    """As far as `factor_by_columns` reads it."""
    cdef Py_ssize_t k = s.free + s.collapsed_count, j
    for j in range(k):
        s.moves.inner[j * (k + 2) + k] *= times


cdef bint factor_by_columns(
    State* s, Scales* scales, double background_times, Factor* f
) noexcept nogil:
    """`f.white` holds the residual, and is left alone if the result would be inaccurate."""
    cdef int n = s.rows.count, k = s.free + s.collapsed_count, i, j
    cdef double* sd = f.sd
    cdef double* inner
    cdef double* lower
    for i in range(k):
        sd[i] = integrated_sd(s, scales, i) / scales.sigma
    f.condition = n
    for j in range(k):
        inner, lower = s.moves.inner + <Py_ssize_t> j * (k + 2), f.lower + <Py_ssize_t> j * k
        for i in range(j, k):
            lower[i] = sd[j] * sd[i] * inner[i]
        f.condition += lower[j]
        lower[j] += 1
        f.loadings[j] = sd[j] * (inner[k + 1] - background_times * inner[k]) / scales.sigma
    if not (f.condition < CHOLESKY_UP_TO and cholesky(k, f.lower)):
        return False
    solve(k, f.lower, f.loadings)
    weigh(s, 1 / scales.sigma, f.white, f.white)
    f.rank = k
    f.log_determinant = s.moves.log_noise + 2 * (
        n * log(scales.sigma) + sum_logs(k, f.lower, k + 1)
    )
    return True


cdef void whiten_by_columns(State* s, int count, double* X, double* loadings) noexcept nogil:
    cdef int n = s.rows.count, k = s.factor.rank, i
    cdef Py_ssize_t j
    cdef double one = 1, zero = 0
    cdef double* U = s.moves.weighted
    for j in range(count):
        weigh(s, 1 / s.scales.sigma, X + j * n, X + j * n)
    if count == 1:
        cross(n, k, U, X, loadings)
    else:
        blas.dgemm("T", "N", &k, &count, &n, &one, U, &n, X, &n, &zero, loadings, &k)
    for j in range(count):
        for i in range(k):
            loadings[j * k + i] *= s.factor.sd[i]
    solve_each(k, count, s.factor.lower, loadings)
