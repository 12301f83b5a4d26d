# One fit at a time, by Newton's method.

cdef int MAX_ITERATIONS = 2000, MAX_HALVINGS = 50
# Added to the Hessian's diagonal, relative to it. It damps steps and doesn't move the optimum.
cdef double DAMPING = 1e-14
# A step that can gain less KL than this ends a fit whose optimum is at infinity (separation).
cdef double NO_GAIN = 1e-16
# Where some directions have no curvature left, Newton's method creeps along them for ever. A fit
# has also converged when this many steps together gain less KL than this.
cdef int STALL_STEPS = 50
cdef double STALL_GAIN = 1e-10
# An old Hessian serves while it shrinks the squared step by this factor.
cdef double FAST_ENOUGH = 1e-3
cdef double FAST_ENOUGH_ROUGHLY = 3e-3  # in `approach`, whose steps are cheaper
cdef double FAST_ENOUGH_BY_PERIODS = 1e-2  # for hazards, where even a new one is a little off
# A Hessian is too old once eta has moved this far, in mean square.
cdef double MAX_DRIFT = 0.05
cdef int APPROACH_STEPS = 10
cdef double LONGEST_UNCHECKED = 4  # the longest squared step that `approach` takes
cdef double HELD_SHARE = 0.5  # `held_share` where a baseline hazard or cutpoints are held


