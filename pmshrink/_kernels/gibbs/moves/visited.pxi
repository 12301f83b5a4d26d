# Moves of the visited columns' half-t lambdas, with the collapsed coefficients integrated out.


cdef class Visiting(Sweep):
    """Choose columns to visit, make some `VisitMove`s, and factor M again."""

    cdef Visits visits

    def __init__(self, Visits visits not None, moves):
        Sweep.__init__(self, visits.marginal.control, moves)
        self.visits = visits

    cdef int run(self, bint backwards) except -1 nogil:
        self.visits.choose(self.rng)
        if self.visits.count:
            self.visits.measure()
            Sweep.run(self, backwards)
            self.visits.own.split()
        self.visits.marginal.refactor()


cdef class VisitMove(Move):
    """A move within `Visiting`. It changes columns through `Visits.set_local` alone."""

    cdef Visits visits
    cdef Coefficients own
    cdef Prior prior
    cdef double strongest

    def __init__(self, Visits visits not None):
        Move.__init__(self, visits.marginal.control)
        self.visits, self.own, self.prior = visits, visits.own, visits.own.prior
        self.strongest = visits.marginal.strongest


@cython.final
cdef class JumpLocalScales(VisitMove):
    """Move each visited lambda in turn, with its own coefficient integrated out too.

    The proposal is an even mixture of the prior and a Pareto over large values. Forwards this move
    must come last, as it stops updating the columns that it has passed.
    """

    cdef int steps

    def __init__(self, visits, steps):
        VisitMove.__init__(self, visits)
        self.steps = steps

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int count = self.visits.count, i
        for i in range(count):
            self.jump(in_turn(i, count, backwards), 0 if backwards else i)

    cdef double log_importance(self, int j, Evidence seen, double local) noexcept nogil:
        """Give the log of the target's density over the proposal's."""
        cdef double variance = self.prior.variance(local)
        if not (in_range(local) and variance * seen.q < self.strongest):
            return -INFINITY
        cdef double weight = self.visits.rate(j, local), spread = 1 + variance * seen.q
        weight /= self.prior.excess(j, local, self.own.large_above(j))
        return seen.b * seen.b * variance / (2 * spread) + log(weight / sqrt(spread))

    cdef void jump(self, int i, int first) noexcept nogil:
        cdef int j = self.visits.column[i]
        cdef Evidence seen = self.visits.evidence(i)
        cdef double local = self.own.local[j], new, new_importance, variance, beta = 0
        cdef double importance = self.log_importance(j, seen, local)
        if importance == -INFINITY:
            return
        for _ in range(self.steps):
            new = self.prior.propose_local(self.rng, j, self.own.large_above(j))
            new_importance = self.log_importance(j, seen, new)
            if accepts(self.rng, new_importance - importance):
                local, importance = new, new_importance
        if local <= self.own.collapse_above(j):
            variance = self.prior.variance(local)
            variance /= 1 + variance * seen.q
            beta = variance * seen.b + sqrt(variance) * normal(self.rng)
        self.visits.set_local(i, local, beta, first)


@cython.final
cdef class CollapsedSwap(VisitMove):
    """Move the large lambda that has `rank` larger ones to a column that can stand in for its own.

    The scale is lifted off its column, which gets a small one from the prior. It is then put down
    on any visited column with a small scale, in proportion to the posterior. Every such end has the
    same choice of ends, so this is a Gibbs step. The large values stay, so their ranks do too.
    """

    cdef int rank
    cdef double* weights

    def __init__(self, visits, rank):
        VisitMove.__init__(self, visits)
        self.rank, self.weights = rank, self.zeros(MOST_VISITS)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double local = INFINITY
        cdef int origin = -1
        for _ in range(self.rank + 1):
            origin = self.next_largest(local)
            if origin < 0:
                return 0
            local = self.own.local[self.visits.column[origin]]
        cdef double small = self.prior.draw_local(self.rng, self.visits.column[origin])
        if self.own.is_large(self.visits.column[origin], small) or not in_range(small):
            return 0
        if not self.prior.variance(local) * self.visits.evidence(origin).q < self.strongest:
            return 0
        self.visits.set_local(origin, small, sqrt(self.prior.variance(small)) * normal(self.rng), 0)
        # A large scale is always collapsed, so it needs no coefficient.
        self.visits.set_local(self.choose_stand_in(origin, local), local, 0, 0)

    cdef int next_largest(self, double below) noexcept nogil:
        """Find the visited column with the largest of the large scales under `below`, or -1."""
        cdef int i, j, best = -1
        cdef double largest = 0
        for i in range(self.visits.count):
            j = self.visits.column[i]
            if largest < self.own.local[j] < below and self.own.is_large(j, self.own.local[j]):
                best, largest = i, self.own.local[j]
        return best

    cdef double log_weight(self, int i, double local, bint is_origin) noexcept nogil:
        """Give the log posterior with `local` on the i-th column, less that with its own."""
        cdef int j = self.visits.column[i]
        if self.own.is_large(j, self.own.local[j]) or not self.own.is_large(j, local):
            return -INFINITY
        cdef Evidence seen = self.visits.evidence(i)
        cdef double variance = self.prior.variance(local), beta = self.own.beta[j]
        if not (is_origin or variance * seen.q < self.strongest):
            return -INFINITY
        cdef double gain = log_gain(seen, variance)
        if self.prior.blocks > 1:
            gain += log(self.prior.local_density(j, local))
        if self.own.is_collapsed(j):
            return gain - log_gain(seen, self.own.variance(j))
        return gain - beta * (seen.b - seen.q * beta / 2)

    cdef int choose_stand_in(self, int origin, double local) noexcept nogil:
        cdef double* weights = self.weights
        cdef double largest = -INFINITY, total = 0
        cdef int i
        for i in range(self.visits.count):
            weights[i] = self.log_weight(i, local, i == origin)
            largest = fmax(largest, weights[i])
        for i in range(self.visits.count):
            if weights[i] > -INFINITY:
                total += exp(weights[i] - largest) / self.visits.small_rate[self.visits.column[i]]
            weights[i] = total
        total *= uniform(self.rng)
        for i in range(self.visits.count):
            if total < weights[i]:
                return i
        self.control.refused += 1
        return origin
