# Moves given the Gaussian rows, with the collapsed coefficients integrated out.


cdef class DrawLatent(PredictorMove):
    """Draw the latent variables, which make the rows Gaussian."""

    cdef int run(self, bint backwards) except -1 nogil:
        self.predictor.require_finite()
        self.predictor.data.draw_latent(
            self.rng, self.predictor.fit, self.prior.scales.sigma, self.own.rows.latent
        )
        self.predictor.set_rows()


cdef class Collapsed(Sweep):
    """Integrate the collapsed coefficients out, make some `MarginalMove`s, and draw them again."""

    cdef Marginal marginal

    def __init__(self, Marginal marginal not None, moves):
        Sweep.__init__(self, marginal.control, moves)
        self.marginal = marginal

    cdef int run(self, bint backwards) except -1 nogil:
        self.marginal.own.thresholds.draw(self.rng)
        self.marginal.collapse()
        Sweep.run(self, backwards)
        self.marginal.draw_coefficients()


cdef class Rounds(Sweep):
    """Repeat some moves, unless a quartered threshold makes one round as slow as several."""

    cdef Thresholds thresholds
    cdef int rounds

    def __init__(self, Marginal marginal not None, moves, rounds):
        Sweep.__init__(self, marginal.control, moves)
        self.thresholds, self.rounds = marginal.own.thresholds, rounds

    cdef int run(self, bint backwards) except -1 nogil:
        for _ in range(1 if self.thresholds.quarterings else self.rounds):
            Sweep.run(self, backwards)


cdef class MarginalMove(Move):
    """A move within `Collapsed`. It finds M factored, and leaves it so."""

    cdef Marginal marginal
    cdef Coefficients own
    cdef Prior prior

    def __init__(self, Marginal marginal not None):
        Move.__init__(self, marginal.control)
        self.marginal, self.own, self.prior = marginal, marginal.own, marginal.prior


cdef class CollapsedSigma(MarginalMove):
    """Walk on log(sigma)."""

    cdef Walk walk

    def __init__(self, marginal, Walk walk not None):
        MarginalMove.__init__(self, marginal)
        self.walk = walk

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales new = self.prior.scales
        new.sigma *= exp(self.walk.propose())
        cdef double log_ratio = self.own.thresholds.log_prior_ratio(&new)
        if log_ratio != -INFINITY:
            log_ratio += self.marginal.try_scales(&new, 1, True)
        if self.walk.settle(log_ratio):
            self.marginal.accept_scales(&new, 1)


cdef class CollapsedTau(MarginalMove):
    """Walk on log(tau), which the held coefficients follow.

    An anchored walk rescales the large lambdas against tau, so that strong effects stay.
    """

    cdef Walk walk
    cdef bint is_anchored

    def __init__(self, marginal, Walk walk not None, is_anchored):
        MarginalMove.__init__(self, marginal)
        self.walk, self.is_anchored = walk, is_anchored

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales new = self.prior.scales
        cdef double times = self.own.thresholds.propose_tau(self.walk)
        new.tau *= times
        cdef double log_ratio = self.own.thresholds.log_prior_ratio(&new)
        if self.is_anchored:
            log_ratio += self.own.anchor(times)
        if log_ratio != -INFINITY:
            log_ratio += self.own.log_held_ratio(&new, times)
            is_even = not (self.is_anchored or self.prior.has_slab)
            log_ratio += self.marginal.try_scales(&new, times, is_even)
        if self.walk.settle(log_ratio):
            self.marginal.accept_scales(&new, times)
        elif self.is_anchored:
            self.own.undo_anchor()


cdef class RedrawHeld(MarginalMove):
    """Propose the held half-t lambdas and their coefficients from the prior, a block at a time.

    Each block has its turn once in `period` sweeps.
    """

    cdef Py_ssize_t blocks, period, turn
    cdef double* local
    cdef double* change
    cdef double* shift
    cdef double* white
    cdef double* loadings

    def __init__(self, marginal, blocks, period):
        MarginalMove.__init__(self, marginal)
        cdef int n = self.own.rows.count
        self.blocks, self.period = blocks, period
        self.local, self.change = self.zeros(self.own.penalized), self.zeros(self.own.penalized)
        self.shift, self.white, self.loadings = self.zeros(n), self.zeros(n), self.zeros(n)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Py_ssize_t p = self.own.penalized, block, start, i
        if self.own.collapsed_count == p:
            return 0
        self.turn += 1
        for i in range(self.blocks):
            block = in_turn(i, self.blocks, backwards)
            if (block + self.turn) % self.period == 0:
                start = block * p // self.blocks
                self.redraw(start, (block + 1) * p // self.blocks - start)
        # Forwards this move comes last, and the draw of the coefficients needs neither update.
        if backwards:
            self.own.split()
            if self.marginal.by_columns:
                self.marginal.refactor()

    cdef void redraw(self, int start, int count) noexcept nogil:
        cdef Factor* f = &self.marginal.factor
        cdef Scales scales = self.prior.scales
        cdef int n = self.own.rows.count, i
        cdef double* local = self.local
        cdef double* change = self.change
        cdef double* beta = self.own.beta + start
        cdef double* old = self.own.local + start
        cdef double* threshold = self.own.thresholds.collapse_above + start
        cdef double smallest = 1 / RANGE
        fill_half_t(self.rng, self.prior.local_df, count, local)
        fill_normal(self.rng, count, change)
        for i in range(count):
            if old[i] > threshold[i]:
                local[i], change[i] = old[i], 0
            elif not smallest < local[i] <= threshold[i]:
                local[i] = old[i]
        for i in range(count):  # on its own, this loop is vectorized
            change[i] = sqrt(variance_at(&scales, local[i])) * change[i] - beta[i]
        product(n, count, self.own.column(start), change, self.shift)
        copy(n, self.shift, self.white)
        self.marginal.whiten(1, self.white, self.loadings)
        cdef Evidence seen = self.marginal.evidence(self.white, self.loadings)
        if accepts(self.rng, seen.b - seen.q / 2):
            copy(count, local, old)
            add_multiple(count, 1, change, beta)
            copy(count, beta, self.own.counted + start)
            add_multiple(n, 1, self.shift, self.own.held_fit)
            add_multiple(n, -1, self.white, f.white)
            add_multiple(f.rank, -1, self.loadings, f.loadings)
