# Group effects, which a fit may move from its target's own under a quadratic penalty.
#
# Their block of the Hessian is sparse. It is eliminated first, so that the rest of a fit sees only
# the other unknowns. A *node* is one level's effect on one linear predictor.

# Conjugate gradients end when the squared residual has fallen by this factor.
cdef double SOLVED = 1e-16
cdef int MOST_CONJUGATE_STEPS = 500


cdef class GroupPattern:
    """Which levels the rows have, and where that block has entries: see selection/groups.py."""

    # Kinds x rows: each term's level, and then each pair of terms' pair of levels.
    cdef const int[:, ::1] cells
    cdef const int[::1] term_of
    # Predictors x predictors x cells: an entry's place among the diagonal, the rest of the lower
    # triangle (in compressed rows) and one spare.
    cdef const int[:, :, ::1] places
    cdef const int[::1] starts, columns
    cdef bint is_exact  # whether a factor has no entries elsewhere
    cdef Py_ssize_t terms, levels, nodes, entries

    def __init__(self, cells, term_of, places, starts, columns, is_exact):
        self.cells, self.term_of, self.places = cells, term_of, places
        self.starts, self.columns, self.is_exact = starts, columns, is_exact
        self.levels, self.terms = len(term_of), term_of.max() + 1
        self.nodes, self.entries = len(starts) - 1, len(starts) - 1 + len(columns)
        require(self.nodes == self.levels * len(places) and starts[self.nodes] == len(columns)
                and len(cells) == self.terms * (self.terms + 1) // 2
                and 0 <= cells.min() <= cells.max() < places.shape[2]
                and cells[:self.terms].max() < self.levels
                and 0 <= places.min() <= places.max() <= self.entries
                and np.all((0 <= columns) & (columns < self.nodes)), "groups out of order")


