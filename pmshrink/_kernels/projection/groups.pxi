# Group effects, which a fit may move from its target's own under a quadratic penalty.
#
# A group term has *columns*, such as the intercept's column of ones, and each of its levels has an
# *effect* on each column. A *node* is an effect on one linear predictor. The nodes' block of the
# Hessian is sparse, so it is eliminated first.

# Conjugate gradients end when the squared residual has fallen by this factor.
cdef double SOLVED = 1e-16
cdef int MOST_CONJUGATE_STEPS = 500


@cython.final
cdef class GroupPattern:
    """The rows' effects, and the entries of their Hessian. selection/groups.py builds it.

    Effects are numbered by term, then by level, then by column. A *cell* is a pair of effects that
    share a row, or an effect with itself.
    """

    cdef const int[:, ::1] effects  # columns x rows
    cdef const double[:, ::1] values  # columns x rows
    cdef const int[:, ::1] cells  # pairs of columns, as in a lower triangle, x rows
    cdef const int[::1] first_effects, first_columns  # of each term, and then the totals
    cdef const int[::1] column_of  # for each effect
    cdef const int[::1] precision_of  # for each cell, its place in a matrix of columns x columns
    # Predictors x predictors x cells: an entry's place among the diagonal, the rest of the lower
    # triangle (in compressed rows, by `starts` and `indices`) and one spare.
    cdef const int[:, :, ::1] places
    cdef const int[::1] starts, indices
    cdef bint is_exact  # whether the Cholesky factor has no other entries
    cdef Py_ssize_t columns, nodes, entries

    def __init__(self, values, is_exact, *, effects, cells, first_effects, first_columns, column_of,
                 precision_of, places, starts, indices):
        self.effects, self.values, self.cells, self.is_exact = effects, values, cells, is_exact
        self.first_effects, self.first_columns = first_effects, first_columns
        self.column_of, self.precision_of = column_of, precision_of
        self.places, self.starts, self.indices = places, starts, indices
        self.columns, self.nodes = len(effects), len(starts) - 1
        self.entries = self.nodes + len(indices)
        require(self.nodes == len(column_of) * len(places) and starts[self.nodes] == len(indices)
                and values.shape == effects.shape and len(precision_of) == places.shape[2]
                and cells.shape == (self.columns * (self.columns + 1) // 2, effects.shape[1])
                and all_below(effects, len(column_of)) and all_below(column_of, self.columns)
                and all_below(cells, len(precision_of)) and all_below(precision_of, len(values) ** 2)
                and all_below(places, self.entries + 1) and all_below(indices, self.nodes),
                "groups out of order")


@cython.final
cdef class GroupPenalty(Penalty):
    """Moving a level's effects by d from the target's own costs d' P d / 2.

    `effects` is targets x nodes. `precisions` is targets x columns x columns, with a block P for
    each term, and `variances` is the diagonal of its inverse. The unknowns are the moves over
    `unit`, so that they count in mean square as the coefficients do.
    """

    cdef GroupPattern pattern
    cdef const double[:, ::1] effects, variances
    cdef const double[:, :, ::1] precisions
    cdef Py_ssize_t target, n, stride  # `n` is the padded number of nodes
    cdef double unit
    cdef double *given_offset
    cdef double *matrix  # the nodes' Hessian
    cdef double *factor  # L D L', with the reciprocals of D
    cdef double *sums  # by cell
    cdef double *gradient
    cdef double *alone  # Newton's step with the dense unknowns held
    cdef double *scratch  # five vectors
    # For each dense unknown, and for each of the candidates' coefficients: the information that it
    # shares with the nodes, and the inverse of `matrix` times that.
    cdef double *shared
    cdef double *solved
    cdef double *shared_by_block
    cdef double *solved_for_block
    cdef double *products

    def __init__(self, GroupPattern pattern not None, effects, precisions, variances):
        require(effects.shape[1] == pattern.nodes
                and variances.shape == (len(effects), pattern.columns)
                and precisions.shape == (*variances.shape, pattern.columns),
                "group effects of the wrong shape")
        self.pattern, self.effects = pattern, effects
        self.precisions, self.variances = precisions, variances
        self.unit, self.stride = sqrt(len(pattern.column_of)), stride_for(pattern.nodes)
        self.n = self.stride - SPREAD

    cdef int prepare(self, Workspace work, Py_ssize_t capacity, Py_ssize_t scored) except -1:
        cdef GroupPattern pattern = self.pattern
        cdef Py_ssize_t dense = work.dense_on(capacity)
        Penalty.prepare(self, work, capacity, scored)
        require(pattern.cells.shape[1] == work.rows and pattern.places.shape[0] == work.predictors
                and pattern.nodes == work.moves and len(self.effects) == len(work.targets),
                "groups that don't match the layout")
        scored *= self.predictors
        self.gradient, self.alone = work.zeros(self.stride), work.zeros(self.stride)
        self.scratch = work.zeros(5 * self.stride)
        self.shared, self.solved = work.zeros(dense * self.stride), work.zeros(dense * self.stride)
        self.shared_by_block = work.zeros(scored * self.stride)
        self.solved_for_block = work.zeros(scored * self.stride)
        self.matrix = work.zeros(pattern.entries + 1)
        self.factor = work.zeros(max(pattern.entries, self.stride))
        self.sums = work.zeros(pattern.places.shape[2])
        self.products = work.zeros(max(dense, scored) ** 2)
        self.given_offset, work.offset = work.offset, work.zeros(self.predictors * work.stride)
        work.offset_stride = work.stride
        return 0

    cdef void aim_at(self, Workspace work, Py_ssize_t target) noexcept nogil:
        self.target = target

    cdef void move_offset(self, Workspace work, const double *unknowns) noexcept nogil:
        cdef Py_ssize_t i, k, column, predictors = self.predictors
        cdef const int *effect
        cdef const double *values
        cdef const double *own = &self.effects[self.target, 0]
        cdef double *moved = self.scratch
        cdef double *out
        for i in range(self.pattern.nodes):
            moved[i] = own[i] + self.unit * unknowns[i]
        for k in range(predictors):
            out = work.offset + k * work.stride
            memcpy(out, self.given_offset, work.rows * sizeof(double))
            for column in range(self.pattern.columns):
                effect, values = &self.pattern.effects[column, 0], &self.pattern.values[column, 0]
                for i in range(work.rows):
                    out[i] += values[i] * moved[effect[i] * predictors + k]

    cdef void add_by_effect(self, Py_ssize_t column, const double *left, const double *right,
                            double times, double *out) noexcept nogil:
        """Add each row's product to its effect on one column. `out` is a predictor's first node."""
        cdef Py_ssize_t i, predictors = self.predictors
        cdef const int *effect = &self.pattern.effects[column, 0]
        for i in range(self.pattern.effects.shape[1]):
            out[effect[i] * predictors] += times * left[i] * right[i]

    cdef double evaluate(self, Workspace work, const double *unknowns) noexcept nogil:
        cdef Py_ssize_t term, column, k, at
        memset(self.gradient, 0, self.n * sizeof(double))
        for term in range(self.pattern.first_columns.shape[0] - 1):
            self.pull_back(term, unknowns)
        cdef double penalty = -self.unit * dot(self.gradient, unknowns, work.moves) / 2
        for column in range(self.pattern.columns):
            for k in range(self.predictors):
                self.add_by_effect(column, &self.pattern.values[column, 0],
                                   work.slope + k * work.stride, 1, self.gradient + k)
        for at in range(work.moves):
            work.whole_gradient[at] = self.unit * self.gradient[at]
        return penalty

    cdef void pull_back(self, Py_ssize_t term, const double *unknowns) noexcept nogil:
        """Subtract P d from the gradient of each of a term's levels."""
        cdef Py_ssize_t a, b, at, predictors = self.predictors
        cdef Py_ssize_t first = self.pattern.first_columns[term]
        cdef Py_ssize_t width = (self.pattern.first_columns[term + 1] - first) * predictors
        cdef Py_ssize_t stop = self.pattern.first_effects[term + 1] * predictors
        cdef double entry
        for a in range(width):
            for b in range(width):
                entry = self.precisions[self.target, first + a // predictors, first + b // predictors]
                entry *= self.unit * self.coupling(a % predictors, b % predictors)
                at = self.pattern.first_effects[term] * predictors
                while at < stop:
                    self.gradient[at + a] -= entry * unknowns[at + b]
                    at += width

    cdef void sum_by_cell(self, Py_ssize_t rows, const double *weights) noexcept nogil:
        cdef Py_ssize_t i, a, b
        cdef const int *cell = &self.pattern.cells[0, 0]
        cdef const double *left
        cdef const double *right
        memset(self.sums, 0, self.pattern.places.shape[2] * sizeof(double))
        for a in range(self.pattern.columns):
            for b in range(a + 1):
                left, right = &self.pattern.values[a, 0], &self.pattern.values[b, 0]
                for i in range(rows):
                    self.sums[cell[i]] += weights[i] * left[i] * right[i]
                cell += rows

    cdef void fill_matrix(self, Workspace work) noexcept nogil:
        cdef Py_ssize_t cell, k, other
        cdef const double *precisions = &self.precisions[self.target, 0, 0]
        cdef double entry, sign, coupling
        for k in range(self.predictors):
            for other in range(k + 1):
                self.sum_by_cell(work.rows, work.weights_of(k, other))
                sign, coupling = 1 if k == other else -1, self.coupling(k, other)
                for cell in range(self.pattern.places.shape[2]):
                    entry = (sign * self.sums[cell]
                             + coupling * precisions[self.pattern.precision_of[cell]])
                    self.matrix[self.pattern.places[other, k, cell]] = entry
                    self.matrix[self.pattern.places[k, other, cell]] = entry

    cdef void factor_matrix(self) noexcept nogil:
        """Factor the nodes' Hessian, dropping any entries that lie outside the pattern."""
        cdef Py_ssize_t i, at, inner, k, nodes = self.pattern.nodes
        cdef const int *starts = &self.pattern.starts[0]
        cdef const int *indices = &self.pattern.indices[0]
        cdef double *lower = self.factor + nodes
        cdef double *row = self.scratch
        cdef double pivot, entry, variance
        memset(row, 0, nodes * sizeof(double))
        for i in range(nodes):
            pivot = self.matrix[i]
            for at in range(starts[i], starts[i + 1]):
                k, entry = indices[at], self.matrix[nodes + at]
                for inner in range(starts[k], starts[k + 1]):
                    entry -= lower[inner] * row[indices[inner]]
                row[k], lower[at] = entry, entry * self.factor[k]
                pivot -= entry * lower[at]
            for at in range(starts[i], starts[i + 1]):
                row[indices[at]] = 0
            # A true pivot is at least the penalty's own.
            variance = self.variances[self.target, self.pattern.column_of[i // self.predictors]]
            variance *= self.predictors + 1
            self.factor[i] = 1 / pivot if pivot * variance > 1 else variance

    cdef void apply_factor(self, const double *x, double *out) noexcept nogil:
        cdef Py_ssize_t i, at, nodes = self.pattern.nodes
        cdef const int *starts = &self.pattern.starts[0]
        cdef const int *indices = &self.pattern.indices[0]
        cdef const double *lower = self.factor + nodes
        cdef double entry
        if self.pattern.entries == nodes:
            loops.weigh(self.n, self.stride, x, 1, self.factor, out)
            return
        for i in range(nodes):
            entry = x[i]
            for at in range(starts[i], starts[i + 1]):
                entry -= lower[at] * out[indices[at]]
            out[i] = entry
        for i in range(nodes):
            out[i] *= self.factor[i]
        for i in range(nodes - 1, -1, -1):
            entry = out[i]
            for at in range(starts[i], starts[i + 1]):
                out[indices[at]] -= lower[at] * entry

    cdef void apply_matrix(self, const double *x, double *out) noexcept nogil:
        cdef Py_ssize_t i, at, nodes = self.pattern.nodes
        cdef const int *starts = &self.pattern.starts[0]
        cdef const int *indices = &self.pattern.indices[0]
        cdef double entry
        for i in range(nodes):
            entry = self.matrix[i] * x[i]
            for at in range(starts[i], starts[i + 1]):
                entry += self.matrix[nodes + at] * x[indices[at]]
                out[indices[at]] += self.matrix[nodes + at] * x[i]
            out[i] = entry

    cdef void solve(self, const double *x, double *out) noexcept nogil:
        """Solve with the nodes' Hessian, by conjugate gradients if its factor is incomplete."""
        if self.pattern.is_exact:
            self.apply_factor(x, out)
            return
        cdef double *residual = self.scratch + self.stride
        cdef double *turned = residual + self.stride
        cdef double *direction = turned + self.stride
        cdef double *image = direction + self.stride
        cdef double size, first, last = 1, length
        cdef int step
        memcpy(residual, x, self.n * sizeof(double))
        memset(out, 0, self.n * sizeof(double))
        memset(direction, 0, self.n * sizeof(double))
        for step in range(MOST_CONJUGATE_STEPS):
            self.apply_factor(residual, turned)
            loops.dots(self.n, self.stride, residual, 1, turned, &size)
            first = first if step else size
            if not size > SOLVED * first:
                break
            length, last = size / last, size
            loops.combine(self.n, self.stride, direction, 1, &length, turned, direction)
            self.apply_matrix(direction, image)
            loops.dots(self.n, self.stride, direction, 1, image, &length)
            length = size / length
            loops.combine(self.n, self.stride, direction, 1, &length, out, out)
            length = -length
            loops.combine(self.n, self.stride, image, 1, &length, residual, residual)

    cdef void share_with(self, Workspace work, const double *vectors, Py_ssize_t count,
                         double *shared, double *solved) noexcept nogil:
        """Find what these vectors' coefficients share with the nodes, and solve for it."""
        cdef Py_ssize_t i, j, k, other, column, predictors = self.predictors
        cdef const double *weights
        cdef const double *values
        cdef double *weighted = work.eta
        memset(shared, 0, count * predictors * self.stride * sizeof(double))
        for k in range(predictors):
            for other in range(k + 1):
                weights = work.weights_of(k, other)
                for column in range(self.pattern.columns):
                    values = &self.pattern.values[column, 0]
                    for i in range(work.rows):
                        weighted[i] = weights[i] * values[i]
                    for j in range(count):
                        self.add_by_effect(column, weighted, vectors + j * work.stride,
                                           1 if k == other else -1,
                                           shared + (j * predictors + k) * self.stride + other)
                        if k != other:
                            self.add_by_effect(column, weighted, vectors + j * work.stride, -1,
                                               shared + (j * predictors + other) * self.stride + k)
        for j in range(count * predictors):
            self.solve(shared + j * self.stride, solved + j * self.stride)

    cdef void take_out(self, const double *shared, Py_ssize_t height, const double *solved,
                       Py_ssize_t width, double *out) noexcept nogil:
        """Subtract what the effects take up from this block of information."""
        cdef Py_ssize_t at
        loops.cross(self.n, self.stride, shared, height, solved, width, self.products)
        for at in range(height * width):
            out[at] -= self.products[at]

    cdef void adjust_hessian(self, Workspace work) noexcept nogil:
        cdef Py_ssize_t a, column, after = work.extras * self.stride
        self.fill_matrix(work)
        self.factor_matrix()
        memset(self.shared, 0, after * sizeof(double))
        for a in range(work.extras):
            for column in range(self.pattern.columns):
                self.add_by_effect(column, &self.pattern.values[column, 0],
                                   work.extra_rows + a * work.stride, work.extra_factors[a],
                                   self.shared + a * self.stride)
            self.solve(self.shared + a * self.stride, self.solved + a * self.stride)
        self.share_with(work, work.basis, work.size, self.shared + after, self.solved + after)
        self.take_out(self.shared, work.dense, self.solved, work.dense, work.factor)

    cdef void adjust_gradient(self, Workspace work, double *gradient) noexcept nogil:
        self.solve(self.gradient, self.alone)
        self.take_out(self.alone, 1, self.shared, work.dense, gradient)

    cdef void complete_step(self, Workspace work) noexcept nogil:
        cdef Py_ssize_t at
        for at in range(work.dense):
            self.products[at] = -work.step[work.moves + at]
        loops.combine(self.n, self.stride, self.solved, work.dense, self.products, self.alone,
                      self.scratch)
        for at in range(work.moves):
            work.step[at] = self.scratch[at] / self.unit

    cdef void adjust_overlap(self, Workspace work, const double *vectors, Py_ssize_t count,
                             double *overlap) noexcept nogil:
        """Eliminate the effects from `Workspace.fill_overlap`'s result for candidate columns."""
        cdef Py_ssize_t width = count * self.predictors
        self.share_with(work, vectors, count, self.shared_by_block, self.solved_for_block)
        self.take_out(self.shared, work.dense, self.solved_for_block, width, overlap)
        self.take_out(self.alone, 1, self.shared_by_block, width, overlap + work.dense * width)

    cdef void adjust_information(self, Py_ssize_t first, Py_ssize_t count,
                                 double *information) noexcept nogil:
        """Eliminate the effects from the own information of some of `adjust_overlap`'s columns."""
        cdef Py_ssize_t at = first * self.predictors * self.stride, width = count * self.predictors
        self.take_out(self.shared_by_block + at, width, self.solved_for_block + at, width,
                      information)

    cdef double share_left(self, Workspace work, const double *vector,
                           double *information) noexcept nogil:
        """Find the share of a vector's information that effects leave. `information` is scratch."""
        work.fill_information(vector, 1, information)
        cdef double total = information[0]
        self.share_with(work, vector, 1, self.shared_by_block, self.solved_for_block)
        self.adjust_information(0, 1, information)
        return max(information[0] / total, 1e-9) if total else 1
