# A ridge on the coefficients: see selection/ridges.py.


@cython.final
cdef class Ridge(Penalty):
    """A ridge adds c' P c / 2 for each predictor's coefficients c, where P is `precision`."""

    cdef const double[:, ::1] precision
    cdef Py_ssize_t stride
    cdef double *rows  # the rows of P, padded for the loops
    cdef double *zeros
    cdef double *pull  # P c, for one predictor

    def __init__(self, precision):
        self.precision, self.stride = precision, stride_for(len(precision))

    cdef int prepare(self, Workspace work, Py_ssize_t capacity, Py_ssize_t scored) except -1:
        cdef Py_ssize_t a
        Penalty.prepare(self, work, capacity, scored)
        require(self.precision.shape[0] == self.precision.shape[1] == capacity,
                "a ridge of the wrong shape")
        self.rows = work.zeros(capacity * self.stride)
        self.zeros, self.pull = work.zeros(self.stride), work.zeros(self.stride)
        for a in range(capacity):
            memcpy(self.rows + a * self.stride, &self.precision[a, 0], capacity * sizeof(double))
        return 0

    cdef double evaluate(self, Workspace work, const double *unknowns) noexcept nogil:
        cdef Py_ssize_t a, k, other, predictors = self.predictors
        cdef const double *coefficients = unknowns + work.layout.unknowns_on(0)
        cdef double total = 0
        for k in range(predictors):
            for a in range(work.size):
                work.partial[a] = 0
                for other in range(predictors):
                    work.partial[a] += self.coupling(k, other) * coefficients[a * predictors + other]
            loops.combine(self.stride - SPREAD, self.stride, self.rows, work.size, work.partial,
                          self.zeros, self.pull)
            for a in range(work.size):
                work.gradient[work.extras + a * predictors + k] -= self.pull[a]
                total += coefficients[a * predictors + k] * self.pull[a] / 2
        return total

    cdef void adjust_hessian(self, Workspace work) noexcept nogil:
        cdef Py_ssize_t a, b, k, other, predictors = self.predictors
        cdef double *row
        cdef double coupling
        for a in range(work.size):
            for k in range(predictors):
                row = work.factor + (work.dense_on(a) + k) * work.dense + work.extras
                for other in range(predictors):
                    coupling = self.coupling(k, other)
                    for b in range(a + 1):
                        row[b * predictors + other] += coupling * self.rows[a * self.stride + b]
