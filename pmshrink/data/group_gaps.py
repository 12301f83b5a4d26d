"""Gaps that a training mean must not fill, because the column belongs to the groups."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink.data.design import Design
from pmshrink.data.groups import level_indicators, level_starts
from pmshrink.data.tables.columns import gap_matrix

# The share of a column's variation within groups that filling may invent, and so take off its
# coefficient.
_MOST_INVENTED, _UNLIKELY = 0.1, 1e-5


def refuse_invented_variation(
    design: Design, table: pd.DataFrame, X: Floats, codes: Ints, gappy: Collection[str]
) -> None:
    """Beside group effects, a coefficient is learnt mostly from differences within groups."""
    terms = [
        t
        for t, term in enumerate(design.terms)
        if len(term.variables) == 1 and term.variables[0] in gappy
    ]
    columns = design.columns_of(terms)
    names = [design.terms[t].variables[0] for t in terms for _ in design.terms[t].columns]
    for grouping, levels, first in zip(
        design.groups, codes.T, level_starts(design.groups), strict=False
    ):
        members = level_indicators(levels[:, None] - first, len(grouping.levels)).T
        sizes = members.sum(axis=1)[:, None]
        for part in blocks(len(columns), len(X)):
            once, places = np.unique(names[part], return_inverse=True)
            seen = 1.0 * ~gap_matrix(table, once.tolist())[:, places]
            values = X[:, columns[part]]
            values = seen * (values - np.sum(seen * values, axis=0) / seen.sum(axis=0))
            counts = members @ seen
            means, missing = members @ values / counts.clip(1), (counts > 0) * (1 - counts / sizes)
            within = np.sum(values**2, axis=0) - np.sum(counts * means**2, axis=0)
            spare, between = (
                np.sum((counts - 1).clip(0), axis=0).clip(1),
                np.sum(missing * counts * means**2, axis=0),
            )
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
