"""Group effects where each linear predictor is a regression by itself, as each cause's is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data.groups.block import BLOCK_SCALES, GROUP_EFFECTS, GroupBlock
from pmshrink.families import Named
from pmshrink.families.predictors import PredictorAxis


@dataclass(frozen=True, eq=False)
class GroupsByCause(GroupBlock):
    """Each cause has SDs and correlations of its own, which lie end to end in their draws.

    `covariances` and `roots` are for one cause `alone`.
    """

    axis: PredictorAxis

    @classmethod
    def beside(cls, block: GroupBlock, axis: PredictorAxis) -> Self:
        return cls(block.codes, block.terms, axis, slope_values=block.slope_values)

    @property
    def alone(self) -> GroupBlock:
        return GroupBlock(self.codes, self.terms, slope_values=self.slope_values)

    @property
    def coordinates(self) -> dict[str, list[str]]:
        found = self.alone.coordinates
        for dim in found.keys() & BLOCK_SCALES.values():
            found[dim] = [*self._labelled([dict.fromkeys(found[dim])] * self.axis.size)]
        return found

    def shapes(self, predictors: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        return {
            name: shape if name == GROUP_EFFECTS else (shape[0] * self.axis.size,)
            for name, shape in self.alone.shapes(predictors).items()
        }

    def sds(self, named: Named) -> dict[str, Floats]:
        return self._labelled(map(self.alone.sds, self._apart(named)))

    def correlations(self, named: Named) -> dict[str, Floats]:
        return self._labelled(map(self.alone.correlations, self._apart(named)))

    def typical(self, named: Named) -> dict[str, Floats]:
        return self.axis.together([*map(self.alone.typical, self._apart(named))])

    def loose(self, draws: int, mass: Floats) -> dict[str, Floats]:
        return self.axis.together([self.alone.loose(draws, mass)] * self.axis.size)

    def converted(self, named: Named, basis: Floats) -> dict[str, Floats]:
        return self.axis.together([self.alone.converted(own, basis) for own in self._apart(named)])

    def roots_by_predictor(self, named: Named) -> Floats:
        return np.stack([*map(self.alone.roots, self._apart(named))], axis=-1)

    def _apart(self, named: Named) -> list[Named]:
        return self.axis.apart({name: named[name] for name in self.shapes(()) if name in named})

    def _labelled[T](self, by_cause: Iterable[dict[str, T]]) -> dict[str, T]:
        """Gather what was found for each cause, with its label after each name."""
        pairs = zip(self.axis.labels, by_cause, strict=True)
        return {f"{name} ({label})": x for label, own in pairs for name, x in own.items()}
