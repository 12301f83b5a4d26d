# R2D2's lambdas. Each lambda^2 is chi-square, so their shares of the total are Dirichlet, and
# tau's prior depends on that total.

cdef double SLICE_WIDTH = 4


cdef class ShareMove(PredictorMove):
    """A move of each of R2D2's lambdas in turn."""

    cdef double* later
    cdef double others  # the sum of the other lambda^2
    cdef double tau_square  # over its prior's scale

    def __init__(self, predictor):
        PredictorMove.__init__(self, predictor)
        self.later = self.zeros(self.own.penalized)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double* local = self.own.local
        cdef int p = self.own.penalized, before = local - self.prior.local, i, j
        # Sums on both sides, as subtracting a dominant share from the total would cancel.
        cdef double earlier = dot(before, self.prior.local, self.prior.local)
        cdef double total = dot(self.prior.size - before - p, local + p, local + p)
        for i in range(p - 1, -1, -1):
            self.later[i] = total
            total += local[in_turn(i, p, backwards)] ** 2
        self.tau_square = self.prior.relative_tau(&self.prior.scales, 0) ** 2
        for i in range(p):
            j, self.others = in_turn(i, p, backwards), earlier + self.later[i]
            self.move(j)
            earlier += local[j] ** 2

    cdef void move(self, int j) noexcept nogil:
        pass

    @cython.final
    cdef inline double log_tau_prior(self, double square) noexcept nogil:
        return self.prior.log_r2_kernel(self.tau_square * (self.others + square))


@cython.final
cdef class DrawShares(ShareMove):
    """Slice-sample each log(lambda^2) given its coefficient, by stepping out (Neal 2003)."""

    cdef double log_density(self, int j, double at) noexcept nogil:
        cdef double square = exp(at), beta_square = (self.own.beta[j] / self.prior.scales.tau) ** 2
        if not 1 / (RANGE * RANGE) < square < RANGE * RANGE:
            return -INFINITY
        cdef double own = ((self.prior.local_df - 1) * at - square - beta_square / square) / 2
        return own + self.log_tau_prior(square)

    cdef void move(self, int j) noexcept nogil:
        cdef double at = 2 * log(self.own.local[j]), new
        cdef double level = self.log_density(j, at) - exponential(self.rng)
        cdef double low = at - SLICE_WIDTH * uniform(self.rng), high = low + SLICE_WIDTH
        if not isfinite(level):
            return
        while self.log_density(j, low) > level:
            low -= SLICE_WIDTH
        while self.log_density(j, high) > level:
            high += SLICE_WIDTH
        while True:
            new = low + (high - low) * uniform(self.rng)
            if self.log_density(j, new) >= level:
                break
            if new < at:
                low = new
            else:
                high = new
        self.own.local[j] = exp(new / 2)


@cython.final
cdef class JumpShares(ShareMove):
    """Propose each lambda from its prior with its coefficient integrated out, and then draw that.

    A small share and its coefficient hold each other down, unless they move together.
    """

    cdef Residuals residuals
    cdef int steps

    def __init__(self, predictor, steps):
        ShareMove.__init__(self, predictor)
        self.residuals, self.steps = Residuals(self.own), steps

    cdef int run(self, bint backwards) except -1 nogil:
        self.residuals.start()
        ShareMove.run(self, backwards)
        self.residuals.finish()

    cdef double log_importance(self, Evidence seen, double square) noexcept nogil:
        """Give the log of the posterior of this lambda^2 over its chi-square density."""
        cdef double spread = 1 + self.prior.scales.tau * self.prior.scales.tau * square * seen.q
        return self.log_tau_prior(square) - (seen.b * seen.b / (seen.q * spread) + log(spread)) / 2

    cdef void move(self, int j) noexcept nogil:
        cdef Evidence seen = self.residuals.evidence(j)
        cdef double square = self.own.local[j] * self.own.local[j], new
        cdef double importance = self.log_importance(seen, square), new_importance
        for _ in range(self.steps):
            new = 2 * gamma(self.rng, self.prior.local_df / 2)
            new_importance = self.log_importance(seen, new)
            if in_range(sqrt(new)) and accepts(self.rng, new_importance - importance):
                square, importance = new, new_importance
        self.own.local[j] = sqrt(square)
        self.residuals.draw(self.rng, j, seen)


cdef class DrawTotal(JointMove):
    """Draw the sum of R2D2's lambda^2 with each tau lambda fixed, where it has its prior."""

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double* local = self.prior.local
        cdef int size = self.prior.size, j
        cdef double least = INFINITY, most = 0
        for j in range(size):
            least, most = min(least, local[j]), max(most, local[j])
        cdef double total = 2 * gamma(self.rng, size * self.prior.local_df / 2)
        cdef double times = sqrt(total / dot(size, local, local)), tau = self.prior.scales.tau
        if in_range(times * least) and in_range(times * most) and in_range(tau / times):
            multiply(size, times, local)
            self.prior.scales.tau /= times
