# Moves of group slopes and their covariance, under the plain likelihood. See state/slopes.pxi.

# Of each effect's Newton step, without a sigma. From 2, counts overshoot and stick in their tails.
cdef double LONGEST_PART = 0.7


@cython.final
cdef class DrawVectors(PredictorMove):
    """Propose each level's vector of effects from Newton's step, within `MovingEffects`.

    In warm-up, it averages the levels' log-likelihoods, times sigma^2, into `usual`.
    """

    cdef SlopedTerms terms
    cdef Augmentation data
    cdef Quadratics usual, near
    cdef double* change
    cdef double* step
    cdef double* noise
    # For each level: the change in its log posterior, and the proposal's part of the log ratio.
    cdef double* gain
    cdef double* balance
    cdef double* determinants  # the proposal's at the new effects, over that at the old

    def __init__(self, predictor, Quadratics usual not None):
        PredictorMove.__init__(self, predictor)
        self.terms, self.data = usual.terms, self.predictor.data
        self.usual, self.near = usual, Quadratics(usual.terms)
        size, levels = self.terms.size, self.terms.levels
        self.change, self.step, self.noise = self.zeros(size), self.zeros(size), self.zeros(size)
        self.gain, self.balance = self.zeros(levels), self.zeros(levels)
        self.determinants = self.zeros(levels)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int size = self.terms.size, level
        cdef double sigma = self.prior.scales.sigma
        self.terms.read_effects(self.predictor.fit, self.data.offset)
        clear(size, self.change)
        for level in range(self.terms.levels):
            self.gain[level], self.balance[level], self.determinants[level] = 0, 0, 1
        self.measure_rows(-1)
        if self.control.adaptation > 0:
            self.usual.approach(self.near, self.terms.effects, sigma ** 2, self.control.adaptation)
        self.find_step(-1)
        fill_normal(self.rng, size, self.noise)
        copy(size, self.noise, self.change)
        self.near.colour(self.change)
        add_multiple(size, 1, self.step, self.change)
        if not self.data.is_quadratic:  # otherwise the proposal is the posterior
            self.settle()
        self.predictor.effects.add(self.terms, self.change)

    cdef void settle(self) noexcept nogil:
        """Accept each level's `change`, or set it to 0."""
        cdef int size = self.terms.size, n = self.terms.levels, level, k
        cdef double log_ratio
        cdef bint accepted
        self.count_proposal(-1)
        add_multiple(size, 1, self.change, self.terms.effects)
        self.measure_rows(1)
        self.find_step(1)
        add_multiple(size, 1, self.change, self.step)
        self.near.whiten(self.step, self.noise)
        self.count_proposal(1)
        for level in range(n):
            log_ratio = self.gain[level] + self.balance[level] + log(self.determinants[level])
            accepted = exponential(self.rng) > -log_ratio
            # Far from its mode no step could be undone, and an effect would stay at its start.
            if not (accepted or (self.control.adaptation > 0 and self.gain[level] > 0)):
                for k in range(self.terms.width):
                    self.change[k * n + level] = 0

    cdef void measure_rows(self, double side) noexcept nogil:
        """Expand each level's log-likelihood into `near`, with its `change` made.

        Here and below, `side` is -1 at the old effects and 1 at the proposed ones.
        """
        cdef int width = self.terms.width, n = self.terms.levels, level, j, k
        cdef Py_ssize_t count = self.data.count, i
        cdef double* values = self.terms.values
        cdef double* slope = self.near.slope
        cdef double* curvature = self.near.curvature
        cdef double eta, value
        cdef Measure row
        clear(width * n, slope)
        clear(width * width * n, curvature)
        for i in range(count):
            level, eta = self.terms.level[i], self.predictor.fit[i] + self.data.offset[i]
            for k in range(width):
                eta += values[k * count + i] * self.change[k * n + level]
            row = self.data.measure(i, eta, self.prior.scales.sigma)
            self.gain[level] += side * row.value
            for k in range(width):
                value = values[k * count + i]
                slope[k * n + level] += row.slope * value
                value *= row.curvature
                for j in range(k, width):
                    curvature[(k * width + j) * n + level] += value * values[j * count + i]

    cdef void find_step(self, double side) noexcept nogil:
        """Add the prior at the terms' `effects` to `near`, and set `step` to Newton's."""
        cdef int n = self.terms.levels, level, k
        cdef double times = 1 / self.prior.scales.sigma ** 2, longest
        self.terms.times_precision(-times, self.terms.effects, self.step)
        for k in range(self.terms.width):
            add_products(n, side / 2, self.terms.effects + k * n, self.step + k * n, self.gain)
        add_multiple(self.terms.size, 1, self.step, self.near.slope)
        self.near.factor(times)
        copy(self.terms.size, self.near.white, self.step)
        self.near.colour(self.step)
        for level in range(0 if self.prior.has_sigma else n):
            longest = LONGEST_PART
            for k in range(self.terms.width):
                longest = max(longest, fabs(self.step[k * n + level]))
            for k in range(self.terms.width):
                self.step[k * n + level] *= LONGEST_PART / longest

    cdef void count_proposal(self, double side) noexcept nogil:
        """Enter the density of the proposal from `near`, whose whitened deviate is `noise`."""
        cdef int n = self.terms.levels, level, k
        cdef double* diagonal
        for k in range(self.terms.width):
            add_products(n, -side / 2, self.noise + k * n, self.noise + k * n, self.balance)
            diagonal = self.near.element(self.near.lower, k, k)
            if side < 0:
                divide(n, diagonal, self.determinants)
            else:
                for level in range(n):
                    self.determinants[level] *= diagonal[level]


