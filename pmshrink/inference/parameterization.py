"""The coordinates in which a sampler moves. All of them give the same posterior."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameterization:
    #: Non-centred only as far as the prior is tighter than the data; see `Site.scaled`.
    adaptive: bool = True
    #: Write each of the prior's half-t scales as a half-normal times the root of an inverse gamma.
    split_tails: bool = False


PARAMETERIZATIONS = {
    "adaptive": Parameterization(adaptive=True, split_tails=False),
    "adaptive_split": Parameterization(adaptive=True, split_tails=True),
    "non_centred": Parameterization(adaptive=False, split_tails=False),
    "non_centred_split": Parameterization(adaptive=False, split_tails=True),
}
