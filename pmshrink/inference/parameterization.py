"""The coordinates in which a sampler moves. All of them give the same posterior."""

from dataclasses import dataclass

from pmshrink.priors.base import BLENDED


@dataclass(frozen=True)
class Parameterization:
    """How a prior's coefficients and scales are written as a sampler's free variables."""

    #: The share of the data's information that `Site.scaled` is told of. 0 is fully non-centred.
    centring: float
    #: Write each of the prior's half-t scales as a half-normal times the root of an inverse gamma.
    split_tails: bool = False


PARAMETERIZATIONS = {
    "non_centred": Parameterization(0.0),
    # Non-centred until a prior scale passes about three standard errors. For NUTS, less centring
    # diverges on strong effects and more slows tau; benchmarks/sampling.py compares them.
    "blended": Parameterization(BLENDED),
    "adaptive": Parameterization(1.0),
    "non_centred_split": Parameterization(0.0, split_tails=True),
    "adaptive_split": Parameterization(1.0, split_tails=True),
}
