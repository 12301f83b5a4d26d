"""An evaluation's measures for each group of its rows, such as each centre."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink.data.groups import Grouping
from pmshrink.data.tables.labels import label_codes
from pmshrink.evaluation.scorecard import Scorecard
from pmshrink.evaluation.tables import measure_table
from pmshrink.evaluation.training_variance import CONCORDANCES
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores

MOST_GROUPS = 500


def reported_groups(labels: pd.Series, name: str) -> pd.Series:
    """Each row's label as a category, in the order of the report."""
    frame = labels.to_frame("by")
    if not label_codes(labels).any():
        raise ValueError("by has a single value. Leave it out.")
    grouping = Grouping.learn(["by"], frame)
    if len(grouping.levels) > MOST_GROUPS:
        raise ValueError(
            f"by has {len(grouping.levels):,} groups, and a report holds at most {MOST_GROUPS}. "
            "Pool them, or summarize the evaluation's pointwise table."
        )
    categories = pd.Index(grouping.labels, dtype=object)
    return pd.Series(pd.Categorical.from_codes(grouping.codes(frame), categories), name=name)


def group_table(card: Scorecard, labels: pd.Series, alpha: float) -> pd.DataFrame:
    """By group and measure. Each group is scored as a table of new rows would be."""
    codes, tables = labels.cat.codes.to_numpy(), []
    for code in range(len(labels.cat.categories)):
        own = _among(card, rows := np.flatnonzero(codes == code))
        with np.errstate(all="ignore"):  # a small group leaves some measures undefined
            table = measure_table(own, own.statistics(), alpha)
        table.loc[table.index.str.startswith(_misleading(own))] = np.nan
        tables.append(table.assign(rows=len(rows)))
    return pd.concat(tables, keys=labels.cat.categories, names=[labels.name])


def _misleading(card: Scorecard) -> tuple[str, ...]:
    """Holding out a group's high outcomes lowers its effect, which would pass for a wrong slope."""
    held_out = card.held_out
    if held_out.method == "new" or not any(model.has_blocks for model in card.models):
        return ()
    if held_out.folds is None:
        return "calibration_slope", *CONCORDANCES
    return ("calibration_slope",) if np.ptp(held_out.folds) else ()


def _among(card: Scorecard, rows: Ints) -> Scorecard:
    whole = card.held_out
    entries = np.flatnonzero(np.isin(whole.scores.rows, rows))
    places = np.searchsorted(rows, whole.scores.rows[entries])
    groups = None
    if whole.groups is not None and np.ptp(whole.groups[rows]):
        groups = np.unique(whole.groups[rows], return_inverse=True)[1]
    held_out = HeldOut(
        whole.method,
        whole.family,
        whole.obs.take(rows),
        replace(whole.weights, values=whole.weights.values[rows]),
        whole.index[rows],
        Scores(places, *(values[entries] for values in whole.scores.values)),
        whole.counts[entries],
        groups,
        folds=None if whole.folds is None else whole.folds[entries],
    )
    return Scorecard(card.models, card.offsets[rows], held_out)
