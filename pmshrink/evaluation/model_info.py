"""What an evaluation's measures need to know of a model, beyond its held-out scores."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import Outcome
from pmshrink.families import Family, Named, Observations
from pmshrink.families.survival import Survival
from pmshrink.fit import Fit
from pmshrink.selection import Reference
from pmshrink.submodel import Submodel
from pmshrink.validation.importance import typical


class ModelInfo(NamedTuple):
    outcome: Outcome
    #: The model's own family, set to the evaluation's time if it has one.
    family: Family
    #: A typical value of each of the family's parameters.
    named: Named
    #: Whether the model has more than an intercept and an offset. Group effects count, and so
    #: do strata and entries that give the rows different risks.
    has_terms: bool
    has_blocks: bool
    #: The offset of each evaluated row, and any stratum. A baseline's may be other ones.
    offset: Floats
    stratum: Ints | None = None

    @classmethod
    def of(cls, model: Fit | Submodel | Reference, timed: Family, obs: Observations) -> Self:
        if isinstance(model, Reference):
            outcome, design, has_terms = model.dataset.outcome, model.dataset.design, True
            named = typical(outcome.family, model.draws.named, len(model.draws))
        else:
            outcome, design, has_terms = model.outcome, model.design, bool(model.design.terms)
            named = typical(outcome.family, model.parameters.named, len(model.parameters))
        family, has_blocks = outcome.family.timed_like(timed), bool(design.blocks)
        if isinstance(family, Survival):
            has_terms |= any(map(np.ptp, family.for_rows(obs).window))
        own = obs.offset, obs.follow_up.stratum if obs.follow_up else None
        return cls(outcome, family, named, has_terms or has_blocks, has_blocks, *own)

    @property
    def is_constant(self) -> bool:
        """Whether the model predicts the same for every row."""
        return not (self.has_terms or np.ptp(self.offset))

    def take(self, rows: Ints) -> Self:
        stratum = None if self.stratum is None else self.stratum[rows]
        return self._replace(offset=self.offset[rows], stratum=stratum)

    def in_own_strata(self, obs: Observations) -> Observations:
        """Put the evaluated rows into this model's strata."""
        return replace(obs, follow_up=obs.follow_up and replace(obs.followed, stratum=self.stratum))
