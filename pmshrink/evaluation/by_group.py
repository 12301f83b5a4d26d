"""An evaluation's measures for each group of its rows, such as each centre."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink.data.groups.levels import ranked
from pmshrink.data.tables.labels import label_codes
from pmshrink.evaluation.performance import Performance
from pmshrink.evaluation.tables import measure_table
from pmshrink.evaluation.training_variance import CONCORDANCES
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores

MOST_GROUPS = 500


def reported_groups(labels: pd.Series, by: object) -> pd.Series:
    """Make each row's label a category, in the report's order. `by` is the user's option."""
    if not label_codes(labels).any():
        raise ValueError("by has a single value. Leave it out.")
    codes, levels = ranked(labels.rename("by"))
    if len(levels) > MOST_GROUPS:
        raise ValueError(
            f"by has {len(levels):,} groups, and a report holds at most {MOST_GROUPS}. "
            "Pool them, or summarize the evaluation's pointwise table."
        )
    categories = pd.Index(levels, dtype=object)
    name = by if isinstance(by, str) else "group"
    return pd.Series(pd.Categorical.from_codes(codes, categories), name=name)


def group_table(performance: Performance, labels: pd.Series, alpha: float) -> pd.DataFrame:
    """Tabulate the measures by group, scoring each group as a table of new rows would be."""
    codes, tables = labels.cat.codes.to_numpy(), []
    for code in range(len(labels.cat.categories)):
        own = _among(performance, rows := np.flatnonzero(codes == code))
        with np.errstate(all="ignore"):  # a small group leaves some measures undefined
            table = measure_table(own, alpha)
        table.loc[table.index.str.startswith(_misleading(own))] = np.nan
        tables.append(table.assign(rows=len(rows)))
    return pd.concat(tables, keys=labels.cat.categories, names=[labels.name])


def _misleading(performance: Performance) -> tuple[str, ...]:
    """Name the measures that mislead within a group whose own rows trained its effect.

    Holding out the group's high outcomes lowers that effect, which passes for a wrong slope.
    """
    held_out = performance.held_out
    if held_out.method == "new" or not any(model.has_blocks for model in performance.models):
        return ()
    if held_out.folds is None:
        return "calibration_slope", *CONCORDANCES
    return ("calibration_slope",) if np.ptp(held_out.folds) else ()


def _among(performance: Performance, rows: Ints) -> Performance:
    whole = performance.held_out
    entries = np.flatnonzero(np.isin(whole.scores.rows, rows))
    places = np.searchsorted(rows, whole.scores.rows[entries])
    held_together = None
    if whole.held_together is not None and np.ptp(whole.held_together[rows]):
        held_together = np.unique(whole.held_together[rows], return_inverse=True)[1]
    held_out = HeldOut(
        whole.method,
        whole.family,
        whole.obs.take(rows),
        replace(whole.weights, values=whole.weights.values[rows]),
        whole.index[rows],
        Scores(places, *(values[entries] for values in whole.scores.values)),
        whole.counts[entries],
        held_together,
        folds=None if whole.folds is None else whole.folds[entries],
    )
    return Performance([model.take(rows) for model in performance.models], held_out)
