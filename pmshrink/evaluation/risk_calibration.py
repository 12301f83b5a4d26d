"""Whether risks by a time are right on average, and neither too extreme nor too timid."""

from dataclasses import replace

import numpy as np
from scipy.special import exprel

from pmshrink._base.arrays import Floats
from pmshrink.evaluation.calibration import Calibration, bounded_link
from pmshrink.evaluation.few_rows import FEWEST_ROWS, widened_risk
from pmshrink.evaluation.intervals import interval
from pmshrink.evaluation.model_info import ModelInfo
from pmshrink.evaluation.smoothing import NO_CURVE, smooth_curve
from pmshrink.evaluation.survival_designs import missing_time
from pmshrink.families import Named, Observations
from pmshrink.families.binomial import Binomial
from pmshrink.families.newton import NewtonFit
from pmshrink.families.survival import Survival
from pmshrink.validation.cases import Cases
from pmshrink.validation.censored import censoring_influence, known_by, observed_risk
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.statistic import Statistic

_STEPS = 50
_CONSTANT = "The calibration slope needs predictions that vary."
_ORDERED = "The calibration slope needs events by the time that the risks don't order perfectly."
_LONGEST_STEP = 2.0  # in the log hazard ratio for one SD


class _ByThen(Binomial):
    """The likelihood of the event by a time, under the complementary log-log link.

    Hazards that are wrong by a factor or a power then give a straight line.
    """

    mean, link = Survival().mean, Survival().link

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        hazard = self._hazard(eta.squeeze(-1))
        return np.where(obs.y == 1, np.log(-np.expm1(-hazard)), -hazard)

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        hazard, event = self._hazard(eta), obs.y[..., None] == 1
        slope = 1 / exprel(hazard)
        curvature = (slope * (hazard + slope - 1)).clip(min=0)
        return np.where(event, slope, -hazard), np.where(event, curvature, hazard)

    def _hazard(self, eta: Floats) -> Floats:
        return np.exp(eta.clip(-self.largest_eta, self.largest_eta))