cdef class Workspace:
    """A workspace has padded copies of one call's inputs, and scratch space for Newton's method.

    This class serves likelihoods with one linear predictor and no extras. The others subclass it.
    """

    cdef void **allocated  # the last block from `zeros`; each block begins with the one before
    cdef Layout layout
    cdef Likelihood likelihood
    cdef Target target
    cdef const double[:, ::1] targets
    cdef const double[::1] dispersions
    cdef tuple kept_alive
    cdef void **penalties  # points into `kept_alive`, which can't be read without the GIL
    cdef Py_ssize_t penalty_count
    cdef Py_ssize_t rows, n, stride  # `n` is the padded number of rows
    # The layout's counts on the current `size` basis vectors. All but the moves are `dense`.
    cdef Py_ssize_t size, moves, extras, predictors, dense, unknowns
    # An extra shares this information with each row's linear predictor: its vector times its factor.
    cdef double *extra_rows
    cdef double *extra_factors
    cdef Py_ssize_t offset_stride  # between the predictors' offsets, or 0 where they share one
    # A *view* is a regression with one predictor, as the screen sees a fit: one class against the
    # rest, or else the only predictor. Each has a vector in `slope` and in `curvature`. It holds
    # the rest of the fit fixed, and so may see as little as `held_share` of a term's drop in KL.
    cdef Py_ssize_t views
    cdef double held_share, damping
    cdef double *mu
    cdef double *offset
    cdef double *basis
    cdef double *eta
    cdef double *curvature
    cdef double *weighted  # curvature * basis
    cdef double *slope  # follows `weighted`, so that one product serves both
    cdef double *factor  # the dense unknowns' Hessian, and then its Cholesky factor
    cdef double *block  # scratch space for the products of the basis with as many vectors
    cdef double *whole_gradient  # of the log density, so that steps go along it
    cdef double *gradient  # the dense unknowns' part of `whole_gradient`
    cdef double *partial
    cdef double *step
    cdef double *trial
    cdef double *least
    cdef double *anchor  # the unknowns at which `factor` was computed
    cdef double scale  # the mean of the Hessian's diagonal at `anchor`
    cdef double slack  # the part of the last fit's loss that was predicted, not evaluated
    cdef bint is_rough  # whether an evaluation may leave out the loss

    def __init__(self, Layout layout not None, const double[:, ::1] targets,
                 const double[::1] dispersions, const double[::1] share):
        cdef Py_ssize_t row
        require(targets.shape[1] == layout.width and share.shape[0] == layout.rows,
                "targets or shares that don't match the layout")
        require(targets.shape[0] == dispersions.shape[0], "not one dispersion for each target")
        self.layout, self.likelihood = layout, likelihood_of(layout.likelihood)
        self.targets, self.dispersions = targets, dispersions
        self.rows, self.predictors = layout.rows, layout.predictors
        self.moves, self.extras = layout.move_count, layout.extra_count
        self.target.stride = self.stride = layout.stride
        self.target.n = self.n = self.stride - SPREAD
        self.target.levels, self.target.intervals = layout.levels, layout.intervals
        self.target.mu = self.mu = self.zeros(max(layout.width, max(layout.levels, 1) * self.stride))
        self.target.share = self.padded(&share[0], 1, 1)
        self.target.equal_shares = True
        for row in range(self.rows):
            self.target.equal_shares &= share[row] == share[0]
        self.views, self.held_share, self.damping = 1, 1, DAMPING
        self.prepare()

    def __dealloc__(self):
        cdef void **block
        while self.allocated:
            block, self.allocated = self.allocated, <void **>self.allocated[0]
            PyMem_RawFree(block)

    cdef int prepare(self) except -1:
        """Make the scratch space that a subclass's likelihood needs."""
        return 0

    cdef inline Py_ssize_t dense_on(self, Py_ssize_t size) noexcept nogil:
        return self.layout.unknowns_on(size) - self.moves

    cdef double *zeros(self, Py_ssize_t count) except NULL:
        """Allocate doubles that begin on a cache line, and last as long as the workspace."""
        cdef void **block = <void **>PyMem_RawCalloc(count + 16, sizeof(double))
        if not block:
            raise MemoryError
        block[0], self.allocated = self.allocated, block
        return <double *>((<size_t>block + 64) & ~(<size_t>63))

    cdef float *float_zeros(self, Py_ssize_t count) except NULL:
        return <float *>self.zeros((count + 1) // 2)

    cdef double *padded(self, const double *vectors, Py_ssize_t count,
                        Py_ssize_t capacity) except NULL:
        cdef double *copy = self.zeros(capacity * self.stride)
        cdef Py_ssize_t a
        for a in range(count):
            memcpy(copy + a * self.stride, vectors + a * self.rows, self.rows * sizeof(double))
        return copy

    cdef int hold(self, const double[:, ::1] basis, const double[::1] offset, penalties,
                  Py_ssize_t capacity, Py_ssize_t scored=0) except -1:
        """Take a basis, which may grow to `capacity` vectors and meet `scored` others at a time."""
        cdef Py_ssize_t whole = self.layout.unknowns_on(capacity), dense = self.dense_on(capacity)
        cdef Penalty penalty
        require(basis.shape[0] > 0 and basis.shape[1] == offset.shape[0] == self.rows,
                "a basis or an offset of the wrong length")
        self.offset = self.padded(&offset[0], 1, 1)
        self.basis = self.padded(&basis[0, 0], basis.shape[0], capacity)
        self.eta, self.curvature = self.zeros(self.stride), self.zeros(self.views * self.stride)
        self.weighted = self.zeros((capacity + self.views) * self.stride)
        self.factor = self.zeros(dense * dense)
        self.whole_gradient = self.zeros(whole)
        self.gradient = self.whole_gradient + self.moves
        self.step, self.trial, self.anchor = self.zeros(whole), self.zeros(whole), self.zeros(whole)
        self.partial, self.least = self.zeros(dense), self.zeros(dense)
        self.block = self.zeros(max(capacity, scored) * max(capacity, scored, self.extras))
        self.kept_alive, self.penalties = tuple(penalties), <void **>self.zeros(len(penalties))
        for penalty in self.kept_alive:
            penalty.prepare(self, capacity, scored)
            self.penalties[self.penalty_count] = <void *>penalty
            self.penalty_count += 1
        self.resize(basis.shape[0])
        return 0

    cdef void resize(self, Py_ssize_t size) noexcept nogil:
        """Work on the first `size` basis vectors."""
        self.size, self.slope = size, self.weighted + size * self.stride
        self.unknowns, self.dense = self.layout.unknowns_on(size), self.dense_on(size)

    cdef void aim_at(self, Py_ssize_t index) noexcept nogil:
        """Take up one target. Call this again after the basis changes."""
        cdef Py_ssize_t p
        self.take_target(&self.targets[index, 0])
        self.target.dispersion = self.dispersions[index]
        for p in range(self.penalty_count):
            (<Penalty>self.penalties[p]).aim_at(self, index)

    cdef void take_target(self, const double *target) noexcept nogil:
        """Copy the rows' means, or each level's chances, into padded vectors."""
        cdef Py_ssize_t k
        for k in range(max(self.target.levels, 1)):
            memcpy(self.mu + k * self.stride, target + k * self.rows, self.rows * sizeof(double))

    cdef double evaluate(self, const double *unknowns, bint fisher) noexcept nogil:
        """Return the penalized loss, and leave its gradient and each row's slope and curvature."""
        cdef Py_ssize_t p
        for p in range(self.penalty_count):
            (<Penalty>self.penalties[p]).move_offset(self, unknowns)
        cdef double loss = self.evaluate_rows(unknowns + self.moves, fisher)
        for p in range(self.penalty_count):
            loss += (<Penalty>self.penalties[p]).evaluate(self, unknowns)
        return loss

    cdef double evaluate_rows(self, const double *unknowns, bint fisher) noexcept nogil:
        """Evaluate the likelihood alone, at these dense unknowns."""
        loops.combine(self.n, self.stride, self.basis, self.size, unknowns + self.extras,
                      self.offset, self.eta)
        cdef double loss = self.likelihood.loss(&self.target, self.eta, fisher, self.slope,
                                                self.curvature)
        memset(self.gradient, 0, self.extras * sizeof(double))
        loops.dots(self.n, self.stride, self.basis, self.size, self.slope,
                   self.gradient + self.extras)
        return loss

    # The methods from here to `fill_overlap` are at the last evaluation, and leave out penalties.

    cdef const double *weights_of(self, Py_ssize_t k, Py_ssize_t other) noexcept nogil:
        """Give the rows' curvature between two predictors, with its sign changed if they differ."""
        return self.curvature

    cdef void fill_information(self, const double *vectors, Py_ssize_t count,
                               double *out) noexcept nogil:
        """Write the lower triangle of the information of these vectors' coefficients."""
        loops.gram(self.n, self.stride, vectors, count, self.curvature, out)

    cdef void fill_extras(self) noexcept nogil:
        """Write the extras' corner of the Hessian, `extra_rows` and `extra_factors`."""

    cdef void share_extras(self, const double *vectors, Py_ssize_t count, double *out) noexcept nogil:
        """Write the information between the extras and these vectors, after `fill_extras`."""
        cdef Py_ssize_t k, j
        loops.cross(self.n, self.stride, self.extra_rows, self.extras, vectors, count, out)
        for k in range(self.extras):
            for j in range(count):
                out[k * count + j] *= self.extra_factors[k]

    cdef void fill_hessian(self) noexcept nogil:
        cdef Py_ssize_t a, k, size = self.size, extras = self.extras, width = self.dense
        self.fill_information(self.basis, size, self.block if extras else self.factor)
        if not extras:
            return
        for a in range(size):
            memcpy(self.factor + (extras + a) * width + extras, self.block + a * size,
                   (a + 1) * sizeof(double))
        self.fill_extras()
        self.share_extras(self.basis, size, self.block)
        for k in range(extras):
            for a in range(size):
                self.factor[(extras + a) * width + k] = self.block[k * size + a]

    cdef void fill_overlap(self, const double *vectors, Py_ssize_t count,
                           double *out) noexcept nogil:
        """Write the information between the dense unknowns and these vectors' coefficients.

        A last row holds those coefficients' gradient.
        """
        self.share_extras(vectors, count, out)
        loops.weigh(self.n, self.stride, self.basis, self.size, self.curvature, self.weighted)
        loops.cross(self.n, self.stride, self.weighted, self.size + 1, vectors, count,
                    out + self.extras * count)

    cdef void factorize(self, const double *beta) noexcept nogil:
        """Factor the Hessian at the last evaluation, which was at `beta`."""
        cdef Py_ssize_t p
        self.fill_hessian()
        self.damp(self.dense)
        if self.target.intervals:  # a baseline undoes any change of the intercept, so hold that still
            self.factor[self.extras * (self.dense + 1)] += self.scale
        for p in range(self.penalty_count):
            (<Penalty>self.penalties[p]).adjust_hessian(self)
        loops.cholesky(self.factor, self.dense, self.least)
        memcpy(self.anchor, beta, self.unknowns * sizeof(double))

    cdef void damp(self, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t a
        self.scale = 0
        for a in range(width):
            self.scale += self.factor[a * width + a] / width
        for a in range(width):
            self.factor[a * width + a] += self.damping * self.scale

    cdef double gradient_in(self, Py_ssize_t view, Py_ssize_t a) noexcept nogil:
        """Give one view's gradient for basis vector `a`. All classes' gradients add up to 0."""
        cdef const double *own = self.gradient + self.dense_on(a)
        cdef Py_ssize_t k
        cdef double total = 0
        if view < self.predictors:
            return own[view]
        for k in range(self.predictors):
            total -= own[k]
        return total

    cdef double drift(self, const double *beta) noexcept nogil:
        cdef Py_ssize_t a
        cdef double total = 0
        for a in range(self.unknowns):
            total += (beta[a] - self.anchor[a]) * (beta[a] - self.anchor[a])
        return total

    cdef double newton_step(self) noexcept nogil:
        """Write Newton's step into `step`, and return its squared length."""
        cdef Py_ssize_t p
        cdef double *dense_step = self.step + self.moves
        memcpy(dense_step, self.gradient, self.dense * sizeof(double))
        for p in range(self.penalty_count):
            (<Penalty>self.penalties[p]).adjust_gradient(self, dense_step)
        loops.solve_lower(self.factor, self.dense, dense_step)
        loops.solve_upper(self.factor, self.dense, dense_step)
        for p in range(self.penalty_count):
            (<Penalty>self.penalties[p]).complete_step(self)
        return dot(self.step, self.step, self.unknowns)

    cdef void try_step(self, const double *beta, double fraction) noexcept nogil:
        """Put into `trial` the point that this fraction of the step reaches."""
        cdef Py_ssize_t a
        for a in range(self.unknowns):
            self.trial[a] = beta[a] + fraction * self.step[a]

    cdef bint is_singular(self) noexcept nogil:
        cdef Py_ssize_t a
        for a in range(self.dense):
            if self.factor[a * self.dense + a] == 0:
                return True
        return False

    cdef bint approach(self, double *beta, bint is_borrowed, double tolerance) noexcept nogil:
        """Take Newton's steps without computing the loss, and return False if they stray.

        For grades and classes the loss is most of the work. With `is_borrowed`, the steps begin on
        the previous target's Hessian.
        """
        cdef Py_ssize_t a
        cdef int iteration
        cdef double length = 0, last_length = LONGEST_UNCHECKED, rate = 1
        self.is_rough = True
        for iteration in range(APPROACH_STEPS):
            self.evaluate(beta, False)
            if iteration or is_borrowed:
                length = self.newton_step()
                rate = length / last_length if iteration else 1
            if not rate < FAST_ENOUGH_ROUGHLY and (iteration or not is_borrowed):
                self.factorize(beta)
                rate = length = self.newton_step()  # what a Hessian this far off should give
            if not length < LONGEST_UNCHECKED:
                break
            for a in range(self.unknowns):
                beta[a] += self.step[a]
            if length * rate < tolerance:
                memcpy(self.anchor, beta, self.unknowns * sizeof(double))  # it is known to serve
                break
            last_length = length
        self.is_rough = False
        return length * rate < tolerance and not self.is_singular()

    cdef Status irls(self, double *beta, double *loss, bint factored, double tolerance,
                     int max_iterations) noexcept nogil:
        """Minimize the loss from `beta`. With `factored`, begin on the Hessian in `factor`."""
        cdef Py_ssize_t a, size = self.unknowns
        cdef int iteration, halving
        cdef double length = 0, last_length = INFINITY
        cdef double earlier_loss = INFINITY, gain, reach, fraction, rounding, trial_loss
        cdef double fast_enough = FAST_ENOUGH_BY_PERIODS if self.target.intervals else FAST_ENOUGH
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
            gain = dot(self.step, self.whole_gradient, size) / 2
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
                self.try_step(beta, fraction)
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
    """Measure a vector's length in a way that, unlike the sum of squares, does not overflow."""
    cdef double total = 0
    cdef Py_ssize_t a
    for a in range(count):
        total += fabs(x[a])
    return total
