# Walks on the tau of any block but the first. Its small lambdas follow, its large ones nearly stay,
# and each coefficient stays fixed in units of its prior SD.


@cython.final
cdef class BlockProposal(Arrays):
    """A step of one block in one linear predictor, which is made in place and can be undone."""

    cdef Coefficients own
    cdef Prior prior
    cdef Rows rows
    cdef int count
    cdef int* columns
    cdef double* old_local
    cdef double* old_beta

    def __init__(self, Coefficients own not None, int block):
        columns = [j for j in range(own.penalized) if own.prior.block_of[j] == block]
        self.own, self.count, self.columns = own, len(columns), self.indices(columns)
        self.prior, self.rows = own.prior, own.rows
        self.old_local, self.old_beta = self.zeros(self.count), self.zeros(self.count)

    cdef double make(self, double step) noexcept nogil:
        """Follow this step in log(tau), and return the lambdas' log prior ratio and Jacobian."""
        cdef double times = exp(step), total = 0, old, new = 0, ratio = 1
        cdef int at, j
        for at in range(self.count):
            j = self.columns[at]
            old, self.old_beta[at] = self.own.local[j], self.own.beta[j]
            self.old_local[at] = old
            if self.prior.has_own_local(j):
                new = old * times
                if self.prior.kind == HALF_T and max(old, new) > self.own.large_above(j):
                    total += self.anchor(j, old, step, &new)
                total = total if in_range(new) else -INFINITY
                ratio = sqrt(self.prior.variance(new) / self.prior.variance(old))
            self.own.local[j], self.own.beta[j] = new, ratio * self.old_beta[at]
        return total

    cdef double anchor(self, int j, double old, double step, double* new) noexcept nogil:
        """Step on a scale that is logarithmic up to the threshold, and straight above it."""
        cdef double threshold = self.own.large_above(j), times = exp(step)
        cdef double place = step + (old / threshold - 1 if old > threshold else log(old / threshold))
        new[0] = threshold * (1 + place if place > 0 else exp(place))
        cdef double ratio = self.prior.local_density(j, new[0] / times) / times
        ratio *= min(new[0], threshold) / min(old, threshold)
        return log(ratio / self.prior.local_density(j, old))

    cdef void fill_fit(self, double* fit, double* out) noexcept nogil:
        """Compute the fit after the step, from that before it."""
        cdef int at, j
        if not self.rows.are_observed:
            self.rows.fill_fit(self.own.all, out)
            return
        copy(self.rows.length, fit, out)
        for at in range(self.count):
            j = self.columns[at]
            change = self.own.beta[j] - self.old_beta[at]
            add_multiple(self.rows.length, change, self.own.column(j), out)

    cdef void undo(self) noexcept nogil:
        cdef int at, j
        for at in range(self.count):
            j = self.columns[at]
            self.own.local[j], self.own.beta[j] = self.old_local[at], self.old_beta[at]


@cython.final
cdef class CollapsedBlock(MarginalMove):
    """Walk with the collapsed coefficients integrated out. Columns may cross their thresholds."""

    cdef Walk walk
    cdef int block
    cdef BlockProposal proposal
    cdef double* counted
    cdef double* held_fit

    def __init__(self, marginal, Walk walk not None, int block):
        MarginalMove.__init__(self, marginal)
        self.walk, self.block, self.proposal = walk, block, BlockProposal(self.own, block)
        self.counted, self.held_fit = self.zeros(self.own.penalized), self.zeros(self.own.rows.count)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales* old = &self.prior.scales
        cdef Scales new = old[0]
        cdef double step = self.walk.propose()
        cdef int n = self.own.rows.count, p = self.own.penalized, j
        new.units[self.block] *= exp(step)
        cdef double log_ratio = self.prior.log_hyperprior(&new) - self.prior.log_hyperprior(old)
        log_ratio -= self.marginal.log_likelihood(old, &self.marginal.factor)
        copy(p, self.own.counted, self.counted)
        copy(n, self.own.held_fit, self.held_fit)
        for j in self.own.collapsed[:self.own.collapsed_count]:  # in case it comes to be held
            self.own.beta[j] = sqrt(self.own.variance(j)) * normal(self.rng)
        log_ratio += self.proposal.make(step)
        if log_ratio != -INFINITY:
            self.marginal.collapse()
            log_ratio += self.marginal.log_likelihood(old, &self.marginal.factor)
        if self.walk.settle(log_ratio):
            self.prior.scales = new
            return 0
        self.proposal.undo()
        copy(p, self.counted, self.own.counted)
        copy(p, self.counted, self.own.beta)
        copy(n, self.held_fit, self.own.held_fit)
        self.own.split()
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
        new.units[self.block] *= exp(step)
        cdef double log_ratio = self.thresholds.log_prior_ratio(&new)
        for k in range(self.count):
            log_ratio += (<BlockProposal> self.proposals[k]).make(step)
            (<BlockProposal> self.proposals[k]).fill_fit(
                (<Predictor> self.each[k]).fit, (<Predictor> self.each[k]).trial_fit
            )
        if self.predictors.settle(self.walk, log_ratio):
            self.prior.scales = new
            for each in self.each[:self.count]:
                (<Predictor> each).own.update_held_fit()
        else:
            for each in self.proposals[:self.count]:
                (<BlockProposal> each).undo()
