"""The step in each column whose effect a plot shows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.options import one_of
from pmshrink.data.indicators import indicators_implied_by, indicators_in
from pmshrink.fit import Fit
from pmshrink.results import Submodel
from pmshrink.results.estimates import NoIntervalsWarning


def effects_per(
    result: Fit | Submodel, per: str, exponentiate: bool, alpha: float, against: Any = None
) -> pd.DataFrame:
    """The result's `effects`, with what each one is `per`."""

    def effects(per: str) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=NoIntervalsWarning):
            return result.effects(per, exponentiate, alpha=alpha, against=against)

    if one_of("per", per, ("auto", "sd", "unit")) != "auto":
        return effects(per).assign(per=per)
    # No row can move by the SD of an indicator.
    is_level = np.tile(_indicators(result), max(result.family.predictors - 1, 1))
    table = effects("sd")
    if is_level.any():
        table.loc[is_level] = effects("unit")[is_level]
    return table.assign(per=np.where(is_level, "level", "sd"))


def by_class(effects: pd.DataFrame) -> dict[Any, pd.DataFrame]:
    """A table for each class; without classes, the one table under None."""
    if effects.index.nlevels == 1:
        return {None: effects}
    return {label: own.droplevel(0) for label, own in effects.groupby(level=0, sort=False)}


def step_label(pers: pd.Series) -> str:
    kinds = set(pers)
    if kinds == {"sd", "level"}:
        return "per SD of a measurement, or per level"
    return f"per {'SD' if 'sd' in kinds else kinds.pop()}"


def _indicators(result: Fit | Submodel) -> np.ndarray:
    if isinstance(result, Submodel):
        return result.indicators
    if hasattr(result, "model"):  # a pickled estimator's fit has none
        return indicators_in(result.design, result.model.dataset)
    return indicators_implied_by(result.design, result.column_sd.to_numpy())
