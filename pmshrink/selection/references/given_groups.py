"""Checks of the group effects that a user hands in."""

import re
from collections.abc import Collection, Mapping
from itertools import accumulate, permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from pmshrink._base.arrays import Floats
from pmshrink._base.text import listed
from pmshrink.data import Dataset, Design
from pmshrink.data.groups.block import GROUP_CORRELATION, GROUP_EFFECTS, GROUP_SD, GroupBlock
from pmshrink.data.groups.terms import Grouping
from pmshrink.families import Family, Named
from pmshrink.selection.references.classes import by_level_and_class, places_among
from pmshrink.selection.references.draws import StoredDraws
from pmshrink.selection.references.structure import STRUCTURE_DRAWS, is_linear, left_of_draws

_UNLIKELY = 1e-6
# Taking out effects in a wrong order about doubles what the candidates leave of `eta`.
_SHUFFLED = 1.5
# So few right effects can do that too, by offsetting a group-level term that is no candidate. Each
# order is tried instead.
_FEW_LEVELS = 4
_EACH_TERM = "each term's effects and of its SD, under the term's name."
_EACH_PAIR = "each pair under its name. In a formula, (1 + dose || site) has no correlation."
_AFTER_BAR = re.compile(r"\|([^|()]+)\)")


class GivenGroups(NamedTuple):
    """The user's options: each term's draws, by the term's name."""

    effects: dict[str, Any]
    sds: dict[str, Any]
    #: By the name of each pair of correlated terms.
    correlations: dict[str, Any]
    #: Whether they were read from a model's own structure, and so can't be something else.
    trusted: bool = False

    @classmethod
    def of(cls, effects: Any = None, sds: Any = None, correlations: Any = None) -> "GivenGroups":
        """Read the options `group_effects`, `group_sd` and `group_correlation`."""
        effects, sds = _by_term("group_effects", effects), _by_term("group_sd", sds)
        if effects.keys() != sds.keys():
            raise ValueError(
                "group_effects and group_sd must have the same group terms, but only one has "
                f"{listed(sorted(effects.keys() ^ sds.keys()))}."
            )
        return cls(effects, sds, _by_term("group_correlation", correlations))

    def terms_beside(self, formula: str | None, columns: Collection[Any]) -> list[str]:
        """Name the group terms to add to a formula. With slopes, it must hold them all itself."""
        if not (slopes := [name for name in self.effects if "|" in name and name not in columns]):
            # A grouping that the formula holds has its terms from there, whatever draws are given.
            written = {
                name
                for text in _AFTER_BAR.findall(str(formula).replace("`", ""))
                for name in accumulate(map(str.strip, text.split("/")), "{}:{}".format)
            }
            return [name for name in self.effects if name not in written]
        if formula is None or "|" not in str(formula):
            raise ValueError(
                f"group_effects has {listed(slopes)}. With slopes, write all the group terms in "
                'formula, as in formula="~ . + (1 + dose | site)", or with || if they are '
                "independent."
            )
        return []

    def added_to(self, draws: StoredDraws, dataset: Dataset, whole: Dataset) -> StoredDraws:
        """Check the groups' draws, and add them to those of `eta`.

        `whole` is `dataset` before any rows were held out. The effects of levels without training
        rows are taken out of `eta`.
        """
        blocks = [block for block in whole.obs.blocks if isinstance(block, GroupBlock)]
        terms = [name for block in blocks for name in block.names]
        _require_names("group_effects", self.effects, "group terms", terms, _EACH_TERM)
        pairs = [name for block in blocks for name in block.pair_names]
        _require_names(
            "group_correlation", self.correlations, "correlated group terms", pairs, _EACH_PAIR
        )
        _refuse_learnt_slopes(whole.design)
        named = dict(draws.named)
        for block in blocks:
            named |= self._scales(block, len(draws))
            named[GROUP_EFFECTS] = self._trained_effects(block, draws, dataset, named[GROUP_SD])
        return StoredDraws(draws.values, named, blocks=dataset.obs.blocks)

    def _scales(self, block: GroupBlock, draws: int) -> dict[str, Floats]:
        """Check the draws of the SDs and of any correlations."""
        sds = [positive_draws(f"group_sd[{x!r}]", self.sds[x], draws) for x in block.names]
        named = {GROUP_SD: np.column_stack(sds)}
        if given := {f"group_correlation[{x!r}]": self.correlations[x] for x in block.pair_names}:
            named[GROUP_CORRELATION] = np.column_stack(
                [_one_a_draw(*x, draws) for x in given.items()]
            )
            matrices = block.correlation_matrices(named)
            if not (np.isfinite(matrices).all() and np.linalg.eigvalsh(matrices).min() > 0):
                raise ValueError(
                    "group_correlation must lie between -1 and 1, and make a positive definite "
                    "matrix in each draw. Give correlations, not covariances or a Cholesky factor."
                )
        return named

    def _trained_effects(
        self, block: GroupBlock, draws: StoredDraws, dataset: Dataset, sds: Floats
    ) -> Floats:
        """Check the effects, give the training rows' levels', and take the others out of `eta`."""
        by_term = [_effects(term, dataset.family, self.effects, len(draws)) for term in block.terms]
        joined, trained = np.concatenate(by_term, 1), np.unique(block.codes[dataset.obs.mass > 0])
        if lacking := [at for at in trained if np.isnan(joined[0, at]).any()]:
            levels = np.array(block.coordinates["group"], object)[lacking]
            raise ValueError(f"group_effects has no draws for {listed(levels)}.")
        joined = np.nan_to_num(joined)
        if not self.trusted:
            for term, effects, sd in zip(block.terms, by_term, sds.T, strict=True):
                _refuse_other_scale(term, effects, sd)
            _refuse_other_effects(dataset, block, draws, joined)
        untrained = block.as_new(np.isin(block.codes, trained))
        untrained.negated.add_known(draws.values, {GROUP_EFFECTS: joined})
        return joined[:, trained]


