"""The held-out scores of a result and any baseline, and the measures that come of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from pmshrink._base.arrays import Bools, Floats
from pmshrink.evaluation.calibration import Calibration, ClassCalibration, CumulativeCalibration
from pmshrink.evaluation.few_rows import units_behind, without_unsound_errors
from pmshrink.evaluation.model_info import ModelInfo
from pmshrink.evaluation.risk_calibration import RiskCalibration
from pmshrink.validation.cases import effective_units
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.metrics import METRICS
from pmshrink.validation.scores import Scores
from pmshrink.validation.statistic import Statistic

#: Whose statistic it is ("result", "baseline" or "diff"), and its row in an evaluation's table.
type Key = tuple[str, str]

#: By `Family.calibration`.
CALIBRATIONS: dict[str, type[Calibration | ClassCalibration]] = {
    "means": Calibration,
    "risks": RiskCalibration,
    "by_class": ClassCalibration,
}


@dataclass(frozen=True, eq=False)
class Refits:
    """The scores of all rows under a cross-validation's refits, for `training_variances`."""

    #: The scores under the models that were trained on all rows, and under each refit.
    full: Scores
    scores: list[Scores]
    #: For each refit, whether it was trained on each row.
    trained: list[Bools]
    #: For each refit, whether its distance from the full models is the cost of having fewer rows.
    #: It is not if its search chose other terms, which may be as good, nor under LOO.
    shows_shortfall: list[bool]
    #: The share of the rows' weight that a refit goes without, on average.
    share_left_out: float


@dataclass(frozen=True, eq=False)
class Performance:
    """The held-out scores of the evaluated models, from which every measure is computed."""

    #: The result, and then any baseline. A model's position here is its column in the scores.
    models: Sequence[ModelInfo]
    held_out: HeldOut
    #: Under cross-validation: how much of each entry's row was left out of the fit that scored it.
    left_out: Floats | None = None
    refits: Refits | None = None
    #: Where LOO repeated the search for only a sample of the rows, the scores of that sample.
    #: `held_out` then has every row's score under the terms that all rows chose.
    sample: HeldOut | None = None
    #: Computes each model's statistics by name, in place of the family's usual measures.
    measures: "Callable[[Performance], list[dict[str, Statistic]]] | None" = None

    def with_scores(self, scores: Scores) -> Self:
        """Copy this performance, with other scores for the same entries."""
        return replace(self, held_out=replace(self.held_out, scores=scores))

    def calibration(self, model: int, cumulative: bool = False) -> Calibration | ClassCalibration:
        """Judge one model's calibration. With `cumulative`, take each grade with those above it."""
        kind = CALIBRATIONS[self.models[model].family.calibration]
        kind = CumulativeCalibration if cumulative else kind
        return kind(self.models[model], model, self.held_out, self.left_out)

    @cached_property
    def statistics(self) -> dict[Key, Statistic]:
        """Each model's measures, and their differences if there is a baseline."""
        by_model = self._usual() if self.measures is None else self.measures(self)
        family, cases = self.held_out.family, self.held_out.cases
        by_model = [without_unsound_errors(own, family, cases) for own in by_model]
        found = {
            (role, name): statistic
            for role, own in zip(("result", "baseline"), by_model, strict=False)
            for name, statistic in own.items()
        }
        if len(self.models) > 1:
            found |= {("diff", n): found["result", n] - found["baseline", n] for n in by_model[0]}
        return found

    def _usual(self) -> list[dict[str, Statistic]]:
        held_out, found = self.held_out, []
        listed = held_out.family.outcome_type.metrics
        metrics = [metric for key, metric in METRICS.items() if key in listed]
        for model, elpd in enumerate(held_out.by_row(held_out.scores.log_density)[1].T):
            own = {"elpd": Statistic(float(held_out.weights.values @ elpd), elpd)}
            own |= {metric.name: metric.statistic(held_out, model) for metric in metrics}
            own |= self.calibration(model).measures()
            found.append(own)
        return found

    def variance(self, name: str, influence: Floats) -> float:
        """Find a measure's variance from sampling the scored rows, given their influences on it."""
        held_out = self.held_out
        if name != "elpd":
            return held_out.cases.standard_error(influence) ** 2
        return float(held_out.total_of_rows(influence[:, None])[1][0] ** 2)

    def units(self, name: str) -> float:
        """Count the independent units behind a measure. For the elpd, a row's trials are one."""
        if name != "elpd" or self.held_out.held_together is not None:
            cases = self.held_out.cases
            return min(cases.units, units_behind(name, self.held_out.family, cases))
        return effective_units(self.held_out.weights.values, self.held_out.weights.units)
