# Proportional hazards, and the move of their baseline.


@cython.final
cdef class Hazards(Poisson):
    """Survival rows: counts of 0 or 1, whose exposure is their cumulative baseline hazard.

    The parameters are the cells' log baseline hazards, which average 0 under `level_shares`. The
    steps between neighbours have a Student-t prior. The strata's cells lie along one axis of time,
    which each row enters and leaves within its own stratum.
    """

    cdef int* cell  # in which each row leaves,
    cdef double* time_in_cell  # and how far into that
    cdef int* first_cell  # the same for its entry
    cdef double* time_before_entry
    cdef double* width  # of each cell
    cdef double* events
    cdef double* level_shares
    cdef double* step_scales
    cdef double step_df
    cdef double* hazard
    cdef double* before  # the cumulative hazard at each cell's start
    cdef double log_event_hazards

    def __init__(self, regression):
        Poisson.__init__(self, regression)
        given, count = regression.likelihood.constants, self.parameter_count
        self.cell, self.first_cell = self.indices(given["cell"]), self.indices(given["first_cell"])
        self.time_in_cell = self.shared(given["time_in_cell"], self.count)
        self.time_before_entry = self.shared(given["time_before_entry"], self.count)
        self.width = self.shared(given["width"], count)
        self.events = self.shared(given["events"], count)
        self.level_shares = self.shared(given["level_shares"], count)
        self.step_df = given["step_df"]
        self.step_scales = self.shared(given["step_scales"], count - 1)
        self.hazard, self.before = self.zeros(count), self.zeros(count)

    cdef void refresh(self) noexcept nogil:
        cdef int i, j, first
        for j in range(self.parameter_count):
            self.hazard[j] = exp(self.parameters[j])
            self.before[j] = self.before[j - 1] + self.hazard[j - 1] * self.width[j - 1] if j else 0
        for i in range(self.count):
            j, first = self.cell[i], self.first_cell[i]
            self.exposure[i] = fmax(
                self.before[j] - self.before[first] + self.hazard[j] * self.time_in_cell[i]
                - self.hazard[first] * self.time_before_entry[i], 0)
        self.log_event_hazards = dot(self.parameter_count, self.events, self.parameters)

    cdef double log_likelihood(self, double* fit, double sigma) noexcept nogil:
        return Poisson.log_likelihood(self, fit, sigma) + self.log_event_hazards

    cdef inline double log_step(self, int j, double step) noexcept nogil:
        """Give the log prior kernel of the step between the j-th cell and the next."""
        return log_half_t_kernel(step / self.step_scales[j], self.step_df)

    cdef double log_prior(self) noexcept nogil:
        cdef double total = 0, constant = half_t_constant(self.step_df) / 2
        cdef int j
        for j in range(self.parameter_count - 1):
            total += log(constant / self.step_scales[j])
            total += self.log_step(j, self.parameters[j + 1] - self.parameters[j])
        return total


cdef class MoveBaseline(PredictorMove):
    """Walk on each cell's log hazard alone. The change in their mean goes to the intercept.

    Only the prior's long tail keeps the hazard of a cell without events from 0. So such a cell also
    takes Cauchy steps, along with its neighbours that have none either.

    Further passes cost little beside the sums over rows that they share.
    """

    cdef Hazards data
    cdef int passes
    cdef double drift  # of the cells' mean, so far
    cdef double* expected  # the events in each cell
    cdef double* leaving  # the relative hazards of the rows that leave in it, less those that enter

    def __init__(self, predictor, passes=3):
        PredictorMove.__init__(self, predictor)
        self.data, self.passes = <Hazards?> self.predictor.data, passes
        self.expected = self.zeros(self.data.parameter_count)
        self.leaving = self.zeros(self.data.parameter_count)

    cdef int run(self, bint backwards) except -1 nogil:
        cdef double* baseline = self.data.parameters
        cdef double* events = self.data.events
        cdef int count = self.data.parameter_count, j, first, stop
        self.sum_expected()
        self.drift = 0
        for _ in range(self.passes):
            for j in range(count):
                self.walk(j, j + 1, 2.4 * normal(self.rng) / sqrt(events[j] + 1))
                if events[j] == 0:
                    first, stop = j, j + 1
                    while first > 0 and events[first - 1] == 0:
                        first -= 1
                    while stop < count and events[stop] == 0:
                        stop += 1
                    self.walk(first, j + 1, 2.4 * normal(self.rng) / normal(self.rng))
                    self.walk(j, stop, 2.4 * normal(self.rng) / normal(self.rng))
        for j in range(count):
            baseline[j] -= self.drift
        self.predictor.shift_intercept(self.drift)
        self.data.refresh()
        self.predictor.update_density()

    cdef void walk(self, int first, int stop, double step) noexcept nogil:
        """Propose one step for all the cells from `first` to before `stop`."""
        cdef double* baseline = self.data.parameters
        cdef double gap, log_ratio = 0, moved = 0
        cdef int j
        for j in range(first, stop):
            log_ratio += self.data.events[j] * step - self.expected[j] * expm1(step)
            moved += step * self.data.level_shares[j]
        if first > 0:
            gap = baseline[first] - baseline[first - 1]
            log_ratio += self.data.log_step(first - 1, gap + step)
            log_ratio -= self.data.log_step(first - 1, gap)
        if stop < self.data.parameter_count:
            gap = baseline[stop - 1] - baseline[stop]
            log_ratio += self.data.log_step(stop - 1, gap + step)
            log_ratio -= self.data.log_step(stop - 1, gap)
        log_ratio += self.prior.log_intercept_ratio(self.own.all[0] + self.drift, moved)
        if accepts(self.rng, log_ratio):
            for j in range(first, stop):
                baseline[j] += step
                self.expected[j] *= exp(step)
            self.drift += moved

    cdef void sum_expected(self) noexcept nogil:
        cdef int count = self.data.parameter_count, i, j
        cdef double risk, later = 0
        clear(count, self.expected)
        clear(count, self.leaving)
        for i in range(self.data.count):
            j = self.data.cell[i]
            risk = self.data.mass[i] * exp(self.predictor.fit[i] + self.data.offset[i])
            self.expected[j] += risk * self.data.time_in_cell[i]
            self.leaving[j] += risk
            j = self.data.first_cell[i]
            if j or self.data.time_before_entry[i]:
                self.expected[j] -= risk * self.data.time_before_entry[i]
                self.leaving[j] -= risk
        for j in range(count - 1, -1, -1):
            self.expected[j] = fmax(self.expected[j] + later * self.data.width[j], 0)
            self.expected[j] *= self.data.hazard[j]
            later += self.leaving[j]
