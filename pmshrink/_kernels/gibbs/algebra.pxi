# BLAS by value, for contiguous vectors and matrices.

cdef int ONE = 1


cdef inline double dot(int n, double* x, double* y) noexcept nogil:
    return blas.ddot(&n, x, &ONE, y, &ONE)


cdef inline void add_multiple(int n, double times, double* x, double* out) noexcept nogil:
    blas.daxpy(&n, &times, x, &ONE, out, &ONE)


cdef inline void multiply(int n, double times, double* out) noexcept nogil:
    blas.dscal(&n, &times, out, &ONE)


cdef inline void copy(Py_ssize_t n, double* x, double* out) noexcept nogil:
    memcpy(out, x, n * sizeof(double))


cdef inline void clear(Py_ssize_t n, double* out) noexcept nogil:
    memset(out, 0, n * sizeof(double))


cdef inline void product(int rows, int columns, double* A, double* x, double* out) noexcept nogil:
    """out = A x"""
    cdef double one = 1
    clear(rows, out)  # BLAS leaves `out` alone when there are no columns
    blas.dgemv("N", &rows, &columns, &one, A, &rows, x, &ONE, &one, out, &ONE)


cdef inline void cross(int rows, int columns, double* A, double* x, double* out) noexcept nogil:
    """out = A' x"""
    cdef double one = 1, zero = 0
    blas.dgemv("T", &rows, &columns, &one, A, &rows, x, &ONE, &zero, out, &ONE)


cdef inline void add_gram(
    int rows, int columns, double times, double* A, double* out
) noexcept nogil:
    """out += times A A', in the lower triangle"""
    cdef double one = 1
    blas.dsyrk("L", "N", &rows, &columns, &times, A, &rows, &one, out, &rows)


cdef inline void solve(int n, double* lower, double* x) noexcept nogil:
    blas.dtrsv("L", "N", "N", &n, lower, &n, x, &ONE)


cdef inline void solve_transposed(int n, double* lower, double* x) noexcept nogil:
    blas.dtrsv("L", "T", "N", &n, lower, &n, x, &ONE)


cdef inline bint cholesky(int n, double* A) noexcept nogil:
    cdef int info
    lapack.dpotrf("L", &n, A, &n, &info)
    return info == 0


cdef double sum_log1p(int n, double times, double* x) noexcept nogil:
    """The sum of log(1 + times x), with one logarithm for many terms."""
    cdef double total = 0, running = 1, term
    cdef int i
    if times == 0:
        return 0
    for i in range(n):
        term = 1 + times * x[i]
        if term > 1e100 or running > 1e100:
            total += log(running)
            running = 1
        running *= term
    return total + log(running)
