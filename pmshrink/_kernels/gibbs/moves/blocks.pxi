# Walks on the tau of one block among several. Its small lambdas and their coefficients follow. Its
# large lambdas nearly stay, and so do their coefficients.


@cython.final
cdef class BlockProposal(Arrays):
    """A step of one block in one linear predictor, which is made in place and can be undone."""

    cdef Coefficients own
    cdef Prior prior
    cdef int block, count
    cdef int* columns  # the block's own `count`, and then the others
    cdef double* saved  # the lambdas, the coefficients, `counted` and the held fit

    def __init__(self, Coefficients own not None, int block):
        is_other = np.array([own.prior.block_of[j] != block for j in range(own.penalized)])
        self.own, self.prior, self.block = own, own.prior, block
        self.count, self.columns = np.sum(~is_other), self.indices(np.argsort(is_other, stable=True))
        self.saved = self.zeros(3 * own.penalized + own.rows.count)

    cdef void save(self) noexcept nogil:
        cdef int p = self.own.penalized
        copy(p, self.own.local, self.saved)
        copy(p, self.own.beta, self.saved + p)
        copy(p, self.own.counted, self.saved + 2 * p)
        copy(self.own.rows.count, self.own.held_fit, self.saved + 3 * p)

    cdef void undo(self) noexcept nogil:
        cdef int p = self.own.penalized
        copy(p, self.saved, self.own.local)
        copy(p, self.saved + p, self.own.beta)
        copy(p, self.saved + 2 * p, self.own.counted)
        copy(self.own.rows.count, self.saved + 3 * p, self.own.held_fit)
        self.own.split()

    cdef double make(self, double step) noexcept nogil:
        """Follow this step in log(tau), and return the log of the prior ratio and the Jacobian."""
        cdef Scales* scales = &self.prior.scales
        cdef double* local = self.own.local
        cdef double* beta = self.own.beta
        # Large means the same prior SD before and after, even where the first tau itself moves.
        cdef double scale = self.own.thresholds.usual_tau * scales.sigma / scales.tau
        cdef double times = exp(step), slab = scales.slab_precision * scales.tau * scales.tau
        cdef double total = 0, slabs = 1, squares = 0, old = 0, new = 0, ratio = 1, threshold
        cdef bint is_large = False
        cdef int j
        for j in self.columns[:self.count]:
            if self.prior.has_own_local(j):
                old, threshold = local[j], scale * self.own.thresholds.large_above[j]
                new, ratio = old * times, times
                is_large = self.prior.kind == HALF_T and max(old, new) > threshold
                if is_large:
                    total += self.anchor(j, old, threshold, step, &new)
                    ratio = sqrt(self.prior.variance(new) / self.prior.variance(old))
                total = total if in_range(new) else -INFINITY
            if not is_large:  # as in `log_held_ratio`, only a slab changes its density
                slabs *= (1 + slab * new * new) / (1 + slab * old * old)
                squares += beta[j] * beta[j]
                if not in_range(slabs):  # one logarithm serves many columns
                    total, slabs = total + log(slabs) / 2, 1
            local[j], beta[j] = new, ratio * beta[j]
        if self.block == 0:
            multiply(self.own.penalized, 1 / times, local)
        if 2 * self.count > self.own.penalized:
            self.stretch_held_fit(times)
        return total + (log(slabs) - (times * times - 1) * squares * scales.slab_precision) / 2

    cdef void stretch_held_fit(self, double times) noexcept nogil:
        """Make the block's part of the held fit follow, by a pass over the other columns."""
        cdef double* counted = self.own.counted
        cdef int n = self.own.rows.count, j
        multiply(n, times, self.own.held_fit)
        for j in self.columns[:self.count]:
            counted[j] *= times
        for j in self.columns[self.count:self.own.penalized]:
            if counted[j]:
                add_multiple(n, (1 - times) * counted[j], self.own.column(j), self.own.held_fit)

    cdef double anchor(
        self, int j, double old, double threshold, double step, double* new
    ) noexcept nogil:
        """Step on a scale that is logarithmic up to the threshold, and straight above it."""
        cdef double times = exp(step)
        cdef double place = step + (old / threshold - 1 if old > threshold else log(old / threshold))
        new[0] = threshold * (1 + place if place > 0 else exp(place))
        cdef double ratio = self.prior.local_density(j, new[0] / times) / times
        ratio *= min(new[0], threshold) / min(old, threshold)
        return log(ratio / self.prior.local_density(j, old))


@cython.final
cdef class CollapsedBlock(MarginalMove):
    """Walk with the collapsed coefficients integrated out. Columns may cross their thresholds."""

    cdef Walk walk
    cdef int block
    cdef BlockProposal proposal

    def __init__(self, marginal, Walk walk not None, int block):
        MarginalMove.__init__(self, marginal)
        self.walk, self.block, self.proposal = walk, block, BlockProposal(self.own, block)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales old = self.prior.scales, new = old
        cdef double step = self.walk.propose()
        cdef int j
        self.prior.stretch_tau(&new, self.block, exp(step))
        cdef double log_ratio = self.own.thresholds.log_prior_ratio(&new)
        log_ratio -= self.marginal.log_likelihood(&old, &self.marginal.factor)
        self.proposal.save()
        for j in self.own.collapsed[:self.own.collapsed_count]:  # in case it comes to be held
            self.own.beta[j] = sqrt(self.own.variance(j)) * normal(self.rng)
        log_ratio += self.proposal.make(step)
        self.prior.scales = new
        if log_ratio != -INFINITY:
            self.marginal.collapse()
            log_ratio += self.marginal.log_likelihood(&new, &self.marginal.factor)
        if self.walk.settle(log_ratio):
            return 0
        self.prior.scales = old
        self.proposal.undo()
        self.marginal.refactor()


@cython.final
cdef class PlainBlock(JointWalk):
    """Walk under the plain likelihood, in all linear predictors."""

    cdef int block
    cdef void** proposals

    def __init__(self, predictors, walk, int block):
        JointWalk.__init__(self, predictors, walk)
        proposals = [BlockProposal((<Predictor> x).own, block) for x in self.each[:self.count]]
        self.block, self.proposals = block, self.addresses(proposals, BlockProposal)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales new = self.prior.scales
        cdef double step = self.walk.propose()
        cdef int k
        self.prior.stretch_tau(&new, self.block, exp(step))
        cdef double log_ratio = self.thresholds.log_prior_ratio(&new)
        for k in range(self.count):
            log_ratio += self.propose(<Predictor> self.each[k], <BlockProposal> self.proposals[k], step)
        if self.predictors.settle(self.walk, log_ratio):
            self.prior.scales = new
        else:
            for each in self.proposals[:self.count]:
                (<BlockProposal> each).undo()

    cdef double propose(self, Predictor one, BlockProposal proposal, double step) noexcept nogil:
        proposal.save()
        cdef double log_ratio = proposal.make(step)
        one.own.update_held_fit()
        one.own.fill_fit(one.own.all, 1, one.trial_fit)
        return log_ratio