@cython.final
cdef class Groups:
    """A target ends with its effects by node, and each term's variance times the rows' weight.

    The unknowns are the moves from those effects, over `unit`, so that they count in mean square.
    """

    cdef GroupPattern pattern
    cdef Py_ssize_t n, stride, each  # the padded nodes, and the predictors
    cdef double unit, in_mean
    cdef const double *effects
    cdef double *precisions  # by level
    cdef double *given_offset
    cdef double *matrix
    cdef double *factor  # L D L', with the reciprocals of D
    cdef double *sums  # by cell
    cdef double *gradient
    cdef double *alone  # Newton's step with all other unknowns held
    cdef double *scratch  # five vectors
    # A vector for each other unknown, and for each of some candidates' coefficients: its
    # information shared with the nodes, and that solved for.
    cdef double *shared
    cdef double *solved
    cdef double *shared_by_block
    cdef double *solved_for_block
    cdef double *products

    def __init__(self, GroupPattern pattern, Workspace work, Py_ssize_t most, Py_ssize_t scored):
        require(pattern.cells.shape[1] == work.rows and pattern.places.shape[0] == work.predictors,
                "groups of the wrong shape")
        self.pattern, self.each, self.unit = pattern, work.predictors, sqrt(pattern.levels)
        self.stride = stride_for(pattern.nodes)
        self.n, self.in_mean = self.stride - 8, 1. / work.views if work.views > 1 else 0
        scored *= self.each
        self.gradient = work.zeros((7 + 2 * most + 2 * scored) * self.stride)
        self.alone, self.scratch = self.gradient + self.stride, self.gradient + 2 * self.stride
        self.shared = self.scratch + 5 * self.stride
        self.solved = self.shared + most * self.stride
        self.shared_by_block = self.solved + most * self.stride
        self.solved_for_block = self.shared_by_block + scored * self.stride
        self.matrix = work.zeros(pattern.entries + 1)
        self.factor = work.zeros(max(pattern.entries, self.stride))
        self.sums, self.precisions = work.zeros(pattern.places.shape[2]), work.zeros(pattern.levels)
        self.products = work.zeros(max(most, scored) ** 2)
        self.given_offset, work.offset = work.offset, work.zeros(self.each * work.stride)
        work.offset_stride = work.stride

    cdef void aim_at(self, const double *tail) noexcept nogil:
        cdef Py_ssize_t level
        self.effects = tail
        for level in range(self.pattern.levels):
            self.precisions[level] = 1 / tail[self.pattern.nodes + self.pattern.term_of[level]]

    cdef void fill_offset(self, Workspace work, const double *unknowns) noexcept nogil:
        cdef Py_ssize_t i, k, term, each = self.each
        cdef const int *level
        cdef double *moved = self.scratch
        cdef double *out
        for i in range(self.pattern.nodes):
            moved[i] = self.effects[i] + self.unit * unknowns[i]
        for k in range(each):
            out = work.offset + k * work.stride
            memcpy(out, self.given_offset, work.rows * sizeof(double))
            for term in range(self.pattern.terms):
                level = &self.pattern.cells[term, 0]
                for i in range(work.rows):
                    out[i] += moved[level[i] * each + k]

    cdef void add_by_level(self, Py_ssize_t rows, const double *values, double times,
                           double *out) noexcept nogil:
        """`out` begins at one predictor's first node."""
        cdef Py_ssize_t i, term, each = self.each
        cdef const int *level
        for term in range(self.pattern.terms):
            level = &self.pattern.cells[term, 0]
            for i in range(rows):
                out[level[i] * each] += times * values[i]

    cdef double evaluate(self, Workspace work, const double *unknowns, double *out) noexcept nogil:
        """After the rows' evaluation: the penalty, and the whole gradient for these unknowns."""
        cdef Py_ssize_t level, k, at
        cdef double total = 0, mean, pull
        for level in range(self.pattern.levels):
            mean = 0
            for k in range(self.each):
                mean += self.in_mean * unknowns[level * self.each + k]
            for at in range(level * self.each, (level + 1) * self.each):
                pull = self.precisions[level] * self.unit * (unknowns[at] - mean)
                self.gradient[at] = -pull
                total += pull * self.unit * unknowns[at] / 2
        for k in range(self.each):
            self.add_by_level(work.rows, work.slope + k * work.stride, 1, self.gradient + k)
        for at in range(self.pattern.nodes):
            out[at] = self.unit * self.gradient[at]
        return total

    cdef void fill_matrix(self, Workspace work) noexcept nogil:
        cdef Py_ssize_t i, k, other, kind, cells = self.pattern.places.shape[2]
        cdef const double *weights
        cdef const int *cell
        for k in range(self.each):
            for other in range(k + 1):
                weights = work.weights_of(k, other)
                memset(self.sums, 0, cells * sizeof(double))
                for kind in range(self.pattern.cells.shape[0]):
                    cell = &self.pattern.cells[kind, 0]
                    for i in range(work.rows):
                        self.sums[cell[i]] += weights[i]
                for i in range(cells):
                    self.sums[i] *= 1 if k == other else -1
                    if i < self.pattern.levels:
                        self.sums[i] += self.precisions[i] * ((k == other) - self.in_mean)
                    self.matrix[self.pattern.places[other, k, i]] = self.sums[i]
                    self.matrix[self.pattern.places[k, other, i]] = self.sums[i]

    cdef void factor_matrix(self) noexcept nogil:
        """Within the pattern: an incomplete factor, unless that `is_exact`."""
        cdef Py_ssize_t i, at, inner, k, nodes = self.pattern.nodes
        cdef const int *starts = &self.pattern.starts[0]
        cdef const int *columns = &self.pattern.columns[0]
        cdef double *lower = self.factor + nodes
        cdef double *row = self.scratch
        cdef double pivot, entry
        memset(row, 0, nodes * sizeof(double))
        for i in range(nodes):
            pivot = self.matrix[i]
            for at in range(starts[i], starts[i + 1]):
                k, entry = columns[at], self.matrix[nodes + at]
                for inner in range(starts[k], starts[k + 1]):
                    entry -= lower[inner] * row[columns[inner]]
                row[k], lower[at] = entry, entry * self.factor[k]
                pivot -= entry * lower[at]
            for at in range(starts[i], starts[i + 1]):
                row[columns[at]] = 0
            # A true pivot is at least the penalty's own.
            self.factor[i] = 1 / max(pivot, self.precisions[i // self.each] / (self.each + 1))

    cdef void apply_factor(self, const double *x, double *out) noexcept nogil:
        cdef Py_ssize_t i, at, nodes = self.pattern.nodes
        cdef const int *starts = &self.pattern.starts[0]
        cdef const int *columns = &self.pattern.columns[0]
        cdef const double *lower = self.factor + nodes
        cdef double entry
        if self.pattern.entries == nodes:
            loops.weigh(self.n, self.stride, x, 1, self.factor, out)
            return
        for i in range(nodes):
            entry = x[i]
            for at in range(starts[i], starts[i + 1]):
                entry -= lower[at] * out[columns[at]]
            out[i] = entry
        for i in range(nodes):
            out[i] *= self.factor[i]
        for i in range(nodes - 1, -1, -1):
            entry = out[i]
            for at in range(starts[i], starts[i + 1]):
                out[columns[at]] -= lower[at] * entry

    cdef void apply_matrix(self, const double *x, double *out) noexcept nogil:
        cdef Py_ssize_t i, at, nodes = self.pattern.nodes
        cdef const int *starts = &self.pattern.starts[0]
        cdef const int *columns = &self.pattern.columns[0]
        cdef double entry
        for i in range(nodes):
            entry = self.matrix[i] * x[i]
            for at in range(starts[i], starts[i + 1]):
                entry += self.matrix[nodes + at] * x[columns[at]]
                out[columns[at]] += self.matrix[nodes + at] * x[i]
            out[i] = entry

    cdef void solve(self, const double *x, double *out) noexcept nogil:
        """By conjugate gradients, where the factor is incomplete."""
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
        """For each of these vectors' coefficients."""
        cdef Py_ssize_t j, k, other, each = self.each
        cdef const double *weights
        memset(shared, 0, count * each * self.stride * sizeof(double))
        for k in range(each):
            for other in range(k + 1):
                weights = work.weights_of(k, other)
                for j in range(count):
                    loops.weigh(work.n, work.stride, vectors + j * work.stride, 1, weights, work.eta)
                    self.add_by_level(work.rows, work.eta, 1 if k == other else -1,
                                      shared + (j * each + k) * self.stride + other)
                    if k != other:
                        self.add_by_level(work.rows, work.eta, -1,
                                          shared + (j * each + other) * self.stride + k)
        for j in range(count * each):
            self.solve(shared + j * self.stride, solved + j * self.stride)

    cdef void take_out(self, const double *shared, Py_ssize_t height, const double *solved,
                       Py_ssize_t width, double *out) noexcept nogil:
        """Subtract what the effects take up from this block of information."""
        cdef Py_ssize_t at
        loops.cross(self.n, self.stride, shared, height, solved, width, self.products)
        for at in range(height * width):
            out[at] -= self.products[at]

    cdef void eliminate(self, Workspace work) noexcept nogil:
        """Turn the other unknowns' Hessian into what is left of it beside the effects."""
        cdef Py_ssize_t a, after = work.extras * self.stride
        self.fill_matrix(work)
        self.factor_matrix()
        memset(self.shared, 0, after * sizeof(double))
        for a in range(work.extras):
            self.add_by_level(work.rows, work.extra_rows + a * work.stride, work.extra_factors[a],
                              self.shared + a * self.stride)
            self.solve(self.shared + a * self.stride, self.solved + a * self.stride)
        self.share_with(work, work.basis, work.size, self.shared + after, self.solved + after)
        self.take_out(self.shared, work.width, self.solved, work.width, work.factor)

    cdef void reduce_gradient(self, Py_ssize_t width, double *gradient) noexcept nogil:
        """Likewise for their gradient."""
        self.solve(self.gradient, self.alone)
        self.take_out(self.alone, 1, self.shared, width, gradient)

    cdef void follow_step(self, Py_ssize_t width, const double *step, double *out) noexcept nogil:
        """The effects' part of Newton's step, from that of the others."""
        cdef Py_ssize_t at
        for at in range(width):
            self.products[at] = -step[at]
        loops.combine(self.n, self.stride, self.solved, width, self.products, self.alone, self.scratch)
        for at in range(self.pattern.nodes):
            out[at] = self.scratch[at] / self.unit

    cdef void reduce_overlap(self, Workspace work, const double *vectors, Py_ssize_t count,
                             double *overlap) noexcept nogil:
        """Likewise for `Workspace.fill_overlap`, after `reduce_gradient`."""
        cdef Py_ssize_t width = count * self.each
        self.share_with(work, vectors, count, self.shared_by_block, self.solved_for_block)
        self.take_out(self.shared, work.width, self.solved_for_block, width, overlap)
        self.take_out(self.alone, 1, self.shared_by_block, width, overlap + work.width * width)

    cdef void reduce_information(self, Py_ssize_t first, Py_ssize_t count,
                                 double *information) noexcept nogil:
        """Likewise for some of those vectors' own."""
        cdef Py_ssize_t at = first * self.each * self.stride
        self.take_out(self.shared_by_block + at, count * self.each, self.solved_for_block + at,
                      count * self.each, information)
