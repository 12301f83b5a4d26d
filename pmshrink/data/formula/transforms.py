"""The functions that a formula may call.

formulaic computes the bases. It knows no weights, so the state that it works from is learnt here.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import exp10, expit, logit

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.options import one_of, whole_number

_NUMPY = """abs absolute arccos arcsin arcsinh arctan cbrt ceil clip cos cosh exp exp2 expm1 floor
    hypot isin log log10 log1p log2 logical_and logical_not logical_or maximum minimum power round
    sign sin sinh sqrt square tan tanh where"""

#: Functions whose value in a row depends on that row alone.
ROW_WISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NUMPY.split()},
    "I": lambda x: x,
    "exp10": exp10,
    "expit": expit,
    "logit": logit,
}

# A spline's bounds move outward by at most this share of the range, so that a saved model holds
# nobody's exact extreme. A cyclic spline's bounds set its period, so they move less.
_WIDENING, _CYCLIC_WIDENING = 0.01, 0.002
# The finest clock or calendar that a cyclic column is taken for: the minutes of a day.
_MOST_TICKS = 1440


@dataclass(frozen=True)
class Memory:
    """What one call has learnt, as JSON. With `weights`, it is learning from these rows.

    In a fold, `state` starts as what the whole table taught.
    """

    state: dict[str, Any]
    weights: Floats | None

    def training(self, x: Floats) -> tuple[Floats, Floats]:
        """The rows that count, and their numbers of copies."""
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
        seen, copies = memory.training(x)
        inner = sorted(knots or [])
        low, high = _bounds(seen, knots, lower_bound, upper_bound, _WIDENING)
        if df is not None:
            if knots is not None:
                raise ValueError("give df or knots, not both")
            fewest = degree + include_intercept
            shares = np.linspace(0, 1, whole_number("df", df, fewest) - fewest + 2)[1:-1]
            inside = (seen >= low) & (seen <= high)
            inner = _quantiles(seen[inside], copies[inside], shares).tolist()
            ends = [
                seen.min() if lower_bound is None else low,
                seen.max() if upper_bound is None else high,
            ]
            if len(np.unique([*ends, *inner])) < len(inner) + 2:
                # Ties would stack the knots, and break the curve there.
                inner = np.quantile(np.unique(seen[inside]), shares).tolist()
        if not all(low < knot < high for knot in knots or []):
            raise ValueError(f"the knots must lie between the bounds, {low:g} and {high:g}")
        padded = [low] * (degree + 1) + inner + [high] * (degree + 1)
        memory.state.update(lower_bound=low, upper_bound=high, knots=padded)
    return _stacked(
        basis_spline(
            x,
            degree=degree,
            include_intercept=include_intercept,
            extrapolation=extrapolation,
            _state=dict(memory.state),
        )
    )


def _cubic_spline(cyclic: bool) -> Callable[..., Floats]:
    @whole_imports()
    def spline(
        memory: Memory,
        x: Floats,
        df: int | None = None,
        knots: list[float] | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: str | None = "center",  # without it, the basis repeats the intercept
        extrapolation: str = "extend",
    ) -> Floats:
        from formulaic.transforms.cubic_spline import cubic_spline

        one_of("constraints", constraints, ["center", None])
        one_of("extrapolation", extrapolation, ["clip", "extend", "zero"])
        state = memory.state
        if cyclic and state:  # a fold that lacks an hour keeps the day's length
            lower_bound, upper_bound = state["lower_bound"], state["upper_bound"]
        if _learns_knots(memory, x, lower_bound, upper_bound):
            seen, copies = memory.training(x)
            widening = _WIDENING if not cyclic else 0 if _is_clock(seen) else _CYCLIC_WIDENING
            low, high = _bounds(seen, knots, lower_bound, upper_bound, widening)
            state.clear()
            # The knots come from the distinct values, which weights don't change.
            cubic_spline(seen, df, knots, low, high, constraints, cyclic, _state=state)
            state["constraints"] = None
            if constraints:
                free = _stacked(cubic_spline(seen, _state=state))
                state["constraints"] = [np.average(free, axis=0, weights=copies).tolist()]
        rule = None if state["constraints"] is None else np.array(state["constraints"])
        return _stacked(
            cubic_spline(x, extrapolation=extrapolation, _state=state | {"constraints": rule})
        )

    # Python names the function in the error for an unknown option.
    inspect.unwrap(spline).__qualname__ = "cc" if cyclic else "cr"
    return spline


def _learns_knots(memory: Memory, x: Floats, lower: float | None, upper: float | None) -> bool:
    """A fold with fewer values than knots keeps the whole table's, lest its curve swing wildly."""
    if memory.weights is None or not memory.state:
        return memory.weights is not None
    seen = memory.training(x)[0]
    return len(np.unique(seen[seen == np.clip(seen, lower, upper)])) >= len(
        set(memory.state["knots"])
    )


def _is_clock(x: Floats) -> bool:
    """Whether `x` moves in equal ticks, as hours or months do. Its ends are then no one's own."""
    values = np.unique(x) - x.min()
    tick = np.diff(values).min(initial=np.inf)
    return any(
        ticks[-1] <= _MOST_TICKS and np.allclose(ticks, np.round(ticks), rtol=0, atol=1e-3)
        for ticks in (values / tick, values / min(tick, 1))
    )


def _bounds(
    x: Floats, knots: list[float] | None, lower: float | None, upper: float | None, widening: float
) -> tuple[float, float]:
    """By default the range of `x` and any given knots, rounded outward."""
    low, high = float(x.min()), float(x.max())
    if knots:
        margin = float(np.ptp([low, high, *knots])) / 10
        low = low if low < min(knots) else min(knots) - margin
        high = high if high > max(knots) else max(knots) + margin
    if widening and low < high:
        # The crowded end of a skewed column moves less, as the curve can bend sharply there.
        middle = float(np.median(np.unique(np.append(x, [low, high]))))
        low = -_rounded_up(-low, widening * min(high - low, 2 * (middle - low)))
        high = _rounded_up(high, widening * min(high - low, 2 * (high - middle)))
    return float(low if lower is None else lower), float(high if upper is None else upper)


def _rounded_up(value: float, most: float) -> float:
    """The next round number above `value`, in steps of at most `most`, such as 0.1, 2 or 50."""
    digits = -int(np.floor(np.log10(most)))
    step = max(m for m in (1, 2, 5) if m == 1 or m * 10.0**-digits <= most) * 10.0**-digits
    return round(float(np.ceil(value / step + 1e-6) * step), digits)  # a round value moves too


def _stacked(columns: Any) -> Floats:
    return np.column_stack(list(columns.values()))


def _quantiles(x: Floats, copies: Floats, shares: Floats) -> Floats:
    """NumPy's default quantiles of `x` with each value repeated, without repeating them."""
    values, group = np.unique(x, return_inverse=True)
    ends = np.cumsum(np.bincount(group, copies))
    rank = shares * (ends[-1] - 1)
    below, above = (
        values[np.minimum(np.searchsorted(ends, np.floor(rank) + step), len(values) - 1)]
        for step in (0.5, 1.5)
    )
    return below + (rank - np.floor(rank)) * (above - below)


#: Functions that learn from the training rows. Each takes a `Memory` first.
STATEFUL: dict[str, Callable[..., Floats]] = {
    "bs": bs,
    "cc": _cubic_spline(cyclic=True),
    "center": center,
    "cr": _cubic_spline(cyclic=False),
    "poly": poly,
    "scale": scale,
    "standardize": standardize,
}
#: Those of them that give the columns of a curve.
BASES = ("bs", "cc", "cr", "poly")
