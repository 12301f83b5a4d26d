"""Events in trials, with the logit link."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, gammaln, logit

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.text import listed
from pmshrink.families.base import Family, SingleTrials, constant_error, refuse_values
from pmshrink.families.observations import Observations
from pmshrink.families.observed import observe_as
from pmshrink.families.overdispersion import overdispersion
from pmshrink.families.parameters import Named


class Binomial(Family):
    name = "binomial"
    ratio_label = "odds ratio"
    link_label = "log odds"
    mean_labels = "probability", "share"
    outcome_kind = "events"
    options = "offset", "trials", "event"
    mean_range = 0.0, 1.0
    largest_eta = 30.0  # beyond it, a probability rounds to 1
    projection = "logistic"
    augmentation = "polya_gamma"

    @property
    def metrics(self) -> tuple[str, ...]:
        return "auc", "brier", "accuracy"

    def levels(
        self, name: str, labels: Callable[[], Sequence[str]], numeric: bool, event: int | None
    ) -> tuple[str, ...] | None:
        found = labels()
        shown = ", ".join(found[:8]) if numeric else listed(found[:8])
        if len(found) != 2:
            raise ValueError(
                f"The outcome {name!r} has {len(found):,} values ({shown}"
                f"{', ...' if len(found) > 8 else ''}), but a binary outcome has two, such as 0 "
                f"and 1. Recode it{', or give trials if it counts successes' if numeric else ''}. "
                'For grades use family="ordinal", and for classes family="multinomial".'
            )
        if event is not None:
            return found[1 - event], found[event]
        if numeric and found[0] in ("0", "False") and found[1] in ("1", "True"):
            return None
        raise ValueError(
            f"The outcome {name!r} has the values {shown}. Say which of them is the event, "
            "with event=."
        )

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        if not obs.y.any() or (obs.y == obs.trials).all():
            raise constant_error(name, "an event" if obs.y.any() else "a non-event", where)

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def link(self, mu: Floats) -> Floats:
        return logit(mu)

    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        y, trials, ways, eta = obs.y, obs.trials, self.log_constant(obs), eta.squeeze(-1)
        # No term is positive, so nothing cancels at extreme eta.
        wrong_side = y * np.minimum(eta, 0) - (trials - y) * np.maximum(eta, 0)
        return ways + wrong_side - trials * np.log1p(np.exp(-np.abs(eta)))

    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        y, trials, high, low = obs.y[..., None], obs.trials[..., None], expit(eta), expit(-eta)
        return y * low - (trials - y) * high, trials * (high * low)

    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        return rng.binomial(np.asarray(trials, np.int64), expit(eta.squeeze(-1))).astype(float)

    def noise_variance(self, mean: Any, named: Named) -> Any:
        return 1 / (mean * (1 - mean))

    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        import pymc as pm

        trials = pm.Data("trials", obs.trials.astype(np.int64), dims="row")
        observe_as(pm.Binomial, obs, n=trials, logit_p=eta)

    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        import pytensor.tensor as pt

        return obs.y * eta - obs.trials * pt.softplus(eta)

    def log_constant(self, obs: Observations) -> Floats:
        return gammaln(obs.trials + 1) - gammaln(obs.y + 1) - gammaln(obs.trials - obs.y + 1)

    def open_side(self, obs: Observations) -> Floats:
        return (obs.y == obs.trials).astype(float) - (obs.y == 0)

    def check_outcome(self, obs: Observations, name: str) -> None:
        y, trials = obs.y, obs.trials
        rule = "must be 0 or 1" if np.all(trials == 1) else "must count successes, from 0 to trials"
        refuse_values((y < 0) | (y > trials) | (y != np.round(y)), y, name, rule)

    def strata(self, obs: Observations) -> Ints:
        return obs.y.astype(np.intp) if np.all(obs.trials == 1) else super().strata(obs)

    def single_trials(self, obs: Observations) -> SingleTrials:
        both = np.column_stack([obs.trials - obs.y, obs.y])
        rows, events = np.nonzero(both)
        return SingleTrials(rows, events.astype(float), both[rows, events], events)

    def misfit_note(self, obs: Observations, eta: Floats, parameters: float) -> str | None:
        rows = np.flatnonzero(obs.trials > 1)  # a single trial's mean fixes its variance
        if not len(rows):
            return None
        information = obs.mass * self.information(obs, eta, {})
        share = information[rows].sum() / (information.sum() or 1)
        obs, eta = obs.take(rows), eta[rows]
        residual, variance = (x.squeeze(-1) for x in self.derivatives(obs, eta, {}))
        skew = 1 - 2 * self.prediction(eta, {})
        ratio = overdispersion(residual, variance, skew, obs.weights, share * parameters)
        if ratio is None:
            return None
        return (
            f"The counts of events are overdispersed: their variance is {ratio:.1f} times what "
            "independent trials allow, so the intervals are too narrow. Leave trials out, and fit "
            'each row\'s share of events with family="gaussian". For rare events, fit the counts '
            'with family="negative_binomial" and the log of the trials as offset.'
        )
