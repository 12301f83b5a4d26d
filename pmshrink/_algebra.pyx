# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""BLAS and LAPACK with arguments by value, and sums of logarithms, for the Gibbs sampler."""

from libc.math cimport fabs, log
from scipy.linalg cimport cython_blas as blas, cython_lapack as lapack

cdef int STEP = 1
cdef double ONE = 1, ZERO = 0


cdef double dot(int n, double* x, double* y) noexcept nogil:
    return blas.ddot(&n, x, &STEP, y, &STEP) if n else 0


cdef void add_multiple(int n, double times, double* x, double* out) noexcept nogil:
    blas.daxpy(&n, &times, x, &STEP, out, &STEP)


cdef void multiply(int n, double times, double* out) noexcept nogil:
    if times != 1:
        blas.dscal(&n, &times, out, &STEP)


cdef void set_multiple(Py_ssize_t n, double times, double* x, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = times * x[i]


cdef void product(int rows, int columns, double* A, double* x, double* out) noexcept nogil:
    """Set out = A x."""
    clear(rows, out)  # BLAS leaves `out` alone when there are no columns
    blas.dgemv("N", &rows, &columns, &ONE, A, &rows, x, &STEP, &ONE, out, &STEP)


cdef void cross(int rows, int columns, double* A, int count, double* X, double* out) noexcept nogil:
    """Set out = A' X, where X has `count` columns."""
    if count == 1:
        blas.dgemv("T", &rows, &columns, &ONE, A, &rows, X, &STEP, &ZERO, out, &STEP)
    else:
        blas.dgemm(
            "T", "N", &columns, &count, &rows, &ONE, A, &rows, X, &rows, &ZERO, out, &columns
        )


cdef void add_outer(int n, double times, double* x, double* out, int stride) noexcept nogil:
    """Add times x x' to a matrix whose columns are `stride` apart."""
    blas.dsyr("L", &n, &times, x, &STEP, out, &stride)


cdef void add_inner(
    int rows, int columns, double times, double* A, double kept, double* out
) noexcept nogil:
    """Set out = kept out + times A' A."""
    blas.dsyrk("L", "T", &columns, &rows, &times, A, &rows, &kept, out, &columns)


cdef void fill_gram(
    int rows, int count, double* A, int* chosen, double* times, double* work, double* out
) noexcept nogil:
    """Set out to the sum of times[i]^2 x x' over A's chosen columns x: its first, if NULL."""
    cdef int i, filled = 0
    cdef Py_ssize_t column
    clear(<Py_ssize_t> rows * rows, out)
    for i in range(count):
        column = chosen[i] if chosen else i
        set_multiple(rows, times[i], A + column * rows, work + filled * rows)
        filled += 1
        if filled == BLOCK or i == count - 1:
            blas.dsyrk("L", "N", &rows, &filled, &ONE, work, &rows, &ONE, out, &rows)
            filled = 0


cdef bint cholesky(int n, double* A) noexcept nogil:
    """Replace A by its Cholesky factor, and return whether it has one."""
    cdef int info
    lapack.dpotrf("L", &n, A, &n, &info)
    return info == 0


cdef void solve(int n, double* lower, int count, double* X) noexcept nogil:
    """Replace the `count` columns X by L^-1 X."""
    if count == 1:
        blas.dtrsv("L", "N", "N", &n, lower, &n, X, &STEP)
    else:
        blas.dtrsm("L", "L", "N", "N", &n, &count, &ONE, lower, &n, X, &n)


cdef void solve_transposed(int n, double* lower, double* x) noexcept nogil:
    blas.dtrsv("L", "T", "N", &n, lower, &n, x, &STEP)


cdef void times_transposed(int n, double* lower, int count, double* X) noexcept nogil:
    """Replace the `count` columns X by L' X."""
    if count == 1:
        blas.dtrmv("L", "T", "N", &n, lower, &n, X, &STEP)
    else:
        blas.dtrmm("L", "L", "T", "N", &n, &count, &ONE, lower, &n, X, &n)


cdef bint qr(int rows, int columns, double* A, double* reflectors, double* work) noexcept nogil:
    """Replace A by its QR factors in LAPACK's form, with R in the upper triangle."""
    cdef int size = columns * BLOCK, info
    lapack.dgeqrf(&rows, &columns, A, &rows, reflectors, work, &size, &info)
    return info == 0


cdef void rotate(
    int rows, int columns, double* A, double* reflectors, bint is_transposed, double* x
) noexcept nogil:
    """Replace x by Q x or Q' x, for the factors from `qr`."""
    cdef char how = b"T" if is_transposed else b"N"
    cdef double work
    cdef int info
    lapack.dorm2r("L", &how, &rows, &STEP, &columns, A, &rows, reflectors, x, &rows, &work, &info)


cdef double sum_logs(int n, double* x, Py_ssize_t stride) noexcept nogil:
    """Sum log |x|, with one logarithm for many terms."""
    cdef double total = 0, running = 1
    cdef int i
    for i in range(n):
        running *= fabs(x[i * stride])
        if not 1e-100 < running < 1e100:
            total += log(running)
            running = 1
    return total + log(running)