def _require_names(option: str, given: Named, what: str, wanted: list[str], advice: str) -> None:
    """Refuse an option whose keys are not just the `wanted` names."""
    if sorted(given) != sorted(wanted):
        lacks = listed(name for name in wanted if name not in given)
        raise ValueError(
            f"The {what} are {listed(wanted, len(wanted)) or 'none'}, and {option} has "
            f"{listed(given, 10) or 'none'}{f', and so no draws of {lacks}' if lacks else ''}. "
            f"Give the draws of {advice}"
        )


def numbers(name: str, values: Any) -> Floats:
    """Read the option `name` as an array of floats."""
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be an array of numbers. To name a variable, use Reference.from_pymc."
        ) from error


def positive_draws(name: str, given: Any, draws: int) -> Floats:
    """Read one positive number for each draw. A single number stands for all draws."""
    values = _one_a_draw(name, given, draws)
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise ValueError(f"{name} must be positive and finite, but it holds {values[bad][0]}.")
    return values


def _one_a_draw(name: str, given: Any, draws: int) -> Floats:
    values = numbers(name, given)
    if values.shape not in ((), (draws,), (draws, 1)):
        raise ValueError(
            f"{name} must hold one value for each of the {draws:,} draws, but its shape is "
            f"{values.shape}."
        )
    return np.broadcast_to(values.ravel(), draws).copy()


def _by_term(option: str, given: Any) -> dict[str, Any]:
    if isinstance(given, pd.DataFrame):
        return {str(name): given[name] for name in given.columns.unique(0)}
    if not isinstance(given, Mapping | None):
        raise TypeError(
            f"{option} must be a mapping from each group term's name to its draws, not "
            f"{type(given).__name__}."
        )
    return {str(name): draws for name, draws in (given or {}).items()}


