"""A spline's basis as polynomial pieces, so that any sum of its columns is one `Curve`."""

from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from pmshrink._base.arrays import Floats
from pmshrink.data.formula.tree import Constant, Node, Number, Spline, call
from pmshrink.handover.tree import Curve, Estimate, Piece

# A power that moves a piece by less than this share of the curve's size is rounding error.
_NOISE = 1e-13


class Pieces:
    """A spline as polynomials, each about its own origin, since truncated powers would cancel."""

    def __init__(self, spline: Spline) -> None:
        """Interpolate each piece of the spline's own basis, at Chebyshev's points."""
        self.spline, ends = spline, spline.knots
        # Each piece's origin, its signed width and its degree.
        self.spans = [(a, b.value - a.value, spline.degree) for a, b in pairwise(ends)]
        if spline.has_straight_tails:
            whole = ends[-1].value - ends[0].value
            self.spans = [(ends[0], -whole, 1), *self.spans, (ends[-1], whole, 1)]
        at = [a.value + width * (chebyshev.chebpts1(d + 1) + 1) / 2 for a, width, d in self.spans]
        values = np.split(spline.basis(np.concatenate(at)), np.cumsum([*map(len, at)])[:-1])
        #: Pieces x powers x columns, for the distance from the origin in widths.
        self.coefficients = np.zeros((len(at), spline.degree + 1, values[0].shape[1]))
        for piece, (origin, width, degree) in enumerate(self.spans):
            powers = polynomial.polyvander((at[piece] - origin.value) / width, degree)
            self.coefficients[piece, : degree + 1] = np.linalg.solve(powers, values[piece])

    @property
    def columns(self) -> list[Node]:
        return [self.combined(own, None) for own in np.eye(self.coefficients.shape[2])]

    def combined(self, weights: Floats, error: float | None) -> Node:
        """Sum the columns under these weights. If those are estimates, text may be `error` off."""
        spline, found = self.spline, self.coefficients @ weights
        found[np.abs(found) < _NOISE * np.abs(found).max()] = 0

        def number(value: float, scale: float) -> Constant:
            if error is None:
                return Number(value / scale + 0.0, 1 / abs(scale))
            return Estimate(value / scale + 0.0, error / abs(scale) / found.shape[1])

        pieces = [
            Piece(origin, tuple(number(value, width**power) for power, value in enumerate(values)))
            for (origin, width, _), values in zip(self.spans, found.tolist(), strict=True)
        ]
        curve = Curve(spline.argument, tuple(piece.origin for piece in pieces[1:]), tuple(pieces))
        return curve if spline.inside is None else call("where", spline.inside, curve, 0)
