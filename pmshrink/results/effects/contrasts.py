"""Changes in variables, followed through every term that uses them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, chunks
from pmshrink.data.typical import Value
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.effects.arms import curve_steps
from pmshrink.results.effects.scales import EffectScale
from pmshrink.results.effects.variables import (
    Setting,
    Variables,
    require_few_rows,
    shown_setting,
    shown_value,
)
from pmshrink.results.report.labels import Labels

OPTIONS = (
    *("at", "by", "average", "scale", "time", "within"),
    *("offset", "alpha", "against", "cause", "labels"),
)
# A row's name says where the variables that it interacts with are held, up to so many.
_MOST_NAMED = 10
# A row is repeated at each level of the factors that it interacts with, up to so many times.
_MOST_STRATA = 12


class RowName(NamedTuple):
    """The name of an effect, such as "age: 70 vs 50", and any place, such as "at sex = f"."""

    effect: str
    place: str

    def __str__(self) -> str:
        return f"{self.effect}, {self.place}" if self.place else self.effect


@dataclass(frozen=True)
class Contrast:
    """A change of some variables from one setting to another."""

    before: Setting
    after: Setting
    #: The values of other variables that the contrast's name states.
    where: Setting

    def name(self, labels: Labels) -> RowName:
        changes = "; ".join(
            f"{labels.variable(name)}: {shown_value(name, self.after[name], labels)} vs "
            f"{shown_value(name, value, labels)}"
            for name, value in self.before.items()
        )
        return RowName(changes, shown_place(self.where, labels))

    @property
    def rows(self) -> tuple[Setting, Setting]:
        return self.where | self.before, self.where | self.after


def shown_place(where: Setting, labels: Labels) -> str:
    """Write where variables are held, as in "at age = 60, sex = f", or nothing if none is."""
    named = shown_setting(dict(islice(where.items(), _MOST_NAMED)), labels)
    more = f" and {len(where) - _MOST_NAMED:,} more" if len(where) > _MOST_NAMED else ""
    return f"at {named}{more}" if where else ""


def usual_strata(variables: Variables, names: Sequence[str]) -> list[Setting]:
    """Cross these variables' levels and medians. If that is too many, take the commonest levels."""
    typicals = [variables.typical(name) for name in names]
    choices = [typical.levels or (typical.value,) for typical in typicals]
    if len(names) > _MOST_NAMED or prod(map(len, choices)) > _MOST_STRATA:
        choices = [(typical.value,) for typical in typicals]
    return [dict(zip(names, values, strict=True)) for values in product(*choices)]


def usual_contrasts(
    variables: Variables, name: str, strata: Sequence[Setting], slopes: Floats
) -> list[Contrast]:
    """Compare each level with the reference, or the steps that sum up a curve, in each stratum."""
    if levels := variables.typical(name).levels:
        steps = [((levels[0], level), where) for level in levels[1:] for where in strata]
    else:
        found = zip(curve_steps(variables, name, strata, slopes), strata, strict=True)
        steps = [(step, where) for own, where in found for step in own]
    return [Contrast({name: before}, {name: after}, where) for (before, after), where in steps]


def requested_contrasts(
    variables: Variables,
    slopes: Floats,
    changes: Any,
    keywords: Mapping[str, Any],
    by: Any,
    at: Setting,
    is_average: bool = False,
) -> list[Contrast]:
    """Read the arguments of `contrast`. The draws of the `slopes` say where curves turn."""
    places_of = _given_places if is_average else _places
    if isinstance(changes, Mapping | None):
        pairs = _pairs(variables, [*(changes or {}).items(), *keywords.items()])
        before, after = ({name: pair[end] for name, pair in pairs.items()} for end in (0, 1))
        return [Contrast(before, after, where) for where in places_of(variables, [*pairs], by, at)]
    name = variables.name(changes, "contrast")
    if keywords:
        variables.name(next(iter(keywords)), "contrast", OPTIONS)
        raise ValueError(f"To change several variables, give {name!r} two values as well.")
    variables.require_ratio([name])
    levels = variables.typical(name, f"contrast({{{name!r}: (from, to)}})").levels
    places = places_of(variables, [name], by, at)
    require_few_rows(len(places) * (len(levels) - 1))
    if not (found := usual_contrasts(variables, name, places, slopes)):
        raise ValueError(f"{name!r} hardly varies in the training rows. Give it two values.")
    return found


