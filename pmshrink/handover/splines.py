"""A spline's basis as polynomial pieces, so that any sum of its columns is one `Curve`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from pmshrink._base.arrays import Floats
from pmshrink.data.formula.tree import Constant, Node, call
from pmshrink.handover.tree import Curve, Estimate, Number, Piece

# A power that moves a piece by less than this share of the curve's size is rounding error.
_NOISE = 1e-13


@dataclass(frozen=True, eq=False)
class Spline:
    """A basis as polynomials, each about its own origin, since truncated powers would cancel."""

    argument: Node
    knots: tuple[Number, ...]
    origins: tuple[Number, ...]
    widths: Floats
    #: Pieces x powers x columns, for the distance from the origin in widths.
    coefficients: Floats
    #: Where this condition fails, every column is 0.
    inside: Node | None

    @classmethod
    def of(
        cls,
        name: str,
        x: Node,
        state: Mapping[str, Any],
        extrapolation: str,
        basis: Callable[[Floats], Floats],
    ) -> Self:
        """Read the pieces off `basis`, the model's own, so that the two can't disagree."""
        ends = np.unique(state["knots"]).tolist()
        low, high = ends[0], ends[-1]
        degree = state["knots"].count(low) - 1 if name == "bs" else 3
        jumps = degree == 0 or extrapolation == "zero" or name == "cc"
        unit = 0.0 if jumps else float(np.diff(ends).min())
        spans = [(start, stop - start, degree) for start, stop in pairwise(ends)]
        knots, inside = ends[1:-1], None
        if extrapolation == "zero":
            inside = call("and", call(">=", x, low), call("<=", x, high))
        if extrapolation == "extend" and name == "cr":
            spans, knots = [(low, low - high, 1), *spans, (high, high - low, 1)], ends
        elif extrapolation == "extend" and name == "cc":
            x = call("+", low, call("%", call("-", x, low), high - low))
        elif extrapolation == "clip":
            x = call("min", call("max", x, Number(low, unit)), Number(high, unit))

        # Chebyshev's points keep the interpolation well conditioned.
        at = [start + width * (chebyshev.chebpts1(d + 1) + 1) / 2 for start, width, d in spans]
        values = np.split(basis(np.concatenate(at)), np.cumsum([len(own) for own in at])[:-1])
        coefficients = np.zeros((len(spans), degree + 1, values[0].shape[1]))
        for piece, (start, width, d) in enumerate(spans):
            powers = polynomial.polyvander((at[piece] - start) / width, d)
            coefficients[piece, : d + 1] = np.linalg.solve(powers, values[piece])
        return cls(
            x,
            tuple(Number(knot, unit) for knot in knots),
            tuple(Number(start, unit) for start, _, _ in spans),
            np.array([width for _, width, _ in spans]),
            coefficients,
            inside,
        )

    @property
    def columns(self) -> list[Node]:
        return [self.combined(own, None) for own in np.eye(self.coefficients.shape[2])]

    def combined(self, weights: Floats, error: float | None) -> Node:
        """Sum the columns under these weights. If those are estimates, text may be `error` off."""
        found = self.coefficients @ weights
        found[np.abs(found) < _NOISE * np.abs(found).max()] = 0
        scales = self.widths[:, None] ** np.arange(found.shape[1])

        def number(value: float, scale: float) -> Constant:
            if error is None:
                return Number(value / scale + 0.0, 1 / abs(scale))
            return Estimate(value / scale + 0.0, error / abs(scale) / found.shape[1])

        pieces = [
            Piece(origin, tuple(map(number, values, own)))
            for origin, values, own in zip(
                self.origins, found.tolist(), scales.tolist(), strict=True
            )
        ]
        curve = Curve(self.argument, self.knots, tuple(pieces))
        return curve if self.inside is None else call("where", self.inside, curve, 0)