@cython.final
cdef class DrawMeans(PredictorMove):
    """Raise the intercept and mean slopes as all levels' effects fall, within `MovingEffects`.

    That changes no row, so the shift is normal. It frees the means where S is far from its guess,
    as it often is with few levels. `means` has the free coefficients that give each term's values.
    """

    cdef SlopedTerms terms
    cdef double* means  # term after term, as is `fits`
    cdef double* fits
    cdef double* shift
    cdef double* precision

    def __init__(self, predictor, SlopedTerms terms not None, means):
        PredictorMove.__init__(self, predictor)
        cdef Rows rows = self.predictor.rows
        cdef double* coefficients = self.zeros(rows.columns)
        cdef Py_ssize_t k
        self.terms, self.means = terms, self.shared(means.T, terms.width * self.own.free)
        self.fits = self.zeros(terms.width * rows.length)
        self.shift, self.precision = self.zeros(terms.width), self.zeros(terms.width ** 2)
        for k in range(terms.width):
            copy(self.own.free, self.means + k * self.own.free, coefficients)
            rows.fill_fit(coefficients, self.fits + k * rows.length)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int n = self.terms.levels, length = self.predictor.rows.length, level
        cdef Py_ssize_t k
        cdef double* fit = self.predictor.fit
        cdef double* noted = self.predictor.effects.noted_of(self.terms)
        self.predictor.effects.note(fit)
        if not self.draw_shift(noted):
            return 0
        for k in range(self.terms.width):
            add_multiple(self.own.free, self.shift[k], self.means + k * self.own.free, self.own.all)
            add_multiple(length, self.shift[k], self.fits + k * length, fit)
            for level in range(n):
                noted[k * n + level] -= self.shift[k]
        self.predictor.effects.restore(fit)

    cdef bint draw_shift(self, double* effects) noexcept nogil:
        """Draw `shift` from the priors, and return whether its precision could be factored."""
        cdef int width = self.terms.width, n = self.terms.levels, free = self.own.free, j, k
        cdef double weight = 1 / self.prior.free_sd ** 2, own, total
        cross(free, width, self.means, 1, self.own.all, self.shift)
        multiply(width, -weight, self.shift)
        add_inner(free, width, weight, self.means, 0, self.precision)
        for k in range(width):
            total = 0
            for j in range(n):
                total += effects[k * n + j]
            for j in range(width):
                own = self.terms.precision[k * width + j] / self.prior.scales.sigma ** 2
                self.shift[j] += own * total
                if j >= k:
                    self.precision[k * width + j] += own * n
        if not cholesky(width, self.precision):
            return False
        solve(width, self.precision, 1, self.shift)
        for k in range(width):
            self.shift[k] += normal(self.rng)
        solve_transposed(width, self.precision, self.shift)
        return True


@cython.final
cdef class DrawCovariance(JointMove):
    """Propose S from an inverse Wishart given the effects, within `MovingEffects`.

    That is its posterior if each set of m terms has the prior |S|^-(m + 1)/2.
    """

    cdef SlopedTerms terms
    cdef double* old
    cdef double* scatter
    cdef double* bartlett
    cdef double* root  # of the proposal

    def __init__(self, predictors, SlopedTerms terms not None):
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

    cdef SlopedTerms terms
    cdef void** usual  # for each predictor
    cdef void** walks  # for each entry, and then for each trade
    cdef int* traded  # the terms
    cdef int trade_count
    cdef double* old
    cdef double* standardized  # predictor after predictor, as is `change`
    cdef double* change
    cdef double log_determinant

    def __init__(self, predictors, SlopedTerms terms not None, list usual, list walks):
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