class RiskCalibration(Calibration):
    """The calibration of one model's risks by a time, where some outcomes are censored.

    Each fold is judged apart, so `left_out` plays no part.
    """

    family: Survival

    def __init__(
        self, model: ModelInfo, column: int, held_out: HeldOut, left_out: Floats | None
    ) -> None:
        super().__init__(model, column, held_out, None)
        at, scores = self.cases.entries, held_out.scores
        self.predicted, self.eta = scores.mean[at, column], scores.eta[at, column]
        self.folds = np.zeros(len(at), np.intp) if held_out.folds is None else held_out.folds[at]

    def measures(self) -> dict[str, Statistic]:
        if self.family.time is None:
            return {}
        return {"calibration_slope": self.slope(), "observed_expected": self._ratio()}

    def _observed(self, cases: Cases, predicted: Floats, alpha: float) -> tuple[float, ...]:
        """Find Aalen-Johansen's risk in a bin. It is NaN if no case is followed until the time."""
        if (risk := observed_risk(cases.obs, self._time)).why_undefined:
            return np.nan, np.nan, np.nan
        # With no spread, the exact bound counts only the rows whose outcome is known.
        known = np.flatnonzero((cases.obs.y == 1) | (known_by(self.family, cases.obs).free > 0))
        se, units = cases.standard_error(risk.influence), cases.take(known).units
        ends = interval(risk.value, se, units, alpha, (0, 1))
        return risk.value, *widened_risk(ends, self.family, cases, alpha)

    def _curve(self, alpha: float) -> Floats:
        """Fit a calibration curve, weighting rows of known outcome for those censored early."""
        influence = censoring_influence(self.cases.obs, self._time)
        family, (event, free) = _ByThen(), known_by(self.family, self.cases.obs)
        few_events = self.cases.take(np.flatnonzero(event)).observations < FEWEST_ROWS
        if few_events or self.model.is_constant:
            return NO_CURVE
        cases, x = self.cases.with_outcome(np.sign(event)), bounded_link(family, self.predicted)
        return smooth_curve(family, {}, cases, x, alpha, event + free, influence)

    @property
    def _time(self) -> float:
        if self.family.time is None:
            raise missing_time(self.family, "Calibration")
        return self.family.time

    def _ratio(self) -> Statistic:
        observed = observed_risk(self.cases.obs, self.family.horizon)
        expected = Statistic.average(self.predicted, self.cases.obs.weights)
        if not expected.value:
            return Statistic.undefined(len(self.predicted), "Observed over expected needs a risk.")
        ratio = observed.value / expected.value
        influence = (observed.influence - ratio * expected.influence) / expected.value
        return replace(observed, value=ratio, influence=influence)

    def slope(self) -> Statistic:
        """Regress the event on the predictions, so that risks which are right have a slope of 1.

        Cox's regression does that only where all rows' predicted hazards are proportional. Strata,
        entry and competing causes each undo that.
        """
        is_proportional = self.family.is_plain
        return self._cox_slope() if is_proportional else self._slope_at_the_time()

    def _slope_at_the_time(self) -> Statistic:
        """Fit the calibration curve as a straight line, with an intercept for each fold."""
        obs, family = self.cases.obs, _ByThen()
        (event, free), x = known_by(self.family, obs), bounded_link(family, self.predicted)
        x = x - self.offset
        if not self.model.has_terms or (sd := x.std()) < 1e-9:
            return Statistic.undefined(len(x), _CONSTANT)
        # A fold with only one outcome has an infinite intercept, and says nothing of the slope.
        folds = np.intersect1d(self.folds[event > 0], self.folds[free > 0])
        in_fold = self.folds[:, None] == folds
        scale, level = (event + free) * in_fold.any(axis=1), np.median(x)
        known = Observations.of(np.sign(event), obs.weights * scale, self.offset + level)
        fit = NewtonFit(family, known, np.column_stack([in_fold, (x - level) / sd]))
        if not (len(folds) and fit.converges({}, steps=_STEPS)):
            return Statistic.undefined(len(x), _ORDERED)
        influence = censoring_influence(obs, self._time)(scale * fit.influence({}, -1))
        return Statistic(float(fit.coefficients[-1] / sd), influence / sd)

    def _cox_slope(self) -> Statistic:
        """Fit Cox's regression on the mean log cumulative hazard, with follow-up cut at the time.

        Each fold is a stratum, so that the shifts of level between their fits play no part.
        """
        obs, x = self.cases.obs, self.eta - self.offset
        by_then = obs.followed.since_entry().with_events_until(self.family.horizon)
        obs = replace(obs, y=by_then.status, follow_up=by_then, offset=self.offset)
        x = x - np.average(x, weights=obs.weights)
        sd = np.sqrt(np.average(x**2, weights=obs.weights))
        if not self.model.has_terms or sd < 1e-9:
            return Statistic.undefined(len(x), _CONSTANT)
        strata = [np.flatnonzero(self.folds == fold) for fold in np.unique(self.folds)]
        slope, residuals = 0.0, np.empty(len(x))
        for number in range(_STEPS):
            information = 0.0
            for at in strata:
                residuals[at], own = _cox_derivatives(obs.take(at), x[at] / sd, slope)
                information += own
            if not information > 1e-9:
                break
            step = obs.weights @ residuals / information
            if abs(step) < 1e-9:
                return Statistic(slope / sd, residuals / information / sd)
            # The limit shrinks, so that steps can't swing between two points for ever.
            limit = _LONGEST_STEP / (1 + number / 5)
            slope += float(np.clip(step, -limit, limit))
        return Statistic.undefined(len(x), _ORDERED)


@np.errstate(all="ignore")  # a slope without a limit ends as NaN
def _cox_derivatives(obs: Observations, x: Floats, slope: float) -> tuple[Floats, float]:
    """Find each row's score residual, and the information, of Cox's regression on `x`."""
    sets, eta = obs.risk_sets(), slope * x + obs.offset
    risk = np.exp(np.maximum(eta - eta.max(), -600))
    powers = (obs.weights * risk)[:, None] * x[:, None] ** np.arange(3)
    total, first, second = sets.among_at_risk(powers).T
    mean, hazard = first / total, sets.events / total
    exposed, centre = sets.while_at_risk(np.array([hazard, hazard * mean]))
    residuals = obs.y * (x - mean[sets.place]) - risk * (x * exposed - centre)
    return residuals, float(sets.events @ (second / total - mean**2))
