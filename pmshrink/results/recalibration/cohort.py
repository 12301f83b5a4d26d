"""The new rows that recalibrate a submodel: reading them, and refusing unsuitable ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.text import counted, listed
from pmshrink.data import Dataset, Design, Outcome, as_frame
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.data.tables.frames import has_index
from pmshrink.data.weights import checked_weight_type
from pmshrink.families import Family, Observations
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.new_weights import new_weights
from pmshrink.results.survival_curves import require_survival


def read_cohort(
    design: Design, outcome: Outcome, new: Any, weight_type: Any, columns: Mapping[str, Any]
) -> Dataset:
    """Read the rows of positive weight. `columns` has the options of `Outcome.read`."""
    given, weight_type = as_frame(new), checked_weight_type(weight_type)
    obs = outcome.read(given, **columns, need_y=True, need_weights=True)
    if not len(kept := np.flatnonzero(obs.mass > 0)):
        raise ValueError("new has no row of positive weight.")
    table, weights = given.iloc[kept], obs.weights[kept]
    X = design.matrix(table)
    design.require_known_codes(table)
    _refuse_gaps(design, table)
    typed = new_weights(outcome, weights, columns["weights"], weight_type)
    obs = design.read_blocks(table, obs.take(kept).reweighted(typed.values))
    read = [*design.variables, *design.block_variables, *outcome.row_variables]
    names = tuple(name for name in dict.fromkeys(read) if name in table.columns)
    rows = obs, X, kept, len(given), (), names, table[list(names)].copy(), has_index(given)
    return Dataset(design, replace(outcome, weight_type=typed.type), *rows)


def _refuse_gaps(design: Design, table: pd.DataFrame) -> None:
    if design.imputations and (gaps := gap_matrix(table, design.variables)).any():
        names = np.array(design.variables)[gaps.any(axis=0)].tolist()
        raise ValueError(
            f"new has gaps in {listed(names)}, in {counted(gaps.any(axis=1).sum(), 'row')}. After "
            'missing="multiple" the slopes are for whole rows, and filling the gaps without the '
            "new outcomes would bias the recalibration. Impute them first, or pass complete rows."
        )


def counted_outcomes(cohort: Dataset) -> Observations:
    """Give the outcomes as the likelihood counts them, or refuse them if they fix no level."""
    family, obs = cohort.family, replace(cohort.obs, blocks=())
    if obs.follow_up is not None:
        obs = _within_follow_up(family, obs)
    labels, found = family.axis.labels, obs.as_given.get("status", obs.y + 1)[obs.weights > 0]
    if absent := [label for k, label in enumerate(labels) if k + 1 not in found]:
        raise ValueError(
            f"No row of new has the outcome {listed(absent)}, so its chance can't be recalibrated."
        )
    if obs.follow_up is None:
        cohort.outcome.require_variation(obs, " in new")
    elif not found.any():
        raise ValueError(
            "new has no event within the model's follow-up, so its risks can't be set."
        )
    return obs


def _within_follow_up(family: Family, obs: Observations) -> Observations:
    """Count only the time that the baseline hazard covers. Rows outside it get weight 0."""
    family, rows = require_survival(family, "A follow-up"), obs.followed
    first, last = family.start, family.last_follow_up
    is_seen = rows.exit <= last
    is_inside = (rows.entries < last) & ((rows.exit > first) | (first == 0))
    entry = None if rows.entry is None else rows.entry.clip(first, last)
    rows = replace(
        rows, exit=rows.exit.clip(first, last), status=rows.status * is_seen, entry=entry
    )
    return replace(obs, y=obs.y * is_seen, weights=obs.weights * is_inside, follow_up=rows)


def in_own_group(cohort: Dataset, draws: ParameterDraws) -> ParameterDraws:
    """Give draws without group effects, for the one group that the cohort is.

    That group's slopes join the mean ones. Its intercept is left to the recalibration.
    """
    design, slopes = cohort.design, draws.slopes.copy()
    sloped = design.columns_of(design.sloped_terms)
    for name in design.block_variables:
        if name in cohort.names and cohort.rest[name].nunique() > 1:
            raise ValueError(
                f"new has several groups of {name!r}, but a recalibrated intercept takes the place "
                "of one group's effect. Recalibrate on each group's rows. Or, to take the rows as "
                "independent ones from one population, drop that column and pass slope=True."
            )
    for block in cohort.obs.blocks:
        # What a level adds is linear in the columns, so it is read at 0 and at 1 along each.
        constants, weights = block.recipes(design.column_names)
        values = np.vstack([constants, constants + weights[sloped]])
        added = np.zeros((len(draws), len(values), cohort.family.predictors))
        codes = np.tile(block.codes.max(axis=0), (len(values), 1))  # a blank label has a low one
        replace(block, codes=codes, slope_values=values).add_to(added, draws.named)
        slopes[:, sloped] += cohort.family.axis.centred(added[:, 1:] - added[:, :1])
    named = {name: x for name, x in draws.named.items() if name not in draws.of_blocks}
    return ParameterDraws(slopes, named)
