"""Changes in variables, followed through every term that uses them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, blocks
from pmshrink.data.typical import Typical, Value
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.effect_scales import EffectScale
from pmshrink.results.report.labels import Labels
from pmshrink.results.variables import MOST_ROWS, Setting, Variables, shown_setting, shown_value

OPTIONS = ("at", "by", "scale", "time", "offset", "alpha", "against", "labels")
#: A contrast's name says where the variables that it interacts with are held, up to so many.
MOST_NAMED = 3


@dataclass(frozen=True)
class Contrast:
    before: Setting
    after: Setting
    #: Values of other variables that its name states.
    where: Setting

    def name(self, labels: Labels) -> str:
        """Such as "age: 70 vs 50, at sex = f"."""
        changes = "; ".join(
            f"{labels.variable(name)}: {shown_value(name, self.after[name], labels)} vs "
            f"{shown_value(name, value, labels)}"
            for name, value in self.before.items()
        )
        return f"{changes}, at {shown_setting(self.where, labels)}" if self.where else changes

    @property
    def rows(self) -> tuple[Setting, Setting]:
        return self.where | self.before, self.where | self.after


def usual_steps(typical: Typical) -> list[tuple[Value, Value]]:
    """From the reference to each other level, or from the lower quartile to the upper."""
    if typical.levels:
        return [(typical.levels[0], level) for level in typical.levels[1:]]
    ends = [(low, high) for low, high in (typical.quartiles, typical.bounds) if low < high]
    return [*ends[:1]]


def requested_contrasts(
    variables: Variables, changes: Any, keywords: Mapping[str, Any], by: Any, at: Setting
) -> list[Contrast]:
    if isinstance(changes, Mapping | None):
        pairs = _pairs(variables, [*(changes or {}).items(), *keywords.items()])
        steps = [tuple({name: pair[end] for name, pair in pairs.items()} for end in (0, 1))]
    else:
        name = variables.name(changes, "contrast")
        if keywords:
            variables.name(next(iter(keywords)), "contrast", OPTIONS)
            raise ValueError(f"To change several variables, give {name!r} two values as well.")
        typical = variables.typical(name, f"contrast({{{name!r}: (from, to)}})")
        steps = [({name: low}, {name: high}) for low, high in usual_steps(typical)]
        if not steps:
            raise ValueError(f"{name!r} hardly varies in the training rows. Give it two values.")
    strata = variables.strata(by, steps[0][0])
    require_few_rows(len(steps) * len(strata))
    # The result holds only at these values, so its name must give them.
    changed = steps[0][0]
    partners = {x: None for name in changed for x in variables.partners(name) if x not in changed}
    held = variables.held(partners, at | strata[0]) if len(partners) <= MOST_NAMED else {}
    return [Contrast(before, after, held | where) for before, after in steps for where in strata]


def refuse_shadowed(variables: Variables, options: Mapping[str, Any]) -> None:
    """`contrast(time=(1, 2))` is meant for a column of that name."""
    for name, value in options.items():
        if name in variables.readers and isinstance(value, tuple | list):
            raise ValueError(
                f"{name} is an option of contrast. For the variable of that name, write "
                f"contrast({{{name!r}: {value!r}}})."
            )


def require_few_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise ValueError(
            f"That is {count:,} combinations of values, and the limit is {MOST_ROWS:,}. Name fewer."
        )


class Comparer:
    """Summarizes made-up rows, which all set the same variables, or differences between them."""

    def __init__(
        self,
        variables: Variables,
        parameters: ParameterDraws,
        scale: EffectScale,
        at: Setting,
        offset: float,
    ) -> None:
        self.variables, self.parameters = variables, parameters
        self.scale, self.at, self.offset = scale, at, offset

    def levels(self, rows: Sequence[Setting], alpha: float) -> Floats:
        """As `EffectScale.summarized` gives them."""
        return self._summarized([rows], self.variables.terms_of(rows[0]), True, alpha)

    def differences(
        self, before: Sequence[Setting], after: Sequence[Setting], alpha: float
    ) -> Floats:
        # On the scale of the linear predictor, every term that doesn't change cancels.
        is_mean = self.scale.name == "mean" and self.scale.family.link_label != "mean"
        moved = {n for a, b in zip(before, after, strict=True) for n in a if a[n] != b[n]}
        terms = self.variables.terms_of(before[0] if is_mean else moved)
        return self._summarized([before, after], terms, is_mean, alpha)

    def _summarized(
        self, sides: Sequence[Sequence[Setting]], terms: list[int], whole: bool, alpha: float
    ) -> Floats:
        parameters, scale = self.parameters, self.scale
        slopes = parameters.slopes[:, self.variables.design.columns_of(terms)]
        rest = self._rest(terms) if whole else 0.0
        matrices = [self.variables.matrix(terms, rows, self.at) for rows in sides]
        found = []
        for some in blocks(len(sides[0]), len(parameters) * scale.family.width):
            *before, after = (
                scale.draws(np.tensordot(X[some], slopes, (1, 1)) + rest, parameters.named)
                for X in matrices
            )
            found.append(scale.summarized(after - before[0] if before else after, alpha))
        return np.concatenate(found, axis=1)

    def _rest(self, terms: list[int]) -> Floats:
        """What the intercept and all other terms add, in each draw. Group effects are 0."""
        design, slopes = self.variables.design, self.parameters.slopes
        others = sorted(set(range(len(design.terms))).difference(terms))
        row = np.zeros(slopes.shape[1])
        row[design.columns_of(others)] = self.variables.matrix(others, [{}], self.at)[0]
        return np.einsum("dc...,c->d...", slopes, row) + self.parameters.intercept + self.offset


def _pairs(variables: Variables, changes: Iterable[tuple[Any, Any]]) -> dict[str, list[Value]]:
    pairs: dict[str, list[Value]] = {}
    for given, pair in changes:
        if (name := variables.name(given, "contrast", OPTIONS)) in pairs:
            raise ValueError(f"contrast names {name!r} twice.")
        is_ordered = isinstance(pair, tuple | list | np.ndarray | pd.Series | pd.Index)
        if not is_ordered or np.array(pair, object).shape != (2,):
            raise ValueError(
                f"contrast needs two values of {name!r}, as in (from, to), not {pair!r}. To hold "
                f"it at one value, pass at={{{name!r}: ...}}."
            )
        pairs[name] = variables.values(name, pair, "contrast")
    if not pairs:
        raise ValueError("contrast needs a variable with two values, as in contrast(age=(50, 70)).")
    return pairs
