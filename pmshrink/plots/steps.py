"""The step in each column whose effect a plot shows."""

import numpy as np
import pandas as pd

from pmshrink._base.options import one_of
from pmshrink.data.indicators import indicators_implied_by, indicators_in
from pmshrink.fit import Fit
from pmshrink.results import Submodel


def effects_per(result: Fit | Submodel, per: str, exponentiate: bool, alpha: float) -> pd.DataFrame:
    """The result's `effects`, with what each one is `per`."""
    if one_of("per", per, ("auto", "sd", "unit")) != "auto":
        return result.effects(per, exponentiate, alpha=alpha).assign(per=per)
    # No row can move by the SD of an indicator.
    is_level = _indicators(result)
    table = result.effects("sd", exponentiate, alpha=alpha)
    if is_level.any():
        table.loc[is_level] = result.effects("unit", exponentiate, alpha=alpha)[is_level]
    return table.assign(per=np.where(is_level, "level", "sd"))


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
