"""The density of an outcome in a new group, whose effect is integrated out."""

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data.donors import even_normals
from pmshrink.data.group_effects import GROUP_SD, add_new_effects
from pmshrink.families import Family, Named, Observations
from pmshrink.families.scoring import single_derivatives

# A row's information times its effects' variance. Above this, few draws of the effect come near
# the outcome.
_SHARP = 25
_NEWTON_STEPS = 30


def log_densities(family: Family, obs: Observations, eta: Floats, named: Named) -> Floats:
    """Rows x draws, to be averaged over all the draws that `eta` was made with.

    Where a row pins its effect down, each draw takes one near there, with an importance weight.
    """
    found = family.log_density(obs.for_draws(), eta, named)
    if obs.groups is None or family.predictors > 1 or not (obs.groups < 0).any():
        return found
    variance, fixed = (obs.groups < 0) @ np.square(named[GROUP_SD]).T, eta.copy()
    add_new_effects(fixed.swapaxes(0, 1), obs.groups, -named[GROUP_SD])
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
    """Each row's likeliest linear predictor, and the `derivatives` there, as columns."""
    typical = {each.name: np.median(named[each.name], axis=0)[None] for each in family.parameters}
    centre, variance = (np.median(x, axis=1, keepdims=True) for x in (fixed, variance))
    # An outcome with its own noise is its own best start.
    has_noise, columns = family.exact_predictor(obs) is not None, obs.for_draws()
    best = columns.y if has_noise else centre
    for _ in range(0 if has_noise else _NEWTON_STEPS):
        slope, curvature = single_derivatives(family, columns, best, typical)
        step = ((slope - (best - centre) / variance) / (curvature + 1 / variance)).clip(-1, 1)
        best = best + step
        if np.abs(step).max() < 1e-3:
            break
    return best, *single_derivatives(family, columns, best, typical)
