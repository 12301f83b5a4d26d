# Ordered grades, and the move of their cutpoints. Between the cutpoints a and b, a row's chance is
#     expit(b - eta) expit(eta - a) (1 - exp(a - b)),
# which in eta is two logistic rows, each with a Polya-Gamma variable.

# The prior mean of the distance from the first cutpoint to the last, as in families/ordinal.py.
cdef double CUTPOINT_SPAN = 10
cdef double FAR_CUTPOINT = 1e30  # stands for the infinite ones at both ends


@cython.final
cdef class Grades(Augmentation):
    """A cumulative logit likelihood. The parameters are the cutpoints, which average 0."""

    cdef double* grade_mass
    cdef double* no_events
    cdef double* from_lower  # each row's -a,
    cdef double* from_upper  # and its -b,
    cdef double* known_cuts  # at these cutpoints
    cdef double known_gaps

    def __init__(self, regression):
        Augmentation.__init__(self, regression)
        cuts = self.parameter_count
        self.grade_mass = self.shared(regression.likelihood.constants["grade_mass"], cuts + 1)
        self.no_events = self.zeros(self.count)
        self.known_cuts = self.shared(np.full(cuts, np.nan), cuts)
        self.from_lower, self.from_upper = self.zeros(self.count), self.zeros(self.count)

    cdef double log_gaps(self) noexcept nogil:
        """Give what the grades' widths add to the log-likelihood."""
        cdef double total = 0, gap
        cdef int k
        for k in range(1, self.parameter_count):
            gap = self.parameters[k] - self.parameters[k - 1]
            total += self.grade_mass[k] * log(-expm1(-gap)) if gap > 0 else -INFINITY
        return total

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        if memcmp(self.known_cuts, self.parameters, self.parameter_count * sizeof(double)):
            self.follow_cutpoints()
        set_moved(self.count, fit, 1, self.offset, 0, self.offset, self.work)
        total = self.known_gaps + self.logistic_sum(self.mass, self.work, self.from_lower)
        return total + self.logistic_sum(self.no_events, self.work, self.from_upper)

    cdef void follow_cutpoints(self) noexcept nogil:
        cdef int cuts = self.parameter_count, i, k
        for i in range(self.count):
            k = <int> self.y[i]
            self.from_lower[i] = -self.parameters[k - 1] if k else FAR_CUTPOINT
            self.from_upper[i] = -self.parameters[k] if k < cuts else -FAR_CUTPOINT
        copy(cuts, self.parameters, self.known_cuts)
        self.known_gaps = self.log_gaps()

    cdef Measure measure(self, int i, double eta, double sigma) noexcept nogil:
        cdef Measure total = Measure(0, 0, 0), part
        cdef int grade = <int> self.y[i], k
        for k in range(max(grade - 1, 0), min(grade + 1, self.parameter_count)):
            events = self.mass[i] if k < grade else 0
            part = measure_logistic(events, self.mass[i], eta - self.parameters[k])
            total = Measure(
                total.value + part.value, total.slope + part.slope, total.curvature + part.curvature
            )
        return total

    cdef void draw_latent(
        self, bitgen_t* rng, double* fit, double sigma, Latent out
    ) noexcept nogil:
        cdef double at, weight
        cdef int i, k, grade
        for i in range(self.count):
            out.weight[i] = out.weighted_target[i] = 0
            grade = <int> self.y[i]
            for k in range(max(grade - 1, 0), min(grade + 1, self.parameter_count)):
                at = self.parameters[k] - self.offset[i]
                weight = polya_gamma(rng, self.mass[i], fit[i] - at)
                out.weight[i] += weight
                out.weighted_target[i] += weight * at + self.mass[i] * (0.5 if k < grade else -0.5)

    cdef Expansion expand(self, int i, double eta, double sigma) noexcept nogil:
        cdef Expansion total = Expansion(0, 0, 0), part
        cdef int grade = <int> self.y[i], k
        cdef double events
        for k in range(max(grade - 1, 0), min(grade + 1, self.parameter_count)):
            events = self.mass[i] if k < grade else 0
            part = expand_logistic(events, self.mass[i] - events, exp(eta - self.parameters[k]))
            total.slope += part.slope
            total.curvature += part.curvature
            total.skew += part.skew * part.curvature
        total.skew /= total.curvature + 1 / RANGE
        return total

    cdef double log_prior(self) noexcept nogil:
        """Give the density of an exponential span, of which the gaps have uniform shares."""
        cdef int gaps = self.parameter_count - 1
        cdef double span = self.parameters[gaps] - self.parameters[0]
        if not span > 0:
            return -INFINITY if gaps else 0
        return lgamma(gaps) - log(CUTPOINT_SPAN) - span / CUTPOINT_SPAN - (gaps - 1) * log(span)

    cdef double stretch(self, double times) noexcept nogil:
        cdef double before = self.log_prior()
        multiply(self.parameter_count, times, self.parameters)
        return self.log_prior() - before + (self.parameter_count - 1) * log(times)


