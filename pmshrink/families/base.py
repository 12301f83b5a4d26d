"""The interface of a family. docs/architecture.md says how to add one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink.families.checks.base import Check
from pmshrink.families.observations import Observations
from pmshrink.families.outcome_types import OutcomeType
from pmshrink.families.parameters import InterceptRule, Named, Parameter
from pmshrink.families.predictors import Label, PredictorAxis
from pmshrink.families.projectors.base import Projector


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood with its link. Whatever else differs between outcomes is a part that it names.

    `eta` includes the offset and ends in the predictor axis. `obs` and `named`, the family's
    parameters, broadcast against its other axes. A family's fields, if it has any, are what it
    has learnt from the training rows.
    """

    name: ClassVar[str]
    #: The parameters beside the coefficients. Users know the first as the dispersion.
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    #: Whether the `classes` have an order.
    is_ordered: ClassVar[bool] = False
    #: Whether results report an intercept. If not, `intercept_rule` moves it into a parameter.
    has_intercept: ClassVar[bool] = True
    #: The link's name, under which `handover/` has its written form.
    link_name: ClassVar[str]
    #: The range of the mean, and the size of `eta` past which the mean is at an end of that range.
    mean_range: ClassVar[tuple[float, float]]
    largest_eta: ClassVar[float]

    # The parts, beside `outcome_type`

    #: The checks of its assumptions that a fit's summary reports.
    checks: ClassVar[tuple[Check, ...]] = ()
    intercept_rule: ClassVar[InterceptRule] = InterceptRule()
    #: The solver in `selection/solvers/table.py` that projects the coefficients.
    projection: ClassVar[str]
    #: The class that projects the parameters which that solver leaves out.
    projector: ClassVar[type[Projector]] = Projector
    #: How `inference/gibbs/` makes the rows Gaussian. None leaves the family to NUTS.
    augmentation: ClassVar[str | None]
    #: The entry of `CALIBRATIONS` in `evaluation/` that judges its calibration.
    calibration: ClassVar[str] = "means"
    #: The words for the linear predictor, for a predicted and an observed mean, and for
    #: exp(coefficient) where that means something.
    link_label: ClassVar[str]
    mean_labels: ClassVar[tuple[str, str]] = ("mean", "mean")
    ratio_label: ClassVar[str | None] = None

    @property
    @abstractmethod
    def outcome_type(self) -> OutcomeType:
        """The part that reads, checks and describes the outcome. A class attribute will do."""

    # Shapes

    @property
    def axis(self) -> PredictorAxis:
        """The linear predictors that each row has."""
        return PredictorAxis()

    @property
    def predictors(self) -> int:
        """The length of the predictor axis."""
        return self.axis.size

    @property
    def alone(self) -> "Family":
        """The family of one predictor, where they are separate. Otherwise it is this one."""
        return self

    @property
    def stakes(self) -> Floats:
        """How much a miss in each linear predictor costs a selection, relative to the others."""
        return np.ones(self.predictors)

    @property
    def classes(self) -> tuple[Label, ...]:
        """The outcome's grades or classes, if a prediction gives the chance of each."""
        return ()

    @property
    def mean_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction."""
        return (len(self.classes),) if self.classes else ()

    @property
    def width(self) -> int:
        """How many numbers one row's prediction holds."""
        return math.prod(self.mean_shape)

    @property
    def has_dispersion(self) -> bool:
        """Whether any of the family's parameters is a single number, such as `sigma`."""
        return any(not each.is_vector for each in self.parameters)

    @property
    def has_identity_link(self) -> bool:
        """Whether the linear predictor is the mean itself, and so in the outcome's units."""
        return self.mean_range == (-np.inf, np.inf)

    # The link

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """Apply the inverse link, for the mean per trial. It keeps the shape of any array."""

    @abstractmethod
    def link(self, mu: Floats) -> Floats:
        """Apply the link, which undoes `mean`."""

    def shift(self, named: Named) -> Any:
        """Give what the family's parameters add to a linear predictor before `mean` applies."""
        return 0.0

    def prediction(self, eta: Floats, named: Named) -> Floats:
        """Give the mean outcome per trial, with `mean_shape` in place of the predictor axis."""
        eta, shift = eta.squeeze(-1), self.shift(named)
        return self.mean(eta + shift if np.any(shift) else eta)

    def ranked_by(self, eta: Floats, named: Named, predicted: Floats) -> Floats:
        """Put what is `predicted` on the link's scale, where risks near 1 still differ."""
        return eta[..., 0] + self.shift(named)

    def for_rows(self, obs: Observations) -> Self:
        """Prepare to predict or simulate these rows, as a time to an event needs their entry.

        `obs` must broadcast against `eta`, as for `log_density`.
        """
        return self

    def require_predictable(self, obs: Observations, index: Any) -> None:
        """Refuse new rows, labelled by `index`, of whose prediction training says nothing."""
        return

    @property
    def horizon(self) -> float | None:
        """The time that a prediction is for, if the outcome unfolds over time."""
        return None

    def at(self, time: Any) -> Self:
        """Set the `horizon` to the user's `time`, which only an outcome over time takes."""
        if time is not None:
            raise ValueError(f"time is for survival models, and this one is {self.name}.")
        return self

    def timed_like(self, other: "Family") -> Self:
        """Take the `horizon` of another family for the same outcome, without checking it."""
        return self

    # The likelihood

    @abstractmethod
    def log_density(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """Give the log density of one copy of each row, with all constants."""

    def score(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """Give the `log_density` as validation counts it."""
        return self.log_density(obs, eta, named)

    @abstractmethod
    def derivatives(self, obs: Observations, eta: Floats, named: Named) -> tuple[Floats, Floats]:
        """Give the slope of `log_density` in each linear predictor, and minus its curvature.

        Where minus the curvature could be negative, its expectation over outcomes stands in.
        """

    @abstractmethod
    def sample(self, eta: Floats, named: Named, trials: Floats, rng: np.random.Generator) -> Floats:
        """Simulate an outcome for each set of linear predictors in `eta`."""

    @abstractmethod
    def noise_variance(self, mean: Any, named: Named) -> Any:
        """Give `s^2`, the inverse of one trial's expected information. Takes arrays or tensors."""

    def noise_statistic(self, obs: Observations) -> float:
        """Give the `mean` at which `noise_variance` stands for the training rows as a whole."""
        return obs.mean

    def information(self, obs: Observations, eta: Floats, named: Named) -> Floats:
        """Give one trial's expected information on `eta`. It is 0 where the outcome is certain."""
        eta = eta.squeeze(-1)
        with np.errstate(divide="ignore", over="ignore"):
            return np.ones_like(eta) / self.noise_variance(self.mean(eta), named)

    def leverage(self, obs: Observations, eta: Floats, named: Named, some: slice) -> Floats:
        """Multiply each row's information by the variance of its `eta` over the draws.

        `eta` is rows x draws x predictors, and `named` holds typical values. The information is
        averaged over only `some` of the draws.
        """
        information = self.information(obs, eta[:, some], named).mean(axis=-1)
        return eta.squeeze(-1).var(axis=1) * information

    # The likelihood in PyMC. A tensor `eta` has no predictor axis of length 1, as PyTensor would
    # then multiply the columns by a matrix in place of a vector.

    @abstractmethod
    def observe(self, obs: Observations, eta: Any, named: Named) -> None:
        """Add the outcome `y` to the enclosing PyMC model."""

    @abstractmethod
    def log_kernel(self, obs: Observations, eta: Any, named: Named) -> Any:
        """Give `log_density` less `log_constant` on tensors, for samplers to differentiate."""

    def log_constant(self, obs: Observations) -> Floats:
        """Give the part of each row's `log_density` that `log_kernel` leaves out, if any."""
        return np.zeros(len(obs))

    def graph_data(self, obs: Observations) -> dict[str, tuple[Floats, str | None]]:
        """List the further arrays that `log_kernel` finds in `named`, each with any prior's dim.

        One compiled graph serves every fold, so all that the family learns must reach it this way.
        """
        return {}

    # First estimates from the training rows

    def learnt(self, obs: Observations) -> Self:
        """Fill the family's fields from the rows of positive weight."""
        return self

    def outcome_unit(self, obs: Observations) -> float:
        """Give the scale of the linear predictor: 1, unless it is in the outcome's own units."""
        return 1.0

    def guessed(self, scale: float) -> dict[str, Any]:
        """Give each parameter its typical value, or `scale` if it has none."""
        return {each.name: np.array(each.typical or scale) for each in self.parameters}

    def null_intercept(self, obs: Observations) -> Any:
        """Fit an intercept alone, so that the mean prediction is the mean outcome."""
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
