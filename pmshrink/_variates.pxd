# The quickest variates are inline, as a call into another module would slow them.

from numpy.random cimport bitgen_t, c_distributions as standard


cdef inline double uniform(bitgen_t* rng) noexcept nogil:
    return rng.next_double(rng.state)


cdef inline int random_sign(bitgen_t* rng) noexcept nogil:
    return 1 if uniform(rng) < 0.5 else -1


cdef inline double normal(bitgen_t* rng) noexcept nogil:
    return standard.random_standard_normal(rng)


cdef inline double exponential(bitgen_t* rng) noexcept nogil:
    return standard.random_standard_exponential(rng)


cdef inline bint accepts(bitgen_t* rng, double log_ratio) noexcept nogil:
    """Make a Metropolis decision. A ratio that is not a number is rejected."""
    return log_ratio >= 0 or exponential(rng) > -log_ratio


cdef bitgen_t* bits_of(generator) except NULL
cdef void fill_normal(bitgen_t* rng, int count, double* out) noexcept nogil
cdef double gamma(bitgen_t* rng, double shape) noexcept nogil
cdef double half_t(bitgen_t* rng, double df) noexcept nogil
cdef void fill_half_t(bitgen_t* rng, double df, int count, double* out) noexcept nogil
cdef double inverse_gaussian(bitgen_t* rng, double mean, double shape) noexcept nogil
cdef double polya_gamma(bitgen_t* rng, double trials, double z) noexcept nogil
