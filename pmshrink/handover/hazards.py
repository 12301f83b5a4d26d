"""The risk in an equation with competing causes, strata or delayed entry."""

import numpy as np

from pmshrink.data.formula.tree import Node, Number
from pmshrink.families import Named
from pmshrink.families.survival import BASELINE, Survival
from pmshrink.handover.columns import Columns
from pmshrink.handover.tree import Baselines, Filled, Input, Step, Stratum


def baselines_of(family: Survival, named: Named, columns: Columns) -> Baselines:
    """Tabulate the baseline hazards of a single draw, by stratum, cause and interval."""
    causes = family.axis.apart({BASELINE: named[BASELINE]})
    hazards = np.exp([family.log_hazards(own)[0] for own in causes]).swapaxes(0, 1).tolist()
    stretches = family.stretches or ((0, family.start, family.last_follow_up),)
    strata = {
        labels: Stratum(own, [(first, last) for k, first, last in stretches if k == at])
        for at, (labels, own) in enumerate(zip(family.strata or [()], hazards, strict=True))
    }
    sources, labels = columns.outcome.strata_sources, zip(*family.strata, strict=True)
    steps = [columns.stratum(x, own) for x, own in zip(sources, labels, strict=True)]
    return Baselines(tuple(steps), tuple(family.ends.tolist()), strata)


def entry_of(family: Survival, columns: Columns) -> Node:
    """Write the time from which a row's risk is counted."""
    if (source := columns.outcome.sources.get("entry")) is None:
        return Number(0.0)
    entry = columns.computed("entry", source)
    if isinstance(entry, Input) and entry.may_be_missing:
        return Step(entry.title, Filled(entry, (entry,), Number(family.start)))
    return entry
