# Unordered classes, each with a linear predictor of its own, and the moves that only they need.
#
# Given the others, a class is a logistic regression against the rest, whose offset holds their
# summed odds (Polson, Scott and Windle 2013). So the classes take turns at all moves but those of
# tau and c, which they share.


cdef class OneClass(Logistic):
    """One class against the rest."""

    def __init__(self, regression):
        Logistic.__init__(self, regression)
        offset = regression.likelihood.offset
        self.own_offset = self.shared(offset.copy(), len(offset))


@cython.final
cdef class Softmax(Predictors):
    """The classes' linear predictors, joined by a softmax."""

    cdef Py_ssize_t observations
    cdef double* summed

    def __init__(self, predictors):
        Predictors.__init__(self, predictors)
        self.observations = self.first.data.count
        self.summed = self.zeros(self.observations)

    cdef inline double* fit(self, int k, bint is_trial) noexcept nogil:
        return (<Predictor> self.each[k]).trial_fit if is_trial else (<Predictor> self.each[k]).fit

    cdef inline double eta(self, int k, int i, bint is_trial) noexcept nogil:
        return self.fit(k, is_trial)[i] + (<Predictor> self.each[k]).data.own_offset[i]

    cdef double log_summed_odds(self, int without, int i, bint is_trial) noexcept nogil:
        """Give the log of the i-th row's summed odds, where those are too extreme to add."""
        cdef double top = -INFINITY, total = 0
        cdef int k
        for k in range(self.count):
            top = top if k == without else fmax(top, self.eta(k, i, is_trial))
        for k in range(self.count):
            total += 0 if k == without else exp(self.eta(k, i, is_trial) - top)
        return top + log(total)

    cdef double add_class(self, Predictor one, double* fit) noexcept nogil:
        """Add a class's odds to `summed`, and return its own terms of the log density."""
        cdef int n = self.observations
        set_exp(n, fit, one.data.own_offset, one.data.work)
        add_multiple(n, 1, one.data.work, self.summed)
        cdef double total = dot(n, one.data.y, fit) + dot(n, one.data.y, one.data.own_offset)
        return total + one.effects.log_density(fit, 1)

    cdef double log_density(self, bint is_trial) noexcept nogil:
        cdef double* mass = self.first.data.mass
        cdef double total = 0, running = 1
        cdef int i, k
        clear(self.observations, self.summed)
        for k in range(self.count):
            total += self.add_class(<Predictor> self.each[k], self.fit(k, is_trial))
        for i in range(self.observations):
            if not in_range(self.summed[i]):
                total -= mass[i] * self.log_summed_odds(-1, i, is_trial)
            elif mass[i] != 1:
                total -= mass[i] * log(self.summed[i])
            else:  # one logarithm serves many rows
                running *= self.summed[i]
                if not in_range(running):
                    total, running = total - log(running), 1
        return total - log(running)


cdef class TakeTurn(PredictorMove):
    """Set one class's offset from the other classes."""

    cdef Softmax classes
    cdef int place
    cdef Surrogate surrogate  # or None

    def __init__(self, Softmax classes not None, int place, Surrogate surrogate):
        PredictorMove.__init__(self, <Predictor> classes.each[place])
        self.classes, self.place, self.surrogate = classes, place, surrogate

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Py_ssize_t n = self.classes.observations, i
        cdef double* rest = self.classes.summed
        cdef double* offset = self.predictor.data.offset
        cdef double* centre = NULL if self.surrogate is None else self.surrogate.centre
        cdef double new
        cdef int k
        clear(n, rest)
        for k in range(self.classes.count):
            if k != self.place:
                other = (<Predictor> self.classes.each[k]).data.own_offset
                set_exp(n, self.classes.fit(k, False), other, self.predictor.data.work)
                add_multiple(n, 1, self.predictor.data.work, rest)
        for i in range(n):
            if in_range(rest[i]):
                new = log(rest[i])
            else:
                new = self.classes.log_summed_odds(self.place, i, False)
            new = self.predictor.data.own_offset[i] - new
            if centre:
                centre[i] = self.surrogate.first_eta[i] - new
            offset[i] = new
        self.predictor.update_density()


