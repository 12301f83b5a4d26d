# The likelihood with the collapsed coefficients integrated out, and the draw that restores them.
#
# Given the scales and the held coefficients, target - background ~ Normal(0, M), where M is the
# noise plus v x x' for each free or collapsed column. Holding the coefficients that have small
# scales is exact, and keeps nearly all columns of wide data out of M.

# Forming M loses about this factor of precision. Beyond it, M's square root is factored instead.
cdef double CHOLESKY_UP_TO = 1e10


cdef void refresh_free_gram(State* s) noexcept nogil:
    cdef int n = s.rows.count
    clear(<Py_ssize_t> n * n, s.rows.free_gram)
    add_gram(n, s.free, s.prior.free_sd * s.prior.free_sd, s.rows.X, s.rows.free_gram)


cdef void collapse(State* s) noexcept nogil:
    """Forget the collapsed coefficients, which are 0 until `draw_coefficients`."""
    update_background(s)
    copy(s.penalized, s.moves.counted, s.beta)


cdef inline int integrated_column(State* s, int i) noexcept nogil:
    """The i-th of the free and the collapsed columns."""
    return i if i < s.free else s.free + s.collapsed[i - s.free]


cdef inline double integrated_sd(State* s, Scales* scales, int i) noexcept nogil:
    if i < s.free:
        return s.prior.free_sd
    return sqrt(variance_at(scales, s.local[s.collapsed[i - s.free]]))


cdef inline void add_outer(
    State* s, int i, int count, double times, double* x, double* gram
) noexcept nogil:
    """gram += times^2 x x'. Call it for each i below `count`: the terms are added in blocks."""
    cdef int n = s.rows.count, place = i % BLOCK, row
    cdef double* out = s.block_work + place * n
    for row in range(n):
        out[row] = times * x[row]
    if place == BLOCK - 1 or i == count - 1:
        add_gram(n, place + 1, 1, s.block_work, gram)


cdef void fill_gram(State* s, Scales* scales, double* gram) noexcept nogil:
    cdef int i, count = s.collapsed_count
    clear(<Py_ssize_t> s.rows.count * s.rows.count, gram)
    for i in range(count):
        x = column_at(s, s.free + s.collapsed[i])
        add_outer(s, i, count, integrated_sd(s, scales, s.free + i), x, gram)


cdef bint factor_by_qr(State* s, Scales* scales, Factor* f) noexcept nogil:
    """M = B'B, where B stacks each integrated column, times its SD, on the noise's SDs."""
    cdef int n = s.rows.count, integrated = s.free + s.collapsed_count
    cdef int height = integrated + n, work = n * BLOCK, info, i
    cdef Py_ssize_t row
    cdef double sd
    cdef double* x
    clear(<Py_ssize_t> height * n, f.root)
    for i in range(integrated):
        sd = integrated_sd(s, scales, i)
        x = column_at(s, integrated_column(s, i))
        for row in range(n):
            f.root[i + row * height] = sd * x[row]
    for row in range(n):
        f.root[integrated + row + row * height] = scales.sigma * sqrt(s.rows.noise[row])
    lapack.dgeqrf(&height, &n, f.root, &height, f.reflectors, s.block_work, &work, &info)
    for row in range(n):
        for i in range(row + 1):
            f.lower[row + <Py_ssize_t> i * n] = f.root[i + row * height]
    return info == 0


cdef bint factor_by_rows(State* s, Scales* scales, Factor* f) noexcept nogil:
    cdef int n = s.rows.count, i
    cdef Py_ssize_t cell, diagonal
    cdef double noise
    f.condition = 0
    for i in range(n):
        diagonal = <Py_ssize_t> i * (n + 1)
        for cell in range(diagonal, diagonal + n - i):
            f.lower[cell] = f.gram[cell] + s.rows.free_gram[cell]
        noise = scales.sigma * scales.sigma * s.rows.noise[i]
        f.lower[diagonal] += noise
        f.condition += f.lower[diagonal] / noise
    return f.condition < CHOLESKY_UP_TO and cholesky(n, f.lower)


