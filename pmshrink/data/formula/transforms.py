"""The functions that a formula may call.

formulaic computes the splines and polynomials. It knows no weights, so their knots and recurrences
are learnt here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import exp10, expit, logit

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.options import one_of, positive, whole_number
from pmshrink.data.formula.knots import quantile_knots

_NUMPY = """abs absolute arccos arcsin arcsinh arctan cbrt ceil clip cos cosh exp exp2 expm1 floor
    hypot isin log log10 log1p log2 logical_and logical_not logical_or maximum minimum power round
    sign sin sinh sqrt square tan tanh where"""

#: Functions whose value in a row depends on that row alone. `reading.py` gives their meaning; the
#: objects here let us recognize one under another name, as after `ln = np.log`.
ROW_WISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NUMPY.split()},
    "I": lambda x: x,
    "exp10": exp10,
    "expit": expit,
    "logit": logit,
}

# A spline's bounds move outward by at most this share of the range, so that a saved model holds
# nobody's exact extreme.
_WIDENING = 0.01
_NO_PERIOD = (
    "a cycle's length can't be told from its values. Give it, as in period=24 for hours, "
    "period=12 for months, or lower_bound=0, upper_bound=24"
)


@dataclass(frozen=True)
class Memory:
    """What one call of a transform has learnt, as JSON, and the rows' weights while it learns.

    In a fold, `state` starts as what the whole table taught.
    """

    state: dict[str, Any]
    weights: Floats | None

    def training(self, x: Floats) -> tuple[Floats, Floats]:
        """Give the values of positive weight, and those weights."""
        assert self.weights is not None
        return x[self.weights > 0], self.weights[self.weights > 0]


def center(memory: Memory, x: Floats) -> Floats:
    return scale(memory, x, scale=False)


def scale(
    memory: Memory, x: Floats, center: float = True, scale: float = True, ddof: float = 1
) -> Floats:
    if memory.weights is not None:
        seen, copies = memory.training(x)
        shift = np.average(seen, weights=copies) if center is True else center
        spread = np.sqrt(copies @ (seen - shift) ** 2 / max(copies.sum() - ddof, 1))
        unit = spread * (np.ptp(seen) > 0) if scale is True else scale
        memory.state.update(center=float(shift), scale=float(unit) or 1.0)
    return (x - memory.state["center"]) / memory.state["scale"]


def standardize(
    memory: Memory, x: Floats, center: bool = True, rescale: bool = True, ddof: float = 0
) -> Floats:
    if not (isinstance(center, bool) and isinstance(rescale, bool)):
        raise ValueError("center and rescale must be True or False. For ddof, write ddof=1")
    return scale(memory, x, center, rescale, ddof)


@whole_imports()
def poly(memory: Memory, x: Floats, degree: int = 1, raw: bool = False) -> Floats:
    from formulaic.transforms import poly as basis

    whole_number("degree", degree)
    if raw:
        return basis(x, degree, raw=True)
    if memory.weights is not None:
        seen, copies = memory.training(x)
        highest = min(degree, len(np.unique(seen)) - 1)
        if highest < degree and not memory.state:
            raise ValueError(f"degree {degree} needs more than {degree} different values")
        # The three-term recurrence of polynomials that are orthogonal under the weights.
        alpha: list[float] = []
        norms: list[float] = []
        before, current = np.zeros(len(seen)), np.ones(len(seen))
        for k in range(highest + 1):
            norms.append(float(copies @ current**2))
            alpha.append(float(copies @ (seen * current**2)) / norms[k])
            beta = norms[k] / norms[k - 1] if k else 0.0
            before, current = current, (seen - alpha[k]) * current - beta * before
        memory.state.update(alpha=alpha, norms2=norms)
    # The degrees that a fold has too few values for are zeros, like a level that it lacks.
    highest = len(memory.state["alpha"]) - 1
    columns = np.asarray(basis(x, highest, _state=dict(memory.state)))
    return np.pad(columns, [(0, 0), (0, degree - highest)])


@whole_imports()
def bs(
    memory: Memory,
    x: Floats,
    df: int | None = None,
    knots: list[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "clip",
) -> Floats:
    from formulaic.transforms import basis_spline

    one_of("extrapolation", extrapolation, ["clip", "extend", "zero"])
    whole_number("degree", degree, minimum=0)
    if _learns_knots(memory, x, lower_bound, upper_bound):
        fewest = degree + include_intercept
        count = None if df is None else whole_number("df", df, fewest) - fewest
        low, *inner, high = _knots(memory, x, count, knots, lower_bound, upper_bound)
        padded = [low] * (degree + 1) + inner + [high] * (degree + 1)
        memory.state.update(lower_bound=low, upper_bound=high, knots=padded, follows_rows=True)
    return _stacked(
        basis_spline(
            x,
            degree=degree,
            include_intercept=include_intercept,
            extrapolation=extrapolation,
            _state=dict(memory.state),
        )
    )


def cr(
    memory: Memory,
    x: Floats,
    df: int | None = None,
    knots: list[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = "center",  # without it, the basis repeats the intercept
    extrapolation: str = "extend",
) -> Floats:
    bounds = lower_bound, upper_bound
    return _cubic_spline(memory, x, df, knots, bounds, constraints, extrapolation, cyclic=False)


def cc(
    memory: Memory,
    x: Floats,
    df: int | None = None,
    knots: list[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = "center",
    extrapolation: str = "extend",
    period: float | None = None,
) -> Floats:
    if state := memory.state:
        low, high = state["lower_bound"], state["upper_bound"]
    else:
        low, high = _cycle(lower_bound, upper_bound, period)
    if extrapolation == "extend":  # rows of every cycle place the knots
        x = np.where((x < low) | (x >= high), low + (x - low) % (high - low), x)
    return _cubic_spline(memory, x, df, knots, (low, high), constraints, extrapolation, cyclic=True)


def _cycle(lower: float | None, upper: float | None, period: float | None) -> tuple[float, float]:
    """Find the two ends of a cycle, which a cyclic spline takes for one point."""
    if period is not None:
        period = positive("period", period)
        if lower is None:
            lower = 0 if upper is None else upper - period
        if upper is None:
            upper = lower + period
        if not np.isclose(upper - lower, period, rtol=1e-9, atol=0):
            raise ValueError(f"the bounds are {upper - lower:g} apart, but period is {period:g}")
    if lower is None or upper is None:
        raise ValueError(_NO_PERIOD)
    return lower, upper


@whole_imports()
def _cubic_spline(
    memory: Memory,
    x: Floats,
    df: int | None,
    knots: list[float] | None,
    bounds: tuple[float | None, float | None],
    constraints: str | None,
    extrapolation: str,
    cyclic: bool,
) -> Floats:
    from formulaic.transforms.cubic_spline import cubic_spline

    one_of("constraints", constraints, ["center", None])
    one_of("extrapolation", extrapolation, ["clip", "extend", "zero"])
    state = memory.state
    if _learns_knots(memory, x, *bounds):
        if df is None and knots is None:
            raise ValueError("give df or knots")
        without_knots = 2 - cyclic - bool(constraints)  # columns, each inner knot adding one
        count = None if df is None else whole_number("df", df, without_knots or 1) - without_knots
        placed = _knots(memory, x, count, knots and sorted(set(knots)), *bounds)
        state.update(lower_bound=placed[0], upper_bound=placed[-1], knots=placed, cyclic=cyclic)
        state.update(constraints=None, follows_rows=True)
        if constraints:
            seen, copies = memory.training(x)
            free = _stacked(cubic_spline(seen, _state=dict(state)))
            state["constraints"] = [np.average(free, axis=0, weights=copies).tolist()]
    rule = None if state["constraints"] is None else np.array(state["constraints"])
    return _stacked(
        cubic_spline(x, extrapolation=extrapolation, _state=state | {"constraints": rule})
    )


def _learns_knots(memory: Memory, x: Floats, lower: float | None, upper: float | None) -> bool:
    """Decide whether these rows place a spline's knots, or those of the whole table stay."""
    if memory.weights is None or not memory.state:
        return memory.weights is not None
    # Knots from a file may have been placed by another rule, and a fold must test that model.
    if not memory.state.get("follows_rows"):
        return False
    # With fewer values than knots, a fold's curve would swing wildly.
    seen = memory.training(x)[0]
    return len(np.unique(seen[seen == np.clip(seen, lower, upper)])) >= len(
        set(memory.state["knots"])
    )


