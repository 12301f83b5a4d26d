"""An outcome as an event that happens or doesn't, with each model's risk of it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from pandas.api.types import is_list_like

from pmshrink._base.arrays import Floats
from pmshrink._base.text import listed
from pmshrink.evaluation.scorecard import Scorecard
from pmshrink.families import Family, Observations
from pmshrink.families.survival import Survival
from pmshrink.results.classes import class_position
from pmshrink.validation.censored import censoring_influence, known_by, observed_risk
from pmshrink.validation.statistic import Statistic


class Happened(NamedTuple):
    """How many cases each stands for, as one with the event and as one without."""

    event: Floats
    free: Floats
    #: From the terms of a weighted sum that hold those counts, each case's influence on the sum.
    influence: Callable[[Floats], Floats]


class Event(NamedTuple):
    family: Family
    #: For grades and classes: the positions of those that count.
    members: tuple[int, ...] = ()

    @classmethod
    def of(cls, family: Family, given: Any, wanted: str) -> Self:
        """From the user's `event`. `wanted` names the call, for messages."""
        require_risks(family, wanted)
        labels = family.classes
        if not labels and given is None:
            if isinstance(family, Survival) and family.time is None:
                raise ValueError(f"{wanted} needs the risks by a time. Pass time= to evaluate().")
            return cls(family)
        if given is None and len(labels) > 2:
            means = "that grade or above" if family.is_ordered else "that class against the rest"
            raise ValueError(
                f"{wanted} needs to know what counts as the event. Pass one of "
                f"{listed(labels, 12)} as event=, for {means}, or a list of them."
            )
        members = [1] if given is None else sorted(named_levels(family, given, "event"))
        if family.is_ordered and not is_list_like(given):
            members = list(range(members[0], len(labels)))
        if len(members) in (0, len(labels)):
            raise ValueError(
                f"event={given!r} takes in {'every' if members else 'no'} level, which leaves "
                f"nothing to tell apart. The levels are {listed(labels, 12)}."
            )
        return cls(family, tuple(members))

    def name(self, spelt: Callable[[Any], str] = str) -> str:
        """Words for the levels that count, such as "mild or above"."""
        levels, members = self.family.classes, self.members
        if self.family.is_ordered and 1 < len(members) == len(levels) - members[0]:
            return f"{spelt(levels[members[0]])} or above"
        return " or ".join(spelt(levels[at]) for at in members)

    def risks(self, card: Scorecard) -> Floats:
        """Cases x models."""
        means = card.held_out.scores.mean[card.held_out.cases.entries]
        return means[..., self.members].sum(axis=-1).clip(max=1) if self.members else means

    def ranked_risks(self, card: Scorecard) -> Floats:
        """`risks`, but a model that doesn't tell rows apart gives them all its average.

        Holding out an event lowers its own risk, so such a model would seem to rank backwards.
        """
        held_out, risks = card.held_out, self.risks(card)
        if held_out.method == "new":
            return risks
        has_terms = np.array([model.has_terms for model in card.models])
        are_null = ~has_terms & (np.ptp(card.offsets, axis=0) == 0)
        if self.family.horizon is None:
            are_null |= held_out.are_constant
        return np.where(are_null, np.average(risks, 0, held_out.cases.obs.weights), risks)

    def happened(self, obs: Observations) -> Happened:
        if (time := self.family.horizon) is None:
            event = np.isin(obs.y, self.members or 1).astype(float)
            return Happened(event, 1 - event, lambda terms: terms)
        return Happened(*known_by(self.family, obs), censoring_influence(obs, time))

    def observed(self, obs: Observations) -> Statistic:
        """The share of these cases with the event; by Kaplan-Meier, where some are censored."""
        if (time := self.family.horizon) is None:
            return Statistic.average(self.happened(obs).event, obs.weights)
        return observed_risk(obs, time)


def named_levels(family: Family, given: Any, option: str) -> list[int]:
    """The positions of one grade or class, or of several."""
    if not family.classes:
        raise ValueError(f"{option} is for grades and classes, and this model is {family.name}.")
    labels = given if is_list_like(given) else [given]
    return list(dict.fromkeys(class_position(family, label, option) for label in labels))


def require_risks(family: Family, wanted: str) -> None:
    if family.mean_range != (0, 1):
        raise ValueError(
            f"{wanted} is for the risk of an event, a grade or a class, and this model is "
            f"{family.name}. Use plot_calibration or plot_residuals for it."
        )