def _effects(grouping: Grouping, family: Family, by_term: Named, draws: int) -> Floats:
    """Read one term's effects as draws x levels x predictors. A data frame's columns are labels."""
    name, count = f"group_effects[{grouping.effect_name!r}]", len(grouping.labels)
    given = by_term[grouping.effect_name]
    values, found = numbers(name, given), np.arange(count)
    if isinstance(given, pd.DataFrame):
        labels = given.columns.unique(-1)
        found, count = places_among(grouping.labels, labels), len(labels)
        values = by_level_and_class(name, values, given.columns, family)
    shape = draws, count, *family.axis.shape
    if values.shape != shape:
        raise ValueError(
            f"{name} must be draws x levels{' x classes' * len(family.axis.shape)}, with the shape "
            f"{shape}, but it has {values.shape}. The levels are {listed(grouping.labels)}; or "
            "pass a data frame with them as its columns."
        )
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite.")
    values = family.axis.centred(np.atleast_3d(values)[:, found])
    values[:, found < 0] = np.nan
    return values


def _refuse_learnt_slopes(design: Design) -> None:
    """Refuse slopes on a column that each fold computes anew, as the given effects don't follow."""
    for term in (design.terms[at] for at in design.sloped_terms):
        if any(design.parts[number].expression.transforms for number, _ in term.recipe):
            raise ValueError(
                f"{term.name} is learnt from the rows, so another model's group slopes on it have "
                "no fixed meaning. Make it a column of the table, and use that."
            )


def _refuse_other_scale(grouping: Grouping, effects: Floats, sd: Floats) -> None:
    """Refuse effects that don't fit their SD, as those with the intercept or standardized don't."""
    scores = effects / sd[:, None, None]
    scores = scores[:, ~np.isnan(scores[0, :, 0])]
    if not (count := scores.shape[1]):
        return
    level = np.abs(np.median(scores.mean(axis=1), axis=0)).max()
    size = np.median(np.square(scores).mean(axis=(1, 2)))
    # A tight prior on the SD, or classes with a baseline, can move the size by some factor.
    least, most = chdtri(count, [1 - _UNLIKELY, _UNLIKELY]) / count * [0.2, 3]
    if sd.min() == sd.max():  # a fixed SD may be far wider than the effects
        least = -np.inf
    adds = "eta, without the intercept" if grouping.slope is None else "the mean slope"
    if count * level**2 > chdtri(1, _UNLIKELY) or not least < size < most:
        raise ValueError(
            f"The effects of {grouping.effect_name!r} average {np.nanmean(effects):.3g} and spread "
            f"by {np.nanstd(effects):.3g}, which doesn't fit Normal(0, {np.median(sd):.3g}). They "
            f"must be what each group adds to {adds}."
        )


def _refuse_other_effects(
    dataset: Dataset, block: GroupBlock, draws: StoredDraws, effects: Floats
) -> None:
    """Refuse effects that `eta` lacks: taking out the right ones brings it nearer to linear."""
    names = block.coordinates["group"]
    eta = draws.by_draw(some := draws.thinned(STRUCTURE_DRAWS))

    def without(order: Any = slice(None)) -> Floats:
        block.add_known(rest := eta.copy(), {GROUP_EFFECTS: -effects[some][:, order]})
        return rest

    if is_linear(dataset, rest := without()):
        return
    if is_linear(dataset, eta):
        raise ValueError("eta doesn't hold these group effects. It must include them.")
    if len(names) <= _FEW_LEVELS:
        orders = map(list, permutations(range(len(names))))
        wrong = any(is_linear(dataset, without(order)) for order in orders)
    else:
        wrong = left_of_draws(dataset, rest) > _SHUFFLED * left_of_draws(dataset, eta)
    if wrong:
        raise ValueError(
            "eta doesn't hold these group effects. It must include them, and their levels must be "
            f"labelled, or else in the order {listed(names)}. If they are, add the model's "
            "group-level terms to the candidates."
        )
