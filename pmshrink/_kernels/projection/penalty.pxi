# The penalty of a search for new rows: see selection/new_rows.py.


@cython.final
cdef class Penalty:
    """For each target, its `strength` times half the squared distance from its `effects`.

    It leaves out the effects' own squared length, which no fit changes. The root's columns are free.
    """

    cdef const double[::1] strengths
    cdef const double[:, ::1] all_effects
    # The current target's.
    cdef double strength
    cdef const double *effects
    # Each basis vector came in with one column. `recipes[a, s]` is how much of vector s's column
    # is in vector a, so the slopes are the coefficients times `recipes`.
    cdef Py_ssize_t[::1] columns
    cdef double[:, ::1] recipes

    def __init__(self, strengths, effects, Py_ssize_t capacity):
        self.strengths, self.all_effects = strengths, effects
        self.columns, self.recipes = np.zeros(capacity, np.intp), np.zeros((capacity, capacity))

    cdef inline void aim_at(self, Py_ssize_t index) noexcept nogil:
        self.strength, self.effects = self.strengths[index], &self.all_effects[index, 0]

    cdef void start_vector(self, Py_ssize_t a, Py_ssize_t column) noexcept nogil:
        memset(&self.recipes[a, 0], 0, a * sizeof(double))
        self.columns[a], self.recipes[a, a] = column, 1

    cdef void mix_vector(self, Py_ssize_t a, const double *parts) noexcept nogil:
        """Add these multiples of the earlier vectors."""
        cdef Py_ssize_t b, s
        for b in range(a):
            for s in range(b + 1):
                self.recipes[a, s] += parts[b] * self.recipes[b, s]

    cdef void scale_vector(self, Py_ssize_t a, double factor) noexcept nogil:
        cdef Py_ssize_t s
        for s in range(a + 1):
            self.recipes[a, s] *= factor

    cdef double evaluate(self, Py_ssize_t size, const double *coefficients,
                         double *gradient) noexcept nogil:
        """Its value. It subtracts its own gradient from the log density's."""
        cdef Py_ssize_t a, s
        cdef double slope, effect, total = 0
        for s in range(size):
            slope, effect = 0, self.effects[self.columns[s]]
            for a in range(s, size):
                slope += coefficients[a] * self.recipes[a, s]
            total += slope * (slope / 2 - effect)
            for a in range(s, size):
                gradient[a] += self.strength * (effect - slope) * self.recipes[a, s]
        return self.strength * total

    cdef void add_curvature(self, Py_ssize_t size, double *hessian) noexcept nogil:
        cdef Py_ssize_t a, b
        for a in range(size):
            for b in range(a + 1):
                hessian[a * size + b] += self.strength * dot(&self.recipes[a, 0],
                                                             &self.recipes[b, 0], b + 1)
