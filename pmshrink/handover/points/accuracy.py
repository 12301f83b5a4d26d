"""What a points score's bands and rounding cost, against the equation that it stands for."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.families import Family
from pmshrink.handover.points.rows import PointsRows
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.metrics import metrics_of
from pmshrink.validation.scores import Scores

MEAN_GAP, LARGEST_GAP, CHANGE = "mean difference", "largest difference", "change"


def accuracy_table(
    family: Family, rows: PointsRows, predictions: Mapping[str, Floats], etas: Floats
) -> pd.DataFrame:
    """Tabulate each of `predictions`, from the equation's to the score's, against the first.

    `etas` has their linear predictors, as rows x predictions.
    """
    means = np.stack(list(predictions.values()), axis=1)
    gaps = np.abs(means - means[:, :1]).reshape(len(means), len(predictions), -1).max(axis=2)
    found = {MEAN_GAP: np.average(gaps, 0, rows.obs.mass), LARGEST_GAP: gaps.max(axis=0)}
    table = {name: [*values, np.nan, np.nan] for name, values in found.items()}
    if rows.has_outcomes and len(means) > 1:
        scores = Scores(np.arange(len(means)), np.zeros(etas.shape), means, etas)
        scored = HeldOut(
            "new", family, rows.obs, rows.weights, rows.table.index, scores, rows.obs.weights
        )
        for name, metric in metrics_of(family).items():
            if name != "accuracy":  # it jumps when one row crosses a threshold
                each = [metric.statistic(scored, at) for at in range(len(predictions))]
                change = each[-1] - each[0]
                se = scored.cases.standard_error(change.influence)
                table[name] = [*(x.value for x in each), change.value, se]
    columns = [*predictions, CHANGE, "se"]
    return pd.DataFrame.from_dict(table, "index", columns=columns).rename_axis("measure")
