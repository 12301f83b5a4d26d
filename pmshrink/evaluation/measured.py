"""Every measure of one set of predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.evaluation import measures
from pmshrink.evaluation.calibration import Calibration
from pmshrink.evaluation.cases import Cases, effective_units
from pmshrink.evaluation.measures import Measure
from pmshrink.evaluation.scored import Scored
from pmshrink.results import Estimates
from pmshrink.validation.totals import by_row

#: A subject, which is "result", "baseline" or "diff", and a measure's name.
type Key = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Measured:
    scored: Scored
    models: Sequence[Estimates]
    cases: Cases
    measures: dict[Key, Measure]

    @classmethod
    def of(cls, scored: Scored, models: Sequence[Estimates], *, calibrate: bool = True) -> Self:
        cases = Cases.of(scored, models[0].family)
        found: dict[Key, Measure] = {}
        for number, model in enumerate(models):
            own = _scores(scored, number, cases, "auc" in model.family.metrics)
            if calibrate:
                calibration = Calibration.of(model, scored, number, cases)
                own["calibration_slope"] = calibration.slope()
                own["calibration_intercept"] = calibration.intercept()
            role = "baseline" if number else "result"
            found |= {(role, name): measure for name, measure in own.items()}
        if len(models) > 1:
            found |= {("diff", n): found["result", n] - found["baseline", n] for n in own}
        return cls(scored, models, cases, found)

    def variance(self, name: str, influence: Floats) -> float:
        """The variance from sampling the scored rows, of what has this influence on a measure."""
        if name != "elpd":
            return self.cases.standard_error(influence) ** 2
        return float(self.scored.weights.total(influence[:, None], self.scored.groups)[1][0] ** 2)

    def units(self, name: str) -> float:
        """A row's density is that of all its trials together, so for the elpd they are one unit."""
        if name != "elpd" or self.scored.groups is not None:
            return self.cases.units
        return effective_units(self.scored.weights.values, self.scored.weights.units)


def _scores(scored: Scored, number: int, cases: Cases, classifies: bool) -> dict[str, Measure]:
    held_out, entries, obs = scored.held_out, cases.entries, cases.obs
    pointwise = by_row(held_out, held_out.scores.log_density[:, [number]])[1][:, 0]
    found = {"elpd": Measure(float(scored.weights.values @ pointwise), pointwise)}
    mean = held_out.scores.mean[entries, number]
    if not classifies:
        return found | {"r2": measures.r2(obs, mean), "rmse": measures.rmse(obs, mean)}
    folds = np.zeros_like(entries) if held_out.folds is None else held_out.folds[entries]
    auc = measures.auc(obs, mean, folds)
    if held_out.auc is not None:
        # LOO has its own unbiased AUC. The pooled one is good enough for the spread.
        auc = replace(auc, value=float(held_out.auc[number]))
    brier, accuracy = measures.squared_error(obs, mean), measures.accuracy(obs, mean)
    return found | {"auc": auc, "brier": brier, "accuracy": accuracy}
