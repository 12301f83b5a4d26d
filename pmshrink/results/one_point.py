"""The single set of parameters that stands for a submodel's draws in an equation."""

from dataclasses import dataclass, replace
from typing import Self

from pmshrink.results.draws import ParameterDraws


@dataclass(frozen=True, eq=False)
class OnePoint:
    """The parameters, as one draw, that come closest to a submodel's averaged predictions."""

    #: The draw for a row of no known group, without effects or SDs. None if it did not converge.
    for_new_groups: ParameterDraws | None
    #: The draw for the training rows' groups. None if it did not converge, or there are none.
    for_known_groups: ParameterDraws | None = None
    #: Whether the predictions were matched on simulated rows, for want of the training rows.
    is_simulated: bool = False

    @classmethod
    def at_the_means(cls, draws: ParameterDraws) -> Self:
        """Take the posterior means, which are right for an identity link or a single draw."""
        means = draws.mean()
        named = {name: x for name, x in means.named.items() if name not in means.of_blocks}
        return cls(replace(means, named=named), means if draws.has_known_groups else None)
