# Moves of the group effects' covariance S, under the plain likelihood. See state/groups.pxi.


@cython.final
cdef class DrawCovariance(JointMove):
    """Propose S from an inverse Wishart given the effects, within `MovingEffects`.

    That is its posterior if each set of m terms has the prior |S|^-(m + 1)/2.
    """

    cdef GroupTerm terms
    cdef double* old
    cdef double* scatter
    cdef double* bartlett
    cdef double* root  # of the proposal

    def __init__(self, predictors, GroupTerm terms not None):
        JointMove.__init__(self, predictors)
        cells = terms.width ** 2
        self.terms, self.old = terms, self.zeros(terms.entries)
        self.scatter, self.bartlett = self.zeros(cells), self.zeros(cells)
        self.root = self.zeros(cells)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double before = self.log_weight()
        copy(self.terms.entries, self.terms.scales, self.old)
        if self.count * self.terms.levels < self.terms.width or not self.factor_scatter():
            return 0
        self.propose()
        self.terms.refresh()
        if not accepts(self.rng, self.log_weight() - before):
            copy(self.terms.entries, self.old, self.terms.scales)
            self.terms.refresh()

    cdef bint factor_scatter(self) noexcept nogil:
        """Factor the sum of u u' over levels and predictors, and return whether that worked."""
        cdef int entry
        clear(self.terms.width * self.terms.width, self.scatter)
        for each in self.each[:self.count]:
            self.terms.read_effects((<Predictor> each).fit, (<Predictor> each).data.offset)
            for entry in range(self.terms.entries):
                self.scatter[self.terms.place(entry)] += self.terms.sum_products(entry)
        return cholesky(self.terms.width, self.scatter)

    cdef void propose(self) noexcept nogil:
        """Set the scales to those of C (B B')^-1 C', for the scatter's C and Bartlett's B."""
        cdef int width = self.terms.width, entry, at, df, j, k
        cdef double* scales = self.terms.scales
        cdef double sigma = self.prior.scales.sigma, covariance
        clear(width * width, self.root)
        for entry in range(self.terms.entries):
            j, k, at = self.terms.first[entry], self.terms.second[entry], self.terms.place(entry)
            self.root[k * width + j] = self.scatter[at] / sigma
            if j == k:
                df = self.count * self.terms.levels - self.terms.partners(k, self.terms.second)
                self.bartlett[at] = sqrt(2 * gamma(self.rng, df / 2.))
            else:
                self.bartlett[at] = normal(self.rng)
        solve(width, self.bartlett, width, self.root)
        for entry in range(self.terms.entries):
            j, k = self.terms.first[entry], self.terms.second[entry]
            covariance = dot(width, self.root + j * width, self.root + k * width)
            scales[entry] = sqrt(covariance) if j == k else covariance / (scales[j] * scales[k])

    cdef double log_weight(self) noexcept nogil:
        """Give the log of the prior over the one that the proposal assumes."""
        cdef double total = self.terms.log_hyperprior(self.prior.scales.sigma)
        cdef int width = self.terms.width, others, k
        for k in range(width if self.terms.is_valid else 0):
            others = self.terms.partners(k, self.terms.first)
            others += self.terms.partners(k, self.terms.second)
            total += (others + 2) * log(self.terms.root[k * width + k])
        return total


