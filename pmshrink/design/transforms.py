"""The functions that a formula may call.

formulaic computes the bases. It knows no weights, so the state that it works from is learnt here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import exp10, expit, logit

from pmshrink.arrays import Floats
from pmshrink.interrupts import whole_imports
from pmshrink.options import one_of, whole_number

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


@dataclass(frozen=True)
class Memory:
    """What one call has learnt, as JSON. With `weights`, it is learning from these rows."""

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


def standardize(memory: Memory, x: Floats, ddof: float = 0) -> Floats:
    return scale(memory, x, ddof=ddof)


@whole_imports()
def poly(memory: Memory, x: Floats, degree: int = 1, raw: bool = False) -> Floats:
    from formulaic.transforms import poly as basis

    whole_number("degree", degree)
    if memory.weights is not None and not raw:
        seen, copies = memory.training(x)
        if len(np.unique(seen)) <= degree:
            raise ValueError(f"degree {degree} needs more than {degree} different values")
        # The three-term recurrence of polynomials that are orthogonal under the weights.
        alpha: list[float] = []
        norms: list[float] = []
        before, current = np.zeros(len(seen)), np.ones(len(seen))
        for k in range(degree + 1):
            norms.append(float(copies @ current**2))
            alpha.append(float(copies @ (seen * current**2)) / norms[k])
            beta = norms[k] / norms[k - 1] if k else 0.0
            before, current = current, (seen - alpha[k]) * current - beta * before
        memory.state.update(alpha=alpha, norms2=norms)
    return np.asarray(basis(x, degree, raw=raw, _state=dict(memory.state)))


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
    if memory.weights is not None:
        seen, copies = memory.training(x)
        inner = sorted(knots or [])
        low, high = _bounds(seen, knots, lower_bound, upper_bound)
        if df is not None:
            if knots is not None:
                raise ValueError("give df or knots, not both")
            fewest = degree + include_intercept
            shares = np.linspace(0, 1, whole_number("df", df, fewest) - fewest + 2)[1:-1]
            inside = (seen >= low) & (seen <= high)
            inner = _quantiles(seen[inside], copies[inside], shares).tolist()
            if len(np.unique([low, *inner, high])) < len(inner) + 2:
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
        if memory.weights is not None:
            seen, copies = memory.training(x)
            # The knots come from the distinct values, which weights don't change.
            low, high = _bounds(seen, knots, lower_bound, upper_bound)
            cubic_spline(seen, df, knots, low, high, constraints, cyclic, _state=state)
            state["constraints"] = None
            if constraints:
                free = _stacked(cubic_spline(seen, _state=state))
                state["constraints"] = [np.average(free, axis=0, weights=copies).tolist()]
        rule = None if state["constraints"] is None else np.array(state["constraints"])
        return _stacked(
            cubic_spline(x, extrapolation=extrapolation, _state=state | {"constraints": rule})
        )

    return spline


def _bounds(
    x: Floats, knots: list[float] | None, lower: float | None, upper: float | None
) -> tuple[float, float]:
    """By default the range of `x`, widened where a fold lacks the rows beyond a given knot."""
    low, high = x.min(), x.max()
    if knots:
        margin = np.ptp([low, high, *knots]) / 10
        low = low if low < min(knots) else min(knots) - margin
        high = high if high > max(knots) else max(knots) + margin
    return float(low if lower is None else lower), float(high if upper is None else upper)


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
