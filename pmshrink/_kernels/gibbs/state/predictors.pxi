# The linear predictors under the plain likelihood: the family's own, without latent variables.


@cython.final
cdef class Predictor(Arrays):
    """One linear predictor: its observations, coefficients and effects, and their fit."""

    cdef Control control
    cdef Prior prior
    cdef Augmentation data
    cdef Rows rows
    cdef Coefficients own
    cdef Effects effects
    cdef double* constant_column  # the intercept's
    cdef double* fit  # X beta
    cdef double* trial_fit  # a proposal's
    cdef double log_density  # `log_density_at` the fit

    def __init__(self, regression, Control control, Prior prior, Effects effects, int place):
        self.control, self.prior, self.data, self.effects = control, prior, effects.data, effects
        self.rows = Rows(regression, effects, control)
        self.own = Coefficients(prior, self.rows, regression.free, place)
        self.constant_column = self.shared(regression.likelihood.constant_column, self.rows.length)
        self.fit, self.trial_fit = self.zeros(self.rows.length), self.zeros(self.rows.length)

    def follow(self, plan):
        self.own.thresholds.follow(plan)

    cdef double log_density_at(self, double* fit) noexcept nogil:
        """Give the plain log-likelihood, plus the log density of the effects."""
        cdef double sigma = self.prior.scales.sigma
        return self.effects.log_density(fit, sigma) + self.data.log_likelihood(fit, sigma)

    cdef void update_density(self) noexcept nogil:
        self.log_density = self.log_density_at(self.fit)

    cdef void update_fit(self) noexcept nogil:
        """Bring the fit up to date with the coefficients, without a pass over the held columns."""
        self.own.update_held_fit()
        self.own.fill_fit(self.own.all, 1, self.fit)

    cdef inline void swap_fits(self) noexcept nogil:
        self.fit, self.trial_fit = self.trial_fit, self.fit

    cdef bint settle(self, Walk walk, double log_ratio) noexcept nogil:
        """Accept or reject `trial_fit`, given the rest of the log ratio and any walk's step."""
        cdef double log_density = self.log_density_at(self.trial_fit)
        log_ratio += log_density - self.log_density
        if not (accepts(self.control.rng, log_ratio) if walk is None else walk.settle(log_ratio)):
            return False
        self.swap_fits()
        self.log_density = log_density
        return True

    cdef bint accepts_move(
        self, double log_ratio, double a, double* u, double b, double* v
    ) noexcept nogil:
        """Accept or reject adding a u + b v to the fit, given the rest of the log ratio.

        For speed, the density may be rounded to single precision until `update_density`.
        """
        set_moved(self.rows.length, self.fit, a, u, b, v, self.trial_fit)
        self.data.is_rough = True
        cdef bint accepted = self.settle(None, log_ratio)
        self.data.is_rough = False
        return accepted

    cdef void shift_intercept(self, double shift) noexcept nogil:
        """Add a number to every observation's linear predictor, and to no effect."""
        self.effects.note(self.fit)
        add_multiple(self.rows.length, shift, self.constant_column, self.fit)
        self.own.shift_intercept(shift)
        self.effects.restore(self.fit)

    cdef int require_finite(self) except -1 nogil:
        """Stop the chain if its fit is not finite, as drawing a latent variable might never end."""
        if not isfinite(self.log_density):
            cannot_factor()

    cdef int set_rows(self) except -1 nogil:
        """Complete the Gaussian rows, once the observations' latent variables are drawn."""
        cdef double sigma = self.prior.scales.sigma
        squares = self.effects.weigh(self.control.rng, self.fit, sigma, self.rows.latent)
        self.rows.follow_latent(squares)


cdef class Predictors(Arrays):
    """All linear predictors, which share one prior. A subclass says how several are joined.

    While a move changes all of them, the first one's `log_density` is that of them all.
    """

    cdef Predictor first
    cdef void** each
    cdef int count

    def __init__(self, list predictors):
        self.each, self.count = self.addresses(predictors, Predictor), len(predictors)
        self.first = predictors[0]

    cdef double log_density(self, bint is_trial) noexcept nogil:
        return self.first.log_density_at(self.first.trial_fit if is_trial else self.first.fit)

    cdef void update_density(self) noexcept nogil:
        self.first.log_density = self.log_density(False)

    cdef bint settle(self, Walk walk, double log_ratio) noexcept nogil:
        """Accept or reject every `trial_fit` together, given the rest of the log ratio."""
        cdef double log_density = self.log_density(True)
        if not walk.settle(log_ratio + log_density - self.first.log_density):
            return False
        self.first.log_density = log_density
        for each in self.each[:self.count]:
            (<Predictor> each).swap_fits()
        return True


cdef class PredictorMove(Move):
    """A move of one linear predictor, given the others."""

    cdef Predictor predictor
    cdef Coefficients own
    cdef Prior prior

    def __init__(self, Predictor predictor not None):
        Move.__init__(self, predictor.control)
        self.predictor, self.own, self.prior = predictor, predictor.own, predictor.prior


cdef class JointMove(Move):
    """A move of what all linear predictors share."""

    cdef Predictors predictors
    cdef void** each
    cdef int count
    cdef Prior prior
    cdef Thresholds thresholds  # the first predictor's, whose noisy copy of tau serves for all

    def __init__(self, Predictors predictors not None):
        Move.__init__(self, predictors.first.control)
        self.predictors, self.each, self.count = predictors, predictors.each, predictors.count
        self.prior, self.thresholds = predictors.first.prior, predictors.first.own.thresholds
