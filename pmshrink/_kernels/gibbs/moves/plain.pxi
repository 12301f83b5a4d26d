# Moves under the plain likelihood. Each finds the fits and `log_density` current, and leaves
# them so.


cdef class UpdateFits(JointMove):
    """Bring the fits, their density and the lists of collapsed columns up to date."""

    cdef int run(self, bint backwards) except -1 nogil:
        for each in self.each[:self.count]:
            if (<Predictor> each).rows.fit_of is None:
                (<Predictor> each).update_fit()
            else:  # `Corrected` has left the fit current, and a pass takes long
                (<Predictor> each).own.update_held_fit()
        self.predictors.update_density()


cdef class DrawThresholds(JointMove):
    """Draw the thresholds' noisy copy of tau. One for each predictor would hold tau more."""

    cdef int run(self, bint backwards) except -1 nogil:
        self.thresholds.draw(self.rng)
        for each in self.each[:self.count]:
            (<Predictor> each).own.thresholds.reach = self.thresholds.reach
            (<Predictor> each).own.thresholds.times = self.thresholds.times


cdef class PredictorWalk(PredictorMove):
    """One step of a walk in one linear predictor."""

    cdef Walk walk

    def __init__(self, predictor, Walk walk not None):
        PredictorMove.__init__(self, predictor)
        self.walk = walk


cdef class PlainIntercept(PredictorWalk):
    """Walk on the intercept, which latent variables hold back when events are rare."""

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double step = self.walk.propose()
        cdef double* column = self.predictor.constant_column
        cdef int i
        for i in range(self.own.rows.length):
            self.predictor.trial_fit[i] = self.predictor.fit[i] + step * column[i]
        if self.predictor.settle(self.walk, self.prior.log_intercept_ratio(self.own.all[0], step)):
            self.own.shift_intercept(step)


cdef class PositiveParameter(PredictorWalk):
    """Walk on the logarithm of a family's one parameter beside sigma, such as nu or phi."""

    cdef double log_prior(self) noexcept nogil:
        return self.predictor.data.log_prior() + self.prior.log_hyperprior(&self.prior.scales)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double* parameter = self.predictor.data.parameters
        cdef double old = parameter[0], step = self.walk.propose(), before = self.log_prior()
        parameter[0] *= exp(step)
        copy(self.own.rows.length, self.predictor.fit, self.predictor.trial_fit)
        if not self.predictor.settle(self.walk, step + self.log_prior() - before):
            parameter[0] = old


cdef class PlainSigma(PredictorWalk):
    """Walk on log(sigma), which a surrogate's rows must hold fixed."""

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales old = self.prior.scales
        cdef double before = self.prior.log_hyperprior(&old)
        self.prior.scales.sigma *= exp(self.walk.propose())
        cdef double log_ratio = self.prior.log_hyperprior(&self.prior.scales) - before
        copy(self.own.rows.length, self.predictor.fit, self.predictor.trial_fit)
        if not self.predictor.settle(self.walk, log_ratio):
            self.prior.scales = old


cdef class JointWalk(JointMove):
    """One step of a walk in all linear predictors."""

    cdef Walk walk

    def __init__(self, predictors, Walk walk not None):
        JointMove.__init__(self, predictors)
        self.walk = walk


cdef class Stretch(JointWalk):
    """Stretch all coefficients, tau and c together: the direction that separation leaves open."""

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double step = self.walk.propose(), times = exp(step)
        cdef Scales new = self.prior.scales
        new.tau *= times
        new.slab_precision /= times * times
        cdef double log_ratio = self.thresholds.log_prior_ratio(&new)
        log_ratio += self.predictors.first.data.stretch(times)
        for each in self.each[:self.count]:
            log_ratio += self.propose(<Predictor> each, step, times)
        if not self.predictors.settle(self.walk, log_ratio):
            self.predictors.first.data.stretch(1 / times)
            return 0
        self.prior.scales = new
        for each in self.each[:self.count]:
            multiply((<Predictor> each).rows.columns, times, (<Predictor> each).own.all)
            (<Predictor> each).own.stretch_held_fit(times)

    cdef double propose(self, Predictor one, double step, double times) noexcept nogil:
        """Fill in a predictor's `trial_fit`, and return its free coefficients' log ratio."""
        cdef double squares = dot(one.own.free, one.own.all, one.own.all) / self.prior.free_sd ** 2
        set_multiple(one.rows.length, times, one.fit, one.trial_fit)
        return one.own.free * step - (times * times - 1) * squares / 2


cdef class StandardizedWalk(JointWalk):
    """A walk on tau or c, with each collapsed coefficient fixed in units of its prior SD.

    The held ones, which the slab hardly touches, follow tau.
    """

    cdef bint is_anchored
    cdef Py_ssize_t columns
    cdef double* proposed  # the coefficients, predictor after predictor

    def __init__(self, predictors, walk, is_anchored=False):
        JointWalk.__init__(self, predictors, walk)
        self.is_anchored, self.columns = is_anchored, self.predictors.first.rows.columns
        self.proposed = self.zeros(self.count * self.columns)

    cdef void step_to(self, Scales* new) noexcept nogil:
        cdef double log_ratio = self.thresholds.log_prior_ratio(new)
        cdef double times = new.tau / self.prior.scales.tau
        cdef int k
        for k in range(self.count):
            proposed = self.proposed + k * self.columns
            log_ratio += self.propose(<Predictor> self.each[k], new, times, proposed)
        if self.predictors.settle(self.walk, log_ratio):
            self.prior.scales = new[0]
            for k in range(self.count):
                proposed = self.proposed + k * self.columns
                copy(self.columns, proposed, (<Predictor> self.each[k]).own.all)
                (<Predictor> self.each[k]).own.stretch_held_fit(times)
        elif self.is_anchored:
            for k in range(self.count):
                (<Predictor> self.each[k]).own.undo_anchor()

    cdef double propose(self, Predictor one, Scales* new, double times, double* out) noexcept nogil:
        """Fill in a predictor's new coefficients and `trial_fit`. Return its log prior ratio."""
        cdef double log_ratio = one.own.anchor(times) if self.is_anchored else 0, old
        cdef double* beta = out + one.own.free
        cdef int i, j
        copy(one.own.free, one.own.all, out)
        set_multiple(one.own.penalized, times, one.own.beta, beta)
        for i in range(one.own.collapsed_count):
            j = one.own.collapsed[i]
            old = one.own.saved_local[i] if self.is_anchored else one.own.local[j]
            old = self.prior.variance(old)
            beta[j] = one.own.beta[j] * sqrt(variance_at(new, one.own.local[j]) / old)
        one.own.fill_fit(out, times, one.trial_fit)
        return log_ratio + one.own.log_held_ratio(new, times)


cdef class PlainSlab(StandardizedWalk):
    """Walk on log(1 / c^2)."""

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales new = self.prior.scales
        new.slab_precision *= exp(self.walk.propose())
        self.step_to(&new)


cdef class PlainTau(StandardizedWalk):
    """Walk on log(tau). An anchored walk rescales the large lambdas against it."""

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales new = self.prior.scales
        new.tau *= self.thresholds.propose_tau(self.walk)
        self.step_to(&new)
