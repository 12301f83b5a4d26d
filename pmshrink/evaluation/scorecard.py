"""The held-out scores of a result and any baseline, and every statistic of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from pmshrink._base.arrays import Bools, Floats
from pmshrink.data import Outcome
from pmshrink.evaluation.calibration import Calibration, Scored
from pmshrink.evaluation.class_calibration import ClassCalibration
from pmshrink.evaluation.few_rows import units_behind, without_unsound_errors
from pmshrink.evaluation.risk_calibration import RiskCalibration
from pmshrink.families import Family, Named
from pmshrink.results import Estimates
from pmshrink.selection import Reference
from pmshrink.validation.cases import effective_units
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.importance import typical
from pmshrink.validation.metrics import METRICS
from pmshrink.validation.scores import Scores
from pmshrink.validation.statistic import Statistic

#: Whose statistic it is ("result", "baseline" or "diff"), and its row in an evaluation's table.
type Key = tuple[str, str]

type AnyCalibration = Calibration | RiskCalibration | ClassCalibration
#: By `Family.calibration`.
CALIBRATIONS: dict[str, type[AnyCalibration]] = {
    "means": Calibration,
    "risks": RiskCalibration,
    "by_class": ClassCalibration,
}


class Profile(NamedTuple):
    """What the statistics need to know of a model."""

    outcome: Outcome
    #: One value for each of the family's parameters.
    named: Named
    has_terms: bool
    has_blocks: bool

    @classmethod
    def of(cls, model: Estimates | Reference) -> "Profile":
        if isinstance(model, Reference):
            outcome, draws = model.dataset.outcome, model.draws
            return cls(
                outcome,
                typical(outcome.family, draws.named, len(draws)),
                True,
                bool(model.dataset.design.blocks),
            )
        named = typical(model.family, model.parameters.named, len(model.parameters))
        has_blocks = bool(model.design.blocks)
        return cls(model.outcome, named, has_blocks or bool(model.design.terms), has_blocks)


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """How the scores of all rows change when the models are made from only some of them."""

    #: From the models themselves, and from each refit.
    full: Scores
    scores: list[Scores]
    #: For each refit, whether it was trained on each row.
    trained: list[Bools]
    #: For each refit, whether its distance from the models is what having fewer rows costs. Not so
    #: if its search chose other terms, which may be just as good, or if it only stands in for LOO.
    shows_shortfall: list[bool]
    #: The share of the data that a refit goes without, on average.
    left_out: float


@dataclass(frozen=True, eq=False)
class Scorecard:
    #: The result and then any baseline, and their offsets as rows x models.
    models: Sequence[Profile]
    offsets: Floats
    held_out: HeldOut
    #: These two are for cross-validation. The first is how much of each entry's row its fit was
    #: made without.
    left_out: Floats | None = None
    sensitivity: Sensitivity | None = None
    #: Where LOO repeated the search for only a sample of the rows: its scores for those.
    #: `held_out` then has every row's score on the full-data path.
    sample: HeldOut | None = None
    #: Gives each model's statistics by name, where others are wanted than the usual ones.
    measures: "Callable[[Scorecard], list[dict[str, Statistic]]] | None" = None

    def with_scores(self, scores: Scores) -> Self:
        """The same entries with other predictions."""
        return replace(self, held_out=replace(self.held_out, scores=scores))

    def family(self, model: int) -> Family:
        """One model's own, set to the time of the scores if they have one."""
        return self.models[model].outcome.family.timed_like(self.held_out.family)

    def calibration(self, model: int) -> AnyCalibration:
        own, family = self.models[model], self.family(model)
        scored = Scored(model, family, own.named, own.has_terms, self.offsets[:, model])
        return CALIBRATIONS[family.calibration](scored, self.held_out, self.left_out)

    def statistics(self) -> dict[Key, Statistic]:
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
        metrics = [
            metric for key, metric in METRICS.items() if key in held_out.family.outcome_type.metrics
        ]
        for model, elpd in enumerate(held_out.by_row(held_out.scores.log_density)[1].T):
            own = {"elpd": Statistic(float(held_out.weights.values @ elpd), elpd)}
            own |= {metric.name: metric.statistic(held_out, model) for metric in metrics}
            own |= self.calibration(model).measures()
            found.append(own)
        return found

    def variance(self, name: str, influence: Floats) -> float:
        """The variance from sampling the scored rows, of what has this influence on a statistic."""
        held_out = self.held_out
        if name != "elpd":
            return held_out.cases.standard_error(influence) ** 2
        return float(held_out.weights.total(influence[:, None], held_out.groups)[1][0] ** 2)

    def units(self, name: str) -> float:
        """A row's density is that of all its trials together, so for the elpd they are one unit."""
        if name != "elpd" or self.held_out.groups is not None:
            cases = self.held_out.cases
            return min(cases.units, units_behind(name, self.held_out.family, cases))
        return effective_units(self.held_out.weights.values, self.held_out.weights.units)
