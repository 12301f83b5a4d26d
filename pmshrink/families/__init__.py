"""Outcome families: each is a likelihood, which names the parts that go with it."""

from pmshrink._base.options import one_of
from pmshrink.families.base import Family
from pmshrink.families.binomial import Binomial
from pmshrink.families.gamma import Gamma
from pmshrink.families.gaussian import Gaussian
from pmshrink.families.multinomial import Multinomial
from pmshrink.families.negative_binomial import NegativeBinomial
from pmshrink.families.observations import Observations
from pmshrink.families.ordinal import Ordinal
from pmshrink.families.parameters import Named, scalars_of
from pmshrink.families.poisson import Poisson
from pmshrink.families.student_t import StudentT
from pmshrink.families.survival import Survival

_KINDS = (
    *(Gaussian, Binomial, Poisson, NegativeBinomial, StudentT),
    *(Survival, Ordinal, Multinomial, Gamma),
)
FAMILIES: dict[str, Family] = {kind.name: kind() for kind in _KINDS}

__all__ = ["FAMILIES", "Family", "Named", "Observations", "family_named", "scalars_of"]


def family_named(name: str) -> Family:
    """Look up the family that the user named."""
    return FAMILIES[one_of("family", name, FAMILIES)]
