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


cdef inline void add_inner(
    int rows, int columns, double times, double* A, double kept, double* out
) noexcept nogil:
    """out = kept out + times A' A, in the lower triangle"""
    blas.dsyrk("L", "T", &columns, &rows, &times, A, &rows, &kept, out, &columns)


cdef inline void solve_each(int n, int count, double* lower, double* X) noexcept nogil:
    cdef double one = 1
    if count == 1:
        solve(n, lower, X)
    else:
        blas.dtrsm("L", "L", "N", "N", &n, &count, &one, lower, &n, X, &n)


cdef inline void solve(int n, double* lower, double* x) noexcept nogil:
    blas.dtrsv("L", "N", "N", &n, lower, &n, x, &ONE)


cdef inline void solve_transposed(int n, double* lower, double* x) noexcept nogil:
    blas.dtrsv("L", "T", "N", &n, lower, &n, x, &ONE)


cdef inline bint cholesky(int n, double* A) noexcept nogil:
    cdef int info
    lapack.dpotrf("L", &n, A, &n, &info)
    return info == 0


cdef double sum_logs(int n, double* x, Py_ssize_t stride) noexcept nogil:
    """The sum of log |x|, with one logarithm for many terms."""
    cdef double total = 0, running = 1
    cdef int i
    for i in range(n):
        running *= fabs(x[i * stride])
        if not 1e-100 < running < 1e100:
            total += log(running)
            running = 1
    return total + log(running)


cdef double sum_log1p(int n, double times, double* x) noexcept nogil:
    """The sum of log(1 + times x), for terms of at least 0."""
    cdef double running[8]  # several products, which the processor overlaps
    cdef double total = 0, whole
    cdef int start = 0, end, i, lane
    while start < n and times != 0:
        end, i, whole = min(start + 256, n), start, 1
        for lane in range(8):
            running[lane] = 1
        while i + 8 <= end:
            for lane in range(8):
                running[lane] *= 1 + times * (x + i)[lane]
            i += 8
        for i in range(i, end):
            whole *= 1 + times * x[i]
        for lane in range(8):
            whole *= running[lane]
        if whole < INFINITY:
            total += log(whole)
        else:
            for i in range(start, end):
                total += log1p(times * x[i])
        start = end
    return total
