"""Group effects where each linear predictor is a regression by itself, as each cause's is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data.groups.block import GROUP_EFFECTS, GroupBlock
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
        return {
            dim: names if dim == "group" else [*self._for_each(lambda _: dict.fromkeys(names))]
            for dim, names in self.alone.coordinates.items()
        }

    def shapes(self, predictors: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        return {
            name: shape if name == GROUP_EFFECTS else (shape[0] * self.axis.size,)
            for name, shape in self.alone.shapes(predictors).items()
        }

    def sds(self, named: Named) -> dict[str, Floats]:
        return self._for_each(lambda cause: self.alone.sds(self._apart(named)[cause]))

    def correlations(self, named: Named) -> dict[str, Floats]:
        return self._for_each(lambda cause: self.alone.correlations(self._apart(named)[cause]))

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

    def _for_each[T](self, find: Callable[[int], dict[str, T]]) -> dict[str, T]:
        """Gather what is found for each cause, with its label after each name."""
        labels = enumerate(self.axis.labels)
        return {f"{name} ({label})": x for k, label in labels for name, x in find(k).items()}
