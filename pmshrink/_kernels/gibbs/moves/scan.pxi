# Moves of each column in turn under the Gaussian rows, with all other coefficients held.


@cython.final
cdef class Residuals(Arrays):
    """The Gaussian rows' residuals, which follow the draws of single coefficients."""

    cdef Coefficients own
    cdef double* values
    cdef double* weight

    def __init__(self, Coefficients own not None):
        self.own = own
        self.values, self.weight = self.zeros(own.rows.count), self.zeros(own.rows.count)

    cdef void start(self) noexcept nogil:
        cdef double sigma = self.own.prior.scales.sigma
        cdef int i
        self.own.update_held_fit()
        self.own.add_integrated(self.own.all, 1, self.values)
        for i in range(self.own.rows.count):
            self.values[i] = self.own.rows.target[i] - self.values[i]
            self.weight[i] = 1 / (sigma * sigma * self.own.rows.noise[i])

    cdef void finish(self) noexcept nogil:
        """Count every penalized coefficient in the held fit, which spares its update a pass."""
        cdef int n = self.own.rows.count, j
        copy(n, self.own.rows.target, self.own.held_fit)
        add_multiple(n, -1, self.values, self.own.held_fit)
        for j in range(self.own.free):
            add_multiple(n, -self.own.all[j], self.own.rows.column(j), self.own.held_fit)
        copy(self.own.penalized, self.own.beta, self.own.counted)
        self.own.update_held_fit()

    cdef Evidence evidence(self, int j) noexcept nogil:
        cdef int at = self.own.rows.first_used[self.own.free + j], n = self.own.rows.count - at
        cdef double q, b = sum_weighted(n, self.weight + at, self.own.column(j) + at,
                                        self.values + at, &q)
        return Evidence(q, b + q * self.own.beta[j])

    cdef void draw(self, bitgen_t* rng, int j, Evidence seen) noexcept nogil:
        """Draw the j-th coefficient given its lambda."""
        cdef double variance = 1 / (seen.q + 1 / self.own.variance(j))
        self.set(j, variance * seen.b + sqrt(variance) * normal(rng))

    cdef void set(self, int j, double beta) noexcept nogil:
        cdef int at = self.own.rows.first_used[self.own.free + j], n = self.own.rows.count - at
        add_multiple(n, self.own.beta[j] - beta, self.own.column(j) + at, self.values + at)
        self.own.beta[j] = beta


@cython.final
cdef class ScanLocalScales(PredictorMove):
    """Move every half-t lambda with its own coefficient integrated out, and then draw that.

    The proposal is an even mixture of the prior and a Pareto over the values that the data notice.
    """

    cdef Residuals residuals
    cdef int steps

    def __init__(self, predictor, steps):
        PredictorMove.__init__(self, predictor)
        self.residuals, self.steps = Residuals(self.own), steps

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int p = self.own.penalized, i
        self.residuals.start()
        for i in range(p):
            if not self.prior.is_in_curve(in_turn(i, p, backwards)):
                self.jump(in_turn(i, p, backwards))
        self.residuals.finish()

    cdef inline double log_importance(
        self, int j, Evidence seen, double local, double noticed
    ) noexcept nogil:
        """Give the log of the target's density over the proposal's."""
        cdef double variance = self.prior.variance(local), spread = 1 + variance * seen.q
        if not in_range(local):
            return -INFINITY
        cdef double over = self.prior.excess(j, local, noticed)
        return (seen.b * seen.b * variance / spread - log(spread * over * over)) / 2

    cdef void jump(self, int j) noexcept nogil:
        cdef Evidence seen = self.residuals.evidence(j)
        cdef double noticed = 1 / (self.prior.scales.tau * sqrt(seen.q)), new, new_importance
        cdef double importance = self.log_importance(j, seen, self.own.local[j], noticed)
        for _ in range(self.steps):
            new = self.prior.propose_local(self.rng, j, noticed)
            new_importance = self.log_importance(j, seen, new, noticed)
            if accepts(self.rng, new_importance - importance):
                self.own.local[j], importance = new, new_importance
        self.residuals.draw(self.rng, j, seen)
