# Gaussian rows for any smooth, log-concave likelihood: a surrogate, and a Metropolis correction.
#
# Each row's log-likelihood is replaced by a hyperbola, which is a Gaussian row given one inverse
# Gaussian variable, however large the count. The moves given those rows are a proposal. Made in
# either order at random they are reversible for the surrogate, so the ratio of the likelihood to
# the surrogate is all that the test for acceptance needs.
#
# Warm-up moves the points at which the hyperbolas touch. They affect speed, and never the target.

# A row keeps this much curvature for each unit of its slope, and of the largest row's curvature.
cdef double LEAST_PER_SLOPE = 1e-6
cdef double LEAST_SHARE = 1e-13
# The most, in units of the linear predictor, that one sweep can pull on a centre.
cdef double STRONGEST_PULL = 3


# tilt x - size sqrt(bend + x^2), where x = fit - vertex.
cdef struct Hyperbola:
    double tilt
    double size
    double bend
    double vertex


cdef inline Hyperbola touching(Expansion at, double centre) noexcept nogil:
    """Match three derivatives, and the fourth too of a logistic or a Poisson likelihood."""
    cdef double square = 18 / (3 + at.skew * at.skew), radius = sqrt(square)
    cdef double x = -at.skew * square / 3, bend = square - x * x
    cdef double size = at.curvature * square * radius / bend
    return Hyperbola(at.slope + size * x / radius, size, bend, centre - x)


