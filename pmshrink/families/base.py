"""What every outcome family provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import brentq

from pmshrink._base.arrays import Bools, Floats
from pmshrink.families.observations import Observations

# To a submodel's dispersion, from its linear predictor (draws x rows, on request) and its KL.
type DispersionProjector = Callable[[Callable[[], Floats], Floats], Floats | None]


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood with its link. Arrays broadcast; `eta` includes the offset."""

    name: ClassVar[str]
    dispersion_name: ClassVar[str | None] = None
    dispersion_in_outcome_units: ClassVar[bool] = False
    #: What exp(coefficient) is, where it means something.
    ratio_name: ClassVar[str | None] = None
    #: The linear predictor's left-hand side in a printed equation.
    link_label: ClassVar[str]
    #: The likelihood's name in `_proj.pyx`; None where least squares is the projection.
    kernel_case: ClassVar[str | None]
    #: Whether the outcome is events in trials: it then has an AUC, and folds are stratified.
    classifies: ClassVar[bool] = False

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The mean outcome per trial."""

    @abstractmethod
    def link(self, mu: Floats) -> Floats:
        """The inverse of `mean`."""

    @abstractmethod
    def log_density(
        self, y: Floats, eta: Floats, dispersion: Floats | None, trials: Floats
    ) -> Floats:
        """The log density of one copy of a row, with all constants."""

    @abstractmethod
    def derivatives(
        self, y: Floats, eta: Floats, dispersion: Floats | None, trials: Floats
    ) -> tuple[Floats, Floats]:
        """The slope of `log_density` in `eta`, and minus its curvature, which is positive."""

    @abstractmethod
    def sample(
        self, eta: Floats, dispersion: Floats | None, trials: Floats, rng: np.random.Generator
    ) -> Floats:
        """Outcomes, in the shape of `eta`."""

    @abstractmethod
    def noise_variance(self, mean: Any, dispersion: Any) -> Any:
        """`s^2`: one observation's variance on the link scale. Takes arrays or tensors."""

    @abstractmethod
    def mean_slope(self, eta: Floats) -> Floats:
        """The derivative of `mean`."""

    @abstractmethod
    def distribution(self, eta: Any, dispersion: Any, trials: Any) -> tuple[Any, dict[str, Any]]:
        """The outcome's PyMC distribution class, and its arguments."""

    @abstractmethod
    def log_kernel(self, y: Any, eta: Any, dispersion: Any, trials: Any) -> Any:
        """`log_density` less `log_constant`, on tensors: the part that samplers differentiate."""

    @abstractmethod
    def log_constant(self, y: Floats, trials: Floats) -> Floats:
        """The part of each row's `log_density` that no parameter changes."""

    def add_dispersion(self, name: str, sigma_scale: Any) -> Any:
        """Add the dispersion to the enclosing PyMC model, with one free variable, and return it."""
        return None

    def free_dispersion(self, dispersion: float) -> float:
        """That free variable's unconstrained value at this dispersion."""
        return float(np.log(dispersion))

    def condensed(self, X: Floats, obs: Observations) -> tuple[Floats, Observations]:
        """`[1 X]` and the outcome, in as few rows as give exactly the same likelihood."""
        return np.column_stack([np.ones(len(X)), X]), obs

    def open_side(self, obs: Observations) -> Floats:
        """For each row: 1 or -1 if its likelihood keeps rising with eta that way, else 0."""
        return np.zeros(len(obs))

    def exact_predictor(self, obs: Observations) -> Floats | None:
        """The linear predictor, less the offset, at which the likelihood is unbounded, if any."""
        return None

    def check_outcome(self, y: Floats, trials: Floats, name: str) -> None:  # noqa: B027
        """Refuse finite values that the family can't produce."""

    def outcome_unit(self, obs: Observations) -> float:
        """The unit of the linear predictor: 1, unless it is in the outcome's own units."""
        return 1.0

    def standardized(self, obs: Observations, unit: float) -> tuple[Observations, float]:
        """The outcome that samplers see, and the shift that it takes out of the intercept."""
        return obs, 0.0

    def null_intercept(self, obs: Observations) -> float:
        """The intercept-only fit: the intercept at which the fitted mean is the observed one."""
        target = float(self.link(np.array(obs.mean)))
        offset = obs.offset[obs.mass > 0]
        share = obs.mass[obs.mass > 0] / obs.mass.sum()
        if np.ptp(offset) == 0:
            return target - float(offset[0])
        return float(
            brentq(
                lambda intercept: share @ self.mean(intercept + offset) - obs.mean,
                target - offset.max() - 1,
                target - offset.min() + 1,
            )
        )

    def misfit_note(self, obs: Observations, eta: Floats, parameters: float) -> str | None:
        """A sentence for the summary where the posterior mean `eta` shows a wrong family."""
        return None

    def cluster_dispersion(
        self, shares: Floats, dispersion: Floats | None, spread: Callable[[], Floats]
    ) -> Floats | None:
        """Each cluster's dispersion, from its members' `shares` (clusters x draws).

        `spread()` is the variance of the means within each cluster, averaged over rows.
        """
        return None

    def dispersion_projector(
        self, mu: Floats, dispersion: Floats | None, share: Floats
    ) -> DispersionProjector:
        """Prepare to project the dispersion of draws with means `mu`, at row weights `share`."""
        return lambda eta, kl: None


def refuse_values(bad: Bools, y: Floats, name: str, rule: str) -> None:
    if bad.any():
        shown = ", ".join(f"{value:g}" for value in np.unique(y[bad])[:5])
        raise ValueError(f"The outcome {name!r} {rule}, but it holds {shown}.")
