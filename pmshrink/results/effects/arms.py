"""The steps that sum up a curve: one between the quartiles, or one along each arm if it turns."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np

from pmshrink._base.arrays import Bools, Floats
from pmshrink.data.typical import Typical
from pmshrink.results.effects.grid import values_across
from pmshrink.results.effects.variables import Setting, Variables

#: A change (from, to) in a number.
type Change = tuple[float, float]

# An arm is clear if it goes the same way in this share of the draws, and sure at the second.
_CLEAR, _SURE = 0.95, 0.995
# A rise below this share of the curve's height is rounding error.
_ROUNDING = 1e-9


def curve_steps(
    variables: Variables, name: str, strata: Sequence[Setting], slopes: Floats
) -> Iterator[list[Change]]:
    """Choose the steps in a numeric variable, for each stratum, from the draws of all slopes."""
    typical, terms = variables.typical(name), variables.terms_of([name])
    (q1, q3), (low, high) = typical.quartiles, typical.bounds
    if low == high:
        yield from ([] for _ in strata)
        return
    usual = (q1, q3) if q1 < q3 else (low, high)
    grid, slopes = _round_values(typical, usual), slopes[:, variables.design.columns_of(terms)]
    is_central = (grid >= usual[0]) & (grid <= usual[1])
    for where in strata:
        X = variables.matrix(terms, [where | {name: x} for x in grid.tolist()], {})
        found = (_turns(X, own, is_central) for own in _by_height(X, slopes))
        if turns := next(filter(None, found), None):
            ends = grid[[*turns, -1]].tolist()
            yield [(ends[0], low), *pairwise(ends)]  # both arms of a U start from its bottom
        elif not np.ptp(X[is_central], axis=0).any() and (X[0] != X[-1]).any():
            yield [(low, high)]  # as under I(age > 80), which the quartiles don't reach
        else:
            yield [usual]


def _round_values(typical: Typical, usual: Change) -> Floats:
    """Choose values across a variable's range, rounded to the second digit of its usual step."""
    (low, high), digits = typical.bounds, 1 - int(np.floor(np.log10(usual[1] - usual[0])))
    values = [round(float(x), digits) + 0.0 for x in values_across(typical)]
    return np.unique([low, *usual, high, *(x for x in values if low < x < high)])


def _by_height(X: Floats, slopes: Floats) -> list[Floats]:
    """List each curve's slopes: with classes, those of each pair of them, the tallest first."""
    pairs = [slopes[..., a] - slopes[..., b] for a, b in combinations(range(slopes.shape[2]), 2)]
    return sorted(pairs, key=lambda own: -np.ptp(X @ own.mean(axis=0))) or [slopes[..., 0]]


def _turns(X: Floats, slopes: Floats, is_central: Bools) -> list[int]:
    """Find the rows of `X` at which the mean curve turns, other than by chance."""
    curve = X @ slopes.mean(axis=0)
    rises = np.diff(curve)
    moving = np.flatnonzero(np.abs(rises) > _ROUNDING * np.ptp(curve))
    ends = [0, *moving[1:][np.diff(np.sign(rises[moving])) != 0].tolist(), len(X) - 1]
    while len(ends) > 2:
        arms = slopes @ np.diff(X[ends], axis=0).T
        sureness = (arms * arms.mean(axis=0) > 0).mean(axis=0)
        if sureness.min() >= _CLEAR:
            break
        # The quartiles on either side of a turn would hide even its one sure arm.
        if len(ends) == 3 and is_central[ends[1]] and sureness.max() >= _SURE:
            break
        weakest = int(np.argmin(sureness))
        ends = [ends[0], *(x for x in ends[1:-1] if x not in ends[weakest : weakest + 2]), ends[-1]]
    return ends[1:-1]