@cython.final
cdef class ShiftClasses(JointMove):
    """Add one number to a column's coefficient in every class, and then update all the fits.

    That changes no chance, but the prior prefers some such shifts, and turns can't make them. One
    kind is drawn given the scales. A reflection is another, which moves half-t scales too.
    """

    cdef bint draws, reflects
    cdef int free, penalized
    cdef double* proposed  # a lambda for each class

    def __init__(self, Softmax classes not None, draws, reflects):
        JointMove.__init__(self, classes)
        self.draws, self.reflects, self.proposed = draws, reflects, self.zeros(self.count)
        self.free, self.penalized = classes.first.own.free, classes.first.own.penalized

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int j, large, collapsed
        for each in self.each[:self.count]:
            (<Predictor> each).effects.note((<Predictor> each).fit)
        for j in range(self.free if self.draws else 0):
            self.draw_shift(j)
        for j in range(self.penalized):
            large = collapsed = 0
            for each in self.each[:self.count]:
                large += (<Predictor> each).own.is_large(j, (<Predictor> each).own.local[j])
                collapsed += (<Predictor> each).own.is_collapsed(j)
            if self.draws and collapsed == self.count:  # to move a held one would cost a pass
                self.draw_shift(self.free + j)
            if self.reflects and large and not self.prior.is_in_curve(j):
                self.reflect(j)
        for each in self.each[:self.count]:
            (<Predictor> each).update_fit()
            (<Predictor> each).effects.restore((<Predictor> each).fit)
        self.predictors.update_density()

    cdef inline double* coefficient(self, int k, int column) noexcept nogil:
        return (<Predictor> self.each[k]).own.all + column

    cdef inline double* local(self, int k, int j) noexcept nogil:
        return (<Predictor> self.each[k]).own.local + j

    cdef void draw_shift(self, int column) noexcept nogil:
        cdef double precision = 0, pull = 0, variance = self.prior.free_sd * self.prior.free_sd
        cdef int k
        for k in range(self.count):
            if column >= self.free:
                variance = self.prior.variance(self.local(k, column - self.free)[0])
            precision += 1 / variance
            pull -= self.coefficient(k, column)[0] / variance
        cdef double shift = pull / precision + normal(self.rng) / sqrt(precision)
        for k in range(self.count):
            self.coefficient(k, column)[0] += shift

    cdef void reflect(self, int j) noexcept nogil:
        """Let two classes exchange their scales and minus their coefficients, which is a shift.

        Every other class's scale follows the size of its coefficient. Some scale must stay large.
        """
        cdef int column = self.free + j, one = <int> (uniform(self.rng) * self.count), k
        cdef int other = (one + 1 + <int> (uniform(self.rng) * (self.count - 1))) % self.count
        cdef double first = self.coefficient(one, column)[0]
        cdef double second = self.coefficient(other, column)[0]
        cdef double shift = -(first + second), log_ratio = 0, local, beta
        cdef bint any_large = False
        for k in range(self.count):
            if k == one or k == other:
                self.proposed[k] = self.local(one + other - k, j)[0]
            else:
                local, beta = self.local(k, j)[0], self.coefficient(k, column)[0]
                self.proposed[k] = local * fabs(1 + shift / beta)
                if not in_range(self.proposed[k]):
                    return
                log_ratio += self.prior.log_rescaling(
                    j, local, beta, self.proposed[k], beta + shift
                )
            any_large |= (<Predictor> self.each[k]).own.is_large(j, self.proposed[k])
        if any_large and accepts(self.rng, log_ratio):
            for k in range(self.count):
                self.coefficient(k, column)[0] += shift
                self.local(k, j)[0] = self.proposed[k]
            self.coefficient(one, column)[0], self.coefficient(other, column)[0] = -second, -first
