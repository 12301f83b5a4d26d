# A normal for each level's effects, from which moves propose. See groups.pxi for the layout.


@cython.final
cdef class Quadratics(Arrays):
    """For each level, a log-likelihood slope' u - u' curvature u / 2 of its effects.

    With the prior, that makes a normal whose precision is L L'. Each element of a vector or a
    matrix is an array over the levels, so that the loops vectorize.
    """

    cdef GroupTerm terms
    cdef int width, levels
    cdef double* slope
    cdef double* curvature
    cdef double* lower  # L
    cdef double* white  # L^-1 slope

    def __init__(self, GroupTerm terms not None):
        self.terms, self.width, self.levels = terms, terms.width, terms.levels
        self.slope, self.white = self.zeros(terms.size), self.zeros(terms.size)
        self.curvature = self.zeros(terms.width * terms.size)
        self.lower = self.zeros(terms.width * terms.size)

    cdef inline double* element(self, double* matrix, int row, int column) noexcept nogil:
        return matrix + (column * self.width + row) * self.levels

    cdef void factor(self, double times) noexcept nogil:
        """Set `lower` and `white`, under a multiple of the terms' `precision`."""
        cdef int n = self.levels, i, j, k, level
        cdef double* out
        cdef double* given
        cdef double* diagonal
        copy(self.width * n, self.slope, self.white)
        for j in range(self.width):
            diagonal = self.element(self.lower, j, j)
            for i in range(j, self.width):
                out, given = self.element(self.lower, i, j), self.element(self.curvature, i, j)
                prior = times * self.terms.precision[j * self.width + i]
                for level in range(n):
                    out[level] = given[level] + prior
                for k in range(j):
                    given = self.element(self.lower, i, k)
                    add_products(n, -1, given, self.element(self.lower, j, k), out)
                if i > j:
                    divide(n, diagonal, out)
                else:
                    for level in range(n):
                        out[level] = sqrt(out[level])
            out = self.white + j * n
            for k in range(j):
                add_products(n, -1, self.element(self.lower, j, k), self.white + k * n, out)
            divide(n, diagonal, out)

    cdef void whiten(self, double* x, double* out) noexcept nogil:
        """Set `out` to L' x."""
        cdef int n = self.levels, i, j
        clear(self.width * n, out)
        for j in range(self.width):
            for i in range(j, self.width):
                add_products(n, 1, self.element(self.lower, i, j), x + i * n, out + j * n)

    cdef void colour(self, double* x) noexcept nogil:
        """Replace x by the solution of L' y = x."""
        cdef int n = self.levels, i, j
        for j in range(self.width - 1, -1, -1):
            for i in range(j + 1, self.width):
                add_products(n, -1, self.element(self.lower, i, j), x + i * n, x + j * n)
            divide(n, self.element(self.lower, j, j), x + j * n)

    cdef double log_determinant(self) noexcept nogil:
        """Sum the log determinant of L over the levels."""
        cdef double total = 0
        cdef int k
        for k in range(self.width):
            total += sum_logs(self.levels, self.element(self.lower, k, k), 1)
        return total

    cdef void approach(self, Quadratics new, double* at, double times, double rate) noexcept nogil:
        """Move part of the way to a multiple of `new`, whose slopes are those `at` some effects."""
        cdef int n = self.levels, size = self.terms.size, j, k
        multiply(self.width * size, 1 - rate, self.curvature)
        add_multiple(self.width * size, rate * times, new.curvature, self.curvature)
        multiply(size, 1 - rate, self.slope)
        add_multiple(size, rate * times, new.slope, self.slope)
        for j in range(self.width):
            for k in range(self.width):
                curvature = self.element(new.curvature, max(j, k), min(j, k))
                add_products(n, rate * times, curvature, at + k * n, self.slope + j * n)


cdef inline void add_products(
    int n, double times, double* x, double* y, double* out
) noexcept nogil:
    cdef int i
    for i in range(n):
        out[i] += times * x[i] * y[i]


cdef inline void divide(int n, double* by, double* out) noexcept nogil:
    cdef int i
    for i in range(n):
        out[i] /= by[i]
