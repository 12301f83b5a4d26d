# Moves of a rare column under the plain likelihood. Where its carriers have no event, that is flat
# on one side, and no surrogate lets a chain go far there.


@cython.final
cdef class MoveRareColumns(PredictorMove):
    """Redraw each rare column's half-t lambda and coefficient from their prior, or stretch both.

    The intercept follows, so that only the carriers' fit changes.
    """

    cdef int count
    cdef int* columns
    cdef double* common
    cdef double* directions

    def __init__(self, predictor, rare):
        PredictorMove.__init__(self, predictor)
        self.count, self.columns = len(rare.columns), self.indices(rare.columns)
        self.common = self.shared(rare.common, self.count)
        self.directions = self.shared(rare.directions.T, len(rare.columns) * self.own.rows.length)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double local, beta, times
        cdef int at, j
        for at in range(self.count):
            j = self.columns[at]
            if self.prior.is_in_curve(j):
                continue
            if uniform(self.rng) < 0.5:
                local = self.prior.draw_local(self.rng, j)
                self.jump(at, local, sqrt(self.prior.variance(local)) * normal(self.rng), 0)
            else:
                local, beta, times = self.own.local[j], self.own.beta[j], exp(2 * normal(self.rng))
                log_ratio = self.prior.log_rescaling(j, local, beta, times * local, times * beta)
                self.jump(at, times * local, times * beta, log_ratio + log(times))
        self.own.update_held_fit()

    cdef void jump(self, int at, double local, double beta, double log_ratio) noexcept nogil:
        cdef int j = self.columns[at], n = self.own.rows.length
        cdef double change = beta - self.own.beta[j], shift = -change * self.common[at]
        cdef double* direction = self.directions + <Py_ssize_t> at * n
        set_moved(n, self.predictor.fit, change, direction, 0, direction, self.predictor.trial_fit)
        log_ratio += self.prior.log_intercept_ratio(self.own.all[0], shift)
        if in_range(local) and self.predictor.settle(None, log_ratio):
            self.own.local[j], self.own.beta[j] = local, beta
            self.own.shift_intercept(shift)
