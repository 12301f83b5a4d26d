# The surrogate of tall data, in which all but a few rows are fixed Gaussians.
#
# Their weights never change, so one triangle stands for them all: see inference/gibbs/fixed.py.
# The test for acceptance reads that triangle too, so a rough one costs speed alone.


cdef class FixedSurrogate(Surrogate):
    """Hyperbolas for the live rows, and for the others target ~ Normal(L' beta, sigma^2)."""

    cdef Coefficients own
    cdef object columns
    cdef double* weight  # of each observation, 0 unless it is fixed
    cdef double* lead  # how far its centre lies above the mean of its fit
    cdef double* lower  # L
    cdef double* base  # the part of the target that no move changes
    cdef double* target
    cdef double* gap
    cdef bint has_target, keeps_target
    cdef double before  # `log_density` when the latent variables were drawn
    # Sums over the proposals of warm-up, of each fit less its centre and of the square of that.
    cdef object sums
    cdef double* departures
    cdef long summed

    def __init__(self, Predictor predictor not None, centre, fixed):
        Surrogate.__init__(self, predictor, centre, fixed.live)
        cdef Py_ssize_t n = self.data.count, p = predictor.rows.columns
        self.own, self.columns = predictor.own, fixed.columns
        self.weight, self.lead = self.shared(fixed.weights, n), self.shared(fixed.leads, n)
        self.lower, self.base = self.shared(fixed.lower, p * p), self.shared(fixed.base, p)
        self.target, self.gap, self.sums = self.zeros(p), self.zeros(p), np.zeros((2, n))
        self.departures = <double*> self.keep(self.sums)
        # The other classes move a class's offsets.
        self.keeps_target = self.is_steady and self.data.offset == self.data.own_offset

    def expansions(self, steps):
        """Give each row's curvature and slope, times sigma^2, and skew, at a step from centre."""
        cdef double sigma = self.predictor.prior.scales.sigma
        found = np.array([steps] * 3, float).reshape(3, self.data.count)
        cdef double* out = data_of(found)
        cdef int n = self.data.count, i
        for i in range(n):
            at = self.expand(i, self.centre[i] + out[i])
            out[i], out[n + i] = sigma * sigma * at.curvature, sigma * sigma * at.slope
            out[2 * n + i] = at.skew
        return found

    def take_departures(self):
        """Give the mean and variance of each fit less its centre, and begin new sums."""
        mean, square = self.sums / max(self.summed, 1)
        self.sums[:], self.summed = 0, 0
        return mean, np.maximum(square - mean * mean, 0)

    cdef void draw_latent(self, Control control, double* fit, Latent out) noexcept nogil:
        cdef int p = self.own.rows.columns, last = self.data.count - self.count - 1, j
        self.draw_live(control, fit, out)
        if not self.has_target:
            self.find_target()
        self.has_target = self.keeps_target
        for j in range(p):  # upside down, as the triangle is among the Gaussian rows
            out.weight[last - j], out.weighted_target[last - j] = 1, self.target[j]
        self.before = self.log_density()

    cdef void find_target(self) noexcept nogil:
        """Give each fixed row, at the mean of its fit, the slope that it has at its centre."""
        cdef double sigma = self.predictor.prior.scales.sigma, slope
        cdef double* pull = self.data.work
        cdef int n = self.data.count, p = self.own.rows.columns, i
        for i in range(n):
            slope = self.expand(i, self.centre[i]).slope if self.weight[i] else 0
            pull[i] = sigma * sigma * slope + self.weight[i] * (self.centre[i] - self.lead[i])
        with gil:
            self.own.rows.control.call(self.columns.sums, n, pull, p, self.target)
        solve(p, self.lower, 1, self.target)
        add_multiple(p, 1, self.base, self.target)

    cdef double log_density(self) noexcept nogil:
        """Give the fixed rows' log-likelihood at the present coefficients."""
        cdef int p = self.own.rows.columns
        copy(p, self.own.all, self.gap)
        times_transposed(p, self.lower, 1, self.gap)
        add_multiple(p, -1, self.target, self.gap)
        return -dot(p, self.gap, self.gap) / (2 * self.predictor.prior.scales.sigma ** 2)

    cdef double gain(self, double* old, double* new) noexcept nogil:
        return Surrogate.gain(self, old, new) + self.log_density() - self.before

    cdef void move_centres(self, double* proposed, double rate) noexcept nogil:
        cdef int n = self.data.count, i
        cdef double departure
        Surrogate.move_centres(self, proposed, rate)
        for i in range(n):
            departure = proposed[i] - self.centre[i]
            self.departures[i] += departure
            self.departures[n + i] += departure * departure
        self.summed += 1


@cython.final
cdef class FixedStudentT(FixedSurrogate):
    """Fixed rows beside live ones that keep their own likelihood, which no hyperbola is like."""

    cdef void draw_live(self, Control control, double* fit, Latent out) noexcept nogil:
        cdef double sigma = self.predictor.prior.scales.sigma, nu = self.data.parameters[0], y
        cdef int first = self.data.count - self.count, at, i
        for at in range(self.count):
            i = self.live[at]
            y = self.data.y[i] - self.data.offset[i]
            out.weight[first + at] = t_weight(
                control.rng, self.times[at] * self.data.mass[i], nu, (y - fit[i]) / sigma
            )
            out.weighted_target[first + at] = out.weight[first + at] * y

    cdef double live_gain(self, double* old, double* new) noexcept nogil:
        cdef double sigma = self.predictor.prior.scales.sigma, nu = self.data.parameters[0]
        cdef double total = 0, y, gain
        cdef int at, i
        for at in range(self.count):
            i = self.live[at]
            y = self.data.y[i] - self.data.offset[i]
            gain = log_half_t_kernel((y - new[i]) / sigma, nu)
            gain -= log_half_t_kernel((y - old[i]) / sigma, nu)
            total += self.times[at] * self.data.mass[i] * gain
        return total