cdef bint factorize(State* s, Scales* scales, double background_times, Factor* f) noexcept nogil:
    """Fill in `f`, from its `gram` unless by columns. False if the result is not finite."""
    cdef int n = s.rows.count, i
    for i in range(n):
        f.white[i] = s.rows.target[i] - background_times * s.background[i]
    if s.moves.by_columns and factor_by_columns(s, scales, background_times, f):
        f.form = BY_COLUMNS
    else:
        f.form = BY_ROWS if not s.moves.by_columns and factor_by_rows(s, scales, f) else BY_QR
        if f.form == BY_QR and not factor_by_qr(s, scales, f):
            return False
        f.rank, f.log_determinant = 0, 2 * sum_logs(n, f.lower, n + 1)
        solve(n, f.lower, f.white)
    return isfinite(f.log_determinant + dot(n, f.white, f.white))


cdef bint refactor(State* s) noexcept nogil:
    """Factor the current state afresh, which also sheds the updates' rounding errors."""
    s.moves.by_columns = weigh_columns(s)
    if not (s.moves.by_columns or s.gram_is_current):
        fill_gram(s, &s.scales, s.factor.gram)
    s.gram_is_current = not s.moves.by_columns
    return factorize(s, &s.scales, 1, &s.factor)


cdef void whiten(State* s, int count, double* X, double* loadings) noexcept nogil:
    """Replace columns by their white parts, and fill in their loadings."""
    if s.factor.form == BY_COLUMNS:
        whiten_by_columns(s, count, X, loadings)
    else:
        solve_each(s.rows.count, count, s.factor.lower, X)


cdef inline double with_residual(
    State* s, Factor* f, double* white, double* loadings
) noexcept nogil:
    """x' M^-1 (target - background)"""
    return dot(s.rows.count, white, f.white) - dot(f.rank, loadings, f.loadings)


cdef double log_marginal(State* s, Scales* scales, Factor* f) noexcept nogil:
    cdef double squares = with_residual(s, f, f.white, f.loadings)
    squares += s.rows.unseen_squares / (scales.sigma * scales.sigma)
    return -(f.log_determinant + squares) / 2 - s.rows.unseen_count * log(scales.sigma)


cdef void draw_by_rows(State* s, double* z) noexcept nogil:
    """Bhattacharya, Chakraborty and Mallick (2016): correct a draw from the prior."""
    cdef int n = s.rows.count, integrated = s.free + s.collapsed_count, i
    cdef double* gap = s.row_work
    cdef double* x
    for i in range(n):
        gap[i] = s.rows.target[i] - s.background[i]
        gap[i] -= s.scales.sigma * sqrt(s.rows.noise[i]) * z[integrated + i]
    for i in range(integrated):
        x = column_at(s, integrated_column(s, i))
        add_multiple(n, -integrated_sd(s, &s.scales, i) * z[i], x, gap)
    solve(n, s.factor.lower, gap)
    solve_transposed(n, s.factor.lower, gap)
    for i in range(integrated):
        x = column_at(s, integrated_column(s, i))
        z[i] += integrated_sd(s, &s.scales, i) * dot(n, x, gap)


cdef void draw_by_qr(State* s, double* z) noexcept nogil:
    """The same draw, stably: in Q's basis the data fix the first coordinates, and no others."""
    cdef Factor* f = &s.factor
    cdef int n = s.rows.count, height = s.free + s.collapsed_count + n, info
    lapack.dorm2r(
        "L", "T", &height, &ONE, &n, f.root, &height, f.reflectors, z, &height, s.row_work, &info
    )
    copy(n, f.white, z)
    lapack.dorm2r(
        "L", "N", &height, &ONE, &n, f.root, &height, f.reflectors, z, &height, s.row_work, &info
    )


cdef void draw_coefficients(State* s) noexcept nogil:
    cdef int integrated = s.free + s.collapsed_count, i
    cdef double* z = s.column_work  # coefficients and then noise, in prior SDs
    for i in range(integrated + (0 if s.factor.form == BY_COLUMNS else s.rows.count)):
        z[i] = normal(s)
    if s.factor.form == BY_COLUMNS:
        add_multiple(integrated, 1, s.factor.loadings, z)
        solve_transposed(integrated, s.factor.lower, z)
    elif s.factor.form == BY_QR:
        draw_by_qr(s, z)
    else:
        draw_by_rows(s, z)
    for i in range(integrated):
        s.free_beta[integrated_column(s, i)] = integrated_sd(s, &s.scales, i) * z[i]
    s.worst_condition = fmax(s.worst_condition, s.factor.condition)
