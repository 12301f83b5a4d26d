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

    A fit's *unknowns* begin with those of any `groups`. The other `width` are its `extras`, and then
    each basis vector's coefficient for each of the linear `predictors`. This class has one predictor
    and no extras; a subclass may differ.
    """

    cdef list owned
    cdef Likelihood likelihood
    cdef Target target
    cdef const double[:, ::1] means
    cdef const double[::1] dispersions
    cdef Py_ssize_t rows, n, stride, size, chunk
    cdef Py_ssize_t lead, extras, predictors, width, unknowns
    cdef Py_ssize_t means_width  # how much of a target is the family's
    # An extra shares this information with each row's linear predictor: its vector times its factor.
    cdef double *extra_rows
    cdef double *extra_factors
    cdef GroupPattern pattern
    cdef Groups groups  # None without group effects
    cdef Py_ssize_t offset_stride  # between the predictors' offsets, which then hold those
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
    cdef double *whole_gradient
    cdef double *gradient  # its part after the groups'
    cdef double *partial
    cdef double *step
    cdef double *trial
    cdef double *least
    cdef double *anchor  # the coefficients at which `factor` was computed
    cdef double slack  # the part of the last fit's loss that was predicted, not evaluated
    cdef double scale  # the mean of the Hessian's diagonal there
    cdef bint is_rough  # whether an evaluation may leave out the loss
    cdef Penalty penalty  # None but in a search for new rows
    cdef bint has_baseline

    def __init__(self, str case, const double[:, ::1] means, const double[::1] dispersions,
                 const double[::1] share, GroupPattern pattern=None):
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
        self.pattern, self.lead = pattern, 0 if pattern is None else pattern.nodes
        self.means_width = means.shape[1] - (0 if pattern is None else pattern.nodes + pattern.terms)
        cdef Py_ssize_t width = self.shape_target()
        require(self.means_width == width, "means and shares of unequal lengths")
        self.target.mu = self.mu = self.zeros(max(width, max(self.target.levels, 1) * self.stride))
        self.target.share = self.padded(&share[0], 1, 1)
        self.target.equal_shares = True
        for row in range(self.rows):
            self.target.equal_shares &= share[row] == share[0]

    cdef Py_ssize_t shape_target(self) except -1:
        """Prepare for the case's targets, and return how many numbers one holds."""
        return self.rows

    cdef inline Py_ssize_t unknowns_on(self, Py_ssize_t size) noexcept nogil:
        return self.lead + self.extras + size * self.predictors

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
        cdef Py_ssize_t whole = self.unknowns_on(capacity), most = whole - self.lead
        require(basis.shape[0] > 0 and basis.shape[1] == offset.shape[0] == self.rows,
                "a basis or an offset of the wrong length")
        self.offset = self.padded(&offset[0], 1, 1)
        self.basis = self.padded(&basis[0, 0], basis.shape[0], capacity)
        self.eta = self.zeros((1 + capacity + 2 * self.views) * self.stride + most * (most + 2) + 4 * whole)
        self.curvature = self.eta + self.stride
        self.weighted = self.curvature + self.views * self.stride
        self.factor = self.weighted + (capacity + self.views) * self.stride
        self.whole_gradient = self.factor + most * most
        self.gradient = self.whole_gradient + self.lead
        self.partial = self.whole_gradient + whole
        self.step = self.partial + most
        self.trial = self.step + whole
        self.least = self.trial + whole
        self.anchor = self.least + most
        self.block = self.zeros(max(capacity, scored) * max(capacity, scored, self.extras))
        if self.pattern is not None:
            self.groups = Groups(self.pattern, self, most, scored)
        self.resize(basis.shape[0])
        return 0

    cdef void resize(self, Py_ssize_t size) noexcept nogil:
        """Work on the first so many basis vectors."""
        # Equal chunks of rows, each of which stays in the first-level cache while it is evaluated.
        cdef Py_ssize_t chunks = 1 + self.n // max(CACHED_CELLS // (size + 5), 128)
        if self.has_baseline:  # the baseline depends on all rows
            chunks = 1
        self.chunk = (self.n // ROW_MULTIPLE + chunks - 1) // chunks * ROW_MULTIPLE
        self.size, self.slope = size, self.weighted + size * self.stride
        self.unknowns = self.unknowns_on(size)
        self.width = self.unknowns - self.lead

    cdef void aim_at(self, Py_ssize_t index) noexcept nogil:
        self.take_means(&self.means[index, 0])
        self.target.dispersion = self.dispersions[index]
        if self.penalty is not None:
            self.penalty.aim_at(index)
        if self.groups is not None:
            self.groups.aim_at(&self.means[index, self.means_width])

    cdef void take_means(self, const double *means) noexcept nogil:
        memcpy(self.mu, means, self.rows * sizeof(double))

    cdef double evaluate(self, const double *unknowns, bint fisher) noexcept nogil:
        """The loss; leaves the gradient, and each row's slope and curvature."""
        if self.groups is not None:
            self.groups.fill_offset(self, unknowns)
        cdef double loss = self.evaluate_rows(unknowns + self.lead, fisher)
        if self.groups is not None:
            loss += self.groups.evaluate(self, unknowns, self.whole_gradient)
        if self.penalty is not None:
            loss += self.penalty.evaluate(self.size, unknowns + self.lead + self.extras,
                                          self.gradient + self.extras)
        return loss

    cdef double evaluate_rows(self, const double *unknowns, bint fisher) noexcept nogil:
        cdef Py_ssize_t a, first = 0
        cdef double loss = 0
        cdef Target *part = &self.target
        cdef double *mu = part.mu
        cdef const double *share = part.share
        memset(self.gradient, 0, self.width * sizeof(double))
        while first < self.n:
            part.n = min(self.chunk, self.n - first)
            part.mu, part.share = mu + first, share + first
            loops.combine(part.n, self.stride, self.basis + first, self.size,
                          unknowns + self.extras, self.offset + first, self.eta)
            loss += self.likelihood.loss(part, self.eta, fisher, self.slope + first,
                                         self.curvature + first)
            loops.dots(part.n, self.stride, self.basis + first, self.size, self.slope + first,
                       self.partial)
            for a in range(self.size):
                self.gradient[self.extras + a] += self.partial[a]
            first += part.n
        part.n, part.mu, part.share = self.n, mu, share
        return loss

    # The next six are at the last evaluation, and leave out any penalty and groups.

    cdef const double *weights_of(self, Py_ssize_t k, Py_ssize_t other) noexcept nogil:
        """The rows' curvature between two predictors; with its sign changed, unless they are one."""
        return self.curvature

    cdef void fill_information(self, const double *vectors, Py_ssize_t count,
                               double *out) noexcept nogil:
        """The lower triangle for the coefficients of these vectors."""
        loops.gram(self.n, self.stride, vectors, count, self.curvature, out)

    cdef void fill_extras(self) noexcept nogil:
        """Their corner of the Hessian, their `extra_rows` and their `extra_factors`."""

    cdef void share_extras(self, const double *vectors, Py_ssize_t count, double *out) noexcept nogil:
        """Extras x vectors: their shared information. `fill_extras` comes first."""
        cdef Py_ssize_t k, j
        loops.cross(self.n, self.stride, self.extra_rows, self.extras, vectors, count, out)
        for k in range(self.extras):
            for j in range(count):
                out[k * count + j] *= self.extra_factors[k]

    cdef void fill_hessian(self) noexcept nogil:
        cdef Py_ssize_t a, k, size = self.size, extras = self.extras, width = self.width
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
        """`width` x these vectors' coefficients: their shared information. Then the gradient."""
        self.share_extras(vectors, count, out)
        loops.weigh(self.n, self.stride, self.basis, self.size, self.curvature, self.weighted)
        loops.cross(self.n, self.stride, self.weighted, self.size + 1, vectors, count,
                    out + self.extras * count)

    cdef void factorize(self, const double *beta) noexcept nogil:
        """Factor the Hessian at the last evaluation, which was at `beta`."""
        cdef Py_ssize_t width = self.width
        cdef double *corner = self.factor + self.extras * (width + 1)
        self.fill_hessian()
        if self.penalty is not None:
            self.penalty.add_curvature(self.size, self.predictors, corner, width)
        self.damp(width)
        if self.has_baseline:  # it undoes any change of the intercept, so this holds that still
            corner[0] += self.scale
        if self.groups is not None:
            self.groups.eliminate(self)
        loops.cholesky(self.factor, width, self.least)
        memcpy(self.anchor, beta, self.unknowns * sizeof(double))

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
        cdef const double *own = self.whole_gradient + self.unknowns_on(a)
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
        cdef double *own = self.step + self.lead
        memcpy(own, self.gradient, self.width * sizeof(double))
        if self.groups is not None:
            self.groups.reduce_gradient(self.width, own)
        loops.solve_lower(self.factor, self.width, own)
        loops.solve_upper(self.factor, self.width, own)
        if self.groups is not None:
            self.groups.follow_step(self.width, own, self.step)
        return dot(self.step, self.step, self.unknowns)

    cdef void try_step(self, const double *beta, double fraction) noexcept nogil:
        """Put into `trial` the point that this fraction of the step reaches."""
        cdef Py_ssize_t a
        for a in range(self.unknowns):
            self.trial[a] = beta[a] + fraction * self.step[a]

    cdef bint is_singular(self) noexcept nogil:
        cdef Py_ssize_t a
        for a in range(self.width):
            if self.factor[a * self.width + a] == 0:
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
        cdef double fast_enough = FAST_ENOUGH_BY_PERIODS if self.has_baseline else FAST_ENOUGH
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
    """A length that, unlike the sum of squares, does not overflow."""
    cdef double total = 0
    cdef Py_ssize_t a
    for a in range(count):
        total += fabs(x[a])
    return total
