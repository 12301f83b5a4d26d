"""A prior written as a scale mixture of normals, for samplers that need no PyMC model."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ScaleMixture:
    """The settings of a global-local mixture of normals.

    `beta_j ~ Normal(0, sqrt(v_j))`, with `1 / v_j = 1 / c^2 + 1 / (tau * lambda_j)^2`.
    """

    #: `lambda_j` is 1, or `lambda_j^2 ~ Exponential(mean 2)`, or `lambda_j ~ half-t(local_df, 1)`.
    #: Under "chi", `lambda_j^2 ~ chi-square(local_df)`, and `r2_shapes` gives `tau` its prior.
    local: Literal["constant", "exponential", "half_t", "chi"]
    local_df: float = 1.0
    #: A fixed `tau`, infinite for a flat prior, or None for `tau ~ half-t(global_df, scale)`.
    tau: float | None = None
    global_df: float = 1.0
    #: That scale is `global_scale`, times the noise scale `s` if `follows_noise`.
    global_scale: float = 1.0
    follows_noise: bool = False
    #: With a ceiling `T`, it is `T * sinh(tau / T)` that is half-t.
    tau_ceiling: float | None = None
    #: `c^2 ~ slab_scale^2 * InverseGamma(slab_df / 2, slab_df / 2)`, or None for an infinite `c`.
    slab_scale: float | None = None
    slab_df: float = 4.0
    #: `R2 ~ Beta(*r2_shapes)`, where `R2 / (1 - R2)` is the sum of `v_j` over `scale^2`.
    r2_shapes: tuple[float, float] = 1.0, 1.0
    #: Further blocks, each with a `tau` of its own. Only its scale and its ceiling may differ.
    further: tuple["ScaleMixture", ...] = ()

    def under_ceiling(self, half_t: float) -> float:
        """Give the `tau` that this value of the half-t becomes."""
        ceiling = self.tau_ceiling
        return half_t if ceiling is None else ceiling * math.asinh(half_t / ceiling)

    @property
    def global_name(self) -> str:
        """The reported global scale's name. Under "chi" it is R2: `tau` alone means nothing."""
        return "R2" if self.local == "chi" else "tau"
