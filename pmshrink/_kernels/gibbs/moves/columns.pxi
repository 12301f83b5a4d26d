# Moves of single columns' half-t lambdas and coefficients under the plain likelihood.
#
# A step costs one pass over the rows, and no latent variable holds it back. These moves keep the
# fit, its density and the list of collapsed columns current, but not the held fit: `UpdateFits`
# must come before a walk of tau or c. The rows must not be reduced.


cdef class ColumnMove(PredictorMove):
    """Many steps, each of which changes a column or two.

    A step that needs a held column draws it from the plan's `candidates`.
    """

    cdef int steps, candidate_count
    cdef int* candidates
    cdef double* chance  # that a candidate is this column

    def __init__(self, predictor, plan, steps):
        PredictorMove.__init__(self, predictor)
        self.steps, self.candidate_count = steps, len(plan.candidates)
        self.candidates = <int*> self.keep(np.asarray(plan.candidates, np.intc))
        self.chance = self.shared(plan.candidate_chances, self.own.penalized)

    cdef inline int candidate(self) noexcept nogil:
        return self.candidates[<int> (uniform(self.rng) * self.candidate_count)]

    cdef bint accepts_change(
        self, double log_ratio, int j, double change, int k, double other_change
    ) noexcept nogil:
        """Accept or reject a change of two coefficients, given the rest of its log ratio."""
        return self.predictor.accepts_move(
            log_ratio, change, self.own.column(j), other_change, self.own.column(k)
        )


@cython.final
cdef class BirthsAndDeaths(ColumnMove):
    """Lift a candidate's lambda over its threshold, or drop any collapsed one under it.

    The new lambda is from a Pareto or from the prior, and its coefficient from the prior.
    """

    cdef int run(self, bint backwards) except -1 nogil:
        for _ in range(self.steps):
            if uniform(self.rng) < 0.5:
                self.give_birth(self.candidate())
            elif self.own.collapsed_count:
                self.drop(<int> (uniform(self.rng) * self.own.collapsed_count))

    cdef inline double birth_ratio(self, int j, double local, int count) noexcept nogil:
        """Give all of a birth's ratio but the likelihood, if it leaves `count` collapsed."""
        cdef double pareto = self.own.collapse_above(j) / (local * local)
        return self.prior.local_density(j, local) / (pareto * self.chance[j] * count)

    cdef void give_birth(self, int j) noexcept nogil:
        cdef double local = self.own.collapse_above(j) / (1 - uniform(self.rng))
        cdef int count = self.own.collapsed_count + 1
        if not self.own.is_collapsed(j) and self.jump(j, local, self.birth_ratio(j, local, count)):
            self.own.collapsed[count - 1], self.own.collapsed_count = j, count

    cdef void drop(self, int at) noexcept nogil:
        cdef int j = self.own.collapsed[at], count = self.own.collapsed_count
        cdef double local = self.prior.draw_local(self.rng, j)
        if local > self.own.collapse_above(j):
            return
        if self.jump(j, local, 1 / self.birth_ratio(j, self.own.local[j], count)):
            self.own.collapsed[at] = self.own.collapsed[count - 1]
            self.own.collapsed_count = count - 1

    cdef bint jump(self, int j, double local, double ratio) noexcept nogil:
        cdef double beta = sqrt(self.prior.variance(local)) * normal(self.rng)
        cdef double change = beta - self.own.beta[j]
        if self.prior.is_in_curve(j):
            return False
        if not (in_range(local) and self.accepts_change(log(ratio), j, change, j, 0)):
            return False
        self.own.local[j], self.own.beta[j] = local, beta
        return True


@cython.final
cdef class PlainWalks(ColumnMove):
    """Walk on collapsed coefficients, with each lambda kept in proportion to its coefficient."""

    cdef double size  # of a step, over the prior SD at the threshold

    def __init__(self, predictor, plan, steps):
        ColumnMove.__init__(self, predictor, plan, steps)
        self.size = plan.walk_size

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double* beta = self.own.beta
        cdef double* local = self.own.local
        cdef double change, new, log_ratio
        cdef int j
        for _ in range(self.steps if self.own.collapsed_count else 0):
            j = self.own.collapsed[<int> (uniform(self.rng) * self.own.collapsed_count)]
            change = self.size * self.prior.scales.tau * self.own.large_above(j) * normal(self.rng)
            new = local[j] * fabs(1 + change / beta[j])
            if new > self.own.collapse_above(j) and in_range(new) and not self.prior.is_in_curve(j):
                log_ratio = self.prior.log_rescaling(j, local[j], beta[j], new, beta[j] + change)
                if self.accepts_change(log_ratio, j, change, j, 0):
                    local[j], beta[j] = new, beta[j] + change


@cython.final
cdef class PlainSwaps(ColumnMove):
    """Exchange a collapsed column's coefficient and lambda with a held candidate's.

    Within a block that leaves the prior as it is. The first is drawn in proportion to its
    coefficient's size.
    """

    cdef double* sign  # of each column's association with the outcome
    cdef double* cumulative  # the sizes, which stay at their places in the list

    def __init__(self, predictor, plan, steps):
        ColumnMove.__init__(self, predictor, plan, steps)
        self.sign = self.shared(np.where(plan.scores < 0, -1, 1), self.own.penalized)
        self.cumulative = self.zeros(self.own.penalized)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double total = 0
        cdef int at
        for at in range(self.own.collapsed_count):
            total = self.cumulative[at] = total + fabs(self.own.beta[self.own.collapsed[at]])
        for _ in range(self.steps if total else 0):
            self.swap(self.place_of(total * uniform(self.rng)), self.candidate())

    cdef inline int place_of(self, double point) noexcept nogil:
        cdef int count = self.own.collapsed_count, low = 0, half
        while count > 1:
            half = count // 2
            low += half if self.cumulative[low + half - 1] <= point else 0
            count -= half
        return low

    cdef void swap(self, int at, int k) noexcept nogil:
        cdef int j = self.own.collapsed[at]
        cdef double* beta = self.own.beta
        cdef double* local = self.own.local
        cdef double sign = self.sign[j] * self.sign[k], change = sign * beta[k] - beta[j]
        cdef double one = self.own.collapse_above(j), other = self.own.collapse_above(k)
        if not local[k] <= min(one, other) <= max(one, other) < local[j]:
            return
        if self.prior.is_in_curve(j) or self.prior.is_in_curve(k):
            return
        cdef double ratio = self.chance[j] / self.chance[k]
        if self.prior.block_of[j] != self.prior.block_of[k]:
            ratio *= self.prior.local_density(j, local[k]) / self.prior.local_density(j, local[j])
            ratio *= self.prior.local_density(k, local[j]) / self.prior.local_density(k, local[k])
        if self.accepts_change(log(ratio), j, change, k, -sign * change):
            beta[j], beta[k] = sign * beta[k], sign * beta[j]
            local[j], local[k] = local[k], local[j]
            self.own.collapsed[at] = k
