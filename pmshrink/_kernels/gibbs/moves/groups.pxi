# Moves of group effects, under the plain likelihood. See state/groups.pxi.

# Of each effect's Newton step, without a sigma. From 2, counts overshoot and stick in their tails.
cdef double LONGEST_PART = 0.7


cdef class MovingEffects(Sweep):
    """Make some moves of effects that leave `log_density` out of date, and then update it."""

    cdef Predictors predictors

    def __init__(self, Predictors predictors not None, moves):
        Sweep.__init__(self, predictors.first.control, moves)
        self.predictors = predictors

    cdef int run(self, bint backwards) except -1 nogil:
        Sweep.run(self, backwards)
        self.predictors.update_density()


@cython.final
cdef class DrawEffects(PredictorMove):
    """Propose each level's vector of effects from Newton's step, within `MovingEffects`.

    In warm-up, it averages the levels' log-likelihoods, times sigma^2, into `usual`.
    """

    cdef GroupTerm terms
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
        if self.terms.width == 1:  # with a constant width, the compiler drops the inner loops
            self.add_rows(side, 1)
        else:
            self.add_rows(side, self.terms.width)

    cdef inline void add_rows(self, double side, int width) noexcept nogil:
        cdef int n = self.terms.levels, level, j, k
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

    cdef GroupTerm terms
    cdef double* means  # term after term, as is `fits`
    cdef double* fits
    cdef double* shift
    cdef double* precision

    def __init__(self, predictor, GroupTerm terms not None, means):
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


cdef class ShiftBetweenTerms(PredictorMove):
    """Raise one term's effects and lower another's, within `MovingEffects`.

    There is a shift for each set of levels that rows connect, such as a group with its subgroups.
    See `Shifts` in inference/gibbs/groups.py.
    """

    cdef GroupTerm one, other
    cdef int* sets
    cdef double* amounts
    cdef int set_count
    cdef double* shift
    cdef double* precision
    cdef double* change

    def __init__(self, predictor, GroupTerm one not None, GroupTerm other not None, sets, amounts):
        PredictorMove.__init__(self, predictor)
        self.one, self.other = one, other
        self.sets, self.set_count = self.indices(sets), sets.max() + 1
        self.amounts = self.shared(amounts, one.size + other.size)
        self.shift, self.precision = self.zeros(self.set_count), self.zeros(self.set_count)
        self.change = self.zeros(max(one.size, other.size))

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int at
        clear(self.set_count, self.shift)
        clear(self.set_count, self.precision)
        self.add_pulls(self.one, self.sets, self.amounts)
        self.add_pulls(self.other, self.sets + self.one.size, self.amounts + self.one.size)
        for at in range(self.set_count):
            self.shift[at] += normal(self.rng) * sqrt(self.precision[at])
            self.shift[at] /= self.precision[at]
        self.apply(self.one, self.sets, self.amounts)
        self.apply(self.other, self.sets + self.one.size, self.amounts + self.one.size)

    cdef void add_pulls(self, GroupTerm term, int* sets, double* amounts) noexcept nogil:
        """Add the slope and curvature of a term's log prior to `shift` and `precision`."""
        cdef double times = 1 / self.prior.scales.sigma ** 2, curvature
        cdef int at
        term.read_effects(self.predictor.fit, self.predictor.data.offset)
        term.times_precision(-times, term.effects, self.change)
        for at in range(term.size):
            curvature = times * term.precision[at // term.levels * (term.width + 1)]
            self.shift[sets[at]] += amounts[at] * self.change[at]
            self.precision[sets[at]] += amounts[at] * amounts[at] * curvature

    cdef void apply(self, GroupTerm term, int* sets, double* amounts) noexcept nogil:
        cdef int at
        for at in range(term.size):
            self.change[at] = amounts[at] * self.shift[sets[at]]
        self.predictor.effects.add(term, self.change)


cdef class DrawClassMeans(JointMove):
    """Draw each level's mean effect over the classes from its prior, within `MovingEffects`."""

    cdef GroupTerm term
    cdef double* change

    def __init__(self, predictors, GroupTerm term not None):
        JointMove.__init__(self, predictors)
        self.term, self.change = term, self.zeros(term.size)

    cdef int run(self, bint backwards) except -1 nogil:
        self.term.draw_prior(self.rng, self.prior.scales.sigma / sqrt(self.count), self.change)
        for each in self.each[:self.count]:
            self.term.read_effects((<Predictor> each).fit, (<Predictor> each).data.offset)
            add_multiple(self.term.size, -1. / self.count, self.term.effects, self.change)
        for each in self.each[:self.count]:
            (<Predictor> each).effects.add(self.term, self.change)
