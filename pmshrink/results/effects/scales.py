"""The scale on which an effect is reported."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.options import one_of
from pmshrink.families import Family, Named
from pmshrink.families.follow_up import Within
from pmshrink.families.predictors import Label
from pmshrink.results.classes import (
    against_class,
    class_option,
    class_position,
    contrast_label,
    of_own_cause,
)
from pmshrink.results.report.tables import central_intervals

SCALES = ("mean", "ratio", "link")


@dataclass(frozen=True)
class EffectScale:
    """One of `SCALES`, with what it needs to turn a linear predictor into an effect."""

    name: str
    #: The model's family; for a risk, fixed at the user's time.
    family: Family
    #: For a multinomial model, the position of the class that the others are compared with.
    base: int = 0
    #: With competing risks, the name of the cause that the family predicts.
    cause: str = ""

    @classmethod
    def of(cls, family: Family, scale: Any, usual: str, time: Any, against: Any) -> Self:
        """Read a user's options. Without a `scale`, take the `usual` one if the family has it."""
        if one_of("scale", scale, [*SCALES, None]) is None:
            needs_time = time is None and family.horizon is not None
            is_ratio = time is None and (usual == "ratio" or needs_time or against is not None)
            scale = "ratio" if is_ratio and family.ratio_label else "mean"
        if scale == "ratio" and family.ratio_label is None:
            raise ValueError(
                f"A {family.name} model has no ratios: its effects are differences in the "
                'outcome\'s own units. Use scale="mean".'
            )
        if scale == "mean" or time is not None:
            family = family.at(time)
        if scale != "mean" and time is not None:
            option = "within" if isinstance(time, Within) else "time"
            raise ValueError(
                f'{option} is for the risk by then, which is scale="mean", not {scale!r}.'
            )
        if against is None:
            return cls(scale, family)
        class_option([family], "against", against)
        if scale == "mean":
            raise ValueError('against is for odds, and scale="mean" gives every class\'s chance.')
        return cls(scale, family, class_position(family, against, "against"))

    @property
    def classes(self) -> list[Label]:
        """The classes that have an effect of their own, if any do."""
        if self.name == "mean" or self.family.axis.is_separate:
            return list(self.family.classes)
        return [label for at, label in enumerate(self.family.axis.labels) if at != self.base]

    @property
    def quantity(self) -> str:
        family, time = self.family, self.family.horizon
        if self.name == "ratio":
            return f"{family.ratio_label}{self.cause and ' for '}{self.cause}"
        if self.name == "link":
            return f"{contrast_label(family)}{self.cause and ' of '}{self.cause}"
        what = f"cumulative incidence of {self.cause}" if self.cause else family.mean_labels[0]
        if isinstance(time, Within):
            return f"{what} within {time:g} of entry"
        return what if time is None else f"{what} by time {time:g}"

    def draws(self, eta: Floats, named: Named) -> Floats:
        """Put `eta` on this scale, as rows x draws x classes (or 1). A ratio stays a logarithm."""
        if self.name == "mean":
            return np.atleast_3d(self.family.prediction(eta, named))
        return against_class(self.family, of_own_cause(self.family, eta), self.base)

    def summarized(self, draws: Floats, alpha: float) -> Floats:
        """Summarize the result of `draws` as classes x rows x (estimate, lower, upper)."""
        found = np.array([estimates_of(own, alpha) for own in draws.transpose(2, 1, 0)])
        return exponential(found) if self.name == "ratio" else found


def estimates_of(draws: Floats, alpha: float) -> Floats:
    """Summarize draws x columns as columns x (mean, lower, upper)."""
    return np.column_stack([draws.mean(axis=0), central_intervals(draws, alpha)])


def exponential(values: Floats) -> Floats:
    """Turn log ratios into ratios, which may be infinite."""
    with np.errstate(over="ignore"):  # a column in tiny units has a vast ratio per unit
        return np.exp(values)
