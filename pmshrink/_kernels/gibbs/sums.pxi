# The loops of sums.h, which use the processor's vector instructions.

cdef extern from "_kernels/gibbs/sums.h" nogil:
    # out = x + a u + b v
    void set_moved(int n, double* x, double a, double* u, double b, double* v, double* out)
    # out = exp(x + shift), between exp(-500) and exp(700)
    void set_exp(int n, double* x, double* shift, double* out)
    # The sum of weight (y - x - shift)^2
    double sum_squares(int n, double* weight, double* y, double* x, double* shift)
    # The sum of weight x y. That of weight x^2 goes to `squares`.
    double sum_weighted(int n, double* weight, double* x, double* y, double* squares)
    # The binomial log-likelihood at the log odds x + shift. It is quicker if the trials are ones.
    double sum_logistic(
        int n, double* events, double* trials, bint are_ones, double* x, double* shift
    )
    # The same for single trials, in single precision. It needs `FLOAT_LANES` rows.
    double sum_rough_logistic(int n, double* events, double* x, double* shift)
    int FLOAT_LANES
    # The sum of log(1 + times x), for terms of at least 0
    double sum_log1p(int n, double times, double* x)


cdef inline void set_products(int n, double* x, double* y, double* out) noexcept nogil:
    cdef int i
    for i in range(n):
        out[i] = x[i] * y[i]
