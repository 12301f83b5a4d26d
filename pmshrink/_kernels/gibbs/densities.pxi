# Densities and limits that priors and likelihoods share.

cdef double LOG_2PI = log(2 * M_PI)
# Scales stay within 1 / RANGE and RANGE, so that no product of their squares overflows.
cdef double RANGE = 1e60
# Above this shape, a difference of lgamma loses more digits than Stirling's series does.
cdef double STIRLING_SHAPE = 1e4


cdef inline bint in_range(double scale) noexcept nogil:
    return 1 / RANGE < scale < RANGE


cdef inline double log_shape_prior(double shape) noexcept nogil:
    """Give a shape's density, where 1 / sqrt(shape) ~ half-Normal(1), as in its family."""
    return -(LOG_2PI + 3 * log(shape) + 1 / shape) / 2 if in_range(shape) else -INFINITY


cdef inline double half_t_constant(double df) noexcept nogil:
    return 2 * exp(lgamma((df + 1) / 2) - lgamma(df / 2)) / sqrt(df * M_PI)


cdef inline double log_half_t_kernel(double x, double df) noexcept nogil:
    return -(df + 1) / 2 * log1p(x * x / df)


cdef inline double log_scale_kernel(double x, double df) noexcept nogil:
    """Give the log density of log(x) for a half-t x, without its constant."""
    cdef double spread = 1 + x * x / df
    if df == 1 or df == 3:  # the usual ones need one logarithm, which small models notice
        return log(x / spread if df == 1 else x / spread / spread)
    return log(x) + log_half_t_kernel(x, df)


# With all else integrated out or held, a coefficient's log-likelihood is b beta - q beta^2 / 2.
cdef struct Evidence:
    double q
    double b


cdef inline double log_gain(Evidence evidence, double variance) noexcept nogil:
    """Give the log marginal likelihood at this prior variance, less that at 0."""
    cdef double spread = 1 + variance * evidence.q
    return (evidence.b * evidence.b * variance / spread - log(spread)) / 2