cdef class MoveCutpoints(PredictorMove):
    """Walk on each cutpoint, and then on ever longer runs, as close ones hold each other in place.

    Each has one of the `walks`. The change in their mean goes to the intercept.
    """

    cdef Grades data
    cdef void** walks
    cdef int growth  # of the runs' length
    cdef double* steps
    cdef double* gains  # what each step alone adds to the logistic rows' log-likelihood
    cdef double* running
    cdef double* times
    cdef double* old

    def __init__(self, predictor, list walks, growth=3):
        PredictorMove.__init__(self, predictor)
        self.data, self.growth = <Grades?> self.predictor.data, growth
        self.walks = self.addresses(walks, Walk)
        cdef int cuts = self.data.parameter_count
        if len(walks) != cuts:
            raise ValueError("Each cutpoint needs a walk.")
        self.steps, self.gains, self.old = self.zeros(cuts), self.zeros(cuts), self.zeros(cuts)
        self.running, self.times = self.zeros(cuts), self.zeros(cuts)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef int length = 1
        while length < self.data.parameter_count:
            self.move_runs(length)
            length *= self.growth
        self.predictor.update_density()

    cdef void move_runs(self, int length) noexcept nogil:
        cdef int cuts = self.data.parameter_count, start = 0, k
        cdef int stop = 1 + <int> (uniform(self.rng) * length)
        cdef double* cut = self.data.parameters
        cdef double shift = 0, step = 0, log_ratio, after
        cdef double before = self.data.log_prior() + self.data.log_gaps()
        cdef bint accepted
        for k in range(cuts):
            if length == 1:
                step = (<Walk> self.walks[k]).propose()
            elif k == 0 or (k - stop) % length == 0:
                step = (<Walk> self.walks[k]).step * normal(self.rng)
            self.steps[k] = step
        self.weigh_steps()
        copy(cuts, cut, self.old)
        while start < cuts:
            step = self.steps[start] * (stop - start) / cuts
            log_ratio = self.prior.log_intercept_ratio(self.own.all[0] - shift, -step)
            for k in range(start, stop):
                log_ratio += self.gains[k]
                cut[k] += self.steps[k]
            after = self.data.log_prior() + self.data.log_gaps()
            if length == 1:
                accepted = (<Walk> self.walks[start]).settle(log_ratio + after - before)
            else:
                accepted = accepts(self.rng, log_ratio + after - before)
            if accepted:
                before, shift = after, shift + step
            else:
                copy(stop - start, self.old + start, cut + start)
            start, stop = stop, min(stop + length, cuts)
        shift = 0  # afresh, or stretching would magnify its rounding error
        for k in range(cuts):
            shift += cut[k] / cuts
        for k in range(cuts):
            cut[k] -= shift
        self.predictor.shift_intercept(-shift)

    cdef void weigh_steps(self) noexcept nogil:
        """Fill in `gains`, in one pass over the rows."""
        cdef int cuts = self.data.parameter_count, i, k, grade
        cdef double* fit = self.predictor.fit
        cdef double odds, ratio
        for k in range(cuts):
            self.gains[k], self.running[k], self.times[k] = 0, 1, exp(self.steps[k])
        for i in range(self.data.count):
            grade = <int> self.data.y[i]
            for k in range(max(grade - 1, 0), min(grade + 1, cuts)):
                odds = exp(fmin(self.data.parameters[k] - fit[i] - self.data.offset[i], 200))
                if k < grade:
                    ratio = (1 + odds * self.times[k]) / (1 + odds)
                else:
                    ratio = (odds + 1 / self.times[k]) / (1 + odds)
                if self.data.mass[i] != 1:
                    self.gains[k] -= self.data.mass[i] * log(ratio)
                    continue
                self.running[k] *= ratio
                if not in_range(self.running[k]):
                    self.gains[k], self.running[k] = self.gains[k] - log(self.running[k]), 1
        for k in range(cuts):
            self.gains[k] -= log(self.running[k])
