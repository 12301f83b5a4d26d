"""Refusals of rows for which group effects would give a wrong answer."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtrc, fdtrc

from pmshrink._base.arrays import Floats, chunks
from pmshrink.blocks import indicators
from pmshrink.data.design import Design
from pmshrink.data.groups.block import GroupBlock
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.data.weights import Weights
from pmshrink.families import Family, Observations

# The most that an unmatched study risks being taken for a matched one. It takes eight pairs.
_FALSE_ALARMS = 0.005
# The shares of sets that may have lost their case before the table came here, or gained another.
_MOST_WITHOUT, _MOST_WITH_SEVERAL = 0.2, 0.02
# The share of a column's variation within groups that filling may invent, and so take off its
# coefficient.
_MOST_INVENTED, _UNLIKELY = 0.1, 1e-5
# How many of its SDs a slope's column may lie from 0. There, rounding adds under 1% to a new
# group's SD; ten times as far, it adds a quarter.
_FARTHEST_ORIGIN = 1e6


def refuse_unsuitable_groups(
    block: GroupBlock, family: Family, obs: Observations, weights: Weights, dropped: float
) -> None:
    """Refuse group terms that the rows can't identify, or whose groups are matched sets.

    An effect stands for chance differences in the groups' shares of cases. Matched sets have none,
    so the model would ignore the matching. `dropped` is the share of the table's rows that is lost.
    """
    if family.has_identity_link:
        _refuse_too_many_effects(block, weights.units.sum())
    _refuse_distant_origins(block, obs.mass)
    for t in block.groupings:
        grouping, codes = block.terms[t], block.codes[:, t] - block.starts[t]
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


def refuse_invented_variation(
    block: GroupBlock, design: Design, table: pd.DataFrame, X: Floats, gappy: Collection[str]
) -> None:
    """Refuse to fill gaps with the mean in a column that varies largely between groups.

    Beside group effects, a coefficient is learnt mostly from differences within groups.
    """
    alone = {(name,) for name in gappy}
    terms = [t for t, term in enumerate(design.terms) if term.variables in alone]
    columns = design.columns_of(terms)
    names = [design.terms[t].variables[0] for t in terms for _ in design.terms[t].columns]
    for t in block.groupings:
        grouping, codes = block.terms[t], block.codes[:, t] - block.starts[t]
        members = indicators(codes[:, None], len(grouping.levels)).T
        sizes = members.sum(axis=1)[:, None]
        for part in chunks(len(columns), len(X)):
            once, places = np.unique(names[part], return_inverse=True)
            seen = 1.0 * ~gap_matrix(table, once.tolist())[:, places]
            values = X[:, columns[part]]
            values = seen * (values - np.sum(seen * values, axis=0) / seen.sum(axis=0))
            counts = members @ seen
            means, missing = members @ values / counts.clip(1), (counts > 0) * (1 - counts / sizes)
            within = np.sum(values**2, axis=0) - np.sum(counts * means**2, axis=0)
            spare = np.sum((counts - 1).clip(0), axis=0).clip(1)
            between = np.sum(missing * counts * means**2, axis=0)
            by_chance = missing.sum(axis=0) * within.clip(0) / spare
            with np.errstate(divide="ignore", invalid="ignore"):  # an F test, as Satterthwaite's
                freedom = missing.sum(axis=0) ** 2 / np.sum(missing**2, axis=0)
                is_real = fdtrc(freedom, spare, between / by_chance) < _UNLIKELY / len(columns)
            invented = between - by_chance
            harmful = is_real & (invented > _MOST_INVENTED * (invented + within))
            if harmful.any():
                name, by = names[part][harmful.argmax()], list(grouping.variables)
                raise ValueError(
                    f"Column {name!r} varies largely between the groups of {grouping.name!r}. "
                    "Filling its gaps with the overall mean would invent differences within "
                    "groups, and hide its effect. Fill them from each group's own rows, with "
                    f'table[{name!r}].fillna(table.groupby({by!r})[{name!r}].transform("mean")), '
                    'or "first" for labels; or use missing="multiple" or "drop".'
                )


def _refuse_distant_origins(block: GroupBlock, mass: Floats) -> None:
    """Refuse a slope whose correlation with its intercept, at the column's 0, would round to 1."""
    # Above its diagonal, the basis has each centred column's mean over its SD.
    distances = np.abs(np.triu(block.basis(mass), 1)).max(axis=0)
    if distances.max() > _FARTHEST_ORIGIN:
        term = block.terms[distances.argmax()]
        raise ValueError(
            f"{term.slope_name!r} lies {distances.max():,.0f} of its SDs from 0. So far away, "
            f"the intercepts and slopes of {term.name!r} can't be told apart within rounding "
            "error. Subtract a typical value from the column, which changes no prediction."
        )


def _refuse_too_many_effects(block: GroupBlock, rows: float) -> None:
    """Refuse correlated terms that have an effect for each row of an outcome with its own noise."""
    size = 0
    for term in block.terms:
        size = size + 1 if term.is_correlated else 1
        if len(term.levels) >= rows:
            raise ValueError(
                f"The group term {term.term} has a level for each row, so its effects can't be "
                "told from the noise. Leave it out."
            )
        if size * len(term.levels) >= rows:
            raise ValueError(
                f"With the slope {term.slope_name!r}, the groups of {term.name!r} have "
                f"{size * len(term.levels):,} correlated effects for {rows:,.0f} rows, which can't "
                "be told from the noise. Leave out the slope, or write || for the bar."
            )


def _possible_cases(family: Family, obs: Observations) -> Iterator[Floats]:
    """Yield each row's number of cases, for every way to split the outcome into two sides."""
    if family.classes:
        for code in range(len(family.classes)):
            yield from (1.0 * (obs.y == code), 1.0 * (obs.y != code))
    elif family.outcome_type.name == "events":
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
