# Many fits to one basis. Single precision brings a batch of them near their optima, and then
# `Workspace.irls` finishes each, so it alone decides what has converged.

cdef Py_ssize_t SMALLEST_BATCH = 3  # fewer targets are quicker one by one
# A rough start that needs more steps than this was a bad one.
cdef int FINISHING_STEPS = 10


@cython.final
cdef class Fitter:
    """A fitter fits many targets to one basis, each from a rough approach where there is one."""

    cdef Workspace work
    cdef Batch batch
    cdef Py_ssize_t lanes
    cdef double *near  # where the rough approach ended
    cdef double *shift  # the move from start to end, averaged over the earlier fits
    cdef double *log_baselines  # where fits of hazards write their baselines, or NULL

    def __init__(self, Workspace work, Py_ssize_t capacity):
        cdef Py_ssize_t lanes = loops.lanes
        self.work, self.lanes = work, lanes
        self.batch.n, self.batch.stride = (work.rows + 7) // 8 * 8, work.stride
        self.batch.derivatives = work.likelihood.derivatives
        self.batch.share = work.float_zeros(work.stride)
        self.batch.offset = work.float_zeros(work.stride)
        self.batch.mu = work.float_zeros(lanes * work.stride)
        self.batch.basis = work.float_zeros(capacity * work.stride)
        self.batch.dispersion = work.float_zeros(lanes)
        self.batch.scale, self.batch.sound = work.float_zeros(lanes), work.float_zeros(lanes)
        self.batch.beta = work.float_zeros(lanes * capacity)
        self.batch.anchor = work.float_zeros(lanes * capacity)
        self.batch.step = work.float_zeros(lanes * 2 * capacity)
        self.batch.factor = work.float_zeros(lanes * capacity * capacity)
        if work.penalty_count == 1 and isinstance(work.kept_alive[0], Ridge):
            self.batch.ridge = &(<Ridge>work.kept_alive[0]).precision[0, 0]
        self.near = work.zeros(work.layout.unknowns_on(capacity))
        self.shift = work.zeros(work.layout.unknowns_on(capacity))
        loops.to_floats(work.n, work.target.share, 1, self.batch.share)
        loops.to_floats(work.n, work.offset, 1, self.batch.offset)

    cdef void fit(self, const Py_ssize_t *which, Py_ssize_t count, double *betas,
                  Py_ssize_t stride, double aim, double tolerance, int max_iterations,
                  double *loss, signed char *status) noexcept nogil:
        """Fit these targets, whose starts in `betas` lie `stride` apart.

        `aim` is the tolerance in single precision.
        """
        cdef Py_ssize_t a, i, lane, size = self.work.unknowns
        cdef bint batched = False
        cdef bint can_batch = (self.batch.derivatives != NULL
                               and (self.work.penalty_count == 0 or self.batch.ridge != NULL))
        cdef bint can_approach = self.work.target.levels > 0 and max_iterations > APPROACH_STEPS
        cdef bint is_near
        cdef double *beta
        self.batch.size = size
        memset(self.shift, 0, size * sizeof(double))
        for a in range(size if can_batch and count >= SMALLEST_BATCH else 0):
            loops.to_floats(self.work.n, self.work.basis + a * self.work.stride, 1,
                            self.batch.basis + a * self.work.stride)
        for i in range(count):
            lane, beta = i % self.lanes, betas + i * stride
            if lane == 0:
                batched = can_batch and count - i >= SMALLEST_BATCH
                if batched:
                    self.load(which + i, count - i, beta, stride)
                    loops.approach(&self.batch, aim, min(APPROACH_STEPS, max_iterations))
            self.work.aim_at(which[i])
            is_near = batched and self.batch.sound[lane] != 0
            if is_near:
                self.unload(lane)
            elif can_approach:
                memcpy(self.near, beta, size * sizeof(double))
                is_near = self.work.approach(self.near, i > 0 and status[i - 1] == CONVERGED,
                                             tolerance)
            if is_near and self.work.irls(self.near, loss + i, True, tolerance,
                                          min(FINISHING_STEPS, max_iterations)) == CONVERGED:
                status[i] = CONVERGED
                for a in range(size):
                    self.shift[a] += (self.near[a] - beta[a] - self.shift[a]) / (i + 1)
                    beta[a] = self.near[a]
            else:
                status[i] = self.work.irls(beta, loss + i, False, tolerance, max_iterations)
            if self.log_baselines:
                write_log_baseline(self.work, self.log_baselines + i * self.work.layout.cells)

    cdef void load(self, const Py_ssize_t *which, Py_ssize_t count, const double *betas,
                   Py_ssize_t stride) noexcept nogil:
        """Put the next targets and their starts into the lanes. Spare lanes repeat the last."""
        cdef Py_ssize_t a, i, lane, at, lanes = self.lanes
        cdef const double *means
        cdef float *mu = self.batch.mu
        for lane in range(lanes):
            at = min(lane, count - 1)
            means = &self.work.targets[which[at], 0]
            for i in range(self.work.rows):
                mu[i * lanes + lane] = <float>means[i]
            self.batch.dispersion[lane] = <float>self.work.dispersions[which[at]]
            for a in range(self.batch.size):
                self.batch.beta[a * lanes + lane] = <float>(betas[at * stride + a] + self.shift[a])

    cdef void unload(self, Py_ssize_t lane) noexcept nogil:
        """Take up one lane's coefficients and Hessian."""
        cdef Py_ssize_t a, b, size = self.batch.size, lanes = self.lanes
        for a in range(size):
            self.near[a] = self.batch.beta[a * lanes + lane]
            self.work.anchor[a] = self.batch.anchor[a * lanes + lane]
            for b in range(a + 1):
                self.work.factor[a * size + b] = self.batch.factor[(a * size + b) * lanes + lane]
        self.work.scale = self.batch.scale[lane]
