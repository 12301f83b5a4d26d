"""An outcome as an event that happens or doesn't, with each model's risk of it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from pandas.api.types import is_list_like

from pmshrink._base.arrays import Floats
from pmshrink._base.options import flag
from pmshrink._base.text import listed
from pmshrink.evaluation.performance import Performance
from pmshrink.evaluation.survival_designs import missing_time
from pmshrink.families import Family, Observations
from pmshrink.families.predictors import Label
from pmshrink.families.survival import Survival
from pmshrink.results.classes import class_position
from pmshrink.validation.censored import censoring_influence, known_by, observed_risk
from pmshrink.validation.statistic import Statistic


class Happened(NamedTuple):
    """Each case's weight as an event and as a non-event: 1 or 0, or a censoring weight."""

    event: Floats
    free: Floats
    #: Turns the terms of a sum over `event` and `free` into each case's influence on that sum,
    #: allowing for the estimation of any censoring weights.
    influence: Callable[[Floats], Floats]


class Event(NamedTuple):
    """What counts as the event: a binary outcome, an event by a time, or some grades or classes."""

    family: Family
    #: The positions of the grades or classes that count as the event, if the family has any.
    members: tuple[int, ...] = ()

    @classmethod
    def of(cls, family: Family, given: Any, wanted: str) -> Self:
        """Read the user's `event` option. `wanted` names the call, for error messages."""
        if family.mean_range != (0, 1):
            raise ValueError(
                f"{wanted} is for the risk of an event, a grade or a class, and this model is "
                f"{family.name}. Use plot_calibration or plot_residuals for it."
            )
        labels = family.classes
        if not labels and given is None:
            if isinstance(family, Survival) and family.time is None:
                raise missing_time(family, wanted)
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
        """Name the levels that count as the event, as in "mild or above"."""
        levels, members = self.family.classes, self.members
        if self.family.is_ordered and 1 < len(members) == len(levels) - members[0]:
            return f"{spelt(levels[members[0]])} or above"
        return " or ".join(spelt(levels[at]) for at in members)

    def risks(self, performance: Performance) -> Floats:
        """Give each model's held-out risk of the event, as cases x models."""
        means = performance.held_out.scores.mean[performance.held_out.cases.entries]
        return means[..., self.members].sum(axis=-1).clip(max=1) if self.members else means

    def ranked_risks(self, performance: Performance) -> Floats:
        """Give the risks to rank by: a model that can't tell rows apart gives all its average.

        Holding out an event lowers its own risk, so such a model would seem to rank backwards.
        """
        held_out, risks = performance.held_out, self.risks(performance)
        if held_out.method == "new":
            return risks
        are_constant = np.array([model.is_constant for model in performance.models])
        if self.family.horizon is None:
            are_constant |= held_out.are_constant
        return np.where(are_constant, np.average(risks, 0, held_out.cases.obs.weights), risks)

    def happened(self, obs: Observations) -> Happened:
        if (time := self.family.horizon) is None:
            event = np.isin(obs.y, self.members or 1).astype(float)
            return Happened(event, 1 - event, lambda terms: terms)
        return Happened(*known_by(self.family, obs), censoring_influence(obs, time))

    def observed(self, obs: Observations) -> Statistic:
        """Estimate the share of these cases with the event; under censoring, by Aalen-Johansen."""
        if (time := self.family.horizon) is None:
            return Statistic.average(self.happened(obs).event, obs.weights)
        return observed_risk(obs, time)


def calibrated_levels(family: Family, given: Any, cumulative: bool) -> list[Label]:
    """Check the options `classes` and `cumulative`, and list the levels that get a curve."""
    if flag("cumulative", cumulative) and not family.is_ordered:
        raise ValueError(f"cumulative is for grades, and this model is {family.name}.")
    if given is None:
        return list(family.classes[1:] if cumulative else family.classes)
    places = named_levels(family, given, "classes")
    if cumulative and 0 in places:
        raise ValueError(
            f"Every row is {family.classes[0]!r} or above, so that grade has no cumulative curve. "
            "Leave it out of classes, or pass cumulative=False."
        )
    return [family.classes[at] for at in places]


def named_levels(family: Family, given: Any, option: str) -> list[int]:
    """Find the positions of the grades or classes that the user gave for `option`."""
    if not family.classes:
        raise ValueError(f"{option} is for grades and classes, and this model is {family.name}.")
    labels = given if is_list_like(given) else [given]
    return list(dict.fromkeys(class_position(family, label, option) for label in labels))
