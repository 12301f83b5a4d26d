# What the sampler asks of a family. inference/gibbs/augmentations.py prepares the rows.


# One row's log-likelihood near a point, for a surrogate.
cdef struct Expansion:
    double slope
    double curvature  # minus the second derivative
    double skew  # the third derivative over the second, from -1 to 1


# A log-likelihood at a point, for a Newton proposal. The curvature need only be near the true one.
cdef struct Measure:
    double value
    double slope
    double curvature


# Given the latent variables, weighted_target / weight ~ Normal(fit, sigma^2 / weight) in each row.
cdef struct Latent:
    double* weight
    double* weighted_target


cdef class Augmentation(Arrays):
    """One linear predictor's observations, and how latent variables make them Gaussian.

    A subclass gives `log_likelihood`, `measure`, and `draw_latent` or `expand`. `fit` is X beta,
    and `eta` includes the offset. `sigma` is 1 in a family that has none.
    """

    cdef int count, parameter_count
    cdef bint is_quadratic  # whether the log-likelihood is so in eta, which makes `measure` exact
    cdef bint is_unweighted  # whether every mass is 1
    cdef bint is_rough  # whether `log_likelihood` may be in single precision for now
    cdef double* y
    cdef double* mass
    cdef double* offset
    cdef double* own_offset  # without what other linear predictors add to it
    cdef double* parameters  # the family's, but for sigma, end to end
    cdef double* work  # one for each observation

    def __init__(self, regression):
        given = regression.likelihood
        self.count = len(given.y)
        self.y, self.mass = self.shared(given.y, self.count), self.shared(given.mass, self.count)
        self.offset = self.own_offset = self.shared(given.offset.copy(), len(given.offset))
        self.parameter_count = sum(map(np.size, given.own_parameters.values()))
        self.parameters, self.work = self.zeros(self.parameter_count), self.zeros(self.count)
        self.is_unweighted = (given.mass == 1).all()

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        """Give the plain log-likelihood, less the family's `log_constant`."""
        return NAN

    cdef double logistic_sum(self, double* events, double* fit, double* shift) noexcept nogil:
        """Give the binomial log-likelihood of these events in `mass` trials, at fit + shift."""
        if self.is_rough and self.is_unweighted and self.count >= FLOAT_LANES:
            return sum_rough_logistic(self.count, events, fit, shift)
        return sum_logistic(self.count, events, self.mass, self.is_unweighted, fit, shift)

    cdef Measure measure(self, int i, double eta, double sigma) noexcept nogil:
        """Measure the i-th row's log-likelihood, less any term without eta."""
        return Measure(NAN, NAN, NAN)

    cdef void draw_latent(
        self, bitgen_t* rng, double* fit, double sigma, Latent out
    ) noexcept nogil:
        """Draw the latent variables, and set the Gaussian rows that they imply."""

    cdef Expansion expand(self, int i, double eta, double sigma) noexcept nogil:
        """Expand the i-th row's log-likelihood, so that a surrogate can replace it."""
        return Expansion(NAN, NAN, NAN)

    cdef double log_prior(self) noexcept nogil:
        """Give the log prior density of `parameters`, with its constants."""
        return 0

    cdef double relative_noise(self) noexcept nogil:
        """Give the noise scale that tau's prior follows, over sigma."""
        return 1

    cdef double stretch(self, double times) noexcept nogil:
        """Stretch the parameters that are in eta's units. Return their log ratio and Jacobian."""
        return 0

    cdef void refresh(self) noexcept nogil:
        """Update whatever is kept from `parameters`, which have changed."""
