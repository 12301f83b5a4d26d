"""Sums of held-out scores over the rows, with standard errors."""

from collections.abc import Callable

import numpy as np

from pmshrink.arrays import Floats, Ints
from pmshrink.families import Observations
from pmshrink.results.training_rows import has_fractions
from pmshrink.selection.validation.held_out import HeldOut
from pmshrink.selection.validation.scores import Scores
from pmshrink.selection.validation.subsample import Subsample

#: A value for one copy of each scored row under each model, from those rows and their scores.
type Pointwise = Callable[[Observations, Scores], Floats]


def by_row(held_out: HeldOut, values: Floats) -> tuple[Ints, Floats]:
    """The validated rows, and each one's values averaged over the folds that scored it."""
    rows, entry = np.unique(held_out.scores.rows, return_inverse=True)
    sums = np.zeros((len(rows), values.shape[1]))
    np.add.at(sums, entry, held_out.counts[:, None] * values)
    return rows, sums / np.bincount(entry, held_out.counts)[:, None]


def total(
    obs: Observations, held_out: HeldOut, groups: Ints | None, pointwise: Pointwise
) -> tuple[Floats, Floats]:
    """Each model's weighted total over all rows, and its standard error."""
    scores = held_out.scores
    _, values = by_row(held_out, pointwise(obs.take(scores.rows), scores))
    if held_out.surrogate is None:
        return weighted_total(values, obs.weights, groups)
    assert held_out.subsample is not None
    surrogate = pointwise(obs, held_out.surrogate)
    return _difference_estimate(held_out.subsample, values, surrogate, obs.weights)


def weighted_total(values: Floats, weights: Floats, groups: Ints | None) -> tuple[Floats, Floats]:
    """sqrt(units) * sd(units' values), where a unit is a group, a copy or a whole row."""
    if groups is None:
        scale, copies = _units(weights)
        values = scale[:, None] * values
    else:
        sums = np.zeros((groups.max() + 1, values.shape[1]))
        np.add.at(sums, groups, weights[:, None] * values)
        values, copies = sums, np.ones(len(sums))
    count, totals = copies.sum(), copies @ values
    return totals, np.sqrt(count / (count - 1) * (copies @ (values - totals / count) ** 2))


def _units(weights: Floats) -> tuple[Floats, Floats]:
    """The weight of one of each row's units, and their number."""
    ones = np.ones_like(weights)
    return (weights, ones) if has_fractions(weights) else (ones, weights)


def _difference_estimate(
    subsample: Subsample, exact: Floats, surrogate: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The surrogate's total, corrected by a random sample (Magnusson et al. 2020).

    The standard error holds both the data's variance and the sampling's.
    """
    (scale, copies), sample = _units(weights), subsample.rows
    exact, surrogate = scale[sample, None] * exact, scale[:, None] * surrogate
    count = copies.sum()
    errors = copies[sample, None] * (exact - surrogate[sample])
    totals = copies @ surrogate + subsample.inflation @ errors
    sampling = subsample.variance_of_total(errors)
    exact, surrogate = (exact - totals / count) ** 2, (surrogate - totals / count) ** 2
    squares = copies @ surrogate + subsample.inflation * copies[sample] @ (
        exact - surrogate[sample]
    )
    return totals, np.sqrt(count / (count - 1) * np.maximum(squares, 0) + sampling)
