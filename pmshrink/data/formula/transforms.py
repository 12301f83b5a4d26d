"""The functions that a formula may call.

A transform learns from the training rows, and returns its columns as a tree. The design's matrix is
computed from that tree and the hand-over writes it out, so the two can't disagree.

formulaic computes a spline's basis. It knows no weights, so the knots are placed here.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import exp10, expit, logit

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.options import one_of, positive, whole_number
from pmshrink.data.formula.curves import curve_columns, curve_heights, curve_knots
from pmshrink.data.formula.knots import quantile_knots
from pmshrink.data.formula.tree import Node, Number, Spline, call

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
    """What one call of a transform has learnt, and the rows that it is to learn from, if any."""

    #: It is saved as JSON. In a fold, it starts as what the whole table taught.
    state: dict[str, Any]
    #: Gives a node's values in the rows of positive weight, and those weights.
    training: Callable[[Node], tuple[Floats, Floats]] | None = None
    #: Names the k-th orthogonal polynomial, for an equation in which the next ones refer to it.
    named: Callable[[int, Node], Node] = lambda k, column: column


def center(memory: Memory, x: Node) -> Node:
    return scale(memory, x, scale=False)


def scale(
    memory: Memory, x: Node, center: float = True, scale: float = True, ddof: float = 1
) -> Node:
    if memory.training:
        seen, copies = memory.training(x)
        shift = np.average(seen, weights=copies) if center is True else center
        spread = np.sqrt(copies @ (seen - shift) ** 2 / max(copies.sum() - ddof, 1))
        divisor = spread * (np.ptp(seen) > 0) if scale is True else scale
        memory.state.update(center=float(shift), scale=float(divisor) or 1.0)
    center, scale = memory.state["center"], memory.state["scale"]
    unit = 0.0 if scale == 1 else abs(scale)
    x = call("-", x, Number(center, unit)) if center else x
    return x if scale == 1 else call("/", x, Number(scale, unit))


def standardize(
    memory: Memory, x: Node, center: bool = True, rescale: bool = True, ddof: float = 0
) -> Node:
    if not (isinstance(center, bool) and isinstance(rescale, bool)):
        raise ValueError("center and rescale must be True or False. For ddof, write ddof=1")
    return scale(memory, x, center, rescale, ddof)


def poly(memory: Memory, x: Node, degree: int = 1, raw: bool = False) -> Node:
    """Make orthonormal polynomials by their recurrence, as powers of `x` would cancel."""
    whole_number("degree", degree)
    if raw:
        return call("columns", x, *(call("**", x, power) for power in range(2, degree + 1)))
    if memory.training:
        learnt = _recurrence(*memory.training(x), degree)
        if len(learnt["alpha"]) <= degree and not memory.state:
            raise ValueError(f"degree {degree} needs more than {degree} different values")
        memory.state.update(learnt)

    norms = [math.sqrt(square) for square in memory.state["norms2"]]
    fine = 10.0**-degree  # far from the centre, each step multiplies the rounding of the last
    ratios = [Number(high / low, fine * high / low) for low, high in pairwise(norms)]
    found: list[Node] = [Number(1 / norms[0], fine / norms[0])]
    for k, (alpha, ratio) in enumerate(zip(memory.state["alpha"], ratios, strict=False)):
        top = call("*", call("-", x, Number(alpha, ratio.unit)), found[k])
        if k:
            top = call("-", top, call("*", ratios[k - 1], found[k - 1]))
        found.append(memory.named(k, call("/", top, ratio)))
    # The degrees that a fold has too few values for are zeros, like a level that it lacks.
    return call("columns", *found[1:], *[call("*", x, 0)] * (degree - len(ratios)))


def _recurrence(x: Floats, copies: Floats, degree: int) -> dict[str, list[float]]:
    """Learn the recurrence of orthogonal polynomials, up to `degree` if `x` has enough values."""
    alpha: list[float] = []
    norms: list[float] = []
    before, current = np.zeros(len(x)), np.ones(len(x))
    for k in range(min(degree + 1, len(np.unique(x)))):
        norms.append(float(copies @ current**2))
        alpha.append(float(copies @ (x * current**2)) / norms[k])
        beta = norms[k] / norms[k - 1] if k else 0.0
        before, current = current, (x - alpha[k]) * current - beta * before
    return {"alpha": alpha, "norms2": norms}


def bs(
    memory: Memory,
    x: Node,
    df: int | None = None,
    knots: list[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "clip",
) -> Node:
    whole_number("degree", degree, minimum=0)
    if rows := _rows_for_knots(memory, x, lower_bound, upper_bound):
        fewest = degree + include_intercept
        count = None if df is None else whole_number("df", df, fewest) - fewest
        low, *inner, high = _knots(*rows, count, knots, lower_bound, upper_bound)
        padded = [low] * (degree + 1) + inner + [high] * (degree + 1)
        memory.state.update(lower_bound=low, upper_bound=high, knots=padded, follows_rows=True)
    basis = partial(_basis, "bs", memory.state, degree=degree, include_intercept=include_intercept)
    return _spline("bs", x, basis, memory.state["knots"], degree, extrapolation)


def cc(
    memory: Memory,
    x: Node,
    df: int | None = None,
    knots: list[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = "center",
    extrapolation: str = "extend",
    period: float | None = None,
) -> Node:
    if state := memory.state:
        low, high = state["lower_bound"], state["upper_bound"]
    else:
        low, high = _cycle(lower_bound, upper_bound, period)
    if extrapolation == "extend":  # rows of every cycle place the knots
        x = call("+", low, call("%", call("-", x, low), high - low))
    return _cubic("cc", memory, x, df, knots, low, high, constraints, extrapolation)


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


def _cubic(
    name: str,
    memory: Memory,
    x: Node,
    df: int | None = None,
    knots: list[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = "center",  # without it, the basis repeats the intercept
    extrapolation: str = "extend",
) -> Spline:
    """Make a natural ("cr") or a cyclic ("cc") cubic spline."""
    one_of("constraints", constraints, ["center", None])
    state, cyclic = memory.state, name == "cc"
    basis = partial(_basis, name, state)
    if rows := _rows_for_knots(memory, x, lower_bound, upper_bound):
        if df is None and knots is None:
            raise ValueError("give df or knots")
        without_knots = 2 - cyclic - bool(constraints)  # columns, each inner knot adding one
        count = None if df is None else whole_number("df", df, without_knots or 1) - without_knots
        placed = _knots(*rows, count, knots and sorted(set(knots)), lower_bound, upper_bound)
        state.update(lower_bound=placed[0], upper_bound=placed[-1], knots=placed, cyclic=cyclic)
        state.update(constraints=None, follows_rows=True)
        if constraints:
            seen, copies = rows
            state["constraints"] = [np.average(basis(seen), axis=0, weights=copies).tolist()]
    return _spline(name, x, basis, state["knots"], 3, extrapolation)


def s(memory: Memory, x: Node, k: int = 8) -> Spline:
    """Make the curve that a smooth adds to its straight line, with `k` knots.

    A fold keeps the whole table's knots: no outcome placed them, and the penalty sets the shape.
    """
    state = memory.state
    if rows := _rows_for_knots(memory, x, None, None):
        knots = curve_knots(*rows, whole_number("k", k, 3, 30))
        state.update(knots=knots, heights=curve_heights(*rows, knots).tolist())
    basis = partial(curve_columns, state["knots"], state["heights"])
    return _spline("s", x, basis, state["knots"], 3, "extend")


def _spline(
    name: str, x: Node, basis: Callable, knots: list[float], degree: int, extrapolation: str
) -> Spline:
    """Make a spline of `x` that treats values beyond its bounds as `extrapolation` says."""
    one_of("extrapolation", extrapolation, ["clip", "extend", "zero"])
    # Where the curve can jump at a knot, text must not round that knot.
    jumps = degree == 0 or extrapolation == "zero" or name == "cc"
    unit = 0.0 if jumps else float(np.diff(np.unique(knots)).min(initial=np.inf))
    ends, inside = tuple(Number(knot, unit) for knot in np.unique(knots).tolist()), None
    if extrapolation == "clip":
        x = call("min", call("max", x, ends[0]), ends[-1])
    elif extrapolation == "zero":
        inside = call("and", call(">=", x, ends[0]), call("<=", x, ends[-1]))
    is_natural = name in ("cr", "s")
    return Spline(x, basis, ends, degree, is_natural and extrapolation == "extend", inside)


@whole_imports()
def _basis(name: str, state: dict[str, Any], x: Floats, **options: Any) -> Floats:
    """Compute a spline's columns by formulaic, whose name for it is also ours."""
    from formulaic.transforms import TRANSFORMS

    state = dict(state)
    if state.get("constraints"):
        state["constraints"] = np.array(state["constraints"])
    columns = TRANSFORMS[name](x, extrapolation="extend", **options, _state=state)
    return np.column_stack(list(columns.values()))


