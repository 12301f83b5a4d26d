# A ridge on the coefficients: see selection/solvers/ridge.py.


@cython.final
cdef class Ridge(Penalty):
    """Each target's strength times half the squared distance of its effects from its centres.

    `centres` is targets x classes (or 1) x axes. Their own squared length is left out, as no fit
    changes it. The effects are the coefficients times `loadings`, which is basis vectors x axes.
    A search gives none: its columns are the axes, and it reports each vector that it makes of them.
    """

    cdef const double[::1] strengths
    cdef const double[:, :, ::1] centres
    cdef double[:, ::1] loadings
    cdef Py_ssize_t[::1] axes  # the axis of each column of `loadings`
    cdef double[:, ::1] products  # loadings x loadings'
    # The current target's strength, and the gradient where all coefficients are 0.
    cdef Py_ssize_t target
    cdef double strength
    cdef double *pulls
    cdef double *sums  # scratch space for each predictor

    def __init__(self, strengths, centres, loadings=None):
        self.strengths, self.centres, self.loadings = strengths, centres, loadings

    cdef int prepare(self, Workspace work, Py_ssize_t capacity, Py_ssize_t scored) except -1:
        Penalty.prepare(self, work, capacity, scored)
        require(len(self.strengths) == len(self.centres) == len(work.targets)
                and self.centres.shape[1] == work.views, "a ridge of the wrong shape")
        if scored:
            self.loadings, self.axes = np.zeros((capacity, capacity)), np.zeros(capacity, np.intp)
        else:
            require(self.loadings is not None and self.loadings.shape[0] == capacity
                    and self.loadings.shape[1] == self.centres.shape[2], "loadings of the wrong shape")
            self.axes = np.arange(self.centres.shape[2], dtype=np.intp)
        self.products = np.inner(self.loadings, self.loadings)
        self.pulls, self.sums = work.zeros(capacity * self.predictors), work.zeros(self.predictors)
        return 0

    cdef void aim_at(self, Workspace work, Py_ssize_t target) noexcept nogil:
        cdef Py_ssize_t a, k, s
        cdef double pull
        self.target, self.strength = target, self.strengths[target]
        memset(self.pulls, 0, work.size * self.predictors * sizeof(double))
        for k in range(self.predictors):
            for s in range(self.axes.shape[0] if self.centres.shape[2] else 0):
                pull = self.strength * self.centres[target, k, self.axes[s]]
                for a in range(work.size):
                    self.pulls[a * self.predictors + k] += pull * self.loadings[a, s]

    cdef double evaluate(self, Workspace work, const double *unknowns) noexcept nogil:
        cdef Py_ssize_t a, k, at, predictors = self.predictors
        cdef const double *coefficients = unknowns + work.layout.unknowns_on(0)
        cdef double back, mean, total = 0
        for a in range(work.size):
            mean = 0
            for k in range(predictors):
                back = 0
                for at in range(work.size):
                    back += self.products[a, at] * coefficients[at * predictors + k]
                self.sums[k] = back
                mean += self.in_mean * back
            for k in range(predictors):
                at, back = a * predictors + k, self.strength * (self.sums[k] - mean)
                work.gradient[work.extras + at] += self.pulls[at] - back
                total += coefficients[at] * (back / 2 - self.pulls[at])
        return total

    cdef void adjust_hessian(self, Workspace work) noexcept nogil:
        self.add_curvature(work.size, self.predictors,
                           work.factor + work.extras * (work.dense + 1), work.dense)

    cdef void adjust_overlap(self, Workspace work, const double *vectors, const Py_ssize_t *columns,
                             Py_ssize_t count, double *overlap) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef double *gradient = overlap + work.dense * count * self.predictors
        for j in range(count):
            for k in range(self.predictors):
                gradient[j * self.predictors + k] += (
                    self.strength * self.centres[self.target, k, columns[j]])

    cdef void adjust_information(self, Py_ssize_t first, Py_ssize_t count,
                                 double *information) noexcept nogil:
        cdef Py_ssize_t j, width = count * self.predictors
        for j in range(count):
            self.add_block(1, self.predictors, information + j * self.predictors * (width + 1), width)

    cdef void add_curvature(self, Py_ssize_t size, Py_ssize_t predictors, double *hessian,
                            Py_ssize_t width) noexcept nogil:
        """Add to the lower triangle for `size` vectors, in a matrix whose rows are `width` long."""
        cdef Py_ssize_t a, b
        for a in range(size):
            for b in range(a + 1):
                self.add_block(self.products[a, b], predictors,
                               hessian + (a * width + b) * predictors, width)

    cdef inline void add_block(self, double product, Py_ssize_t predictors, double *corner,
                               Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t k, other
        for k in range(predictors):
            for other in range(predictors):
                corner[k * width + other] += self.strength * product * self.coupling(k, other)

    cdef void add_vector(self, Py_ssize_t a, Py_ssize_t axis, const double *parts,
                         double factor) noexcept nogil:
        """Record basis vector `a` as `factor` times an axis plus `parts` of the earlier vectors."""
        cdef Py_ssize_t b, s
        cdef double *own = &self.loadings[a, 0]
        memset(own, 0, a * sizeof(double))
        self.axes[a], own[a] = axis, factor
        for b in range(a):
            for s in range(b + 1):
                own[s] += factor * parts[b] * self.loadings[b, s]
        for b in range(a + 1):
            self.products[a, b] = self.products[b, a] = dot(own, &self.loadings[b, 0], b + 1)
