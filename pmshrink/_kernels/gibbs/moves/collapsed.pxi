# Moves given the Gaussian rows, with the collapsed coefficients integrated out.


cdef class DrawLatent(PredictorMove):
    """Draw the latent variables, which make the rows Gaussian."""

    cdef int run(self, bint backwards) except -1 nogil:
        self.predictor.require_finite()
        self.predictor.data.draw_latent(
            self.rng, self.predictor.fit, self.prior.scales.sigma, self.own.rows.latent
        )
        self.predictor.set_rows()


cdef class Collapsed(Sweep):
    """Integrate the collapsed coefficients out, make some `MarginalMove`s, and draw them again."""

    cdef Marginal marginal

    def __init__(self, Marginal marginal not None, moves):
        Sweep.__init__(self, marginal.control, moves)
        self.marginal = marginal

    cdef int run(self, bint backwards) except -1 nogil:
        self.marginal.own.thresholds.draw(self.rng)
        self.marginal.collapse()
        Sweep.run(self, backwards)
        self.marginal.draw_coefficients()


cdef class MarginalMove(Move):
    """A move within `Collapsed`. It finds M factored, and leaves it so."""

    cdef Marginal marginal
    cdef Coefficients own
    cdef Prior prior

    def __init__(self, Marginal marginal not None):
        Move.__init__(self, marginal.control)
        self.marginal, self.own, self.prior = marginal, marginal.own, marginal.prior


cdef class CollapsedSigma(MarginalMove):
    """Walk on log(sigma)."""

    cdef Walk walk

    def __init__(self, marginal, Walk walk not None):
        MarginalMove.__init__(self, marginal)
        self.walk = walk

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales new = self.prior.scales
        new.sigma *= exp(self.walk.propose())
        cdef double log_ratio = self.own.thresholds.log_prior_ratio(&new)
        if log_ratio != -INFINITY:
            log_ratio += self.marginal.try_scales(&new, 1, True)
        if self.walk.settle(log_ratio):
            self.marginal.accept_scales(&new, 1)


cdef class CollapsedTau(MarginalMove):
    """Walk on log(tau), which the held coefficients follow.

    An anchored walk rescales the large lambdas against tau, so that strong effects stay.
    """

    cdef Walk walk
    cdef bint is_anchored

    def __init__(self, marginal, Walk walk not None, is_anchored):
        MarginalMove.__init__(self, marginal)
        self.walk, self.is_anchored = walk, is_anchored

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales new = self.prior.scales
        cdef double times = self.own.thresholds.propose_tau(self.walk)
        new.tau *= times
        cdef double log_ratio = self.own.thresholds.log_prior_ratio(&new)
        if self.is_anchored:
            log_ratio += self.own.anchor(times)
        if log_ratio != -INFINITY:
            log_ratio += self.own.log_held_ratio(&new, times)
            is_even = not (self.is_anchored or self.prior.has_slab)
            log_ratio += self.marginal.try_scales(&new, times, is_even)
        if self.walk.settle(log_ratio):
            self.marginal.accept_scales(&new, times)
        elif self.is_anchored:
            self.own.undo_anchor()
