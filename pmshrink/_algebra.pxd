# Dense linear algebra for contiguous vectors and column-major matrices. Of a symmetric or
# triangular matrix, only the lower triangle is read or written.

from libc.string cimport memcpy, memset

cdef enum:
    BLOCK = 128  # the columns of a `work` array


cdef inline void copy(Py_ssize_t n, double* x, double* out) noexcept nogil:
    memcpy(out, x, n * sizeof(double))


cdef inline void clear(Py_ssize_t n, double* out) noexcept nogil:
    memset(out, 0, n * sizeof(double))


cdef double dot(int n, double* x, double* y) noexcept nogil
cdef void add_multiple(int n, double times, double* x, double* out) noexcept nogil
cdef void multiply(int n, double times, double* out) noexcept nogil
cdef void set_multiple(Py_ssize_t n, double times, double* x, double* out) noexcept nogil
cdef void product(int rows, int columns, double* A, double* x, double* out) noexcept nogil
cdef void cross(int rows, int columns, double* A, int count, double* X, double* out) noexcept nogil
cdef void add_outer(int n, double times, double* x, double* out, int stride) noexcept nogil
cdef void add_inner(
    int rows, int columns, double times, double* A, double kept, double* out
) noexcept nogil
cdef void fill_gram(
    int rows, int count, double* A, int* chosen, double* times, double* work, double* out
) noexcept nogil
cdef bint cholesky(int n, double* A) noexcept nogil
cdef void solve(int n, double* lower, int count, double* X) noexcept nogil
cdef void solve_transposed(int n, double* lower, double* x) noexcept nogil
cdef void times_transposed(int n, double* lower, int count, double* X) noexcept nogil
cdef bint qr(int rows, int columns, double* A, double* reflectors, double* work) noexcept nogil
cdef void rotate(
    int rows, int columns, double* A, double* reflectors, bint is_transposed, double* x
) noexcept nogil
cdef double sum_logs(int n, double* x, Py_ssize_t stride) noexcept nogil