@cython.final
cdef class Surrogate(Arrays):
    """A hyperbola for each observation of one linear predictor."""

    cdef Predictor predictor
    cdef Augmentation data
    cdef double* centre  # the fit at which the row is expanded
    cdef Expansion* expansion
    cdef Hyperbola* hyperbola
    cdef bint is_steady  # whether no move changes the rows' likelihoods as functions of the fit
    cdef bint is_current
    #: The sweeps so far whose proposal was accepted.
    cdef readonly long accepted

    def __init__(self, Predictor predictor not None, centre):
        cdef Py_ssize_t count = predictor.data.count
        self.predictor, self.data = predictor, predictor.data
        self.is_steady = not (self.data.parameter_count or predictor.effects.size)
        self.centre = self.shared(centre.copy(), count)
        self.expansion = <Expansion*> self.zeros(count * sizeof(Expansion) // sizeof(double))
        self.hyperbola = <Hyperbola*> self.zeros(count * sizeof(Hyperbola) // sizeof(double))

    cdef void fit_hyperbolas(self) noexcept nogil:
        cdef double largest = 0, least
        cdef Expansion at
        cdef int i
        for i in range(self.data.count):
            at = self.expansion[i] = self.data.expand(i, self.centre[i] + self.data.offset[i])
            if at.curvature > largest:
                largest = at.curvature
        for i in range(self.data.count):
            at = self.expansion[i]
            least = LEAST_PER_SLOPE * (1 + fabs(at.slope)) + LEAST_SHARE * largest
            if at.curvature < least:
                at.curvature = least
            self.hyperbola[i] = touching(at, self.centre[i])

    cdef void draw_latent(self, Control control, double* fit, Latent out) noexcept nogil:
        cdef Hyperbola row
        cdef double x
        cdef int i
        if control.adaptation > 0 or not self.is_current:
            self.fit_hyperbolas()
        self.is_current = self.is_steady and control.adaptation == 0
        for i in range(self.data.count):
            row = self.hyperbola[i]
            x = fit[i] - row.vertex
            mean = 1 / sqrt(row.bend + x * x)
            out.weight[i] = row.size * inverse_gaussian(control.rng, mean, row.size)
            out.weighted_target[i] = row.tilt + out.weight[i] * row.vertex

    cdef double gain(self, double* old, double* new) noexcept nogil:
        """Give the change in `Predictor.log_density_at` between two fits, under the surrogate."""
        cdef double sigma = self.predictor.prior.scales.sigma, a, b, radii
        cdef double total = self.predictor.effects.log_density(new, sigma)
        cdef Hyperbola row
        cdef int i
        total -= self.predictor.effects.log_density(old, sigma)
        for i in range(self.data.count):
            row = self.hyperbola[i]
            a, b = old[i] - row.vertex, new[i] - row.vertex
            radii = sqrt(row.bend + a * a) + sqrt(row.bend + b * b)
            total += (new[i] - old[i]) * (row.tilt - row.size * (a + b) / radii)
        return total

    cdef void move_centres(self, double* proposed, double rate) noexcept nogil:
        """Move each centre towards where its row's slope is its average over proposals.

        Rejected ones count, so a surrogate that lets a row run too far stiffens.
        """
        cdef double pull
        cdef int i
        for i in range(self.data.count):
            slope = self.data.expand(i, proposed[i] + self.data.offset[i]).slope
            pull = self.expansion[i].slope - slope
            pull /= self.expansion[i].curvature + 1 / RANGE
            self.centre[i] += rate * fmax(-STRONGEST_PULL, fmin(pull, STRONGEST_PULL))

    cdef inline void shift(self, int i, double change) noexcept nogil:
        """Keep the i-th hyperbola at the same eta, as its row's offset falls by `change`."""
        self.centre[i] += change
        self.hyperbola[i].vertex += change


cdef class Corrected(Sweep):
    """Make some moves under a surrogate, forwards or backwards, and then accept or undo them all.

    `walks` are those of the moves. They forget their directions, or they would not be reversible.
    """

    cdef Surrogate surrogate
    cdef Predictor predictor
    cdef Coefficients own
    cdef void** walks
    cdef int walk_count
    cdef bint is_corrected
    cdef double* old_coefficients
    cdef double* old_local

    def __init__(self, Surrogate surrogate not None, moves, walks, is_corrected):
        Sweep.__init__(self, surrogate.predictor.control, moves)
        self.surrogate, self.predictor = surrogate, surrogate.predictor
        self.own = self.predictor.own
        self.walks, self.walk_count = self.addresses(walks, Walk), len(walks)
        self.is_corrected = is_corrected
        self.old_coefficients = self.zeros(self.own.rows.columns)
        self.old_local = self.zeros(self.own.penalized)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef Scales old_scales = self.own.prior.scales
        copy(self.own.rows.columns, self.own.all, self.old_coefficients)
        copy(self.own.penalized, self.own.local, self.old_local)
        self.predictor.require_finite()
        self.surrogate.draw_latent(self.control, self.predictor.fit, self.own.rows.latent)
        self.predictor.set_rows()
        for walk in self.walks[:self.walk_count]:
            (<Walk> walk).direction = random_sign(self.rng)
        Sweep.run(self, random_sign(self.rng) < 0)
        if not self.settle():
            copy(self.own.rows.columns, self.old_coefficients, self.own.all)
            copy(self.own.penalized, self.old_local, self.own.local)
            self.own.prior.scales = old_scales

    cdef bint settle(self) noexcept nogil:
        """Accept or reject the fit of the coefficients that the moves have left."""
        cdef double* proposed = self.predictor.trial_fit
        self.own.fill_fit(self.own.all, 1, proposed)
        cdef double log_density = self.predictor.log_density_at(proposed)
        cdef double expected = self.surrogate.gain(self.predictor.fit, proposed)
        if self.control.adaptation > 0:
            self.surrogate.move_centres(proposed, self.control.adaptation)
            # Far from the centres the surrogate means little, and would keep a chain at its start.
            expected = fmin(expected, 0)
        cdef double gain = log_density - self.predictor.log_density
        if not accepts(self.rng, gain - expected) and self.is_corrected:
            return False
        self.predictor.swap_fits()
        self.predictor.log_density = log_density
        self.surrogate.accepted += 1
        return True
