"""Choosing the rows of tall data that a fixed Gaussian can't stand in for."""

from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import CACHED_CELLS, Bools, Floats, Ints, chunks, systematic_weights
from pmshrink.inference.problem import Problem

FEWEST_LIVE, _LIVE_A_COLUMN = 100, 0.1
_MOST_LOOSE = 1000
# A loose row's fit has a mean square, about its centre, of over this much beyond so many times the
# typical one. It is in units of sigma^2.
_LOOSE, _TIMES_TYPICAL = 0.25, 4


class Live(NamedTuple):
    """The rows that keep a latent variable."""

    rows: Ints
    #: How many rows each stands for.
    times: Floats


def loose_rows(squares: Floats, weights: Floats) -> Bools:
    """Mark the rows whose fit ranges far, as do a column's carriers if none has an event."""
    return squares > _LOOSE + _TIMES_TYPICAL * np.average(squares, weights=weights)


def live_rows(misfit: Floats, is_loose: Bools, influence: Floats, columns: int) -> Live:
    """Take the rows of most `misfit`, and the loose ones.

    Where those are too many, a sample with chances in proportion to `influence` stands for them.
    """
    times, loose = np.zeros(len(misfit)), np.flatnonzero(is_loose)
    count = max(FEWEST_LIVE, int(_LIVE_A_COLUMN * columns))
    times[np.argsort(-misfit, kind="stable")[:count]] = 1
    chances = np.ones(len(loose))
    if len(loose) > _MOST_LOOSE:
        sizes = influence[loose] + np.finfo(float).tiny
        chances = np.minimum(_MOST_LOOSE * sizes / sizes.sum(), 1)
    times[loose] = systematic_weights(chances)
    return Live(rows := np.flatnonzero(times), times[rows])


def row_peaks(problem: Problem) -> Floats:
    """Find each row's largest squared value, in units of its column's variance."""
    X, peaks = problem.X, np.empty(len(problem.X))
    for chunk in chunks(len(X), X.shape[1], CACHED_CELLS):
        peaks[chunk] = (np.square(X[chunk]) / problem.variances).max(axis=1, initial=0)
    return peaks
