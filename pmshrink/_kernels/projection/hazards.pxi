# The targets of a survival model's draws, and a submodel's own baseline.
#
# A target is one vector: each row's chance of an observed event; for each interval, each row's
# expected time at risk; each interval's expected events per row; and the saturated loss. All are
# expectations, so a cluster's target is the average of its draws'. Targets are large, so they are
# padded as the loops need, and read where they lie.

CENSORING_TERMS, HAZARD_EXTRAS = SERIES_TERMS, PERIODS


cpdef Py_ssize_t hazard_width(Py_ssize_t rows, Py_ssize_t intervals) noexcept:
    return (intervals + 1) * stride_for(rows) + (intervals + 8) // 8 * 8


cdef class Hazards(Workspace):
    """The loss fits the baseline by itself. The extras stand for its periods, so that Newton's step
    allows for that: their gradient is 0, and their values mean nothing.
    """

    cdef Py_ssize_t shape_target(self) except -1:
        cdef Target *target = &self.target
        cdef Py_ssize_t period
        target.intervals = 1
        while hazard_width(self.rows, target.intervals) < self.means_width:
            target.intervals += 1
        self.extras, self.has_baseline, self.held_share = PERIODS, True, HELD_SHARE
        target.zeros = self.zeros(self.stride)
        target.risk = self.zeros((PERIODS + 1) * self.stride + target.intervals + 2 * PERIODS)
        self.extra_rows = target.absorbed = target.risk + self.stride
        target.baseline = target.absorbed + PERIODS * self.stride
        target.period_scale = target.baseline + target.intervals
        self.extra_factors = target.period_scale + PERIODS
        for period in range(PERIODS):
            self.extra_factors[period] = 1
        return hazard_width(self.rows, target.intervals)

    cdef void take_means(self, const double *means) noexcept nogil:
        if <size_t>means % 64:
            means = <double *>memcpy(self.mu, means, self.means_width * sizeof(double))
        self.target.mu = <double *>means
        self.target.exposure = self.target.mu + self.stride
        self.target.events = self.target.exposure + self.target.intervals * self.stride

    cdef void fill_extras(self) noexcept nogil:
        cdef Py_ssize_t period
        for period in range(PERIODS):
            memset(self.factor + period * self.width, 0, period * sizeof(double))
            self.factor[period * (self.width + 1)] = 1


def hazard_targets(const double[:, ::1] eta, const double[:, ::1] log_baseline,
                   const double[:, ::1] uncensored, const double[::1] share):
    """From draws x rows, and the log of each interval's cumulative hazard as draws x intervals.

    `uncensored` is the table of `follow_up` in loops.h.
    """
    cdef Py_ssize_t draw, j, draws = eta.shape[0], rows = eta.shape[1], count = uncensored.shape[0]
    cdef Py_ssize_t width = hazard_width(rows, count), cells = uncensored.shape[1] - SERIES_TERMS - 2
    require(log_baseline.shape[0] == draws and log_baseline.shape[1] == count > 0
            and cells > 0 and rows == share.shape[0], "hazards of the wrong shape")
    result = aligned_empty(draws * width, np.float64).reshape(draws, width)
    cdef Workspace work = Hazards("hazards", result, np.zeros(draws), share)
    cdef Target *target = &work.target
    cdef double *padded = work.zeros(2 * work.stride)
    with nogil:
        for draw in range(draws):
            work.aim_at(draw)
            for j in range(count + 1):
                memset(target.mu + j * work.stride + work.n, 0, 8 * sizeof(double))
            memset(target.events, 0, (width - (count + 1) * work.stride) * sizeof(double))
            memcpy(padded, &eta[draw, 0], rows * sizeof(double))
            loops.follow_up(target, padded, &log_baseline[draw, 0], &uncensored[0, 0],
                            cells, padded + work.stride)
    return result


cdef void write_log_baseline(Workspace work, double *out) noexcept nogil:
    """That of the last fit. Its last step may have come after its last evaluation."""
    cdef Py_ssize_t j, period, count = work.target.intervals
    cdef double change
    for period in range(PERIODS):
        change = work.step[work.lead + period] if work.slack else 0
        for j in range(FIRST_IN(period, count), FIRST_IN(period + 1, count)):
            out[j] = log(work.target.baseline[j]) + change * work.target.period_scale[period]
