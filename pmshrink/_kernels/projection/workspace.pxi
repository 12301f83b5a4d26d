# One fit at a time, by Newton's method.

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
cdef double FAST_ENOUGH_ROUGHLY = 3e-3  # as `approach` has cheaper steps
cdef double FAST_ENOUGH_BY_PERIODS = 1e-2  # as even a new one is then a little off
# ...and eta has moved less than this since, in mean square.
cdef double MAX_DRIFT = 0.05
cdef int APPROACH_STEPS = 10
cdef double LONGEST_UNCHECKED = 4  # a squared step
cdef double HELD_SHARE = 0.5  # with a baseline hazard or cutpoints held


cdef class Workspace:
    """Padded copies of one call's inputs, and its scratch space. Least squares has no `case`.

    A fit's *unknowns* are its `extras`, and then each basis vector's coefficient for each of the
    linear `predictors`. This class has one predictor and no extras; a subclass may differ.
    """

    cdef list owned
    cdef Likelihood likelihood
    cdef Target target
    cdef const double[:, ::1] means
    cdef const double[::1] dispersions
    cdef Py_ssize_t rows, n, stride, size, chunk
    cdef Py_ssize_t extras, predictors, unknowns
    # The screen's regressions of one predictor each, with a vector in `slope` and in `curvature`.
    # They hold the rest of a fit fixed, and so may see as little as this share of a term's drop.
    cdef Py_ssize_t views
    cdef double held_share
    cdef double *mu
    cdef double *offset
    cdef double *basis
    cdef double *eta
    cdef double *curvature
    cdef double *weighted  # curvature * basis, and after it...
    cdef double *slope  # ...the slope, so that one product serves both
    cdef double *factor
    cdef double *block  # scratch space for the products of the basis with as many vectors
    cdef double *gradient
    cdef double *partial
    cdef double *step
    cdef double *trial
    cdef double *least
    cdef double *anchor  # the coefficients at which `factor` was computed
    cdef double slack  # the part of the last fit's loss that was predicted, not evaluated
    cdef double scale  # the mean of the Hessian's diagonal there
    cdef bint is_rough  # whether an evaluation may leave out the loss
    cdef Penalty penalty  # None but in a search for new rows
    cdef Py_ssize_t periods  # 0 without a baseline hazard
    cdef double *absorbed_basis  # basis vectors x periods: their products with `target.absorbed`

    def __init__(self, str case, const double[:, ::1] means, const double[::1] dispersions,
                 const double[::1] share):
        cdef Py_ssize_t row
        require(len(share) > 0, "no rows")
        require(means.shape[0] == dispersions.shape[0], "not one dispersion for each target")
        self.owned = []
        if case is not None:
            self.likelihood = likelihood_of(case)
        self.means, self.dispersions = means, dispersions
        self.rows = share.shape[0]
        self.target.stride = self.stride = stride_for(self.rows)
        self.target.n = self.n = self.stride - 8
        self.predictors, self.views, self.held_share = 1, 1, 1
        cdef Py_ssize_t width = shape_hazards(self) if case == "hazards" else self.shape_target()
        require(means.shape[1] == width, "means and shares of unequal lengths")
        self.target.mu = self.mu = self.zeros(max(width, max(self.target.levels, 1) * self.stride))
        self.target.share = self.padded(&share[0], 1, 1)
        self.target.equal_shares = True
        for row in range(self.rows):
            self.target.equal_shares &= share[row] == share[0]

    cdef Py_ssize_t shape_target(self) except -1:
        """Prepare for the case's targets, and return how many numbers one holds."""
        return self.rows

    cdef inline Py_ssize_t unknowns_on(self, Py_ssize_t size) noexcept nogil:
        return self.extras + size * self.predictors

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
                  Py_ssize_t capacity, Py_ssize_t scored=0) except -1:
        """Take a basis, which may grow to `capacity` vectors and meet `scored` others at a time."""
        cdef Py_ssize_t most = self.unknowns_on(capacity)
        require(basis.shape[0] > 0 and basis.shape[1] == offset.shape[0] == self.rows,
                "a basis or an offset of the wrong length")
        self.offset = self.padded(&offset[0], 1, 1)
        self.basis = self.padded(&basis[0, 0], basis.shape[0], capacity)
        self.eta = self.zeros((1 + capacity + 2 * self.views) * self.stride + most * (most + 6))
        self.curvature = self.eta + self.stride
        self.weighted = self.curvature + self.views * self.stride
        self.factor = self.weighted + (capacity + self.views) * self.stride
        self.gradient = self.factor + most * most
        self.partial = self.gradient + most
        self.step = self.partial + most
        self.trial = self.step + most
        self.least = self.trial + most
        self.anchor = self.least + most
        self.block = self.zeros(max(capacity, scored) * max(capacity, scored, self.extras))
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
        self.unknowns = self.unknowns_on(size)

    cdef void aim_at(self, Py_ssize_t index) noexcept nogil:
        self.take_means(&self.means[index, 0])
        self.target.dispersion = self.dispersions[index]
        if self.penalty is not None:
            self.penalty.aim_at(index)

    cdef void take_means(self, const double *means) noexcept nogil:
        if self.periods:
            aim_at_hazards(self, means)
        else:
            memcpy(self.mu, means, self.rows * sizeof(double))

    cdef double evaluate(self, const double *unknowns, bint fisher) noexcept nogil:
        """The loss; leaves the gradient, and each row's slope and curvature."""
        cdef double loss = self.evaluate_rows(unknowns, fisher)
        if self.penalty is not None:
            loss += self.penalty.evaluate(self.size, unknowns + self.extras,
                                          self.gradient + self.extras)
        return loss

    cdef double evaluate_rows(self, const double *unknowns, bint fisher) noexcept nogil:
        cdef Py_ssize_t a, first = 0
        cdef double loss = 0
        cdef Target *part = &self.target
        cdef double *mu = part.mu
        cdef const double *share = part.share
        memset(self.gradient, 0, self.size * sizeof(double))
        while first < self.n:
            part.n = min(self.chunk, self.n - first)
            part.mu, part.share = mu + first, share + first
            loops.combine(part.n, self.stride, self.basis + first, self.size, unknowns,
                          self.offset + first, self.eta)
            loss += self.likelihood.loss(part, self.eta, fisher, self.slope + first,
                                         self.curvature + first)
            loops.dots(part.n, self.stride, self.basis + first, self.size, self.slope + first,
                       self.partial)
            for a in range(self.size):
                self.gradient[a] += self.partial[a]
            first += part.n
        part.n, part.mu, part.share = self.n, mu, share
        return loss

    # The next three are at the last evaluation, and leave out any penalty and baseline hazard.

    cdef void fill_information(self, const double *vectors, Py_ssize_t count,
                               double *out) noexcept nogil:
        """The lower triangle for the coefficients of these vectors."""
        loops.gram(self.n, self.stride, vectors, count, self.curvature, out)

    cdef void fill_hessian(self) noexcept nogil:
        self.fill_information(self.basis, self.size, self.factor)

    cdef void fill_overlap(self, const double *vectors, Py_ssize_t count,
                           double *out) noexcept nogil:
        """Unknowns x these vectors' coefficients: their shared information. Then the gradient."""
        loops.weigh(self.n, self.stride, self.basis, self.size, self.curvature, self.weighted)
        loops.cross(self.n, self.stride, self.weighted, self.size + 1, vectors, count, out)

    cdef void factorize(self, const double *beta) noexcept nogil:
        """Factor the Hessian at the last evaluation, which was at `beta`."""
        cdef Py_ssize_t width = self.unknowns
        self.fill_hessian()
        if self.penalty is not None:
            self.penalty.add_curvature(self.size, self.predictors,
                                       self.factor + self.extras * (width + 1), width)
        self.damp(width)
        if self.periods:
            absorb_baseline(self)
        loops.cholesky(self.factor, width, self.least)
        memcpy(self.anchor, beta, width * sizeof(double))

    cdef void factorize_view(self, const double *weights) noexcept nogil:
        """Likewise for one linear predictor with this curvature, and nothing else."""
        loops.gram(self.n, self.stride, self.basis, self.size, weights, self.factor)
        if self.penalty is not None:
            self.penalty.add_curvature(self.size, 1, self.factor, self.size)
        self.damp(self.size)
        loops.cholesky(self.factor, self.size, self.least)

    cdef void damp(self, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t a
        self.scale = 0
        for a in range(width):
            self.scale += self.factor[a * width + a] / width
        for a in range(width):
            self.factor[a * width + a] += DAMPING * self.scale

    cdef double gradient_in(self, Py_ssize_t view, Py_ssize_t a) noexcept nogil:
        """For one basis vector. Over all classes, the gradients add up to 0."""
        cdef const double *own = self.gradient + self.unknowns_on(a)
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
        """Leaves the step; returns its squared length."""
        memcpy(self.step, self.gradient, self.unknowns * sizeof(double))
        loops.solve_lower(self.factor, self.unknowns, self.step)
        loops.solve_upper(self.factor, self.unknowns, self.step)
        return dot(self.step, self.step, self.unknowns)

    cdef bint is_singular(self) noexcept nogil:
        cdef Py_ssize_t a
        for a in range(self.unknowns):
            if self.factor[a * self.unknowns + a] == 0:
                return True
        return False

    cdef bint approach(self, double *beta, bint is_borrowed, double tolerance) noexcept nogil:
        """Newton's steps without the loss, which is most of the work for levels. False if they stray.

        They may begin on the Hessian of another target.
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
        """Newton's method. With `factored`, it may begin on the Hessian in `factor`."""
        cdef Py_ssize_t a, size = self.unknowns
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
