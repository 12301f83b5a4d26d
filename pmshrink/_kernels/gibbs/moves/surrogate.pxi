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


# tilt x - size sqrt(bend + x^2), where x = fit - centre - vertex.
cdef struct Hyperbola:
    double tilt
    double size
    double bend
    double vertex


cdef inline Hyperbola touching(Expansion at) noexcept nogil:
    """Match three derivatives, and the fourth too of a logistic or a Poisson likelihood."""
    cdef double square = 18 / (3 + at.skew * at.skew), radius = sqrt(square)
    cdef double x = -at.skew * square / 3, bend = square - x * x
    cdef double size = at.curvature * square * radius / bend
    return Hyperbola(at.slope + size * x / radius, size, bend, -x)


cdef class Surrogate(Arrays):
    """A hyperbola for each live observation of one linear predictor. By default all are live."""

    cdef Predictor predictor
    cdef Augmentation data
    cdef double* centre  # of each observation: the fit at which it is expanded
    cdef double* first_eta  # that with its first offset, where a class's centre is kept
    cdef int count
    cdef int* live
    # Of each live one:
    cdef double* times  # how many rows it stands for
    cdef double* moved  # how far warm-up has moved it from `centre`
    cdef Expansion* expansion
    cdef Hyperbola* hyperbola
    cdef bint is_steady  # whether no move changes the rows' likelihoods as functions of the fit
    cdef bint is_current
    cdef double chances  # of acceptance, summed over the `proposals`
    cdef long proposals

    def __init__(self, Predictor predictor not None, centre, live=None):
        self.predictor, self.data = predictor, predictor.data
        live, times = live or (np.arange(self.data.count), np.ones(self.data.count))
        self.live, self.count, self.moved = self.indices(live), len(live), self.zeros(len(live))
        self.times = self.shared(times, len(live))
        self.is_steady = not (self.data.parameter_count or predictor.effects.size)
        self.centre = self.shared(centre.copy(), self.data.count)
        self.first_eta = self.shared(centre.copy(), self.data.count)
        add_multiple(self.data.count, 1, self.data.offset, self.first_eta)
        self.expansion = <Expansion*> self.zeros(len(live) * sizeof(Expansion) // sizeof(double))
        self.hyperbola = <Hyperbola*> self.zeros(len(live) * sizeof(Hyperbola) // sizeof(double))

    def take_acceptance(self):
        """Give the mean chance that a proposal had of being accepted, since the last call."""
        mean = self.chances / max(self.proposals, 1)
        self.chances = self.proposals = 0
        return mean

    cdef inline Expansion expand(self, int i, double fit) noexcept nogil:
        return self.data.expand(i, fit + self.data.offset[i], self.predictor.prior.scales.sigma)

    cdef void fit_hyperbolas(self) noexcept nogil:
        cdef double largest = 0, least
        cdef Expansion row
        cdef int at, i
        for at in range(self.count):
            i = self.live[at]
            row = self.expansion[at] = self.expand(i, self.centre[i] + self.moved[at])
            if row.curvature > largest:
                largest = row.curvature
        for at in range(self.count):
            row = self.expansion[at]
            least = LEAST_PER_SLOPE * (1 + fabs(row.slope)) + LEAST_SHARE * largest
            if row.curvature < least:
                row.curvature = least
            row.slope, row.curvature = self.times[at] * row.slope, self.times[at] * row.curvature
            self.hyperbola[at] = touching(row)
            self.hyperbola[at].vertex += self.moved[at]

    cdef void draw_latent(self, Control control, double* fit, Latent out) noexcept nogil:
        self.draw_live(control, fit, out)

    cdef void draw_live(self, Control control, double* fit, Latent out) noexcept nogil:
        """Set the last of the observations' Gaussian rows, one for each live one."""
        cdef double variance = self.predictor.prior.scales.sigma ** 2, vertex, x, weight
        cdef int first = self.data.count - self.count, at, i
        cdef Hyperbola row
        if control.adaptation > 0 or not self.is_current:
            self.fit_hyperbolas()
        self.is_current = self.is_steady and control.adaptation == 0
        for at in range(self.count):
            i, row = self.live[at], self.hyperbola[at]
            vertex = self.centre[i] + row.vertex
            x = fit[i] - vertex
            weight = row.size * inverse_gaussian(control.rng, 1 / sqrt(row.bend + x * x), row.size)
            out.weight[first + at] = variance * weight
            out.weighted_target[first + at] = variance * (row.tilt + weight * vertex)

    cdef double gain(self, double* old, double* new) noexcept nogil:
        """Give the change in `Predictor.log_density_at` between two fits, under the surrogate."""
        cdef double sigma = self.predictor.prior.scales.sigma
        cdef double total = self.predictor.effects.log_density(new, sigma)
        return total - self.predictor.effects.log_density(old, sigma) + self.live_gain(old, new)

    cdef double live_gain(self, double* old, double* new) noexcept nogil:
        cdef double total = 0, vertex, a, b, radii
        cdef Hyperbola row
        cdef int at, i
        for at in range(self.count):
            i, row = self.live[at], self.hyperbola[at]
            vertex = self.centre[i] + row.vertex
            a, b = old[i] - vertex, new[i] - vertex
            radii = sqrt(row.bend + a * a) + sqrt(row.bend + b * b)
            total += (new[i] - old[i]) * (row.tilt - row.size * (a + b) / radii)
        return total

    cdef void move_centres(self, double* proposed, double rate) noexcept nogil:
        """Move each hyperbola towards where its row's slope is its average over proposals.

        Rejected ones count, so a surrogate that lets a row run too far stiffens.
        """
        cdef double pull
        cdef int at, i
        for at in range(self.count):
            i = self.live[at]
            pull = self.expansion[at].slope - self.expand(i, proposed[i]).slope
            pull /= self.expansion[at].curvature + 1 / RANGE
            self.moved[at] += rate * fmax(-STRONGEST_PULL, fmin(pull, STRONGEST_PULL))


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
        cdef double gain = log_density - self.predictor.log_density
        if not isnan(gain - expected):
            self.surrogate.chances += exp(fmin(gain - expected, 0))
        self.surrogate.proposals += 1
        if self.control.adaptation > 0:
            self.surrogate.move_centres(proposed, self.control.adaptation)
            # Far from the centres the surrogate means little, and would keep a chain at its start.
            expected = fmin(expected, 0)
        if not accepts(self.rng, gain - expected) and self.is_corrected:
            return False
        self.predictor.swap_fits()
        self.predictor.log_density = log_density
        return True