def _knots(
    memory: Memory,
    x: Floats,
    count: int | None,
    given: list[float] | None,
    lower: float | None,
    upper: float | None,
) -> list[float]:
    """List the lower bound, the `given` knots or else `count` at quantiles, and the upper bound."""
    if count is not None and given is not None:
        raise ValueError("give df or knots, not both")
    seen, copies = memory.training(x)
    low, high = _bounds(seen, given, lower, upper)
    if low >= high and (lower, upper) != (None, None):
        raise ValueError(f"the lower bound, {low:g}, must be below the upper, {high:g}")
    if count is not None:
        first, last = seen.min() if lower is None else low, seen.max() if upper is None else high
        return [low, *quantile_knots(seen, copies, count, first, last), high]
    if not all(low < knot < high for knot in given or []):
        raise ValueError(f"the knots must lie between the bounds, {low:g} and {high:g}")
    return [low, *sorted(map(float, given or [])), high]


def _bounds(
    x: Floats, knots: list[float] | None, lower: float | None, upper: float | None
) -> tuple[float, float]:
    """Find a spline's bounds: by default the range of `x` and any given knots, rounded outward."""
    low, high = float(x.min()), float(x.max())
    if knots:
        margin = float(np.ptp([low, high, *knots])) / 10
        low = low if low < min(knots) else min(knots) - margin
        high = high if high > max(knots) else max(knots) + margin
    if low < high:
        # The crowded end of a skewed column moves less, as the curve can bend sharply there.
        middle = float(np.median(np.unique(np.append(x, [low, high]))))
        low = -_rounded_up(-low, _WIDENING * min(high - low, 2 * (middle - low)))
        high = _rounded_up(high, _WIDENING * min(high - low, 2 * (high - middle)))
    return float(low if lower is None else lower), float(high if upper is None else upper)


def _rounded_up(value: float, most: float) -> float:
    """Find the next round number above `value`, in steps of at most `most`, such as 0.1 or 50."""
    digits = -int(np.floor(np.log10(most)))
    step = max(m for m in (1, 2, 5) if m == 1 or m * 10.0**-digits <= most) * 10.0**-digits
    return round(float(np.ceil(value / step + 1e-6) * step), digits)  # a round value moves too


def _stacked(columns: Any) -> Floats:
    return np.column_stack(list(columns.values()))


#: Functions that learn from the training rows. Each takes a `Memory` first.
STATEFUL: dict[str, Callable[..., Floats]] = {
    "bs": bs,
    "cc": cc,
    "center": center,
    "cr": cr,
    "poly": poly,
    "scale": scale,
    "standardize": standardize,
}
#: The stateful functions that give the columns of a curve.
BASES = ("bs", "cc", "cr", "poly")
