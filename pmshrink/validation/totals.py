"""Sums of held-out scores over the rows, with standard errors."""

from collections.abc import Callable

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import Weights
from pmshrink.families import Observations
from pmshrink.selection.validating.held_out import HeldOut
from pmshrink.selection.validating.scores import Scores
from pmshrink.validation.subsample import Subsample

#: A value for one copy of each scored row under each model, from those rows and their scores.
type Pointwise = Callable[[Observations, Scores], Floats]


def by_row(held_out: HeldOut, values: Floats) -> tuple[Ints, Floats]:
    """The validated rows, and each one's values averaged over the folds that scored it."""
    rows, entry = np.unique(held_out.scores.rows, return_inverse=True)
    sums = np.zeros((len(rows), values.shape[1]))
    np.add.at(sums, entry, held_out.counts[:, None] * values)
    return rows, sums / np.bincount(entry, held_out.counts)[:, None]


def total(
    obs: Observations,
    weights: Weights,
    held_out: HeldOut,
    groups: Ints | None,
    pointwise: Pointwise,
) -> tuple[Floats, Floats]:
    """Each model's weighted total over all rows, and its standard error."""
    scores = held_out.scores
    _, values = by_row(held_out, pointwise(obs.take(scores.rows), scores))
    if held_out.surrogate is None:
        return weights.total(values, groups)
    assert held_out.subsample is not None
    surrogate = pointwise(obs, held_out.surrogate)
    return _difference_estimate(held_out.subsample, values, surrogate, weights)


def sampling_error(
    obs: Observations, weights: Weights, held_out: HeldOut, pointwise: Pointwise
) -> Floats:
    """The SD of `total` over the samples that a subsampled LOO might have drawn."""
    scores, subsample = held_out.scores, held_out.subsample
    assert subsample is not None and held_out.surrogate is not None
    errors = pointwise(obs.take(scores.rows), scores)
    errors = errors - pointwise(obs, held_out.surrogate)[scores.rows]
    return np.sqrt(subsample.variance_of_total(weights.values[scores.rows, None] * errors))


def _difference_estimate(
    subsample: Subsample, exact: Floats, surrogate: Floats, weights: Weights
) -> tuple[Floats, Floats]:
    """The surrogate's total, corrected by a random sample (Magnusson et al. 2020).

    The standard error holds both the data's variance and the sampling's.
    """
    sample, count = subsample.rows, weights.units.sum()
    errors = weights.values[sample, None] * (exact - surrogate[sample])
    totals = weights.values @ surrogate + subsample.inflation @ errors
    corrected = surrogate.copy()
    corrected[sample] = exact
    before, after = (weights.squared_deviations(x, totals) for x in (surrogate, corrected))
    squares = before.sum(axis=0) + subsample.inflation @ (after - before)[sample]
    sampling = subsample.variance_of_total(errors)
    return totals, np.sqrt(count / (count - 1) * np.maximum(squares, 0) + sampling)
