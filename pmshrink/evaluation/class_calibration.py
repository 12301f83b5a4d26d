"""The calibration of each grade's or class's probability, against all the others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.evaluation.calibration import Calibration
from pmshrink.evaluation.model_info import ModelInfo
from pmshrink.families.binomial import Binomial
from pmshrink.families.predictors import Label
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.statistic import Statistic


class ClassCalibration:
    def __init__(
        self, model: ModelInfo, column: int, held_out: HeldOut, left_out: Floats | None
    ) -> None:
        self.cases, self.by_class = held_out.cases, {}
        # An offset acts on the grades' score, and not on one grade's log odds.
        binary = model._replace(family=Binomial(), named={}, offset=np.zeros_like(model.offset))
        for k, label in enumerate(model.family.classes):
            obs = replace(held_out.obs, y=(held_out.obs.y == k).astype(float))
            scores = replace(held_out.scores, mean=held_out.scores.mean[..., k])
            own = replace(held_out, family=binary.family, obs=obs, scores=scores)
            self.by_class[label] = Calibration(binary, column, own, left_out)

    def measures(self) -> dict[str, Statistic]:
        by_class, found = {label: each.measures() for label, each in self.by_class.items()}, {}
        for name, label in product(next(iter(by_class.values())), by_class):
            own = by_class[label][name]
            why = own.why_undefined and f"For class {label!r}: {own.why_undefined}"
            found[f"{name}[{label}]"] = replace(own, why_undefined=why)
        return found

    def binned(self, bins: int, alpha: float) -> pd.DataFrame:
        tables = {label: each.binned(bins, alpha) for label, each in self.by_class.items()}
        return pd.concat(tables, names=["class"])

    def smooth(self, alpha: float, labels: Sequence[Label] = ()) -> pd.DataFrame:
        """Give the calibration curves of the classes in `labels`, or of every class."""
        curves = {label: self.by_class[label].smooth(alpha) for label in labels or self.by_class}
        return pd.concat(curves, names=["class"])