def _rows_for_knots(
    memory: Memory, x: Node, lower: float | None, upper: float | None
) -> tuple[Floats, Floats] | None:
    """Give the values and weights that place a spline's knots, or None if its knots stay."""
    # Knots from a file may have been placed by another rule, and a fold must test that model.
    if not memory.training or (memory.state and not memory.state.get("follows_rows")):
        return None
    seen, copies = memory.training(x)
    # With fewer values than knots, a fold's curve would swing wildly.
    values = np.unique(seen[seen == np.clip(seen, lower, upper)])
    return (seen, copies) if len(values) >= len(set(memory.state.get("knots", ()))) else None


def _knots(
    seen: Floats,
    copies: Floats,
    count: int | None,
    given: list[float] | None,
    lower: float | None,
    upper: float | None,
) -> list[float]:
    """List the lower bound, the `given` knots or else `count` at quantiles, and the upper bound."""
    if count is not None and given is not None:
        raise ValueError("give df or knots, not both")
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


#: Functions that learn from the training rows. Each takes a `Memory` first.
STATEFUL: dict[str, Callable[..., Node]] = {
    "bs": bs,
    "cc": cc,
    "center": center,
    "cr": partial(_cubic, "cr"),
    "poly": poly,
    "s": s,
    "scale": scale,
    "standardize": standardize,
}
SPLINES = "bs", "cc", "cr", "s"
#: The stateful functions that give the columns of a curve.
BASES = *SPLINES, "poly"
