"""The single set of parameters that stands for a submodel's draws in an equation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmshrink._base.arrays import chunks
from pmshrink.data import Dataset
from pmshrink.data.groups.products import Products
from pmshrink.families.follow_up import Within
from pmshrink.families.survival import Survival
from pmshrink.results.draws import ParameterDraws

#: The largest `OnePoint.gap` of an equation that is handed over.
LARGEST_GAP = 0.05

_UNCONVERGED = "The projection onto a single equation did not converge"
_NO_EXPORT = (
    "so there is none to export. Look for extreme predictions or offsets. The submodel itself can "
    "predict and be saved."
)


@dataclass(frozen=True, eq=False)
class OnePoint:
    """The parameters, as one draw, that come closest to a submodel's averaged predictions."""

    #: The draw for a row of no known group, without effects or SDs. None if it did not converge.
    for_new_groups: ParameterDraws | None
    #: The draw for the training rows' groups. None if it did not converge, or there are none.
    for_known_groups: ParameterDraws | None = None
    #: Whether the predictions were matched on simulated rows, for want of the training rows.
    is_simulated: bool = False
    #: The further terms of `for_new_groups`, whose columns follow the design's.
    products: Products = ()
    #: How far a new group's equation lies from `predict` on average, as a share of the mean
    #: prediction. It is measured only with group slopes, and is otherwise 0.
    gap: float = 0.0

    @property
    def flaw(self) -> str | None:
        """Why there is no equation to hand over for new groups, or None if there is one."""
        if self.gap > LARGEST_GAP:
            return (
                f"For a new group, the closest single equation is off from predict() by "
                f"{self.gap:.1%} of the mean prediction, and the limit is {LARGEST_GAP:.0%}."
            )
        return None if self.for_new_groups else f"{_UNCONVERGED}."

    def new_draw(self) -> ParameterDraws:
        """Give the draw to hand over for new groups, or refuse with the reason."""
        if self.for_new_groups is None:
            raise ValueError(f"{_UNCONVERGED}, {_NO_EXPORT}")
        if self.flaw:
            known = "Pass known_groups=True to export for the training rows' groups. "
            raise ValueError(
                f"{self.flaw} The groups' slopes differ too much. "
                f"{known if self.for_known_groups else ''}For new groups, keep the submodel with "
                "pmshrink.save(), and use its predict()."
            )
        return self.for_new_groups

    def known_draw(self) -> ParameterDraws:
        """Give the draw to hand over for known groups, or refuse if there is none."""
        if self.for_known_groups is None:
            raise ValueError(f"{_UNCONVERGED} for known groups, {_NO_EXPORT}")
        return self.for_known_groups

    @classmethod
    def at_the_means(cls, draws: ParameterDraws) -> Self:
        """Take the posterior means, which are right for an identity link or a single draw."""
        means = draws.mean()
        named = {name: x for name, x in means.named.items() if name not in means.of_blocks}
        return cls(replace(means, named=named), means if draws.has_known_groups else None)


def equation_gap(rows: Dataset, draws: ParameterDraws, point: ParameterDraws) -> float:
    """Measure `OnePoint.gap`. For survival it is the larger of those at two times."""
    families = [family := rows.family]
    if isinstance(family, Survival):
        longest = family.last_follow_up - family.start
        families = [family.at(Within(t)) for t in (family.median_event_time, longest) if t]
    sums = np.zeros((len(families), 2))
    for part in chunks(len(rows.X), len(draws) * family.width):
        X, obs = rows.X[part], rows.obs.take(part)
        etas = [(each.eta(X, obs), each.named) for each in (draws, point)]
        for at, timed in enumerate(families):
            exact, found = (
                timed.for_rows(obs.for_draws()).prediction(*each).mean(axis=1) for each in etas
            )
            sums[at] += [np.sum(obs.mass @ x) for x in (np.abs(found - exact), exact)]
    return float((sums[:, 0] / sums[:, 1]).max())
