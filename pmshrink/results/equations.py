"""A result's equations at its parameters' means."""

from collections.abc import Sequence

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.families.ordinal import CUTPOINTS, Ordinal
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.results.estimates import Estimates
from pmshrink.results.report.figures import within
from pmshrink.results.report.precision import precision_root

#: The parts between which a line may break.
type Equation = list[str]


def equations(model: Estimates, digits: int) -> list[Equation]:
    family, outcome, draws = model.family, model.outcome, model.parameters.coefficients()
    left = f"{family.link_label}({outcome.predicted})"
    if isinstance(family, Survival):
        return [_relative_hazard(model, left, digits), *_risks(model, family, digits)]
    if isinstance(family, Ordinal):
        return _grades(model, family, left, digits)
    if not family.eta_shape:
        return [_sum(model, left, _rounded(draws, digits))]
    scores = [
        _sum(model, f"score({outcome.name} = {label})", _rounded(draws[..., k], digits))
        for k, label in enumerate(family.classes)
    ]
    return [*scores, ["probability of a class = exp(its score) / sum of exp(score)"]]


def _sum(model: Estimates, left: str, coefficients: Sequence[str]) -> Equation:
    intercept, *slopes = coefficients
    parts = [f"{left} = {intercept}"]
    for slope, name in zip(slopes, model.design.column_names, strict=True):
        parts.append(f"{'-' if slope[0] == '-' else '+'} {slope.lstrip('-')} * {name}")
    parts += [f"+ effect({each.name})" for each in model.design.groups]
    return [*parts, "+ offset"] if model.outcome.has_offset else parts


def _grades(model: Estimates, family: Ordinal, left: str, digits: int) -> list[Equation]:
    cutpoints, name = model.parameters.named[CUTPOINTS], model.outcome.name
    rounded, count = (
        _rounded(np.hstack([cutpoints, model.parameters.slopes]), digits),
        len(cutpoints.T),
    )
    values = [f"c({g}) = {c}," for g, c in zip(family.classes, rounded[:count], strict=False)]
    return [
        _sum(model, left, ["0", *rounded[count:]]),
        [f"probability of {name} <= g = 1 / (1 + exp(score - c(g)))"],
        [*values[:-1], values[-1].rstrip(",")],
    ]


def _relative_hazard(model: Estimates, left: str, digits: int) -> Equation:
    # The baseline holds the level, so the intercept is as uncertain as that is.
    draws, level = model.parameters.coefficients(), model.parameters.named[BASELINE].mean(axis=1)
    draws[:, 0] += level - level.mean()
    return _sum(model, left, _rounded(draws, digits, model.parameters.mean().coefficients()[0]))


def _risks(model: Estimates, family: Survival, digits: int) -> list[Equation]:
    curve = model.baseline_survival(_round_times(family.last_follow_up))
    # A survival near 1 needs its digits counted from the first that is not a 9.
    places = digits - 1 - np.floor(np.log10(np.minimum(curve, 1 - curve).clip(lower=1e-12)))
    values = [f"S0({t:g}) = {s:.{int(places[t])}f}," for t, s in curve.items()]
    risk = f"risk by time t = 1 - S0(t) ** exp({family.link_label})"
    return [[risk], [*values[:-1], values[-1].rstrip(",")]]


def _round_times(last: float) -> Floats:
    """Four to ten round times within the follow-up."""
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(last / 10))
    step = steps[last / steps < 11][0]
    return np.minimum(step * np.arange(1, int(last / step * (1 + 1e-12)) + 1), last)


def _rounded(draws: Floats, digits: int, means: Floats | None = None) -> list[str]:
    means = draws.mean(axis=0) if means is None else means
    return [within(*pair, digits) for pair in zip(means, _harmless_errors(draws), strict=True)]


def _harmless_errors(draws: Floats) -> Floats:
    """Errors in the coefficients that together move no linear predictor by a tenth of its SD.

    One coefficient's error moves it by at most `error / sd` of its SDs, where `sd` is that
    coefficient's with the others held fixed. For collinear columns, or those far from zero, that
    is far below the plain SD. Draws too few to show it allow no error.
    """
    root = precision_root(draws)
    if root is None:
        return np.zeros(draws.shape[1])
    inverse_sd = np.linalg.norm(root, axis=1)
    return 1 / (10 * len(root) * np.where(inverse_sd > 0, inverse_sd, np.inf))
