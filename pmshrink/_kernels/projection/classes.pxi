# Unordered classes, under the softmax. The last class's linear predictor is 0.

# The screen sets each class against the rest. Where just two are confused, that counts the drop in
# KL up to twice.
cdef double AGAINST_THE_REST = 0.4


cdef class Classes(Workspace):
    cdef double *chances  # a vector for each class
    cdef double *pair_weights

    cdef Py_ssize_t shape_target(self) except -1:
        self.views, self.held_share = levels_in(self), AGAINST_THE_REST
        self.predictors = self.views - 1
        self.chances = self.zeros((self.views + 1) * self.stride)
        self.pair_weights = self.chances + self.views * self.stride
        return self.views * self.rows

    cdef void take_means(self, const double *means) noexcept nogil:
        take_levels(self, means)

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
        cdef Py_ssize_t a, b, k, other, each = self.predictors, width = count * each
        cdef double entry, sign
        for k in range(each):
            for other in range(k + 1):
                loops.gram(self.n, self.stride, vectors, count, self.weights_of(k, other), self.block)
                sign = 1 if k == other else -1
                for a in range(count):
                    for b in range(a + 1):
                        entry = sign * self.block[a * count + b]
                        out[(a * each + k) * width + b * each + other] = entry
                        out[(a * each + other) * width + b * each + k] = entry

    cdef void fill_overlap(self, const double *vectors, Py_ssize_t count,
                           double *out) noexcept nogil:
        cdef Py_ssize_t a, j, k, other, each = self.predictors, width = count * each
        cdef double entry, sign
        for k in range(each):
            for other in range(k + 1):
                loops.weigh(self.n, self.stride, self.basis, self.size, self.weights_of(k, other),
                            self.weighted)
                loops.cross(self.n, self.stride, self.weighted, self.size, vectors, count, self.block)
                sign = 1 if k == other else -1
                for a in range(self.size):
                    for j in range(count):
                        entry = sign * self.block[a * count + j]
                        out[(a * each + k) * width + j * each + other] = entry
                        out[(a * each + other) * width + j * each + k] = entry
        loops.cross(self.n, self.stride, vectors, count, self.slope, each,
                    out + self.width * width)
