"""What a left-out row still does to its own prediction, through its groups.

LOO projects onto all rows. A projected group effect then takes up part of what the submodel misses
of the reference in this very row, and in a small group that part is large.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints, along_first, blocks
from pmshrink.families import Named
from pmshrink.results.group_effects import GROUP_SD
from pmshrink.selection.reference import Reference
from pmshrink.validation.importance import typical

_DRAWS = 50


@dataclass(frozen=True, eq=False)
class OwnPull:
    reference: Reference
    #: For each row, `h / (1 - h)`, where `h` is its leverage on its groups' effects.
    odds: Floats

    @classmethod
    def of(cls, reference: Reference) -> Self | None:
        dataset, draws = reference.dataset, reference.draws
        family, obs, some = dataset.family, dataset.obs, draws.thinned(_DRAWS)
        if obs.groups is None:
            return None
        named, each = typical(family, draws.named, len(draws)), obs.trials.copy()
        for part in blocks(len(obs), len(some) * family.width):
            information = family.information(obs.for_draws(part), draws.by_row(some, part), named)
            each[part] *= information.mean(axis=1)
        # A contrast of K classes has K / (K - 1) times the information of one class.
        each *= family.predictors / max(family.predictors - 1, 1)
        own, odds = each * dataset.weights.per_unit, np.zeros(len(obs))
        for levels, sds in zip(obs.groups.T, draws.named[GROUP_SD].T, strict=True):
            others = np.bincount(levels, each * obs.weights)[levels] - own
            odds += own / (others.clip(0) + 1 / np.mean(sds**2))
        return cls(reference, odds)

    def removed(self, eta: Floats, named: Named, rows: Ints, which: Ints) -> Floats:
        """A submodel's `eta` (rows x the draws `which`), by a step of Newton's method."""
        family, draws = self.reference.dataset.family, self.reference.draws
        missed = draws.by_row(which, rows) - eta
        missed += family.shift({p.name: draws.named[p.name][which] for p in family.parameters})
        return eta - along_first(self.odds[rows], eta) * (missed - family.shift(named))
