# The targets of a survival model's draws, and a submodel's own baseline.
#
# A target is one vector: each row's chance of an observed event; for each interval, each row's
# expected time at risk; each interval's expected events per row; and the saturated loss. All are
# expectations, so a cluster's target is the average of its draws'.


def hazard_targets(const double[:, ::1] eta, const double[:, ::1] log_baseline,
                   const double[:, ::1] uncensored, const double[::1] share):
    """From draws x rows, and the log of each interval's cumulative hazard as draws x intervals.

    `uncensored` is the table of `follow_up` in loops.h.
    """
    cdef Py_ssize_t draw, j, rows = eta.shape[1], count = uncensored.shape[0]
    require(log_baseline.shape[0] == eta.shape[0] and log_baseline.shape[1] == count > 0
            and uncensored.shape[1] > 2 and rows == share.shape[0], "hazards of the wrong shape")
    result = np.empty((eta.shape[0], (count + 1) * (rows + 1)))
    cdef double[:, ::1] out = result
    cdef Workspace work = Workspace("hazards", out, np.zeros(eta.shape[0]), share)
    cdef Target *target = &work.target
    cdef double *padded = work.zeros(2 * work.stride)
    with nogil:
        for draw in range(eta.shape[0]):
            memcpy(padded, &eta[draw, 0], rows * sizeof(double))
            loops.follow_up(target, padded, &log_baseline[draw, 0], &uncensored[0, 0],
                            uncensored.shape[1] - 2, padded + work.stride)
            for j in range(count + 1):
                memcpy(&out[draw, j * rows], target.mu + j * work.stride, rows * sizeof(double))
            memcpy(&out[draw, (count + 1) * rows], target.events, (count + 1) * sizeof(double))
    return result


def best_baselines(means, share, offset, basis, const double[:, ::1] coefficients):
    """Targets x intervals: the cumulative hazards that go best with these coefficients."""
    cdef Workspace work = Workspace("hazards", means, np.zeros(len(means)), share)
    cdef Py_ssize_t i, count = work.target.intervals
    work.hold(basis, offset, len(basis))
    require(coefficients.shape[0] == len(means) and coefficients.shape[1] == work.size,
            "coefficients of the wrong shape")
    result = np.empty((len(means), count))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(out.shape[0]):
            work.aim_at(i)
            work.evaluate(&coefficients[i, 0], False)
            memcpy(&out[i, 0], work.target.baseline, count * sizeof(double))
    return result
