"""Scoring rows whose level in a sparse block is new, such as those of a held-out group."""

from collections.abc import Sequence

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.normals import even_normals
from pmshrink.data import Dataset
from pmshrink.families import Family, Named, Observations
from pmshrink.families.newton import single_derivatives
from pmshrink.validation.folds import Fold

# A row's information times its effects' variance. Above this, few draws of the effect come near
# the outcome.
_SHARP = 25
_NEWTON_STEPS = 30


def new_level_shares(dataset: Dataset, folds: Sequence[Fold] | None = None) -> list[Floats]:
    """Find how much of each row is scored by a fit that lacks its level: rows x terms a block.

    Without `folds`, single rows were left out.
    """

    def shares(codes: Ints) -> Floats:
        if folds is None:
            totals = np.bincount(codes.ravel(), dataset.weights.units.repeat(codes.shape[1]))
            return (totals[codes] <= 1).astype(float)
        new = np.zeros(codes.shape)
        for fold in folds:
            is_new = ~np.isin(codes[fold.rows], codes[fold.weights > 0])
            new[fold.rows] += fold.counts[:, None] * is_new
        return new / dataset.obs.weights[:, None]

    return [shares(block.codes) for block in dataset.obs.blocks]


def held_out_notes(dataset: Dataset, folds: Sequence[Fold] | None = None) -> list[str]:
    """Say whether a validation's scores are for known levels or for new ones, term by term."""
    notes = []
    for block, shares in zip(dataset.obs.blocks, new_level_shares(dataset, folds), strict=True):
        notes += block.score_notes(np.average(shares, 0, dataset.obs.weights), advise=True)
    return notes


def log_densities(
    family: Family, obs: Observations, eta: Floats, named: Named, as_scored: bool = False
) -> Floats:
    """Compute log densities as rows x draws, to be averaged over all the draws behind `eta`.

    Where a row pins a new level's effect down, each draw takes one near there, with an importance
    weight. With `as_scored`, they are the family's `score`.
    """
    found = (family.score if as_scored else family.log_density)(obs.for_draws(), eta, named)
    if family.predictors > 1 or not any(block.is_new.any() for block in obs.blocks):
        return found
    variance, fixed = np.zeros(found.shape), eta.copy()
    for block in obs.blocks:
        variance += block.new_variance(named)
        block.negated.add_new(fixed.swapaxes(0, 1), named)
    fixed, new = fixed.squeeze(-1), np.flatnonzero(variance.all(axis=1))
    best, slope, curvature = _modes(family, obs.take(new), fixed[new], variance[new], named)
    sharp = (curvature * np.median(variance[new], axis=1, keepdims=True) > _SHARP)[:, 0]
    rows, best, slope, curvature = new[sharp], best[sharp], slope[sharp], curvature[sharp]
    if len(rows):
        variance, fixed, normals = variance[rows], fixed[rows], even_normals(eta.shape[1], 1).T
        precision = curvature + 1 / variance
        near = best + (slope + (fixed - best) / variance) / precision + normals / np.sqrt(precision)
        weights = normals**2 - (near - fixed) ** 2 / variance - np.log(variance * precision)
        found[rows] = family.log_density(obs.for_draws(rows), near[..., None], named) + weights / 2
    return found


def _modes(
    family: Family, obs: Observations, fixed: Floats, variance: Floats, named: Named
) -> tuple[Floats, Floats, Floats]:
    """Find each row's likeliest linear predictor, and the `derivatives` there, as columns."""
    typical = {each.name: np.median(named[each.name], axis=0)[None] for each in family.parameters}
    centre, variance = (np.median(x, axis=1, keepdims=True) for x in (fixed, variance))
    # An outcome with its own noise is its own best start.
    has_noise, columns = family.has_identity_link, obs.for_draws()
    best = columns.y if has_noise else centre
    for _ in range(0 if has_noise else _NEWTON_STEPS):
        slope, curvature = single_derivatives(family, columns, best, typical)
        step = ((slope - (best - centre) / variance) / (curvature + 1 / variance)).clip(-1, 1)
        best = best + step
        if np.abs(step).max(initial=0) < 1e-3:
            break
    return best, *single_derivatives(family, columns, best, typical)
