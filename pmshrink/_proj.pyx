# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""Projection of GLM means onto a basis: batched IRLS, the KL and the forward search.

Arrays in; arrays and a status per target out. A *target* is one draw's or one cluster's means.
Targets are solved without the GIL, so callers may split them among threads.
The search and the loops over rows are in _kernels/projection/.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, log, log1p, sqrt
from libc.string cimport memcpy, memset


cdef extern from "_kernels/projection/loops.h" nogil:
    const int ROW_MULTIPLE, PANEL, PERIODS, SERIES_TERMS
    Py_ssize_t FIRST_IN(Py_ssize_t period, Py_ssize_t intervals)

    ctypedef struct Target:
        Py_ssize_t n
        double *mu
        const double *share
        bint equal_shares
        double dispersion
        Py_ssize_t intervals, stride
        double *exposure
        double *events
        const double *zeros
        double *risk
        double *baseline
        double *absorbed
        double *period_scale

    ctypedef void (*Derivatives)(
        Py_ssize_t, const float *, const float *, const float *, float *, float *) noexcept nogil

    ctypedef struct Batch:
        Py_ssize_t n, stride, size
        Derivatives derivatives
        float *basis
        float *offset
        float *share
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

    ctypedef struct Shifts:
        Py_ssize_t stride
        float *factors
        float *values

    ctypedef struct Loops:
        const char *name
        Likelihood normal, logistic, poisson, negative_binomial, hazards
        void (*follow_up)(
            const Target *, const double *, const double *, const double *, Py_ssize_t,
            double *) noexcept nogil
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
            const float *, Py_ssize_t, const Shifts *, float *, float *, float *) noexcept nogil
        Py_ssize_t lanes
        void (*approach)(const Batch *, double, int) noexcept nogil

    const Loops *baseline_loops()
    const Loops *avx2_loops()


cpdef enum Status:
    CONVERGED = 0
    ITERATION_LIMIT = 1
    NO_DESCENT = 2
    NOT_FINITE = 3


cdef int CACHED_CELLS = 3500
cdef int MAX_ITERATIONS = 2000, MAX_HALVINGS = 50
# Added to the Hessian's diagonal, relative to it. It damps steps and doesn't move the optimum.
cdef double DAMPING = 1e-14
# A step that can gain less KL than this ends a fit whose optimum is at infinity (separation).
cdef double NO_GAIN = 1e-16
# Where some directions have no curvature left, Newton's method creeps along them for ever. A fit
# has also converged when this many steps together gain less KL than this.
cdef int STALL_STEPS = 50
cdef double STALL_GAIN = 1e-10
# An old Hessian serves while it shrinks the squared step by this factor...
cdef double FAST_ENOUGH = 1e-3
cdef double FAST_ENOUGH_BY_PERIODS = 1e-2  # as even a new one is then a little off
# ...and eta has moved less than this since, in mean square.
cdef double MAX_DRIFT = 0.05

cdef const Loops *loops = avx2_loops() if avx2_loops() != NULL else baseline_loops()


def instruction_set():
    """The name of the loops in use."""
    return loops.name.decode()


def use_portable_loops(bint portable):
    """Switch between the loops for any processor and the fastest for this one."""
    global loops
    loops = baseline_loops() if portable or avx2_loops() == NULL else avx2_loops()


cdef Likelihood likelihood_of(str case) except *:
    if case == "normal":
        return loops.normal
    if case == "logistic":
        return loops.logistic
    if case == "poisson":
        return loops.poisson
    if case == "negative_binomial":
        return loops.negative_binomial
    if case == "hazards":
        return loops.hazards
    raise ValueError(f"The kernel has no case {case!r}.")


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"The kernel was given {what}.")
    return 0


cdef aligned_empty(Py_ssize_t count, dtype):
    """A NumPy array that begins on a cache line, as the loops need."""
    cells = np.empty(count + 16, dtype)
    first = -cells.ctypes.data % 64 // cells.itemsize
    return cells[first:first + count]


