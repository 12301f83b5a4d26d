# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""Projection of GLM means onto a basis: Newton's method, the KL and the forward search.

A *target* is what a fit gets close to: one draw's or one cluster's means. Targets are solved
without the GIL, so callers may split them among threads, and each gets its own status. Most of
the code is in _kernels/projection/; begin with layout.pxi and workspace.pxi.
"""

import numpy as np

cimport cython
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.math cimport INFINITY, exp, expm1, fabs, isfinite, log, log1p, sqrt
from libc.string cimport memcpy, memset


cdef extern from "_kernels/projection/loops.h" nogil:
    const int ROW_MULTIPLE, PANEL, SERIES_TERMS

    ctypedef struct Target:
        Py_ssize_t n
        double *mu
        const double *share
        bint equal_shares
        double dispersion
        Py_ssize_t levels, intervals, periods, strata, stride
        const double *stratum
        const Py_ssize_t *spans
        double *exposure
        double *events
        const double *zeros
        double *risk
        double *own_risk
        double *baseline
        double *absorbed
        double *period_scale

    Py_ssize_t FIRST_IN(Py_ssize_t period, const Target *target)

    ctypedef void (*Derivatives)(
        Py_ssize_t, const float *, const float *, const float *, float *, float *) noexcept nogil

    ctypedef struct Causes:
        Py_ssize_t count, width
        double *risks
        double *baselines
        double *times

    ctypedef struct Batch:
        Py_ssize_t n, stride, size
        Derivatives derivatives
        float *basis
        float *offset
        float *share
        const double *ridge
        float *mu
        float *dispersion
        float *beta
        float *step
        float *factor
        float *scale
        float *anchor
        float *sound

    ctypedef struct Likelihood:
        Derivatives derivatives
        double (*loss)(const Target *, const double *, int, double *, double *) noexcept nogil
        double (*saturated_loss)(const Target *) noexcept nogil
        void (*mean)(Py_ssize_t, double *) noexcept nogil

    ctypedef struct Loops:
        const char *name
        Likelihood normal, logistic, poisson, negative_binomial, gamma, hazards, levels
        double (*cut_loss)(
            const Target *, Py_ssize_t, double, const double *, double *, double *, double *,
            double *) noexcept nogil
        void (*cut_derivatives)(
            const Target *, Py_ssize_t, double, double *, double *, double *, double *,
            double *) noexcept nogil
        double (*softmax_loss)(const Target *, double *, double *, double *) noexcept nogil
        void (*softmax_derivatives)(const Target *, double *, double *, double *) noexcept nogil
        void (*cholesky)(double *, Py_ssize_t, const double *) noexcept nogil
        void (*solve_lower)(const double *, Py_ssize_t, double *) noexcept nogil
        void (*solve_upper)(const double *, Py_ssize_t, double *) noexcept nogil
        void (*follow_up)(
            const Target *, const double *, const double *, const double *, Py_ssize_t,
            double *) noexcept nogil
        void (*follow_causes)(const Target *, const Causes *) noexcept nogil
        void (*combine)(
            Py_ssize_t, Py_ssize_t, const double *, Py_ssize_t, const double *, const double *,
            double *) noexcept nogil
        void (*weigh)(
            Py_ssize_t, Py_ssize_t, const double *, Py_ssize_t, const double *,
            double *) noexcept nogil
        void (*dots)(
            Py_ssize_t, Py_ssize_t, const double *, Py_ssize_t, const double *,
            double *) noexcept nogil
        void (*squares)(
            Py_ssize_t, Py_ssize_t, const double *, Py_ssize_t, const double *,
            double *) noexcept nogil
        void (*cross)(
            Py_ssize_t, Py_ssize_t, const double *, Py_ssize_t, const double *, Py_ssize_t,
            double *) noexcept nogil
        void (*gram)(
            Py_ssize_t, Py_ssize_t, const double *, Py_ssize_t, const double *,
            double *) noexcept nogil
        void (*to_floats)(Py_ssize_t, const double *, double, float *) noexcept nogil
        void (*screen)(
            Py_ssize_t, Py_ssize_t, const float *, Py_ssize_t, Py_ssize_t, const float *,
            const float *, Py_ssize_t, float *, float *, float *) noexcept nogil
        Py_ssize_t lanes
        void (*approach)(const Batch *, double, int) noexcept nogil

    const Loops *baseline_loops()
    const Loops *avx2_loops()


cpdef enum Status:
    CONVERGED = 0
    ITERATION_LIMIT = 1
    NO_DESCENT = 2
    NOT_FINITE = 3


cdef const Loops *loops = avx2_loops() if avx2_loops() != NULL else baseline_loops()


def instruction_set():
    """Name the instruction set of the loops in use."""
    return loops.name.decode()


def use_portable_loops(bint portable):
    """Switch between the loops for any processor and the fastest for this one."""
    global loops
    loops = baseline_loops() if portable or avx2_loops() == NULL else avx2_loops()


cdef Likelihood likelihood_of(str name) except *:
    if name == "normal":
        return loops.normal
    if name == "logistic":
        return loops.logistic
    if name == "poisson":
        return loops.poisson
    if name == "negative_binomial":
        return loops.negative_binomial
    if name == "gamma":
        return loops.gamma
    if name == "hazards":
        return loops.hazards
    if name in ("grades", "classes"):
        return loops.levels
    raise ValueError(f"The kernel has no likelihood {name!r}.")


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"The kernel was given {what}.")
    return 0


cdef bint all_below(indices, limit) except -1:
    return np.all((0 <= indices) & (indices < limit))


cdef aligned_empty(Py_ssize_t count, dtype):
    """Allocate a NumPy array that begins on a cache line, as the loops need."""
    cells = np.empty(count + 16, dtype)
    first = -cells.ctypes.data % 64 // cells.itemsize
    return cells[first:first + count]


cdef inline double dot(const double *a, const double *b, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += a[i] * b[i]
    return total


cdef enum:
    SPREAD = 8  # unused cells after a vector: an odd number of lines spreads vectors over the cache


cdef inline Py_ssize_t stride_for(Py_ssize_t rows) noexcept nogil:
    """The distance between padded vectors of this many rows."""
    return (rows + ROW_MULTIPLE - 1) // ROW_MULTIPLE * ROW_MULTIPLE + SPREAD


include "_kernels/projection/layout.pxi"
include "_kernels/projection/penalty.pxi"
include "_kernels/projection/workspace.pxi"
include "_kernels/projection/grades.pxi"
include "_kernels/projection/classes.pxi"
include "_kernels/projection/hazards.pxi"
include "_kernels/projection/ridge.pxi"
include "_kernels/projection/groups.pxi"


cdef Workspace workspace_for(Layout layout, targets, dispersions, share):
    kinds = {"grades": Grades, "classes": Classes, "hazards": Hazards}
    return kinds.get(layout.likelihood, Workspace)(layout, targets, dispersions, share)


def means_of(Layout layout not None, const double[:, ::1] eta):
    """Apply the inverse link to draws x rows, several times faster than SciPy does."""
    cdef Workspace work = Workspace(layout, eta, np.zeros(eta.shape[0]), np.zeros(eta.shape[1]))
    cdef Py_ssize_t i
    require(work.likelihood.mean != NULL, "a likelihood that has no inverse link")
    result = np.empty_like(eta)
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(out.shape[0]):
            work.aim_at(i)
            work.likelihood.mean(work.n, work.mu)
            memcpy(&out[i, 0], work.mu, work.rows * sizeof(double))
    return result


def saturated_loss(Layout layout not None, targets, dispersions, share):
    """Find each target's least possible loss. A projection's KL is its loss minus this."""
    cdef Workspace work = workspace_for(layout, targets, dispersions, share)
    cdef Py_ssize_t i
    result = np.zeros(work.targets.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(out.shape[0] if work.likelihood.saturated_loss else 0):
            work.aim_at(i)
            out[i] = work.likelihood.saturated_loss(&work.target)
    return result


def project(Layout layout not None, targets, dispersions, share, offset, basis,
            const Py_ssize_t[::1] which, double[:, ::1] unknowns, double tolerance,
            int max_iterations=MAX_ITERATIONS, double[:, ::1] log_baselines=None, penalties=()):
    """Fit `targets[which]` on `basis` (vectors x rows), which is orthonormal under `share`.

    `unknowns` holds the starts, and is overwritten. A fit has converged when a step changes eta by
    less than `tolerance` in mean square. For hazards, `log_baselines` gets the log of each fit's
    cumulative hazard in each stratum's intervals.

    Returns each fit's loss with its penalties, and its `Status`.
    """
    cdef Workspace work = workspace_for(layout, targets, dispersions, share)
    cdef Py_ssize_t i, count = which.shape[0]
    work.hold(basis, offset, penalties, len(basis))
    require(unknowns.shape[0] == count and unknowns.shape[1] == work.unknowns,
            "unknowns of the wrong shape")
    for i in range(count):
        require(0 <= which[i] < work.targets.shape[0], "a target that doesn't exist")
    losses, statuses = np.empty(count), np.empty(count, np.int8)
    cdef double[::1] loss = losses
    cdef signed char[::1] status = statuses
    cdef Fitter fitter = Fitter(work, work.size)
    if layout.intervals and log_baselines is not None:
        require(log_baselines.shape[0] == count and log_baselines.shape[1] == layout.cells,
                "baselines of the wrong shape")
        fitter.log_baselines = &log_baselines[0, 0]
    with nogil:
        # The last step is often taken on an old Hessian, and leaves a tenth of itself as error.
        fitter.fit(&which[0], count, &unknowns[0, 0], work.unknowns, tolerance / 100, tolerance,
                   max_iterations, &loss[0], &status[0])
    return losses, statuses


include "_kernels/projection/batch.pxi"
include "_kernels/projection/screen.pxi"
include "_kernels/projection/search.pxi"
include "_kernels/projection/least_squares_search.pxi"
include "_kernels/projection/irls_search.pxi"
