# The held coefficients, and their fit: the background.
#
# A product with all the columns of wide data takes longer than all the moves of a sweep. So the
# background is kept from sweep to sweep, and corrected for the coefficients that have changed.

cdef int OLDEST_BACKGROUND = 64  # rounding errors add up


cdef void split_columns(State* s) noexcept nogil:
    cdef int j, collapsed = 0, held = 0
    cdef double beta_squares = 0
    for j in range(s.penalized):
        if is_collapsed(s, j):
            s.collapsed[collapsed] = j
            collapsed += 1
        else:
            s.held_squares[held] = s.local[j] * s.local[j]
            beta_squares += s.beta[j] * s.beta[j]
            held += 1
    s.collapsed_count = collapsed
    s.held_beta_squares = beta_squares


cdef void update_background(State* s) noexcept nogil:
    """Split the columns anew, whatever has happened to the scales and coefficients."""
    cdef Moves* moves = &s.moves
    cdef int n = s.rows.count, j
    cdef double held
    split_columns(s)
    moves.background_age += 1
    # The rows of tall data change with their latent variables.
    if moves.background_age > OLDEST_BACKGROUND or s.likelihood.basis != NULL:
        forget_background(s)
    for j in range(s.penalized):
        held = 0 if is_collapsed(s, j) else s.beta[j]
        if held != moves.counted[j]:
            add_multiple(n, held - moves.counted[j], column_at(s, s.free + j), s.background)
            moves.counted[j] = held


cdef void forget_background(State* s) noexcept nogil:
    clear(s.penalized, s.moves.counted)
    clear(s.rows.count, s.background)
    s.moves.background_age = 0


cdef void stretch_background(State* s, double times) noexcept nogil:
    """Follow the held coefficients, which have been multiplied by this."""
    multiply(s.penalized, times, s.moves.counted)
    multiply(s.rows.count, times, s.background)
    s.held_beta_squares *= times * times


cdef void fill_split_fit(State* s, double* beta, double times, double* fit) noexcept nogil:
    """`fill_fit`, for coefficients whose held ones are the background's times this."""
    cdef int n = s.rows.count, i, column
    if s.likelihood.basis != NULL or s.collapsed_count == s.penalized:
        fill_fit(s, beta, fit)
        return
    for i in range(n):
        fit[i] = times * s.background[i]
    for i in range(s.free + s.collapsed_count):
        column = integrated_column(s, i)
        add_multiple(n, beta[column], column_at(s, column), fit)


cdef void refresh_block(State* s, int start, int count) noexcept nogil:
    """Propose a block's held scales and coefficients afresh from their prior."""
    cdef int n = s.rows.count, i, j
    cdef double* local = s.local_work
    cdef double* change = s.column_work
    cdef double* shift = s.row_work
    cdef double* white = s.block_work
    cdef double* loadings = s.block_work + n
    cdef Factor* f = &s.factor
    cdef Scales scales = s.scales
    cdef double* beta = s.beta + start
    cdef double smallest = 1 / RANGE
    fill_half_t(s, count, local)
    for i in range(count):
        change[i] = normal(s)
    for i in range(count):
        j = start + i
        if is_collapsed(s, j):
            local[i], change[i] = s.local[j], 0
        elif not smallest < local[i] <= s.moves.collapse_above[j]:
            local[i] = s.local[j]
    for i in range(count):  # on its own, this loop is vectorized
        change[i] = sqrt(variance_at(&scales, local[i])) * change[i] - beta[i]
    product(n, count, column_at(s, s.free + start), change, shift)
    copy(n, shift, white)
    whiten(s, 1, white, loadings)
    cdef double square = dot(n, white, white) - dot(f.rank, loadings, loadings)
    if accepts(s, with_residual(s, f, white, loadings) - square / 2):
        copy(count, local, s.local + start)
        add_multiple(count, 1, change, beta)
        copy(count, beta, s.moves.counted + start)
        add_multiple(n, 1, shift, s.background)
        add_multiple(n, -1, white, f.white)
        add_multiple(f.rank, -1, loadings, f.loadings)


cdef void refresh_background(State* s) noexcept nogil:
    cdef Py_ssize_t blocks = s.plan.background_blocks, block
    cdef int start, i
    if s.collapsed_count == s.penalized:
        return
    s.moves.turn += 1
    for i in range(blocks):
        block = in_turn(s, i, blocks)
        if (block + s.moves.turn) % s.plan.background_period:
            continue
        start = block * s.penalized // blocks
        refresh_block(s, start, (block + 1) * s.penalized // blocks - start)