@cython.final
cdef class WalkCovariance(JointMove):
    """Walk on each log(SD) and atanh(correlation), and carry the effects along.

    Each level keeps its standardized place in the normal that S and its `usual` log-likelihood
    imply. So effects stay where their rows fix them, and elsewhere follow S. Were that normal their
    posterior, this would be a walk with the effects integrated out. It never changes the target.

    A slope far from its origin is nearly an intercept, and the data then fix only the sum of their
    variances. So further walks trade variance between the first term and each independent one.
    """

    cdef GroupTerm terms
    cdef void** usual  # for each predictor
    cdef void** walks  # for each entry, and then for each trade
    cdef int* traded  # the terms
    cdef int trade_count
    cdef double* old
    cdef double* standardized  # predictor after predictor, as is `change`
    cdef double* change
    cdef double log_determinant

    def __init__(self, predictors, GroupTerm terms not None, list usual, list walks):
        JointMove.__init__(self, predictors)
        partners = [terms.second[at] for at in range(terms.entries) if terms.first[at] == 0]
        traded = np.setdiff1d(np.arange(terms.width), partners)
        if len(usual) != self.count or len(walks) != terms.entries + len(traded):
            raise ValueError("Each predictor needs its quadratics, and each step its walk.")
        self.terms, self.traded, self.trade_count = terms, self.indices(traded), len(traded)
        self.usual, self.walks = self.addresses(usual, Quadratics), self.addresses(walks, Walk)
        self.old, self.standardized = self.zeros(terms.entries), self.zeros(self.count * terms.size)
        self.change = self.zeros(self.count * terms.size)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int k, at
        self.log_determinant = 0
        for k in range(self.count):
            self.standardize(<Predictor> self.each[k], <Quadratics> self.usual[k], k)
        for at in range(self.terms.entries + self.trade_count):
            self.step(at, <Walk> self.walks[at])

    cdef void standardize(self, Predictor one, Quadratics usual, int k) noexcept nogil:
        cdef double* out = self.standardized + k * self.terms.size
        usual.factor(1)
        self.terms.read_effects(one.fit, one.data.offset)
        usual.whiten(self.terms.effects, out)
        add_multiple(self.terms.size, -1, usual.white, out)
        self.log_determinant += usual.log_determinant()

    cdef double shift_scales(self, int at, double step) noexcept nogil:
        """Make one walk's step in the scales, and return the log of its Jacobian."""
        cdef double* scales = self.terms.scales
        cdef double times
        cdef int term
        if at < self.terms.width:
            scales[at] *= exp(step)
        elif at < self.terms.entries:
            scales[at] = tanh(atanh(scales[at]) + step)
            return log((1 - scales[at] * scales[at]) / (1 - self.old[at] * self.old[at]))
        else:
            term = self.traded[at - self.terms.entries]
            scales[term] *= exp(step)
            times = hypot(scales[0], self.old[term]) / hypot(scales[0], scales[term])
            scales[0], scales[term] = scales[0] * times, scales[term] * times
        return 0

    cdef void step(self, int at, Walk walk) noexcept nogil:
        cdef double sigma = self.prior.scales.sigma, log_determinant = 0
        cdef double log_ratio = self.log_determinant - self.terms.log_hyperprior(sigma)
        cdef int k
        copy(self.terms.entries, self.terms.scales, self.old)
        log_ratio += self.shift_scales(at, walk.propose())
        self.terms.refresh()
        if self.terms.is_valid:
            for k in range(self.count):
                self.propose(<Predictor> self.each[k], <Quadratics> self.usual[k], k)
                log_determinant += (<Quadratics> self.usual[k]).log_determinant()
            log_ratio += self.terms.log_hyperprior(sigma) - log_determinant
            accepted = self.predictors.settle(walk, log_ratio)
        else:
            accepted = walk.settle(-INFINITY)
        if not accepted:
            copy(self.terms.entries, self.old, self.terms.scales)
            self.terms.refresh()
            return
        self.log_determinant = log_determinant
        for k in range(self.count):  # the change belongs in the offsets, not in the fit
            (<Predictor> self.each[k]).swap_fits()
            (<Predictor> self.each[k]).effects.add(self.terms, self.change + k * self.terms.size)

    cdef void propose(self, Predictor one, Quadratics usual, int k) noexcept nogil:
        """Fill in a predictor's `change` and `trial_fit`, under the new S."""
        cdef int size = self.terms.size
        cdef double* change = self.change + k * size
        usual.factor(1)
        copy(size, self.standardized + k * size, change)
        add_multiple(size, 1, usual.white, change)
        usual.colour(change)
        self.terms.read_effects(one.fit, one.data.offset)
        add_multiple(size, -1, self.terms.effects, change)
        copy(one.rows.length, one.fit, one.trial_fit)
        self.terms.spread(change, one.trial_fit)
