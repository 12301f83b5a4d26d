# Fresh half-t lambdas and coefficients for the held columns, which the data hardly notice.


cdef class RedrawHeld(PredictorMove):
    """Propose held columns from the prior, a chunk at a time, under the plain likelihood.

    Each run gives a turn to one in `period` of the chunks.
    """

    cdef Py_ssize_t chunks, period, turn
    cdef double* local
    cdef double* change
    cdef double* shift  # of the fit

    def __init__(self, predictor, chunks, period):
        PredictorMove.__init__(self, predictor)
        self.chunks, self.period, self.shift = chunks, period, self.zeros(self.own.rows.count)
        self.local, self.change = self.zeros(self.own.penalized), self.zeros(self.own.penalized)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Py_ssize_t p = self.own.penalized, chunk, start, i
        self.turn += 1
        for i in range(self.chunks if self.own.collapsed_count < p else 0):
            chunk = in_turn(i, self.chunks, backwards)
            if (chunk + self.turn) % self.period == 0:
                start = chunk * p // self.chunks
                self.redraw(start, (chunk + 1) * p // self.chunks - start)

    @cython.final
    cdef inline bint stays(self, int j) noexcept nogil:
        return self.own.is_collapsed(j) or self.prior.is_in_curve(j)

    cdef void redraw(self, int start, int count) noexcept nogil:
        cdef Scales scales = self.prior.scales
        cdef int n = self.own.rows.count, i
        cdef double* local = self.local
        cdef double* change = self.change
        cdef double* beta = self.own.beta + start
        cdef double* old = self.own.local + start
        cdef double smallest = 1 / RANGE
        fill_half_t(self.rng, self.prior.local_df, count, local)
        fill_normal(self.rng, count, change)
        for i in range(count):
            local[i] *= self.prior.unit(start + i)
            if self.stays(start + i) or not (
                smallest < local[i] <= self.own.collapse_above(start + i)
            ):
                local[i] = old[i]
        for i in range(count):  # on its own, this loop is vectorized
            change[i] = sqrt(variance_at(&scales, local[i])) * change[i] - beta[i]
        for i in range(count):
            if self.stays(start + i):
                change[i] = 0
        product(n, count, self.own.column(start), change, self.shift)
        if self.accepts_shift():
            copy(count, local, old)
            add_multiple(count, 1, change, beta)
            add_multiple(count, 1, change, self.own.counted + start)
            add_multiple(n, 1, self.shift, self.own.held_fit)

    cdef bint accepts_shift(self) noexcept nogil:
        return self.predictor.accepts_move(0, 1, self.shift, 0, self.shift)


@cython.final
cdef class CollapsedRedrawHeld(RedrawHeld):
    """The same within `Collapsed`, where the collapsed coefficients make up for a change."""

    cdef Marginal marginal
    cdef double* white
    cdef double* loadings

    def __init__(self, predictor, Marginal marginal not None, chunks):
        RedrawHeld.__init__(self, predictor, chunks, 1)
        self.marginal = marginal
        self.white, self.loadings = self.zeros(self.own.rows.count), self.zeros(self.own.rows.count)

    cdef int run(self, bint backwards) except -1 nogil:
        RedrawHeld.run(self, backwards)
        # Forwards this move comes last, and the draw of the coefficients needs neither update.
        if backwards and self.own.collapsed_count < self.own.penalized:
            self.own.split()
            if self.marginal.by_columns:
                self.marginal.refactor()

    cdef bint accepts_shift(self) noexcept nogil:
        cdef Factor* f = &self.marginal.factor
        copy(self.own.rows.count, self.shift, self.white)
        self.marginal.whiten(1, self.white, self.loadings)
        cdef Evidence seen = self.marginal.evidence(self.white, self.loadings)
        if not accepts(self.rng, seen.b - seen.q / 2):
            return False
        add_multiple(self.own.rows.count, -1, self.white, f.white)
        add_multiple(f.rank, -1, self.loadings, f.loadings)
        return True
