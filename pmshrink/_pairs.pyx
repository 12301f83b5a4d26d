# cython: language_level=3, boundscheck=False, wraparound=False
"""Sums over the pairs of rows that a concordance compares, in n log n steps."""

import numpy as np


def sums_below(const double[::1] mass, const Py_ssize_t[::1] rank, const Py_ssize_t[::1] earlier,
               const Py_ssize_t[:, ::1] limits):
    """For each row and each of its `limits`: the `mass` among the first `earlier` rows whose `rank`
    is under that limit. `earlier` never falls, and ranks are positions among the rows.
    """
    cdef Py_ssize_t row, column, at, added = 0, count = mass.shape[0]
    if not (len(rank) == len(earlier) == len(limits) == count and np.max(earlier, initial=0) <= count
            and 0 <= np.min(rank, initial=0) and np.max(limits, initial=0) <= count):
        raise ValueError("The kernel was given ranks that don't fit its rows.")
    result = np.zeros((count, limits.shape[1]))
    cdef double[:, ::1] out = result
    cdef double[::1] tree = np.zeros(count + 1)  # Fenwick's: `at` sums the ranks of its lowest bit
    with nogil:
        for row in range(count):
            while added < earlier[row]:
                at = rank[added] + 1
                while at <= count:
                    tree[at] += mass[added]
                    at += at & -at
                added += 1
            for column in range(limits.shape[1]):
                at = limits[row, column]
                while at > 0:
                    out[row, column] += tree[at]
                    at -= at & -at
    return result
