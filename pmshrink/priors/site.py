"""The place in a PyMC model where a prior adds its variables, and the parts that priors share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pymc as pm
import pytensor.tensor as pt


@dataclass(frozen=True)
class Site:
    """Every variable's name starts with `name`. Numbers may be plain, or tensors."""

    name: str
    dims: tuple[str, ...]
    #: The values of `Prior.constants`.
    constants: Mapping[str, Any]
    noise_scale: Any
    #: Roughly the likelihood's precision for each coefficient. 0 is fully non-centred.
    information: Any = 0.0
    #: Whether to write a half-t as a half-normal times the root of an inverse gamma.
    split_tails: bool = False
    #: Filled by `report`: the sampled scalars that a fit shows.
    reported: dict[str, Any] = field(default_factory=dict)

    def label(self, part: str) -> str:
        return f"{self.name}_{part}"

    def report(self, part: str, value: Any) -> Any:
        label = self.label(part)
        named = value.name == pm.modelcontext(None).name_for(label)
        self.reported[part] = value if named else pm.Deterministic(label, value)
        return self.reported[part]

    def half_t(self, part: str, df: Any, dims: tuple[str, ...] | None = None) -> Any:
        """A half-t variable of scale 1."""
        label = self.label(part)
        if not self.split_tails:
            return pm.HalfStudentT(label, nu=df, sigma=1.0, dims=dims)
        normal = pm.HalfNormal(f"{label}_normal", 1.0, dims=dims)
        variance = pm.InverseGamma(f"{label}_variance", df / 2, df / 2, dims=dims)
        return pm.Deterministic(label, normal * pt.sqrt(variance), dims=dims)

    def scaled(self, scale: Any, distribution: Any = pm.Normal) -> Any:
        """Coefficients from `distribution(0, scale)`, sampled in units that suit the posterior.

        The unit is `1 / sqrt(1 / scale^2 + information)`. Where the prior is the tighter, that is
        `scale`: the non-centred form. Where the data are, it stops following `scale`, which would
        otherwise have to move in step with `z` along a thin curved ridge. The distribution of the
        coefficients is the same for any `information`.
        """
        width = pt.sqrt(1 + self.information * scale**2)
        z = distribution(self.label("z"), 0.0, width, dims=self.dims)
        return pm.Deterministic(self.name, z * (scale / width), dims=self.dims)
