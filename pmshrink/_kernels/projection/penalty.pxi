# The penalty of a search for new rows: see selection/new_rows.py.


@cython.final
cdef class Penalty:
    """For each target, its `strength` times half the squared distance from its `effects`.

    It leaves out the effects' own squared length, which no fit changes. The root's columns are free.
    With classes, each has its own effects, and slopes count from their mean over the classes.
    """

    cdef const double[::1] strengths
    cdef const double[:, ::1] all_effects
    cdef Py_ssize_t predictors, column_count
    cdef double in_mean  # one slope's share in that mean, or 0
    # The current target's.
    cdef double strength
    cdef const double *effects
    # Each basis vector came in with one column. `recipes[a, s]` is how much of vector s's column
    # is in vector a, so the slopes are the coefficients times `recipes`.
    cdef Py_ssize_t[::1] columns
    cdef double[:, ::1] recipes
    cdef double[::1] slopes

    def __init__(self, strengths, effects, Workspace work, Py_ssize_t capacity):
        self.strengths, self.all_effects = strengths, effects
        self.predictors, self.column_count = work.predictors, effects.shape[1] // work.views
        self.in_mean = 1. / work.views if work.views > 1 else 0
        self.columns, self.recipes = np.zeros(capacity, np.intp), np.zeros((capacity, capacity))
        self.slopes = np.zeros(work.predictors)

    cdef inline void aim_at(self, Py_ssize_t index) noexcept nogil:
        self.strength, self.effects = self.strengths[index], &self.all_effects[index, 0]

    cdef inline double effect(self, Py_ssize_t column, Py_ssize_t predictor) noexcept nogil:
        return self.effects[predictor * self.column_count + column]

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
        cdef Py_ssize_t a, k, s, each = self.predictors
        cdef double slope, effect, mean, total = 0
        for s in range(size):
            mean = 0
            for k in range(each):
                slope = 0
                for a in range(s, size):
                    slope += coefficients[a * each + k] * self.recipes[a, s]
                self.slopes[k] = slope
                mean += self.in_mean * slope
            for k in range(each):
                slope, effect = self.slopes[k] - mean, self.effect(self.columns[s], k)
                total += self.slopes[k] * (slope / 2 - effect)
                for a in range(s, size):
                    gradient[a * each + k] += self.strength * (effect - slope) * self.recipes[a, s]
        return self.strength * total

    cdef void add_curvature(self, Py_ssize_t size, Py_ssize_t each, double *hessian,
                            Py_ssize_t width) noexcept nogil:
        """For so many predictors of `each` basis vector, in a matrix of this width."""
        cdef Py_ssize_t a, b
        for a in range(size):
            for b in range(a + 1):
                self.add_block(dot(&self.recipes[a, 0], &self.recipes[b, 0], b + 1), each,
                               hessian + (a * width + b) * each, width)

    cdef inline void add_block(self, double overlap, Py_ssize_t each, double *corner,
                               Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t k, other
        for k in range(each):
            for other in range(each):
                corner[k * width + other] += self.strength * overlap * ((k == other) - self.in_mean)