def _places(variables: Variables, changed: list[str], by: Any, at: Setting) -> list[Setting]:
    """List the strata of `by`, each with the values of the variables that the change depends on."""
    strata = variables.strata(by, changed)
    require_few_rows(len(strata))
    partners = {x: None for name in changed for x in variables.partners(name) if x not in changed}
    held = variables.held(partners, at | strata[0])
    if len(held | strata[0]) > _MOST_NAMED:  # a name gives the user's own values first
        held = strata[0] | {name: held[name] for name in at if name in held} | held
    return [held | where for where in strata]


def _given_places(variables: Variables, changed: list[str], by: Any, at: Setting) -> list[Setting]:
    """List the strata of `by`, each with the user's `at`. An average holds nothing else."""
    held = {name: value for name, value in at.items() if name not in changed}
    return [held | where for where in variables.strata(by, changed)]


def refuse_shadowed(variables: Variables, options: Mapping[str, Any]) -> None:
    """Refuse a call such as `contrast(time=(1, 2))`, which means a column of an option's name."""
    for name, value in options.items():
        if name in variables.readers and isinstance(value, tuple | list):
            raise ValueError(
                f"{name} is an option of contrast. For the variable of that name, write "
                f"contrast({{{name!r}: {value!r}}})."
            )


@dataclass(frozen=True, eq=False)
class Comparer:
    """Summarizes made-up rows, which all set the same variables, or differences between them.

    Its results are classes x rows x (estimate, lower, upper).
    """

    variables: Variables
    parameters: ParameterDraws
    scale: EffectScale
    #: The user's values of the variables that the rows don't set.
    at: Setting
    offset: float
    alpha: float

    def levels(self, rows: Sequence[Setting]) -> Floats:
        return self._summarized([rows], self.variables.terms_of(rows[0]), True)

    def differences(self, before: Sequence[Setting], after: Sequence[Setting]) -> Floats:
        # On the scale of the linear predictor, every term that doesn't change cancels.
        is_mean = self.scale.name == "mean" and self.scale.family.link_label != "mean"
        moved = {n for a, b in zip(before, after, strict=True) for n in a if a[n] != b[n]}
        self.variables.require_ratio(moved)
        terms = self.variables.terms_of(before[0] if is_mean else moved)
        return self._summarized([before, after], terms, is_mean)

    def _summarized(
        self, sides: Sequence[Sequence[Setting]], terms: list[int], whole: bool
    ) -> Floats:
        parameters, scale = self.parameters, self.scale
        slopes = parameters.slopes[:, self.variables.design.columns_of(terms)]
        rest = self._rest(terms) if whole else 0.0
        matrices = [self.variables.matrix(terms, rows, self.at) for rows in sides]
        found = []
        for some in chunks(len(sides[0]), len(parameters) * scale.family.width):
            *before, after = (
                self._scale_for(rows[some]).draws(
                    np.tensordot(X[some], slopes, (1, 1)) + rest, parameters.named
                )
                for rows, X in zip(sides, matrices, strict=True)
            )
            found.append(scale.summarized(after - before[0] if before else after, self.alpha))
        return np.concatenate(found, axis=1)

    def _scale_for(self, rows: Sequence[Setting]) -> EffectScale:
        family = self.variables.family_for(self.scale.family, rows, self.at)
        return replace(self.scale, family=family)

    def _rest(self, terms: list[int]) -> Floats:
        """Compute what the intercept and all other terms add, in each draw. Group effects are 0."""
        design, slopes = self.variables.design, self.parameters.slopes
        others = sorted(set(range(len(design.terms))).difference(terms))
        row = np.zeros(slopes.shape[1])
        row[design.columns_of(others)] = self.variables.matrix(others, [{}], self.at)[0]
        return np.einsum("dcp,c->dp", slopes, row) + self.parameters.intercept + self.offset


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
