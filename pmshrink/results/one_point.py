"""The single set of parameters that stands for a submodel's draws in an equation."""

from dataclasses import dataclass, replace
from typing import Self

from pmshrink.data.slope_products import Products
from pmshrink.results.draws import ParameterDraws

#: The largest `OnePoint.gap` of an equation that is handed over.
LARGEST_GAP = 0.05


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
    def serves_new_groups(self) -> bool:
        """Whether there is an equation for new groups that is close enough to hand over."""
        return self.for_new_groups is not None and self.gap <= LARGEST_GAP

    @classmethod
    def at_the_means(cls, draws: ParameterDraws) -> Self:
        """Take the posterior means, which are right for an identity link or a single draw."""
        means = draws.mean()
        named = {name: x for name, x in means.named.items() if name not in means.of_blocks}
        return cls(replace(means, named=named), means if draws.has_known_groups else None)
