"""The solver for competing causes, which hands each cause of a target to that for hazards."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pmshrink import _proj
from pmshrink._base.arrays import Floats
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.families.causes import Causes
from pmshrink.selection.solvers.base import Solutions, Solver
from pmshrink.selection.solvers.hazards import Hazards
from pmshrink.selection.space import TermSpace


class _EndToEnd(NamedTuple):
    """What callers read of a layout, for the targets of all causes. `means` are the event's."""

    width: int
    means: slice
    moves: slice
    intervals: int


class ByCause(Solver):
    """Given a draw, each cause is projected by itself. A search takes them as further clusters."""

    def __init__(self, space: TermSpace, targets: Floats, named: Named, workers: Workers) -> None:
        assert isinstance(space.family, Causes)
        self.space, self.named, self._weights = space, named, space.family.cause_weights
        parts, count = space.family.axis.apart(named), len(targets) * len(self._weights)
        in_turn = {name: np.stack([own[name] for own in parts], axis=1) for name in named}
        in_turn = {name: x.reshape(count, *x.shape[2:]) for name, x in in_turn.items()}
        self._each = Hazards(space, targets.reshape(count, -1), in_turn, workers)

    @classmethod
    def layout_of(cls, space: TermSpace) -> Any:
        one, causes = Hazards.layout_of(space), space.family.predictors
        return _EndToEnd(causes * one.width, one.means, one.moves, one.intervals)

    @classmethod
    def targets_of(cls, space: TermSpace, eta: Floats, named: Named) -> Floats:
        return Hazards.targets_of(space, eta, named)

    def project(
        self, vectors: Floats, start: Floats | None, tolerance: float, ridge: Floats | None = None
    ) -> tuple[Solutions, Named]:
        fits, named = self._each.project(vectors, start, tolerance, ridge)
        causes = len(self._weights)
        parts = [{name: x[cause::causes] for name, x in named.items()} for cause in range(causes)]
        kl = fits.kl.reshape(-1, causes) @ self._weights
        return Solutions(fits.unknowns, kl), self.space.family.axis.together(parts)

    def on_basis(self, unknowns: Floats) -> Floats:
        found = self._each.on_basis(unknowns)
        return found.reshape(-1, len(self._weights), found.shape[1]).mT

    def searches(self, root: Floats) -> Callable[..., _proj.Search]:
        return self._each.searches(root)

    def search_weights(self, weights: Floats) -> Floats:
        return np.kron(weights, self._weights / self._weights.sum()).astype(float)
