"""Recalibrating a submodel's equation and its draws. docs/recalibration.md gives the method."""

import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.normals import even_normals
from pmshrink.data import Dataset
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.one_point import OnePoint, equation_gap
from pmshrink.results.recalibration.cohort import counted_outcomes, in_own_group
from pmshrink.results.recalibration.hazards import HazardsLikelihood
from pmshrink.results.recalibration.likelihood import Likelihood
from pmshrink.results.recalibration.record import Recalibration

# With a larger SD on the link's scale, a level or a slope is as good as unknown.
_LARGEST_SD = 3.0
_SMALL, _CENTRING_STEPS = 1e-4, 50


class Recalibrated(NamedTuple):
    draws: ParameterDraws
    one_point: OnePoint
    record: Recalibration


def recalibrated(
    cohort: Dataset, draws: ParameterDraws, old: OnePoint, slope: bool
) -> Recalibrated:
    """Refit the equation `old` to the cohort, and move the submodel's `draws` to match."""
    family, draws = cohort.family, in_own_group(cohort, draws)
    # An equation for new groups averages over them, and the cohort is a single one.
    point = None if cohort.design.blocks else old.for_new_groups
    is_simulated, point = old.is_simulated and point is not None, point or draws.mean()
    kind = Likelihood if cohort.obs.follow_up is None else HazardsLikelihood
    likelihood = kind(family, counted_outcomes(cohort), cohort.X, point, slope)
    if slope and likelihood.spread <= 1e-10 * family.outcome_unit(likelihood.obs):
        raise ValueError(
            "slope=True needs rows whose predictions differ, but the submodel's terms give every "
            "row of new the same one. Leave slope out."
        )
    mode, precision = _fitted(likelihood, slope)
    scale = float(likelihood.slope_factors(mode[None])[0])
    deviations = scale * (draws.slopes - point.slopes)

    around = _around(likelihood, mode, precision, draws)
    linear = likelihood.linear
    inverse = np.linalg.inv(precision[linear, linear])
    unknowns = around.copy()
    unknowns[:, linear] += _pulls(likelihood, mode, deviations) @ inverse
    if not family.has_identity_link:
        unknowns[:, linear] += _centring(likelihood, unknowns, deviations, inverse, slope)
    draws = likelihood.applied(unknowns, draws, scale)
    point, gap = likelihood.applied(mode[None], point, scale), 0.0
    if (cohort.design.sloped_terms or old.gap) and not family.has_identity_link:
        gap = equation_gap(replace(cohort, obs=likelihood.obs), draws, point)
    return Recalibrated(
        draws,
        OnePoint(point, None, is_simulated, gap=gap),
        Recalibration(len(cohort.obs), likelihood.slope_factors(around) if slope else None),
    )


def _fitted(likelihood: Likelihood, slope: bool) -> tuple[Floats, Floats]:
    """Find the unknowns' mode and precision, or refuse rows that don't pin them down."""
    units, linear = likelihood.units, likelihood.linear
    if found := likelihood.fitted():
        sds = np.sqrt(np.diag(np.linalg.inv(found[1][linear, linear])))
        if (sds < _LARGEST_SD * units[linear]).all():
            return found
    raise _too_little(slope)


def _too_little(slope: bool) -> ValueError:
    advice = ", or the predictions separate their outcomes. Pass more rows, or leave slope out."
    return ValueError(
        "The rows of new can't recalibrate this submodel. They are too few"
        + (advice if slope else ", or some predictions or offsets are extreme.")
    )


def _around(
    likelihood: Likelihood, mode: Floats, precision: Floats, draws: ParameterDraws
) -> Floats:
    """Draw a set of unknowns for each of the old draws, from the normal approximation."""
    # The old draws may have been made from the same even normals, so these get another order.
    rng = np.random.default_rng(zlib.crc32(draws.coefficients().tobytes()))
    normals = rng.permutation(even_normals(len(draws), len(mode)))
    unknowns = mode + normals @ np.linalg.inv(np.linalg.cholesky(precision))
    if len(draws) > 1 and any(each.is_vector for each in likelihood.family.parameters):
        # Each factor rests on a few events. Its mean, and not its median, belongs at the mode.
        unknowns[:, likelihood.factors] -= 0.5 / np.diag(precision)[likelihood.factors]
    return unknowns


def _pulls(likelihood: Likelihood, mode: Floats, deviations: Floats) -> Floats:
    """Find the gradient that each draw's own slopes cause, to first order.

    The new rows fix the level whatever the slopes are, so each draw's level must answer for those.
    """
    at_the_mode = np.tile(mode, (len(deviations), 1))
    without = likelihood.gradients(mode[None], 0 * deviations[:1])
    return (likelihood.gradients(at_the_mode, _SMALL * deviations) - without) / _SMALL


def _centring(
    likelihood: Likelihood, unknowns: Floats, deviations: Floats, inverse: Floats, slope: bool
) -> Floats:
    """Find the move of all draws after which their averaged predictions are calibrated.

    Averaging over draws bends predictions under any link but the identity.
    """
    move, linear = np.zeros(unknowns.shape[1]), likelihood.linear
    units, length, last = likelihood.units[linear], 1.0, np.inf
    for _ in range(_CENTRING_STEPS):
        gradient = likelihood.gradients(unknowns + move, deviations, pooled=True).mean(axis=0)
        step = gradient @ inverse
        if (distance := float(step @ gradient)) < _SMALL:
            return move[linear]
        length, last = length / 2 if distance > last else length, distance
        move[linear] += length * step / max(1, np.abs(step / units).max())
    raise _too_little(slope)
