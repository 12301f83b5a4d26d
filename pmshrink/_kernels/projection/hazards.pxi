# The targets of a survival model's draws, as layout.pxi has them, and a submodel's own baseline.

CENSORING_TERMS = SERIES_TERMS
# The baselines leave nothing to fit along a sum of columns that varies only between strata.
cdef double DAMPING_IN_STRATA = 1e-9


cdef class Hazards(Workspace):
    """Proportional hazards, whose loss fits the baseline by itself.

    The extras stand for the baseline's periods, so that Newton's step allows for that fit. Their
    gradient is 0, and their values mean nothing.
    """

    cdef int prepare(self) except -1:
        cdef Target *target = &self.target
        cdef Py_ssize_t *spans = <Py_ssize_t *>self.zeros(2 * self.layout.strata)
        cdef double *stratum = self.zeros(self.stride)
        cdef const Py_ssize_t[::1] given = self.layout.row_strata
        cdef Py_ssize_t i, own
        for i in range(self.rows):
            stratum[i] = own = given[i]
            if not spans[2 * own + 1]:
                spans[2 * own] = i // ROW_MULTIPLE * ROW_MULTIPLE
            spans[2 * own + 1] = (i // ROW_MULTIPLE + 1) * ROW_MULTIPLE
        target.stratum, target.spans = stratum, spans
        target.strata, target.periods = self.layout.strata, self.layout.periods
        self.held_share = HELD_SHARE
        self.damping = DAMPING if target.strata == 1 else DAMPING_IN_STRATA
        target.zeros, target.risk = self.zeros(self.stride), self.zeros(self.stride)
        target.own_risk, target.baseline = self.zeros(self.stride), self.zeros(self.layout.cells)
        self.extra_rows = target.absorbed = self.zeros(self.extras * self.stride)
        target.period_scale, self.extra_factors = self.zeros(self.extras), self.zeros(self.extras)
        for i in range(self.extras):
            self.extra_factors[i] = 1
        return 0

    cdef void take_target(self, const double *target) noexcept nogil:
        if <size_t>target % 64:
            target = <double *>memcpy(self.mu, target, self.layout.width * sizeof(double))
        self.target.mu = <double *>target
        self.target.exposure = self.target.mu + self.layout.exposure_at
        self.target.events = self.target.mu + self.layout.events_at

    cdef void fill_extras(self) noexcept nogil:
        cdef Py_ssize_t period
        for period in range(self.extras):
            memset(self.factor + period * self.dense, 0, period * sizeof(double))
            self.factor[period * (self.dense + 1)] = 1


def hazard_targets(Layout layout not None, const double[:, ::1] eta,
                   const double[:, ::1] log_baseline, const double[:, ::1] uncensored,
                   const double[::1] share):
    """Make the targets of draws from their `eta` (draws x rows) and their baselines.

    `log_baseline` is the log of each interval's cumulative hazard, and `uncensored` is the table
    of `follow_up` in loops.h.
    """
    cdef Py_ssize_t draw, j, draws = eta.shape[0], cells = uncensored.shape[1] - SERIES_TERMS - 2
    require(log_baseline.shape[0] == draws and eta.shape[1] == layout.rows and cells > 0
            and log_baseline.shape[1] == uncensored.shape[0] == layout.cells > 0,
            "hazards of the wrong shape")
    result = aligned_empty(draws * layout.width, np.float64).reshape(draws, layout.width)
    cdef Workspace work = Hazards(layout, result, np.zeros(draws), share)
    cdef Target *target = &work.target
    cdef double *padded = work.zeros(work.stride)
    cdef double *alive = work.zeros(work.stride)
    with nogil:
        for draw in range(draws):
            work.aim_at(draw)
            for j in range(layout.intervals + 1):
                memset(target.mu + j * work.stride + work.n, 0, SPREAD * sizeof(double))
            memset(target.events, 0, (layout.width - layout.events_at) * sizeof(double))
            memcpy(padded, &eta[draw, 0], work.rows * sizeof(double))
            loops.follow_up(target, padded, &log_baseline[draw, 0], &uncensored[0, 0], cells, alive)
    return result


def cause_targets(Layout layout not None, const double[:, :, ::1] risks,
                  const double[:, :, ::1] baselines, const double[:, :, :] times,
                  const double[::1] share):
    """Make draws x causes targets under `exposure_of`'s times, and leave their saturated losses 0.

    `risks` is draws x causes x rows, and `baselines` draws x causes x cells.
    """
    cdef Py_ssize_t draw, c, i, j, draws = risks.shape[0], count = risks.shape[1]
    require(baselines.shape[0] == draws and baselines.shape[1] == count > 0
            and risks.shape[2] == times.shape[2] == layout.rows and times.shape[1] == 3
            and baselines.shape[2] == layout.cells and times.shape[0] == layout.intervals,
            "hazards of the wrong shape")
    result = aligned_empty(draws * count * layout.width, np.float64).reshape(-1, layout.width)
    cdef Workspace work = Hazards(layout, result, np.zeros(draws * count), share)
    cdef Causes causes
    causes.count, causes.width = count, layout.width
    causes.risks = work.zeros(count * work.stride)
    causes.times = work.zeros(3 * layout.intervals * work.stride)
    with nogil:
        for j in range(3 * layout.intervals):
            for i in range(work.rows):
                causes.times[j * work.stride + i] = times[j // 3, j % 3, i]
        for draw in range(draws):
            work.aim_at(draw * count)
            for c in range(count):
                memcpy(causes.risks + c * work.stride, &risks[draw, c, 0], work.rows * sizeof(double))
            causes.baselines = <double *>&baselines[draw, 0, 0]
            loops.follow_causes(&work.target, &causes)
    return result.reshape(draws, count, layout.width)


cdef void write_log_baseline(Workspace work, double *out) noexcept nogil:
    """Write the last fit's log baseline, allowing for a step after its last evaluation."""
    cdef Target *target = &work.target
    cdef Py_ssize_t j, at, period, first
    cdef double change
    for at in range(work.extras):
        change = work.step[work.moves + at] * target.period_scale[at] if work.slack else 0
        period, first = at % target.periods, at // target.periods * target.intervals
        for j in range(first + FIRST_IN(period, target), first + FIRST_IN(period + 1, target)):
            out[j] = log(target.baseline[j]) + change
