# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The arithmetic of `inference/convergence.py`: R-hat and ESS as in Vehtari et al. (2021)."""

from libc.math cimport INFINITY, NAN, fabs, fmax, fmin, isnan, log10, sqrt
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport ddot

import numpy as np

# Each chain is split in two. A series has a value for each draw of each half, half by half.
cdef struct Halves:
    int count
    int length
    Py_ssize_t total

cdef struct Spread:
    double within  # the mean of the halves' variances, with their length as the divisor
    double between  # the variance of their means

cdef struct Draw:
    double value
    Py_ssize_t place  # in a series; -1 for the middle draw of a chain of odd length


def figures(const double[:, ::1] draws, int chains, const double[::1] normal_scores):
    """Bulk ESS, tail ESS and R-hat of each row, which holds chains of at least four draws.

    `normal_scores` has the score of each whole or half rank among the halves' draws.
    """
    cdef Py_ssize_t row, i, size = draws.shape[1], length = size // chains
    cdef Halves halves = Halves(2 * chains, length // 2, 2 * chains * (length // 2))
    if length < 4 or size != chains * length or len(normal_scores) != 2 * halves.total - 1:
        raise ValueError("The draws and the scores don't fit the number of chains.")
    in_halves = np.ones((chains, length), bool)
    in_halves[:, length // 2] = length % 2 == 0
    cdef Py_ssize_t[::1] places = np.where(in_halves.ravel(), in_halves.cumsum() - 1, -1)
    cdef double[:, ::1] found = np.full((3, len(draws)), np.nan)
    cdef double[::1] series = np.empty(size + halves.count)
    cdef char[::1] room = np.empty(2 * size * sizeof(Draw), np.int8)
    cdef Draw* ordered = <Draw*> &room[0]

    # NumPy sorts integers three times as fast as it finds an order. So each draw becomes an
    # integer of the same rank, whose last bits give way to its index.
    cdef int64_t bits = 0, index_bits = (1 << int(size).bit_length()) - 1
    cdef int64_t[:, ::1] keys = np.empty((len(draws), size), np.int64)
    with nogil:
        for row in range(draws.shape[0]):
            for i in range(size):
                memcpy(&bits, &draws[row, i], sizeof(double))
                keys[row, i] = ((bits ^ ((bits >> 63) & INT64_MAX)) & ~index_bits) | i
    np.asarray(keys).sort()
    with nogil:
        for row in range(draws.shape[0]):
            if put_in_order(&draws[row, 0], &keys[row, 0], index_bits, &places[0], size, ordered):
                found[1, row] = fmin(
                    tail_ess(ordered, size, 5, halves, &series[0]),
                    tail_ess(ordered, size, 95, halves, &series[0]),
                )
                found[2, row] = bulk_and_rhat(
                    ordered, size, halves, &normal_scores[0], &series[0], &found[0, row]
                )
    return np.asarray(found)


cdef bint put_in_order(
    const double* values,
    const int64_t* keys,
    int64_t index_bits,
    const Py_ssize_t* places,
    Py_ssize_t size,
    Draw* ordered,
) noexcept nogil:
    """An insertion sort mends what the keys' lost bits left out of order. False for a NaN."""
    cdef Py_ssize_t i, slot, index
    for i in range(size):
        index, slot = keys[i] & index_bits, i
        if isnan(values[index]):
            return False
        while slot and ordered[slot - 1].value > values[index]:
            ordered[slot] = ordered[slot - 1]
            slot -= 1
        ordered[slot].value, ordered[slot].place = values[index], places[index]
    return True


cdef double tail_ess(
    const Draw* ordered, Py_ssize_t size, int percentile, Halves halves, double* series
) noexcept nogil:
    """Of whether a draw is at most this percentile, or, which is the same, above it."""
    cdef Py_ssize_t i, edge = (size - 1) * percentile // 100 + 1
    while edge < size and ordered[edge].value == ordered[edge - 1].value:
        edge += 1
    for i in range(halves.total):
        series[i] = 0
    for i in range(0 if percentile < 50 else edge, edge if percentile < 50 else size):
        if ordered[i].place >= 0:
            series[ordered[i].place] = 1
    return ess(series, halves, centre(series, halves))


cdef double bulk_and_rhat(
    Draw* ordered, Py_ssize_t size, Halves halves, const double* table, double* series, double* bulk
) noexcept nogil:
    """`ordered` has room for twice `size` draws, and is overwritten."""
    cdef Py_ssize_t i, kept = 0
    if size > halves.total:
        for i in range(size):
            ordered[kept] = ordered[i]
            kept += ordered[i].place >= 0
    score(ordered, halves.total, table, series)
    cdef Spread spread = centre(series, halves)
    bulk[0] = ess(series, halves, spread)
    fold(ordered, halves.total, ordered + size)
    score(ordered + size, halves.total, table, series)
    return fmax(rhat(spread, halves), rhat(centre(series, halves), halves))


cdef void score(
    const Draw* ordered, Py_ssize_t size, const double* table, double* series
) noexcept nogil:
    """Ties share their mean rank."""
    cdef Py_ssize_t i, first = 0, last
    while first < size:
        last = first
        while last + 1 < size and ordered[last + 1].value == ordered[first].value:
            last += 1
        for i in range(first, last + 1):
            series[ordered[i].place] = table[first + last]
        first = last + 1


cdef void fold(const Draw* ordered, Py_ssize_t size, Draw* folded) noexcept nogil:
    """Distances from the median, in order: the two ends are merged, furthest first."""
    cdef Py_ssize_t i, low = 0, high = size - 1, taken
    cdef double median = (ordered[size // 2 - 1].value + ordered[size // 2].value) / 2
    cdef Py_ssize_t is_low
    for i in range(size - 1, -1, -1):
        is_low = median - ordered[low].value > ordered[high].value - median
        taken = high + is_low * (low - high)  # a branch here would be mispredicted half the time
        folded[i].value, folded[i].place = fabs(ordered[taken].value - median), ordered[taken].place
        low, high = low + is_low, high - 1 + is_low


cdef Spread centre(double* series, Halves halves) noexcept nogil:
    """Subtract each half's mean. The means are kept after the series."""
    cdef double* means = series + halves.total
    cdef double* half
    cdef double even, odd, mean, overall = 0, squares = 0
    cdef Py_ssize_t k, i
    for k in range(halves.count):
        half = series + k * halves.length
        even, odd = half[halves.length - 1] if halves.length % 2 else 0, 0
        for i in range(halves.length // 2):
            even += half[2 * i]
            odd += half[2 * i + 1]
        mean = means[k] = (even + odd) / halves.length
        overall += mean
        for i in range(halves.length):
            half[i] -= mean
    for k in range(halves.count):
        squares += (means[k] - overall / halves.count) ** 2
    return Spread(autocovariance(series, halves, 0), squares / (halves.count - 1))


cdef double autocovariance(double* series, Halves halves, int lag) noexcept nogil:
    cdef int step = 1, terms = halves.length - lag
    cdef Py_ssize_t k
    cdef double* half
    cdef double total = 0
    for k in range(halves.count):
        half = series + k * halves.length
        total += ddot(&terms, half, &step, half + lag, &step)
    return total / halves.total


cdef double rhat(Spread spread, Halves halves) noexcept nogil:
    return sqrt((1 - 1.0 / halves.length) * (1 + spread.between / spread.within))


cdef double ess(double* series, Halves halves, Spread spread) noexcept nogil:
    """Geyer's initial monotone sequence estimate, which needs few lags of a chain that mixes."""
    cdef double pooled = spread.within + spread.between
    if not pooled > 0:
        return NAN
    cdef double unbiased = spread.within * halves.length / (halves.length - 1)
    cdef double even = 1, pair, least = INFINITY, total = 0
    cdef int lag = 0
    while True:
        pair = even + 1 - (unbiased - autocovariance(series, halves, lag + 1)) / pooled
        if pair <= 0 or lag + 5 > halves.length:
            break
        least = fmin(least, pair)
        total += least
        lag += 2
        even = 1 - (unbiased - autocovariance(series, halves, lag)) / pooled
    cdef double time = 2 * total + (fmax(even, 0) if pair < 0 else even) - 1
    return halves.total / fmax(time, 1 / log10(<double> halves.total))
