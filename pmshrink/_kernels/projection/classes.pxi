# Unordered classes, under the softmax. The last class's linear predictor is 0.

# The screen sets each class against the rest. Where just two are confused, that counts the drop in
# KL up to twice.
cdef double AGAINST_THE_REST = 0.4


cdef class Classes(Workspace):
    cdef double *chances  # a vector for each class
    cdef double *pair_weights

    cdef int prepare(self) except -1:
        self.views, self.held_share = self.layout.levels, AGAINST_THE_REST
        self.chances, self.pair_weights = self.zeros(self.views * self.stride), self.zeros(self.stride)
        return 0

    cdef double evaluate_rows(self, const double *unknowns, bint fisher) noexcept nogil:
        cdef Py_ssize_t a, k
        cdef double loss = 0
        for k in range(self.predictors):
            for a in range(self.size):
                self.partial[a] = unknowns[a * self.predictors + k]
            loops.combine(self.n, self.stride, self.basis, self.size, self.partial,
                          self.offset + k * self.offset_stride, self.chances + k * self.stride)
        if self.is_rough:
            loops.softmax_derivatives(&self.target, self.chances, self.slope, self.curvature)
        else:
            loss = loops.softmax_loss(&self.target, self.chances, self.slope, self.curvature)
        loops.cross(self.n, self.stride, self.basis, self.size, self.slope, self.predictors,
                    self.gradient)
        return loss

    cdef const double *weights_of(self, Py_ssize_t k, Py_ssize_t other) noexcept nogil:
        if k == other:
            return self.curvature + k * self.stride
        loops.weigh(self.n, self.stride, self.chances + k * self.stride, 1, self.target.share,
                    self.pair_weights)
        loops.weigh(self.n, self.stride, self.chances + other * self.stride, 1, self.pair_weights,
                    self.pair_weights)
        return self.pair_weights

    cdef void fill_information(self, const double *vectors, Py_ssize_t count,
                               double *out) noexcept nogil:
        cdef Py_ssize_t a, b, k, other, predictors = self.predictors, width = count * predictors
        cdef double entry, sign
        for k in range(predictors):
            for other in range(k + 1):
                loops.gram(self.n, self.stride, vectors, count, self.weights_of(k, other), self.block)
                sign = 1 if k == other else -1
                for a in range(count):
                    for b in range(a + 1):
                        entry = sign * self.block[a * count + b]
                        out[(a * predictors + k) * width + b * predictors + other] = entry
                        out[(a * predictors + other) * width + b * predictors + k] = entry

    cdef void fill_overlap(self, const double *vectors, Py_ssize_t count,
                           double *out) noexcept nogil:
        cdef Py_ssize_t a, j, k, other, predictors = self.predictors, width = count * predictors
        cdef double entry, sign
        for k in range(predictors):
            for other in range(k + 1):
                loops.weigh(self.n, self.stride, self.basis, self.size, self.weights_of(k, other),
                            self.weighted)
                loops.cross(self.n, self.stride, self.weighted, self.size, vectors, count, self.block)
                sign = 1 if k == other else -1
                for a in range(self.size):
                    for j in range(count):
                        entry = sign * self.block[a * count + j]
                        out[(a * predictors + k) * width + j * predictors + other] = entry
                        out[(a * predictors + other) * width + j * predictors + k] = entry
        loops.cross(self.n, self.stride, vectors, count, self.slope, predictors,
                    out + self.dense * width)