cdef inline double dot(const double *a, const double *b, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += a[i] * b[i]
    return total


cdef void cholesky(double *matrix, Py_ssize_t size, const double *least) noexcept nogil:
    """Factor the lower triangle in place, keeping reciprocals on the diagonal.

    A column whose pivot is not above `least` gets reciprocal 0, and so drops out of solves.
    """
    cdef Py_ssize_t a, b
    cdef double pivot
    cdef double *row
    for b in range(size):
        row = matrix + b * size
        pivot = row[b] - dot(row, row, b)
        row[b] = 1 / sqrt(pivot) if pivot > least[b] else 0
        for a in range(b + 1, size):
            matrix[a * size + b] = (matrix[a * size + b] - dot(matrix + a * size, row, b)) * row[b]


cdef void solve_lower(const double *factor, Py_ssize_t size, double *x) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(size):
        x[a] = (x[a] - dot(factor + a * size, x, a)) * factor[a * size + a]


cdef void solve_upper(const double *factor, Py_ssize_t size, double *x) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(size - 1, -1, -1):
        x[a] *= factor[a * size + a]
        for b in range(a):
            x[b] -= factor[a * size + b] * x[a]


cdef inline Py_ssize_t stride_for(Py_ssize_t rows) noexcept nogil:
    """The padded rows, and 8 more: an odd number of cache lines spreads vectors over the cache."""
    return (rows + ROW_MULTIPLE - 1) // ROW_MULTIPLE * ROW_MULTIPLE + 8


include "_kernels/projection/penalty.pxi"


@cython.final
cdef class Workspace:
    """Padded copies of one call's inputs, and its scratch space. Least squares has no `case`."""

    cdef list owned
    cdef Likelihood likelihood
    cdef Target target
    cdef const double[:, ::1] means
    cdef const double[::1] dispersions
    cdef Py_ssize_t rows, n, stride, size, chunk
    cdef double *mu
    cdef double *offset
    cdef double *basis
    cdef double *eta
    cdef double *curvature
    cdef double *weighted  # curvature * basis, and after it...
    cdef double *slope  # ...the slope, so that one product serves both
    cdef double *factor
    cdef double *gradient
    cdef double *partial
    cdef double *step
    cdef double *trial
    cdef double *least
    cdef double *anchor  # the coefficients at which `factor` was computed
    cdef double slack  # the part of the last fit's loss that was predicted, not evaluated
    cdef double scale  # the mean of the Hessian's diagonal there
    cdef Penalty penalty  # None but in a search for new rows
    cdef Py_ssize_t periods  # 0 without a baseline hazard
    cdef double *absorbed_basis  # basis vectors x periods: their products with `target.absorbed`

    def __init__(self, str case, const double[:, ::1] means, const double[::1] dispersions,
                 const double[::1] share):
        cdef Py_ssize_t row, intervals = 0, width = share.shape[0]
        if case == "hazards":
            intervals = 1
            while (width := hazard_width(len(share), intervals)) < means.shape[1]:
                intervals += 1
        require(means.shape[1] == width and len(share) > 0, "means and shares of unequal lengths")
        require(means.shape[0] == dispersions.shape[0], "not one dispersion for each target")
        self.owned = []
        if case is not None:
            self.likelihood = likelihood_of(case)
        self.means, self.dispersions = means, dispersions
        self.rows = share.shape[0]
        self.stride = stride_for(self.rows)
        self.n = self.stride - 8
        self.mu = self.zeros(max(width, self.stride))
        self.target.n, self.target.mu = self.n, self.mu
        self.target.intervals, self.target.stride = intervals, self.stride
        if intervals:
            self.periods, self.target.zeros = PERIODS, self.zeros(self.stride)
            self.target.risk = self.zeros((PERIODS + 1) * self.stride + intervals + PERIODS)
            self.target.absorbed = self.target.risk + self.stride
            self.target.baseline = self.target.absorbed + PERIODS * self.stride
            self.target.period_scale = self.target.baseline + intervals
        self.target.share = self.padded(&share[0], 1, 1)
        self.target.equal_shares = True
        for row in range(self.rows):
            self.target.equal_shares &= share[row] == share[0]

    cdef double *zeros(self, Py_ssize_t count) except NULL:
        cdef double[::1] block = np.zeros(count + 8)
        self.owned.append(block)
        return <double *>((<size_t>&block[0] + 63) & ~(<size_t>63))

    cdef float *float_zeros(self, Py_ssize_t count) except NULL:
        return <float *>self.zeros((count + 1) // 2)

    cdef double *padded(self, const double *vectors, Py_ssize_t count,
                        Py_ssize_t capacity) except NULL:
        cdef double *copy = self.zeros(capacity * self.stride)
        cdef Py_ssize_t a
        for a in range(count):
            memcpy(copy + a * self.stride, vectors + a * self.rows, self.rows * sizeof(double))
        return copy

    cdef int hold(self, const double[:, ::1] basis, const double[::1] offset,
                  Py_ssize_t capacity) except -1:
        """Take a basis, with room for it to grow to `capacity` vectors."""
        require(basis.shape[0] > 0 and basis.shape[1] == offset.shape[0] == self.rows,
                "a basis or an offset of the wrong length")
        self.offset = self.padded(&offset[0], 1, 1)
        self.basis = self.padded(&basis[0, 0], basis.shape[0], capacity)
        self.eta = self.zeros((capacity + 3) * self.stride + capacity * (capacity + 6))
        self.curvature = self.eta + self.stride
        self.weighted = self.curvature + self.stride
        self.factor = self.weighted + (capacity + 1) * self.stride
        self.gradient = self.factor + capacity * capacity
        self.partial = self.gradient + capacity
        self.step = self.partial + capacity
        self.trial = self.step + capacity
        self.least = self.trial + capacity
        self.anchor = self.least + capacity
        self.absorbed_basis = self.zeros(capacity * self.periods)
        self.resize(basis.shape[0])
        return 0

    cdef void resize(self, Py_ssize_t size) noexcept nogil:
        """Work on the first so many basis vectors."""
        # Equal chunks of rows, each of which stays in the first-level cache while it is evaluated.
        cdef Py_ssize_t chunks = 1 + self.n // max(CACHED_CELLS // (size + 5), 128)
        if self.periods:  # the baseline depends on all rows
            chunks = 1
        self.chunk = (self.n // ROW_MULTIPLE + chunks - 1) // chunks * ROW_MULTIPLE
        self.size, self.slope = size, self.weighted + size * self.stride

    cdef void aim_at(self, Py_ssize_t index) noexcept nogil:
        if self.periods:
            aim_at_hazards(self, &self.means[index, 0])
        else:
            memcpy(self.mu, &self.means[index, 0], self.rows * sizeof(double))
        self.target.dispersion = self.dispersions[index]
        if self.penalty is not None:
            self.penalty.aim_at(index)

    cdef double evaluate(self, const double *coefficients, bint fisher) noexcept nogil:
        """The loss; leaves the gradient, and each row's slope and curvature."""
        cdef Py_ssize_t a, first = 0
        cdef double loss = 0
        cdef Target *part = &self.target
        cdef double *mu = part.mu
        cdef const double *share = part.share
        memset(self.gradient, 0, self.size * sizeof(double))
        while first < self.n:
            part.n = min(self.chunk, self.n - first)
            part.mu, part.share = mu + first, share + first
            loops.combine(part.n, self.stride, self.basis + first, self.size, coefficients,
                          self.offset + first, self.eta)
            loss += self.likelihood.loss(part, self.eta, fisher, self.slope + first,
                                         self.curvature + first)
            loops.dots(part.n, self.stride, self.basis + first, self.size, self.slope + first,
                       self.partial)
            for a in range(self.size):
                self.gradient[a] += self.partial[a]
            first += part.n
        part.n, part.mu, part.share = self.n, mu, share
        if self.penalty is not None:
            loss += self.penalty.evaluate(self.size, coefficients, self.gradient)
        return loss

    cdef void factorize(self, const double *beta, bint holds_baseline=False) noexcept nogil:
        """Factor the Hessian at the last evaluation, which was at `beta`."""
        cdef Py_ssize_t a, b, size = self.size
        cdef double scale = 0
        loops.gram(self.n, self.stride, self.basis, size, self.curvature, self.factor)
        if self.penalty is not None:
            self.penalty.add_curvature(size, self.factor)
        for a in range(size):
            scale += self.factor[a * size + a] / size
        for a in range(size):
            self.factor[a * size + a] += DAMPING * scale
        if self.periods and not holds_baseline:
            loops.cross(self.n, self.stride, self.basis, size, self.target.absorbed, PERIODS,
                        self.absorbed_basis)
            for a in range(size):
                for b in range(a + 1):
                    self.factor[a * size + b] -= dot(self.absorbed_basis + a * PERIODS,
                                                     self.absorbed_basis + b * PERIODS, PERIODS)
            # The baseline also undoes any change of the intercept, so this holds that still.
            self.factor[0] += scale
        cholesky(self.factor, size, self.least)
        memcpy(self.anchor, beta, size * sizeof(double))
        self.scale = scale

    cdef double drift(self, const double *beta) noexcept nogil:
        cdef Py_ssize_t a
        cdef double total = 0
        for a in range(self.size):
            total += (beta[a] - self.anchor[a]) * (beta[a] - self.anchor[a])
        return total

    cdef double newton_step(self) noexcept nogil:
        """Leaves the step; returns its squared length."""
        memcpy(self.step, self.gradient, self.size * sizeof(double))
        solve_lower(self.factor, self.size, self.step)
        solve_upper(self.factor, self.size, self.step)
        return dot(self.step, self.step, self.size)

    cdef bint is_singular(self) noexcept nogil:
        cdef Py_ssize_t a
        for a in range(self.size):
            if self.factor[a * self.size + a] == 0:
                return True
        return False

    cdef Status irls(self, double *beta, double *loss, bint factored, double tolerance,
                     int max_iterations) noexcept nogil:
        """Newton's method. With `factored`, it may begin on the Hessian in `factor`."""
        cdef Py_ssize_t a, size = self.size
        cdef int iteration, halving
        cdef double length = 0, last_length = INFINITY
        cdef double earlier_loss = INFINITY, gain, reach, fraction, rounding, trial_loss
        cdef double fast_enough = FAST_ENOUGH_BY_PERIODS if self.periods else FAST_ENOUGH
        loss[0], self.slack = self.evaluate(beta, False), 0
        for iteration in range(max_iterations):
            if not isfinite(loss[0]):
                return NOT_FINITE
            if iteration % STALL_STEPS == 0:
                if earlier_loss - loss[0] < STALL_GAIN * (1 + fabs(loss[0]) / 100):
                    return CONVERGED
                earlier_loss = loss[0]
            factored = factored and self.drift(beta) < MAX_DRIFT
            if factored:
                length = self.newton_step()
            if not factored or length > max(fast_enough * last_length, tolerance):
                self.factorize(beta)
                factored = True
                if self.is_singular():
                    return NO_DESCENT
                length = self.newton_step()
            gain = dot(self.step, self.gradient, size) / 2
            if length < tolerance:
                # So short a step is safe unchecked, and its gain is known to second order.
                for a in range(size):
                    beta[a] += self.step[a]
                loss[0] -= gain
                self.slack = gain
                return CONVERGED
            if gain < NO_GAIN:
                return CONVERGED

            # Where the curvature is nearly 0, Newton's step is astronomical: cut it first.
            reach = 5 + sqrt(dot(beta, beta, size))
            fraction = reach / absolute_sum(self.step, size) if length > reach * reach else 1
            rounding = 1e-14 * (fabs(loss[0]) + self.scale * reach)
            for halving in range(MAX_HALVINGS):
                for a in range(size):
                    self.trial[a] = beta[a] + fraction * self.step[a]
                trial_loss = self.evaluate(self.trial, False)
                if trial_loss <= loss[0] + rounding:
                    break
                fraction /= 2
            else:
                return NO_DESCENT
            memcpy(beta, self.trial, size * sizeof(double))
            loss[0], last_length = trial_loss, length
        return ITERATION_LIMIT


cdef double absolute_sum(const double *x, Py_ssize_t count) noexcept nogil:
    """A length that, unlike the sum of squares, does not overflow."""
    cdef double total = 0
    cdef Py_ssize_t a
    for a in range(count):
        total += fabs(x[a])
    return total


def means_of(str case, const double[:, ::1] eta):
    """The inverse link of targets x rows, several times faster than SciPy's."""
    cdef Workspace work = Workspace(case, eta, np.zeros(eta.shape[0]), np.zeros(eta.shape[1]))
    cdef Py_ssize_t i
    require(work.likelihood.mean != NULL, "a case that has no inverse link")
    result = np.empty_like(eta)
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(out.shape[0]):
            work.aim_at(i)
            work.likelihood.mean(work.n, work.mu)
            memcpy(&out[i, 0], work.mu, work.rows * sizeof(double))
    return result


def saturated_loss(str case, means, dispersions, share):
    """Each target's least possible loss. A projection's KL is its loss minus this."""
    cdef Workspace work = Workspace(case, means, dispersions, share)
    cdef Py_ssize_t i
    require(work.likelihood.saturated_loss != NULL, "a case that has no saturated loss")
    result = np.empty(work.means.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(out.shape[0]):
            work.aim_at(i)
            out[i] = work.likelihood.saturated_loss(&work.target)
    return result


def project(str case, means, dispersions, share, offset, basis, const Py_ssize_t[::1] which,
            double[:, ::1] coefficients, double tolerance, int max_iterations=MAX_ITERATIONS,
            double[:, ::1] log_baselines=None):
    """Fit `means[which]` on `basis` (vectors x rows), which is orthonormal under `share`.

    `coefficients` holds the starts, and is overwritten. A fit has converged when a step changes
    eta by less than `tolerance` in mean square. Returns each fit's loss, its slack and its `Status`.
    The slack is the last step's predicted gain, of which the loss's error is a small part.

    For hazards, `log_baselines` gets each fit's own, as the log of each interval's cumulative hazard.
    """
    cdef Workspace work = Workspace(case, means, dispersions, share)
    cdef Py_ssize_t i
    work.hold(basis, offset, len(basis))
    require(coefficients.shape[0] == which.shape[0] and coefficients.shape[1] == work.size,
            "coefficients of the wrong shape")
    for i in range(which.shape[0]):
        require(0 <= which[i] < work.means.shape[0], "a target that doesn't exist")
    (losses, slacks), statuses = np.empty((2, which.shape[0])), np.empty(which.shape[0], np.int8)
    cdef double[::1] loss = losses, slack = slacks
    cdef signed char[::1] status = statuses
    cdef Fitter fitter = Fitter(work, work.size)
    if log_baselines is not None:
        require(log_baselines.shape[0] == which.shape[0]
                and log_baselines.shape[1] == work.target.intervals, "baselines of the wrong shape")
        fitter.log_baselines = &log_baselines[0, 0]
    with nogil:
        # The last step is often taken on an old Hessian, and leaves a tenth of itself as error.
        fitter.fit(&which[0], which.shape[0], &coefficients[0, 0], work.size, tolerance / 100,
                   tolerance, max_iterations, &loss[0], &slack[0], &status[0])
    return losses, slacks, statuses


include "_kernels/projection/batch.pxi"
include "_kernels/projection/hazards.pxi"
include "_kernels/projection/screen.pxi"
include "_kernels/projection/search.pxi"
include "_kernels/projection/least_squares_search.pxi"
include "_kernels/projection/irls_search.pxi"
