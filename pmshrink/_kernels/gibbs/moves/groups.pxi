# Moves of group effects and their SDs, under the plain likelihood. See state/groups.pxi.

cdef double LONGEST_DRIFT = 1  # in a Newton step of a linear predictor without a sigma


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
    """Propose each of a term's effects from Newton's step, within `MovingEffects`."""

    cdef GroupTerm term
    cdef Augmentation data
    cdef double* change
    cdef Measure* here
    cdef Measure* there

    def __init__(self, predictor, GroupTerm term not None):
        PredictorMove.__init__(self, predictor)
        self.term, self.data, self.change = term, self.predictor.data, self.zeros(term.size + 1)
        self.here = <Measure*> self.zeros(2 * (term.size + 1) * sizeof(Measure) // sizeof(double))
        self.there = self.here + term.size + 1

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Measure here, there
        cdef double forth, back, gain, log_ratio
        cdef bint accepted
        cdef int level
        clear(self.term.size, self.change)
        self.measure_levels(self.here)
        for level in range(self.term.size):
            here = self.here[level]
            self.change[level] = self.drift(here) + normal(self.rng) / sqrt(here.curvature)
        self.measure_levels(self.there)
        for level in range(self.term.size):
            here, there = self.here[level], self.there[level]
            forth = self.change[level] - self.drift(here)
            back = self.change[level] + self.drift(there)
            gain = there.value - here.value
            log_ratio = log(there.curvature / here.curvature) + here.curvature * forth * forth
            log_ratio = gain + (log_ratio - there.curvature * back * back) / 2
            # A normal's ratio is 0, so under `accepts` rounding would decide the use of a variate.
            accepted = exponential(self.rng) > -log_ratio
            # Far from its mode no step could be undone, and an effect would stay at its start.
            if not (accepted or (self.control.adaptation > 0 and gain > 0)):
                self.change[level] = 0
        self.predictor.effects.add(self.term, self.change)

    cdef inline double drift(self, Measure at) noexcept nogil:
        cdef double drift = at.slope / at.curvature
        return drift if self.prior.has_sigma else fmax(-LONGEST_DRIFT, fmin(drift, LONGEST_DRIFT))

    cdef void measure_levels(self, Measure* out) noexcept nogil:
        """Measure each level's log posterior, with its `change` made."""
        cdef double* fit = self.predictor.fit
        cdef double sigma = self.prior.scales.sigma, u
        cdef double precision = 1 / (self.term.ratio * sigma) ** 2
        cdef Measure row
        cdef int i, level
        for level in range(self.term.size):
            u = self.term.effect(fit, self.data.offset, level) + self.change[level]
            out[level] = Measure(-precision * u * u / 2, -precision * u, precision)
        for i in range(self.data.count):
            level = self.term.level[i]
            row = self.data.measure(i, fit[i] + self.data.offset[i] + self.change[level], sigma)
            out[level].value += row.value
            out[level].slope += row.slope
            out[level].curvature += row.curvature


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
        self.change = self.zeros(max(one.size, other.size) + 1)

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
        cdef double* offset = self.predictor.data.offset
        cdef Measure prior
        cdef int at
        for at in range(term.size):
            prior = term.measure_prior(self.predictor.fit, offset, self.prior.scales.sigma, at)
            self.shift[sets[at]] += amounts[at] * prior.slope
            self.precision[sets[at]] += amounts[at] * amounts[at] * prior.curvature

    cdef void apply(self, GroupTerm term, int* sets, double* amounts) noexcept nogil:
        cdef int at
        for at in range(term.size):
            self.change[at] = amounts[at] * self.shift[sets[at]]
        self.change[term.size] = 0
        self.predictor.effects.add(term, self.change)


cdef class TermMove(JointMove):
    """A move of one term in all linear predictors."""

    cdef GroupTerm term
    cdef double* change

    def __init__(self, predictors, GroupTerm term not None):
        JointMove.__init__(self, predictors)
        self.term, self.change = term, self.zeros(term.size + 1)

    @cython.final
    cdef inline double effect(self, Predictor one, int level) noexcept nogil:
        return self.term.effect(one.fit, one.data.offset, level)


cdef class DrawGroupSd(TermMove):
    """Propose a term's SD from its posterior given the effects, under a flat prior on log(SD).

    It must be made within `MovingEffects`.
    """

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double sigma = self.prior.scales.sigma, squares = 0
        cdef double old = self.term.ratio, before = self.term.log_hyperprior(sigma)
        for each in self.each[:self.count]:
            squares += self.term.squares((<Predictor> each).fit, (<Predictor> each).data.offset)
        squares /= 2 * gamma(self.rng, self.count * self.term.size / 2.)
        self.term.ratio = sqrt(squares) / sigma
        if not accepts(self.rng, self.term.log_hyperprior(sigma) - before):
            self.term.ratio = old


cdef class StretchEffects(TermMove):
    """Stretch a term's effects with their SD, which helps where data say little of each."""

    cdef Walk walk

    def __init__(self, predictors, term, Walk walk not None):
        TermMove.__init__(self, predictors, term)
        self.walk = walk

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double step = self.walk.propose(), old = self.term.ratio
        cdef double sigma = self.prior.scales.sigma
        cdef double log_ratio = self.count * self.term.size * step - self.term.log_hyperprior(sigma)
        self.term.ratio *= exp(step)
        for each in self.each[:self.count]:
            self.propose(<Predictor> each, expm1(step))
        if not self.predictors.settle(self.walk, log_ratio + self.term.log_hyperprior(sigma)):
            self.term.ratio = old
            return 0
        for each in self.each[:self.count]:  # the change belongs in the offsets, not in the fit
            (<Predictor> each).swap_fits()
            self.fill_change(<Predictor> each, expm1(step))
            (<Predictor> each).effects.add(self.term, self.change)

    cdef void fill_change(self, Predictor one, double growth) noexcept nogil:
        cdef int level
        for level in range(self.term.size):
            self.change[level] = growth * self.effect(one, level)

    cdef void propose(self, Predictor one, double growth) noexcept nogil:
        self.fill_change(one, growth)
        copy(one.rows.length, one.fit, one.trial_fit)
        self.term.spread(self.change, one.trial_fit)


cdef class DrawClassMeans(TermMove):
    """Draw each level's mean effect over the classes from its prior, within `MovingEffects`."""

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double total
        cdef int level
        self.term.draw_prior(self.rng, self.prior.scales.sigma, self.change)
        for level in range(self.term.size):
            total = 0
            for each in self.each[:self.count]:
                total += self.effect(<Predictor> each, level)
            self.change[level] = (sqrt(self.count) * self.change[level] - total) / self.count
        for each in self.each[:self.count]:
            (<Predictor> each).effects.add(self.term, self.change)
