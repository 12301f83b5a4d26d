"""The calibration of each grade's or class's probability, against all the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink.evaluation.calibration import Calibration, Scored
from pmshrink.families.binomial import Binomial
from pmshrink.families.predictors import Label
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.statistic import Statistic


class ClassCalibration:
    def __init__(self, model: Scored, held_out: HeldOut, left_out: Floats | None) -> None:
        self.cases, self.by_class = held_out.cases, {}
        # An offset acts on the grades' score, and not on one grade's log odds.
        binary = model._replace(family=Binomial(), named={}, offset=np.zeros_like(model.offset))
        for k, label in enumerate(model.family.classes):
            obs = replace(held_out.obs, y=(held_out.obs.y == k).astype(float))
            scores = replace(held_out.scores, mean=held_out.scores.mean[..., k])
            own = replace(held_out, family=binary.family, obs=obs, scores=scores)
            self.by_class[label] = Calibration(binary, own, left_out)

    def measures(self) -> dict[str, Statistic]:
        found = {label: each.measures() for label, each in self.by_class.items()}
        return {
            f"{name}[{label}]": _of_class(own[name], label)
            for name in next(iter(found.values()))
            for label, own in found.items()
        }

    def binned(self, bins: int, alpha: float) -> pd.DataFrame:
        tables = {label: each.binned(bins, alpha) for label, each in self.by_class.items()}
        return pd.concat(tables, names=["class"])

    def smooth(self, alpha: float, labels: Sequence[Label] = ()) -> pd.DataFrame:
        """By default for every class."""
        curves = {label: self.by_class[label].smooth(alpha) for label in labels or self.by_class}
        return pd.concat(curves, names=["class"])


def _of_class(statistic: Statistic, label: object) -> Statistic:
    if not statistic.why_undefined:
        return statistic
    return replace(statistic, why_undefined=f"For class {label!r}: {statistic.why_undefined}")
