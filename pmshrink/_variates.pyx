# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Random variates from a NumPy generator, without the GIL, for the Gibbs sampler."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport M_PI, exp, fabs, fmax, sqrt


cdef bitgen_t* bits_of(generator) except NULL:
    """Give a generator's stream of bits, which is valid for as long as the generator lives."""
    return <bitgen_t*> PyCapsule_GetPointer(generator.bit_generator.capsule, "BitGenerator")


cdef void fill_normal(bitgen_t* rng, int count, double* out) noexcept nogil:
    standard.random_standard_normal_fill(rng, count, out)


cdef double gamma(bitgen_t* rng, double shape) noexcept nogil:
    return standard.random_standard_gamma(rng, shape)


cdef double half_t(bitgen_t* rng, double df) noexcept nogil:
    if df == 1:
        return fabs(normal(rng) / normal(rng))
    return fabs(standard.random_standard_t(rng, df))


cdef void fill_half_t(bitgen_t* rng, double df, int count, double* out) noexcept nogil:
    cdef int i = 0
    cdef double x, y
    # A half-Cauchy is the slope of a point in a quarter circle, which needs no branch.
    while i < count and df == 1:
        x, y = 1 - uniform(rng), uniform(rng)
        out[i] = y / x
        i += x * x + y * y < 1
    for i in range(i, count):
        out[i] = half_t(rng, df)


cdef double inverse_gaussian(bitgen_t* rng, double mean, double shape) noexcept nogil:
    # The smaller root is written as a quotient: the usual difference cancels at a large mean.
    cdef double z = normal(rng)
    cdef double t = mean * z * z / (2 * shape)
    cdef double ratio = 1 + t + sqrt(t) * sqrt(2 + t)
    return mean / ratio if uniform(rng) * (1 + ratio) < ratio else mean * ratio


# A Polya-Gamma PG(b, z) is a sum of jumps, whose sizes x have the intensity
#     b theta(x) exp(-z^2 x / 2) / sqrt(8 pi x^3),    theta(x) = sum of (-1)^n exp(-n^2 / (2 x)).
# With exp(-DECAY x) for theta, they add up to an inverse Gaussian. The rest are finitely many, and
# are thinned from an envelope. So the draw is exact for any b > 0, whole or not, and at any z. The
# polyagamma package (2.0.2) returns about 0.16 for every |z| from 180 on, which separation reaches.

cdef double DECAY = M_PI * M_PI / 2
# 0 <= theta(x) - exp(-DECAY x) <= DECAY x exp(-ENVELOPE_DECAY x), for all x.
cdef double ENVELOPE_DECAY = 2.4
cdef double FEWEST_TRIALS = 1e-60  # so that no variate underflows


cdef inline bint keeps_jump(double u, double x) noexcept nogil:
    """Tell whether u is under theta(x) - exp(-DECAY x) over its envelope, to full precision."""
    if u < 1 - 1.55 * x:  # a lower bound, which settles most jumps
        return True
    cdef double decayed = exp(-DECAY * x), q, theta
    if x < 1 / (2 * M_PI):
        q = exp(-1 / (2 * x))
        theta = 1 - 2 * q * (1 - q * q * q * (1 - q * q * q * q * q))
    else:
        q = decayed * decayed * decayed * decayed
        q *= q
        theta = sqrt(8 * M_PI * x) * decayed * (1 + q * (1 + q * q))
    return u * DECAY * x * exp(-ENVELOPE_DECAY * x) < theta - decayed


cdef double polya_gamma(bitgen_t* rng, double trials, double z) noexcept nogil:
    """Draw PG(trials, z), for a finite z."""
    cdef double half = fmax(trials, FEWEST_TRIALS) / 2, x
    cdef double total = half * inverse_gaussian(rng, 1 / sqrt(2 * DECAY + z * z), half)
    cdef double precision = 2 * ENVELOPE_DECAY + z * z
    cdef double time_left = half * DECAY / sqrt(precision) - exponential(rng)
    while time_left > 0:
        x = normal(rng)
        x *= x / precision
        if keeps_jump(uniform(rng), x):
            total += x
        time_left -= exponential(rng)
    return total


def draw_polya_gamma(double trials, double z, Py_ssize_t size, generator):
    """List `size` draws of PG(trials, z)."""
    cdef bitgen_t* rng = bits_of(generator)
    return [polya_gamma(rng, trials, z) for _ in range(size)]
