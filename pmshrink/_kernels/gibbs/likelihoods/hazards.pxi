# Proportional hazards, and the move of their baseline.


@cython.final
cdef class Hazards(Poisson):
    """Survival rows: counts of 0 or 1, whose exposure is their cumulative baseline hazard.

    The parameters are the intervals' log baseline hazards, which average 0. The steps between
    neighbours have a Student-t prior.
    """

    cdef int* interval  # in which each row leaves,
    cdef double* time_in_interval  # and its time at risk there
    cdef double* width  # of each interval
    cdef double* events
    cdef double step_df, step_scale
    cdef double* hazard
    cdef double* before  # the cumulative hazard at each interval's start
    cdef double log_event_hazards

    def __init__(self, regression):
        Poisson.__init__(self, regression)
        given, count = regression.likelihood.constants, self.parameter_count
        self.interval = self.indices(given["interval"])
        self.time_in_interval = self.shared(given["time_in_interval"], self.count)
        self.width = self.shared(given["width"], count)
        self.events = self.shared(given["events"], count)
        self.step_df, self.step_scale = given["step_df"], given["step_scale"]
        self.hazard, self.before = self.zeros(count), self.zeros(count)

    cdef void refresh(self) noexcept nogil:
        cdef int i, j
        for j in range(self.parameter_count):
            self.hazard[j] = exp(self.parameters[j])
            self.before[j] = self.before[j - 1] + self.hazard[j - 1] * self.width[j - 1] if j else 0
        for i in range(self.count):
            j = self.interval[i]
            self.exposure[i] = self.before[j] + self.hazard[j] * self.time_in_interval[i]
        self.log_event_hazards = dot(self.parameter_count, self.events, self.parameters)

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        return Poisson.log_likelihood(self, fit, sigma) + self.log_event_hazards

    cdef inline double log_step(self, double step) noexcept nogil:
        return log_half_t_kernel(step / self.step_scale, self.step_df)

    cdef double log_prior(self) noexcept nogil:
        cdef double total = 0, constant = log(half_t_constant(self.step_df) / 2 / self.step_scale)
        cdef int j
        for j in range(1, self.parameter_count):
            total += constant + self.log_step(self.parameters[j] - self.parameters[j - 1])
        return total


cdef class MoveBaseline(PredictorMove):
    """Walk on each interval's log hazard alone. The change in their mean goes to the intercept.

    Further passes cost little beside the sums over rows that they share.
    """

    cdef Hazards data
    cdef int passes
    cdef double* expected  # the events in each interval
    cdef double* leaving  # the relative hazards of the rows that leave in it

    def __init__(self, predictor, passes=3):
        PredictorMove.__init__(self, predictor)
        self.data, self.passes = <Hazards?> self.predictor.data, passes
        self.expected = self.zeros(self.data.parameter_count)
        self.leaving = self.zeros(self.data.parameter_count)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double* baseline = self.data.parameters
        cdef double* events = self.data.events
        cdef double step, log_ratio, shift = 0
        cdef int count = self.data.parameter_count, i, j
        self.sum_expected()
        for _ in range(self.passes):
            for j in range(count):
                step = 2.4 * normal(self.rng) / sqrt(events[j] + self.data.step_scale ** -2)
                log_ratio = events[j] * step - self.expected[j] * expm1(step)
                for i in range(max(j - 1, 0), min(j + 2, count)):
                    if i != j:
                        log_ratio += self.data.log_step(baseline[j] + step - baseline[i])
                        log_ratio -= self.data.log_step(baseline[j] - baseline[i])
                log_ratio += self.prior.log_intercept_ratio(self.own.all[0] + shift, step / count)
                if accepts(self.rng, log_ratio):
                    baseline[j] += step
                    self.expected[j] *= exp(step)
                    shift += step / count
        for j in range(count):
            baseline[j] -= shift
        self.predictor.shift_intercept(shift)
        self.data.refresh()
        self.predictor.update_density()

    cdef void sum_expected(self) noexcept nogil:
        cdef int count = self.data.parameter_count, i, j
        cdef double risk, later = 0
        clear(count, self.expected)
        clear(count, self.leaving)
        for i in range(self.data.count):
            j = self.data.interval[i]
            risk = self.data.mass[i] * exp(self.predictor.fit[i] + self.data.offset[i])
            self.expected[j] += risk * self.data.time_in_interval[i]
            self.leaving[j] += risk
        for j in range(count - 1, -1, -1):
            self.expected[j] = (self.expected[j] + later * self.data.width[j]) * self.data.hazard[j]
            later += self.leaving[j]
