# The targets of a survival model's draws, and a submodel's own baseline.
#
# A target is one vector: each row's chance of an observed event; for each interval, each row's
# expected time at risk; each interval's expected events per row; and the saturated loss. All are
# expectations, so a cluster's target is the average of its draws'. Targets are large, so they are
# padded as the loops need, and read where they lie.

CENSORING_TERMS = SERIES_TERMS


cpdef Py_ssize_t hazard_width(Py_ssize_t rows, Py_ssize_t intervals) noexcept:
    return (intervals + 1) * stride_for(rows) + (intervals + 8) // 8 * 8


cdef Py_ssize_t shape_hazards(Workspace work) except -1:
    """`Workspace.shape_target`."""
    cdef Target *target = &work.target
    target.intervals = 1
    while hazard_width(work.rows, target.intervals) < work.means.shape[1]:
        target.intervals += 1
    work.periods, work.held_share, target.zeros = PERIODS, HELD_SHARE, work.zeros(work.stride)
    target.risk = work.zeros((PERIODS + 1) * work.stride + target.intervals + PERIODS)
    target.absorbed = target.risk + work.stride
    target.baseline = target.absorbed + PERIODS * work.stride
    target.period_scale = target.baseline + target.intervals
    return hazard_width(work.rows, target.intervals)


cdef void absorb_baseline(Workspace work) noexcept nogil:
    """Take the baseline's part out of the Hessian."""
    cdef Py_ssize_t a, b, size = work.size
    loops.cross(work.n, work.stride, work.basis, size, work.target.absorbed, PERIODS,
                work.absorbed_basis)
    for a in range(size):
        for b in range(a + 1):
            work.factor[a * size + b] -= dot(work.absorbed_basis + a * PERIODS,
                                             work.absorbed_basis + b * PERIODS, PERIODS)
    # The baseline also undoes any change of the intercept, so this holds that still.
    work.factor[0] += work.scale


cdef void aim_at_hazards(Workspace work, const double *target) noexcept nogil:
    if <size_t>target % 64:
        target = <double *>memcpy(work.mu, target, work.means.shape[1] * sizeof(double))
    work.target.mu = <double *>target
    work.target.exposure = work.target.mu + work.stride
    work.target.events = work.target.exposure + work.target.intervals * work.stride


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
    cdef Workspace work = Workspace("hazards", result, np.zeros(draws), share)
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
    cdef Py_ssize_t a, j, period, count = work.target.intervals
    cdef double change
    for period in range(PERIODS):
        change = 0
        for a in range(work.size if work.slack else 0):
            change += work.absorbed_basis[a * PERIODS + period] * work.step[a]
        for j in range(FIRST_IN(period, count), FIRST_IN(period + 1, count)):
            out[j] = log(work.target.baseline[j]) - change * work.target.period_scale[period]
