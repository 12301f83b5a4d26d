"""Refuse groups that are matched sets, each with one case by design.

A group effect stands for chance differences in the groups' shares of cases. Matched sets have
none, so the effects are fitted as 0, and the model ignores the matching.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import bdtrc

from pmshrink._base.arrays import Floats
from pmshrink.data.groups import Grouping
from pmshrink.data.weights import Weights
from pmshrink.families import Family, Observations

# The most that an unmatched study risks being taken for a matched one. It takes eight pairs.
_FALSE_ALARMS = 0.005
# The shares of sets that may have lost their case before the table came here, or gained another.
_MOST_WITHOUT, _MOST_WITH_SEVERAL = 0.2, 0.02


def refuse_matched_sets(
    groups: Sequence[Grouping], family: Family, obs: Observations, weights: Weights, dropped: float
) -> None:
    """Refuse a group term whose groups each hold one case. `dropped` is the share of rows lost."""
    for at, grouping in enumerate(groups):
        assert obs.groups is not None
        codes = np.unique(obs.groups[:, at], return_inverse=True)[1]
        copies = weights.copies_within(codes)
        sizes = np.bincount(codes, copies * obs.trials)
        for cases in _possible_cases(family, obs):
            counts = np.bincount(codes, copies * cases)
            if _are_matched(counts[sizes > 1], sizes[sizes > 1], dropped):
                raise ValueError(
                    f"The groups of {grouping.term} are matched sets: {np.sum(counts == 1):,} of "
                    f"the {len(counts):,} hold exactly one case, or one control. Group effects "
                    "can't allow for matching: the sets don't differ in their share of cases, so "
                    "the effects would be 0, and the odds ratios too near 1. Use conditional "
                    "logistic regression, such as statsmodels' ConditionalLogit. Or leave the "
                    "group term out, add the variables that were matched on as unpenalized "
                    f"terms, and validate with groups={grouping.name!r}."
                )


def _possible_cases(family: Family, obs: Observations) -> Iterator[Floats]:
    """Yield each row's number of cases, for every way to split the outcome into two sides."""
    if family.classes:
        for code in range(len(family.classes)):
            yield from (1.0 * (obs.y == code), 1.0 * (obs.y != code))
    elif family.outcome_kind == "events":
        yield from (obs.y, obs.trials - obs.y)


def _are_matched(cases: Floats, sizes: Floats, dropped: float) -> bool:
    """Say whether nearly all these groups hold one case, and too many for that to be chance."""
    if not len(cases) or np.mean(cases > 1) > _MOST_WITH_SEVERAL:
        return False
    if np.mean(cases != 1) > _MOST_WITHOUT + 2 * dropped:
        return False
    rate = cases.sum() / sizes.sum()
    one_by_chance = np.mean(sizes * rate * (1 - rate) ** (sizes - 1))
    return bool(bdtrc(np.sum(cases == 1) - 1, len(cases), one_by_chance) < _FALSE_ALARMS)
