"""What every outcome family provides. docs/architecture.md says how to add one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink._base.interrupts import whole_imports
from pmshrink.families.observations import Observations
from pmshrink.families.parameters import Named, Parameter
from pmshrink.families.predictors import Label, PredictorAxis

#: Given a submodel's linear predictor (draws x rows, on request) and the KL that the kernel
#: found, it gives the submodel's own parameters and its KL under them.
type Projector = Callable[[Callable[[], Floats], Floats], tuple[Named, Floats]]


class SingleTrials(NamedTuple):
    """Observations taken apart, so that each part is of one trial and has one outcome."""

    rows: Ints
    y: Floats
    #: How many of its row's trials each part stands for, and its place among the row's parts.
    trials: Floats
    place: Ints


class Terms(NamedTuple):
    """A model's terms. Term `t` is the columns of `X` from `starts[t]` to `starts[t + 1]`."""

    X: Floats
    starts: Ints
    names: Sequence[str]


class Check(NamedTuple):
    """A test of what the family assumes of every term, for the summary."""

    label: str
    verdict: str
    warning: str | None


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood with its link.

    `eta` includes the offset and ends in the predictor axis. `obs` and `named` broadcast against
    its other axes.

    Its fields, if any, are what it has learnt from the training rows.
    """

    name: ClassVar[str]
    #: The first is what users know as the dispersion.
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    #: What the outcome is. Families that agree on this give scores that can be compared.
    outcome_kind: ClassVar[str]
    #: The options for reading or predicting an outcome that not every family takes.
    options: ClassVar[tuple[str, ...]] = ("offset",)
    #: Whether its `classes` have an order.
    is_ordered: ClassVar[bool] = False
    #: Whether results report one. If not, one of the family's parameters holds the overall level.
    has_intercept: ClassVar[bool] = True
    #: The range of the mean, and the size of `eta` past which the mean is at an end of it.
    mean_range: ClassVar[tuple[float, float]]
    largest_eta: ClassVar[float]
    #: How `selection/solvers/table.py` projects its means: least squares, or a case of `_proj.pyx`.
    projection: ClassVar[str]
    #: How `inference/gibbs/` makes its rows Gaussian; None if that sampler doesn't cover it.
    augmentation: ClassVar[str | None]
    #: How `evaluation/` judges its calibration.
    calibration: ClassVar[str] = "means"

    #: For printing: the linear predictor, a predicted and an observed mean, and exp(coefficient)
    #: where that means something.
    link_label: ClassVar[str]
    mean_labels: ClassVar[tuple[str, str]] = ("mean", "mean")
    ratio_label: ClassVar[str | None] = None

    @property
    def metrics(self) -> tuple[str, ...]:
        """Its columns in tables beside the elpd, by their keys in `validation/metrics.py`."""
        return "rmse", "r2"

    @property
    def has_dispersion(self) -> bool:
        """Whether any of its parameters is a single number, such as `sigma`."""
        return any(not each.is_vector for each in self.parameters)

    @property
    def has_identity_link(self) -> bool:
        return self.mean_range == (-np.inf, np.inf)

    @property
    def horizon(self) -> float | None:
        """The time that the mean refers to, if the outcome unfolds over time."""
        return None

    @property
    def classes(self) -> tuple[Label, ...]:
        """The outcome's grades or classes, if a prediction gives the chance of each."""
        return ()

    @property
    def axis(self) -> PredictorAxis:
        """The linear predictors that each row has."""
        return PredictorAxis()

    @property
    def predictors(self) -> int:
        return self.axis.size

    @property
    def mean_shape(self) -> tuple[int, ...]:
        """The last axis of a prediction, if it has one."""
        return (len(self.classes),) if self.classes else ()

    @property
    def width(self) -> int:
        """How many numbers a prediction holds."""
        return math.prod(self.mean_shape)

    # Reading the outcome

    def levels(
        self, name: str, labels: Callable[[], Sequence[str]], numeric: bool, event: int | None
    ) -> tuple[str, ...] | None:
        """The labels that `y` codes as 0, 1, ..., or None where it holds the numbers themselves.

        `labels()` gives the training rows', in order. `event` is the position of the user's event.
        """
        return None

    def check_outcome(self, obs: Observations, name: str) -> None:  # noqa: B027
        """Refuse finite values that the family can't produce."""

    def check_training(self, obs: Observations, name: str, where: str) -> None:
        """Refuse rows that leave nothing to fit. `where` says which they are, for the message."""
        if np.ptp(obs.y) == 0:
            raise constant_error(name, f"{obs.y[0]:.12g}", where)
        if self.outcome_unit(obs) == 0:
            raise constant_error(name, "its offset plus one number", where)

    def learnt(self, obs: Observations) -> Self:
        """With its fields taken from the rows of positive weight."""
        return self

    def at(self, time: Any) -> Self:
        """The family whose mean is that at the user's `time`, if its outcome unfolds over time."""
        if time is not None:
            raise ValueError(f"time is for survival models, and this one is {self.name}.")
        return self

    def timed_like(self, other: "Family") -> Self:
        """With the `horizon` of another family for the same outcome, unchecked."""
        return self

    def with_cuts(self, cuts: Any) -> Self:
        """With the intervals of time of the user's own model, if it has any."""
        return self

    def new_rows_notes(self, obs: Observations) -> list[str]:
        """Refuse new rows that can't be scored, and say what to beware of in the others."""
        return []

    def check_draws(self, named: Named) -> None:  # noqa: B027
        """Refuse a user's draws of a vector parameter that the family can't have."""

    # The likelihood

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The mean outcome per trial."""

    @abstractmethod
    def link(self, mu: Floats) -> Floats:
        """The inverse of `mean`."""

    def shift(self, named: Named) -> Any:
        """What the family's parameters add to a linear predictor before `mean` applies."""
        return 0.0

    def prediction(self, eta: Floats, named: Named) -> Floats:
        """The mean outcome per trial, from the linear predictor."""
        eta = eta.squeeze(-1)
        return self.mean(eta + shift if np.any(shift := self.shift(named)) else eta)

    def risk(self, mean: Floats) -> Floats:
        """The one number in a prediction that rows are ranked by."""
        return mean

    @abstractmethod
    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """The log density of one copy of a row, with all constants."""

    @abstractmethod
    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        """The slope of `log_density` in `eta`, and minus its curvature.

        Where that could be negative, the second is its expectation over outcomes.
        """

    @abstractmethod
    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        """Simulate an outcome for each set of linear predictors in `eta`."""

    @abstractmethod
    def noise_variance(self, mean: Any, named: Named) -> Any:
        """`s^2`: one over one trial's expected information on `eta`. Takes arrays or tensors."""

    def noise_statistic(self, obs: Observations) -> float:
        """What `noise_variance` takes for the training rows as a whole: their mean outcome."""
        return obs.mean

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """One trial's expected information on `eta`; 0 where its outcome is certain."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.ones(eta.shape[:-1]) / self.noise_variance(self.mean(eta.squeeze(-1)), named)

    def leverage(self, obs: Observations, eta: Floats, named: Named, some: slice) -> Floats:
        """One trial's information times the variance of `eta` (rows x draws).

        `named` holds typical values, and `some` of the draws are enough for an average.
        """
        information = self.information(obs, eta[:, some], named).mean(axis=-1)
        return eta.squeeze(-1).var(axis=1) * information

    def open_side(self, obs: Observations) -> Floats:
        """For each row: 1 or -1 if its likelihood keeps rising with eta that way, else 0."""
        return np.zeros(len(obs))

    def open_rows(self, X: Floats, obs: Observations) -> tuple[Floats, Floats]:
        """Rows with their `open_side`, in which to look for a direction without a maximum.

        Columns that stand for intercepts or cutpoints come last.
        """
        return X, self.open_side(obs)

    def exact_predictor(self, obs: Observations) -> Floats | None:
        """The linear predictor, less the offset, at which the likelihood is unbounded, if any."""
        return None

    def misfit_note(self, obs: Observations, eta: Floats, parameters: float) -> str | None:
        """A sentence for the summary where the posterior mean `eta` shows a wrong family."""
        return None

    def facts(self, obs: Observations, units: Floats) -> dict[str, str]:
        """Lines for a summary's header, by label. `units` counts each row's copies."""
        return {}

    def check(self, obs: Observations, eta: Floats, named: Named, terms: Terms) -> Check | None:
        """Test each term at the posterior means."""
        return None

    # For samplers

    @abstractmethod
    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        """Add the outcome `y` to the enclosing PyMC model."""

    def graph_data(self, obs: Observations) -> dict[str, tuple[Floats, str | None]]:
        """Further arrays, each with its dim if a prior needs one. `log_kernel` has them in `named`.

        A compiled graph serves every fold, so it must take all that is learnt from these.
        """
        return {}

    @abstractmethod
    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        """`log_density` less `log_constant`, on tensors: the part that samplers differentiate."""

    @abstractmethod
    def log_constant(self, obs: Observations) -> Floats:
        """The part of each row's `log_density` that no parameter changes."""

    def by_predictor(self, obs: Observations) -> Iterator[tuple["Family", Observations]]:
        """For each linear predictor, a regression that is roughly its own, for a first guess."""
        yield self, obs

    def condensed(self, X: Floats, obs: Observations) -> tuple[Floats, Observations]:
        """`[1 X]` and the outcome, in as few rows as give exactly the same likelihood."""
        return np.column_stack([np.ones(len(X)), X]), obs

    def outcome_unit(self, obs: Observations) -> float:
        """The unit of the linear predictor: 1, unless it is in the outcome's own units."""
        return 1.0

    def standardized(self, obs: Observations, unit: float) -> tuple[Observations, float]:
        """The outcome that samplers see, and the shift that it takes out of the intercept."""
        return obs, 0.0

    def rescaled(self, named: Named, unit: Any) -> dict[str, Any]:
        """The parameters for an outcome that is multiplied by `unit`."""
        return {
            each.name: named[each.name] * unit if each.in_outcome_units else named[each.name]
            for each in self.parameters
        }

    def levelled(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        """A sampler's intercept and parameters, with the level moved to where results have it.

        The columns are still centred. Takes arrays or tensors.
        """
        return intercept, named

    def reported(self, intercept: Any, named: Named) -> tuple[Any, Named]:
        """The same, for the user's own columns."""
        return intercept, named

    def anchored(self, named: Named) -> tuple[Any, Named]:
        """What to add to each draw's `eta` for the data to pin it down, and `named` to match."""
        return 0.0, named

    def guessed(self, scale: float) -> dict[str, Any]:
        """Each parameter at its typical value, or else at this one."""
        return {each.name: np.array(each.typical or scale) for each in self.parameters}

    def null_intercept(self, obs: Observations) -> Any:
        """The intercept-only fit: the intercept at which the fitted mean is the observed one."""
        target = float(self.link(np.array(obs.mean)))
        offset = obs.offset[obs.mass > 0]
        share = obs.mass[obs.mass > 0] / obs.mass.sum()
        if np.ptp(offset) == 0:
            return target - float(offset[0])
        with whole_imports():
            from scipy.optimize import brentq

        return float(
            brentq(
                lambda intercept: share @ self.mean(intercept + offset) - obs.mean,
                target - offset.max() - 1,
                target - offset.min() + 1,
            )
        )

    # For selection and validation

    @property
    def of_predictions(self) -> "Family":
        """The family whose `link` and `mean` take a prediction there and back."""
        return self

    def pooled(self, shares: Floats, named: Named, spread: Callable[[], Floats]) -> Named:
        """Each cluster's parameters, from its members' `shares` (clusters x draws).

        `spread()` is the variance of the means within each cluster, averaged over rows.
        """
        return {}

    def projection_scale(self, named: Named) -> Floats | None:
        """The one number for each target that its `projection` needs beside the means, if any."""
        return named[self.parameters[0].name] if self.parameters else None

    def projector(self, mu: Floats, named: Named, share: Floats) -> Projector:
        """Prepare to project the parameters of draws with means `mu`, at row weights `share`."""
        return lambda eta, kl: ({}, kl)

    def strata(self, obs: Observations) -> Ints:
        """Codes from 0 for the kinds of row that every fold should have its share of."""
        return np.zeros(len(obs), np.intp)

    def unusualness(self, obs: Observations) -> Floats:
        """How far each row's outcome lies from the usual one."""
        return np.abs(obs.y - obs.trials * obs.mean)

    def single_trials(self, obs: Observations) -> SingleTrials:
        return SingleTrials(np.arange(len(obs)), obs.y, obs.trials, np.zeros(len(obs), np.intp))


def constant_error(name: str, value: str, where: str = "") -> ValueError:
    return ValueError(
        f"The outcome {name!r} is constant{where}: it is always {value}. With one class or "
        "value there is nothing to predict."
    )


def refuse_values(bad: Bools, y: Floats, name: str, rule: str) -> None:
    if bad.any():
        shown = ", ".join(f"{value:g}" for value in np.unique(y[bad])[:5])
        raise ValueError(f"The outcome {name!r} {rule}, but it holds {shown}.")
