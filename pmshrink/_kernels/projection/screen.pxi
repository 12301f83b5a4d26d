# The first look at every column, in single precision, with one information term for all clusters.

cdef class Columns:
    """The candidate terms, shared by all of a dataset's searches.

    Term `t` is the rows `values[places[starts[t]:starts[t + 1]]]`, each of unit variance or 0,
    and `parents[parent_starts[t]:parent_starts[t + 1]]` must enter before it.
    """

    cdef const double[:, ::1] values
    cdef const Py_ssize_t[::1] places, starts, parents, parent_starts
    cdef float[:, :, ::1] panels  # see `screen` in loops.h
    cdef double[::1] peaks  # each column's largest absolute value
    cdef Py_ssize_t count, terms
    cdef Py_ssize_t widest  # the most columns in a term and its parents

    def __init__(self, values, places, starts, parents, parent_starts):
        cdef Py_ssize_t i, j, rows = values.shape[1]
        cdef double peak
        cdef const double *column
        widths = np.diff(starts)
        require(starts[0] == 0 and starts[len(widths)] == len(places) and np.all(widths >= 0)
                and all_below(places, len(values)), "terms out of order")
        require(len(parent_starts) == len(starts) and np.all(np.diff(parent_starts) >= 0)
                and parent_starts[0] == 0 and parent_starts[len(widths)] == len(parents)
                and np.all(parents >= 0), "parents out of order")
        self.values, self.places, self.starts = values, places, starts
        self.parents, self.parent_starts = parents, parent_starts
        self.count, self.terms = len(places), len(widths)
        inherited = np.diff(np.append(0, np.cumsum(widths[parents]))[parent_starts])
        self.widest = (widths + inherited).max(initial=1)
        shape = self.count // PANEL + 1, rows + rows % 2, PANEL
        self.panels = aligned_empty(np.prod(shape), np.float32).reshape(shape)
        self.panels[:] = 0
        self.peaks = np.empty(self.count)
        with nogil:
            for j in range(self.count):
                column, peak = self.column(j), 0
                for i in range(rows):
                    self.panels[j // PANEL, i, j % PANEL] = <float>column[i]
                    peak = max(peak, fabs(column[i]))
                self.peaks[j] = peak

    cdef inline const double *column(self, Py_ssize_t j) noexcept nogil:
        return &self.values[self.places[j], 0]


@cython.final
cdef class Screen:
    """Each column's approximate drop in KL is `gain / (total - explained)`."""

    cdef Columns columns
    cdef Py_ssize_t n, stride, padded_count, views
    cdef float *vectors  # a slope for each cluster, and then those that explain the columns
    cdef float *weights
    cdef float *gain
    cdef float *explained
    cdef float *total
    # Over the views so far: the sum of the drops, and the least share of a column that is explained.
    cdef float *drops
    cdef float *least_explained
    cdef float *beside_groups  # the share of each column's information that group effects leave
    cdef double rounding  # more than the error in `total - explained`, relative to `total`

    def __init__(self, Columns columns, Workspace work, Py_ssize_t vectors):
        self.columns, self.n, self.stride = columns, work.n, work.stride
        self.padded_count = columns.panels.shape[0] * PANEL
        self.views, self.weights = work.views, work.float_zeros(self.stride)
        self.vectors = work.float_zeros(vectors * self.stride)
        cdef Py_ssize_t count = self.padded_count
        self.gain, self.explained = work.float_zeros(count), work.float_zeros(count)
        self.total, self.beside_groups = work.float_zeros(count), work.float_zeros(count)
        self.drops, self.least_explained = work.float_zeros(count), work.float_zeros(count)
        for j in range(self.padded_count):
            self.beside_groups[j] = 1
        self.rounding = 2e-6 * sqrt(work.rows)

    cdef void allow_for_groups(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.padded_count):
            self.total[j] *= self.beside_groups[j]
            self.explained[j] *= self.beside_groups[j]

    cdef void add_view(self, Py_ssize_t view) noexcept nogil:
        """Add up the classes' drops. After the last, the screen reads as that of a single view."""
        cdef Py_ssize_t j
        cdef float most = 1 + 2 * self.rounding, explained
        cdef float overlap = 1 - 1. / self.views  # one class's drop repeats the others'
        if view == 0:
            for j in range(self.padded_count):
                self.drops[j], self.least_explained[j] = 0, 1
        for j in range(self.padded_count):
            self.drops[j] += self.gain[j] / (most * self.total[j] - self.explained[j])
            explained = self.explained[j] / self.total[j]
            self.least_explained[j] = min(self.least_explained[j], explained)
        if view == self.views - 1:
            for j in range(self.padded_count):
                self.gain[j] = overlap * self.drops[j] * (1 - self.least_explained[j])
                self.total[j], self.explained[j] = 1, self.least_explained[j]

    cdef void set_vector(self, Py_ssize_t at, const double *vector, double factor) noexcept nogil:
        loops.to_floats(self.n, vector, factor, self.vectors + at * self.stride)

    cdef void multiply(self, Py_ssize_t slopes, Py_ssize_t others,
                       const double *weights) noexcept nogil:
        """Find `gain`, and add to `explained`. New row `weights` restart that, and give `total`."""
        memset(self.gain, 0, self.padded_count * sizeof(float))
        if weights:
            memset(self.explained, 0, self.padded_count * sizeof(float))
            loops.to_floats(self.n, weights, 1, self.weights)
        loops.screen(self.columns.panels.shape[1], self.stride, self.vectors, slopes + others,
                     slopes, self.weights if weights else NULL, &self.columns.panels[0, 0, 0],
                     self.columns.count, self.gain, self.explained, self.total)

    cdef inline double information(self, Py_ssize_t j, double errors) noexcept nogil:
        """Give a column's information beyond the basis, plus `errors` times its rounding error."""
        return self.total[j] * (1 + errors * self.rounding) - self.explained[j]

    cdef inline bint can_judge(self, Py_ssize_t j) noexcept nogil:
        """Say whether a column is too far from the basis's span for rounding to hide its gain."""
        return self.information(j, -2) > 0 and self.gain[j] + self.total[j] < INFINITY
