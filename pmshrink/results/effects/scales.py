"""The scale on which an effect is reported."""

from dataclasses import dataclass, replace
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
from pmshrink.results.effects.logged import GEOMETRIC_RATIO
from pmshrink.results.report.tables import central_intervals

SCALES = ("mean", "ratio", "link")
LOG_ADVICE = "If the outcome is a logarithm, write that in the formula, as in log(cost) ~ ..."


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
    #: For a logged outcome, the natural log of its base.
    log_unit: float | None = None
    #: Whether predictions are averaged over rows. A ratio is then one of two averages.
    is_average: bool = False

    @classmethod
    def of(
        cls,
        family: Family,
        scale: Any,
        usual: str,
        time: Any,
        against: Any,
        log_unit: float | None = None,
    ) -> Self:
        """Read a user's options. Without a `scale`, take the `usual` one if the family has it."""
        if one_of("scale", scale, [*SCALES, None]) is None:
            needs_time = time is None and family.horizon is not None
            is_ratio = time is None and (usual == "ratio" or needs_time or against is not None)
            scale = "ratio" if is_ratio and family.ratio_label else "mean"
        if scale == "ratio" and family.ratio_label is None and not log_unit:
            raise ValueError(
                f"A {family.name} model has no ratios: its effects are differences in the "
                'outcome\'s own units. Use scale="mean". ' + LOG_ADVICE
            )
        if scale == "mean" or time is not None:
            family = family.at(time)
        if scale != "mean" and time is not None:
            option = "within" if isinstance(time, Within) else "time"
            raise ValueError(
                f'{option} is for the risk by then, which is scale="mean", not {scale!r}.'
            )
        if against is None:
            return cls(scale, family, log_unit=log_unit)
        class_option([family], "against", against)
        if scale == "mean":
            raise ValueError('against is for odds, and scale="mean" gives every class\'s chance.')
        return cls(scale, family, class_position(family, against, "against"))

    @classmethod
    def averaged(
        cls, family: Family, scale: Any, time: Any, against: Any, log_unit: float | None
    ) -> Self:
        """Read the options for an effect that is averaged over rows, by default on the mean."""
        scale = one_of("scale", scale, [*SCALES, None]) or "mean"
        # Odds and hazards don't average, so a ratio compares means, and takes their options.
        read_as = "mean" if scale == "ratio" and family.ratio_label else scale
        if against is not None and read_as == "mean" and family.axis.is_relative:
            raise ValueError("against is for odds, and average= gives every class's chance.")
        found = cls.of(family, read_as, "mean", time, against, log_unit)
        return replace(found, name=scale, is_average=True)

    @property
    def is_of_means(self) -> bool:
        """Whether effects are computed from predictions, and not from the linear predictor."""
        is_ratio_of_means = self.name == "ratio" and self.is_average and not self.log_unit
        return self.name == "mean" or is_ratio_of_means

    @property
    def classes(self) -> list[Label]:
        """The classes that have an effect of their own, if any do."""
        if self.is_of_means or self.family.axis.is_separate:
            return list(self.family.classes)
        return [label for at, label in enumerate(self.family.axis.labels) if at != self.base]

    @property
    def quantity(self) -> str:
        family, time = self.family, self.family.horizon
        if self.name == "ratio" and self.log_unit:
            return GEOMETRIC_RATIO
        if self.name == "ratio" and self.is_average:
            return f"ratio of {replace(self, name='mean').quantity}"
        if self.name == "ratio":
            return f"{family.ratio_label}{self.cause and ' for '}{self.cause}"
        average = "average " * self.is_average
        if self.name == "link":
            return f"{average}{contrast_label(family)}{self.cause and ' of '}{self.cause}"
        what = f"cumulative incidence of {self.cause}" if self.cause else family.mean_labels[0]
        what = average + ("outcome" if self.is_average and what == "mean" else what)
        if isinstance(time, Within):
            return f"{what} within {time:g} of entry"
        return what if time is None else f"{what} by time {time:g}"

    def draws(self, eta: Floats, named: Named) -> Floats:
        """Put `eta` on this scale, as rows x draws x classes (or 1). A ratio stays a logarithm."""
        if self.is_of_means:
            return np.atleast_3d(self.family.prediction(eta, named))
        if self.name == "ratio" and self.log_unit:
            return eta * self.log_unit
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
