"""Which rows a cross-validation holds out together: the user's groups, or else a selection's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Ints
from pmshrink.data import Dataset
from pmshrink.families import Observations
from pmshrink.selection.submodels import Origin
from pmshrink.submodel import Submodel


class HeldTogether(NamedTuple):
    #: A code for each row's group or person, or None if single rows are held out.
    codes: Ints | None
    #: "result" or "baseline", where the groups are those of that model's selection.
    inherited_from: str | None = None

    @property
    def notes(self) -> list[str]:
        if self.inherited_from is None:
            return []
        return [
            f"The groups are those that the {self.inherited_from}'s selection held out, so the "
            "scores are for new groups. For new rows from known groups, pass groups=False."
        ]


def groups_to_hold_out(training: Dataset, models: Mapping[str, object], given: Any) -> HeldTogether:
    """Read `evaluate`'s `groups` for models of these training rows, which are given by role."""
    if given is not None or not (inherited := selection_groups(models)):
        return HeldTogether(training.held_together(None if given is False else given))
    (role, codes), *others = inherited.items()
    if any(not np.array_equal(pd.factorize(codes)[0], pd.factorize(x)[0]) for _, x in others):
        raise ValueError(
            "The result and the baseline were selected with different groups held out, and a "
            "comparison needs the same folds. Pass groups= to say which to hold out, or "
            "groups=False for single rows."
        )
    return HeldTogether(codes, role)


def selection_groups(models: Mapping[str, object]) -> dict[str, Ints]:
    """Find, by role, the training rows' groups for each submodel whose selection held some out."""
    return {
        role: model.origin.held_together
        for role, model in models.items()
        if isinstance(model, Submodel)
        and isinstance(model.origin, Origin)
        and model.origin.held_together is not None
        and not are_people(model.origin.held_together, model.origin.reference.dataset.obs)
    }


def are_people(codes: Ints, obs: Observations) -> bool:
    """Test whether groups that keep each person's rows together are just those people."""
    return obs.people is not None and codes.max() + 1 == len(np.unique(obs.people))
