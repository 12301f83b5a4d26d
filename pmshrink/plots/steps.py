"""Effects per step of a column: one SD, one unit, or a 0/1 column's whole level."""

from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.options import one_of
from pmshrink.fit import Fit
from pmshrink.results.effects.rows import EffectRows
from pmshrink.submodel import Submodel

#: The `per` of an effect that compares two values of a variable.
CONTRAST = "contrast"


def effects_per(
    result: Fit | Submodel,
    rows: EffectRows,
    per: str,
    exponentiate: bool,
    alpha: float,
    against: Any = None,
    cause: Any = None,
) -> pd.DataFrame:
    """Tabulate a result's effects for these rows, with each one's step in the column `per`."""
    sds = result.column_sd.to_numpy()
    if one_of("per", per, ("auto", "sd", "unit")) == "auto":
        # A 0/1 column can't change by one SD, so its whole effect is shown.
        pers = np.where(result.indicators, "level", "sd").astype(object)
    else:
        pers = np.full(len(sds), per, object)
    steps = np.where(pers == "sd", sds, 1.0)
    table = result.effect_tables(cause).of_steps(rows, steps, exponentiate, alpha, against)
    pers = rows.arranged(pers, np.full(len(rows.contrasts), CONTRAST))
    return table.assign(per=np.resize(pers, len(table)))


def by_class(effects: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """Split a table into one for each class. Without classes, its one key is None."""
    if effects.index.nlevels == 1:
        return {None: effects}
    return {label: own.droplevel(0) for label, own in effects.groupby(level=0, sort=False)}


def step_label(pers: pd.Series) -> str:
    kinds = set(pers) - {CONTRAST}
    if not kinds:
        return "between the values named"
    steps = " or ".join("SD" if kind == "sd" else kind for kind in sorted(kinds, reverse=True))
    if CONTRAST in set(pers):
        return f"per {steps}, unless two values are compared"
    return "per SD of a measurement, or per level" if len(kinds) > 1 else f"per {steps}"
