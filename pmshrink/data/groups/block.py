"""The block of group effects: normal intercepts and slopes for the levels of each grouping."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.normals import even_normals
from pmshrink.blocks import SparseBlock
from pmshrink.data.groups.terms import Grouping
from pmshrink.data.scaling import Scaling
from pmshrink.families import Named

#: The names of the draws: draws x all terms' levels x predictors, draws x terms, and draws x pairs
#: of correlated terms. A block without such pairs lacks the last.
GROUP_EFFECTS, GROUP_SD, GROUP_CORRELATION = "group_effects", "group_sd", "group_correlation"
#: The parameters of every kind of sparse block, each with the name of its dimension: the effects,
#: which have a last axis of linear predictors, and the scales of their prior.
BLOCK_EFFECTS = {GROUP_EFFECTS: "group"}
BLOCK_SCALES = {GROUP_SD: "group_term", GROUP_CORRELATION: "group_pair"}
#: The shape of the LKJ prior on each set's correlations.
LKJ_SHAPE = 2.0

# Correlations are shrunk by this share before they are factored, as rounding can take one to 1.
_JITTER = 1e-14
# An SD this large on the link's scale only keeps the effects from trading places with the
# intercept and the mean slopes.
_LOOSE_SD = 30.0


@dataclass(frozen=True, eq=False)
class GroupBlock(SparseBlock):
    """All of a model's group terms: samplers and projections solve for their effects together.

    A *term* is an intercept or one slope, and a *set* is the adjacent terms that are correlated.
    A level's effects in a set are Normal(0, S). With standardized `values`, each SD is
    half-t(3, sigma_scale), and the correlations are LKJ.
    """

    terms: tuple[Grouping, ...]

    @classmethod
    def of(cls, terms: Sequence[Grouping]) -> tuple[Self, ...]:
        """Make the blocks of a design with these terms: one without rows, or none."""
        return (cls(np.empty((0, len(terms)), np.intp), tuple(terms)),) if terms else ()

    @property
    def labels(self) -> list[list[Any]]:
        return [term.labels for term in self.terms]

    @property
    def names(self) -> list[str]:
        return [term.effect_name for term in self.terms]

    @property
    def grouping_names(self) -> list[str]:
        return [term.name for term in self.terms]

    @property
    def slope_names(self) -> list[str | None]:
        return [term.slope and term.slope_name for term in self.terms]

    @property
    def sloped(self) -> list[tuple[str, list[str]]]:
        sets = (self.terms[own] for own in self.sets)
        return [(own[0].name, [name for term in own for name in term.weights]) for own in sets]

    @property
    def sets(self) -> list[slice]:
        """The terms of each set. Any intercept is its first."""
        firsts = [t for t, term in enumerate(self.terms) if not term.is_correlated]
        return [slice(*ends) for ends in pairwise([*firsts, len(self.terms)])]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The two terms of each correlation."""
        return [pair for own in self.sets for pair in combinations(range(own.start, own.stop), 2)]

    @property
    def pair_names(self) -> list[str]:
        """Each correlation's name, such as "Intercept, dose | site"."""
        return [f"{self.terms[a].slope_name}, {self.terms[b].effect_name}" for a, b in self.pairs]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in term.variables))

    @property
    def coordinates(self) -> dict[str, list[str]]:
        levels = [f"{term.effect_name}[{label}]" for term in self.terms for label in term.labels]
        found = {"group_term": self.names, "group": levels, "group_pair": self.pair_names}
        return {dim: labels for dim, labels in found.items() if labels}

    @property
    def facts(self) -> dict[str, str]:
        return {f"Groups of {t.name}": str(len(t.levels)) for t in self.terms if t.levels}

    def shapes(self, predictors: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        shapes = {GROUP_EFFECTS: (self.size, *predictors), GROUP_SD: (len(self.terms),)}
        return shapes | ({GROUP_CORRELATION: (len(self.pairs),)} if self.pairs else {})

    def effects(self, named: Named) -> list[Floats]:
        return np.split(named[GROUP_EFFECTS], self.starts[1:-1], axis=1)

    def sds(self, named: Named) -> dict[str, Floats]:
        return dict(zip(self.names, named[GROUP_SD].T, strict=True))

    def correlations(self, named: Named) -> dict[str, Floats]:
        return {name: named[GROUP_CORRELATION][:, at] for at, name in enumerate(self.pair_names)}

    def correlation_matrices(self, named: Named) -> Floats:
        """Arrange the correlations as draws x terms x terms."""
        matrices = np.tile(np.eye(len(self.terms)), (len(named[GROUP_SD]), 1, 1))
        for at, (a, b) in enumerate(self.pairs):
            matrices[:, a, b] = matrices[:, b, a] = named[GROUP_CORRELATION][:, at]
        return matrices

    def covariances(self, named: Named) -> Floats:
        """Compute the covariance of a level's effects, as draws x terms x terms."""
        sds = named[GROUP_SD]
        return sds[:, :, None] * self.correlation_matrices(named) * sds[:, None]

    def from_covariances(self, covariances: Floats) -> dict[str, Floats]:
        """Split draws x terms x terms into SDs and correlations, ignoring those between sets."""
        sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2).clip(0))
        if not self.pairs:
            return {GROUP_SD: sds}
        a, b = np.transpose(self.pairs)
        products = (sds[:, a] * sds[:, b]).clip(np.finfo(float).tiny)
        return {GROUP_SD: sds, GROUP_CORRELATION: (covariances[:, a, b] / products).clip(-1, 1)}

    def roots(self, named: Named) -> Floats:
        """Factor the `covariances` as `R R'`, where `R` is upper triangular and linear in the SDs.

        With that triangle, a row's `values @ R` doesn't depend on the origin of a slope's column.
        """
        roots = np.eye(len(self.terms))
        if self.pairs:
            shrunk = self.correlation_matrices(named) * (1 - _JITTER) + _JITTER * roots
            roots = np.linalg.cholesky(shrunk[:, ::-1, ::-1])[:, ::-1, ::-1]
        return named[GROUP_SD][:, :, None] * roots

    def roots_by_predictor(self, named: Named) -> Floats:
        """Give the `roots` a last axis, which broadcasts against the linear predictors."""
        return self.roots(named)[..., None]

    def typical(self, named: Named) -> dict[str, Floats]:
        sds = named[GROUP_SD]
        if not self.pairs or not sds.all():
            return {GROUP_SD: np.broadcast_to(np.median(sds, axis=0), sds.shape)}
        # Medians along the axes of the mean covariance don't depend on a column's origin.
        (axes,) = self.roots(self.from_covariances(self.covariances(named).mean(axis=0)[None]))
        spreads = np.linalg.norm(np.linalg.inv(axes) @ self.roots(named), axis=2)
        root = axes * np.median(spreads, axis=0)
        return self.from_covariances(np.tile(root @ root.T, (len(sds), 1, 1)))

    def loose(self, draws: int, mass: Floats) -> dict[str, Floats]:
        root = _LOOSE_SD * self.basis(mass)
        return self.from_covariances(np.tile(root @ root.T, (draws, 1, 1)))

    def read(self, table: pd.DataFrame) -> Self:
        found = {self.terms[t].name: self.terms[t].codes(table) for t in self.groupings}
        codes = np.column_stack([found[name] for name in self.grouping_names])
        codes = np.where(codes < 0, codes, codes + self.starts[:-1])
        return replace(self, codes=codes, slope_values=None)

    def recipes(self, columns: Sequence[str]) -> tuple[Floats, Floats]:
        weights = np.zeros((len(columns), len(self.terms)))
        for t, term in enumerate(self.terms):
            for name, weight in term.weights.items():
                weights[columns.index(name), t] = weight
        return np.array([term.constant for term in self.terms]), weights

    def basis(self, mass: Floats) -> Floats:
        basis = np.eye(len(self.terms))
        if not self.has_slopes:
            return basis
        scaling = Scaling.of(self.values, mass)
        for own in self.sets:
            # Only a correlated intercept can take up a change of origin.
            is_centred = self.terms[own.start].slope is None
            for t in range(own.start + is_centred, own.stop):
                mean, sd = scaling.mean[t], scaling.sd[t]
                basis[t, t] = 1 / ((sd if is_centred else np.hypot(mean, sd)) or abs(mean) or 1)
                if is_centred:
                    basis[own.start, t] = -mean * basis[t, t]
        return basis

    def converted(self, named: Named, basis: Floats) -> dict[str, Floats]:
        found = {name: named[name] for name in self.shapes(()) if name in named}
        if np.array_equal(basis, np.eye(len(basis))):
            return found
        if GROUP_EFFECTS in found:
            old, found[GROUP_EFFECTS] = self.effects(found), np.empty_like(found[GROUP_EFFECTS])
            for term, new in enumerate(self.effects(found)):
                np.multiply(basis[term, term], old[term], out=new)
            for a, b in self.pairs:  # a basis is upper triangular within each set
                self.effects(found)[a] += basis[a, b] * old[b]
        if GROUP_CORRELATION in found:
            found |= self.from_covariances(basis @ self.covariances(named) @ basis.T)
        elif GROUP_SD in found:
            found[GROUP_SD] = found[GROUP_SD] * basis.diagonal()
        return found

    def trained_on(self, rows: Ints) -> Self:
        starts, kept = self.starts, np.unique(self.codes[rows])
        kept = kept[kept >= 0]
        renumbered = -1 - np.arange(self.size)
        renumbered[kept] = np.arange(len(kept))
        by_term = zip(self.terms, starts[:-1], starts[1:], strict=True)
        terms = tuple(t.among(kept[(kept >= a) & (kept < b)] - a) for t, a, b in by_term)
        codes = np.where(self.is_new, self.codes, renumbered[self.codes.clip(0)])
        return replace(self, codes=codes, terms=terms)

    def add_known(self, eta: Floats, named: Named) -> None:
        effects = named[GROUP_EFFECTS]
        # `take` gives the memory layout of such an `eta`, but first copies effects of any other.
        by_draw = eta.flags.c_contiguous and effects.flags.c_contiguous
        for levels, values in zip(self.codes.T, self.values.T, strict=True):
            known = slice(None) if levels.min(initial=0) >= 0 else levels >= 0
            at = levels[known]
            own = effects.take(at, 1) if by_draw else effects[:, at]
            if self.slope_values is not None:
                own *= values[known, None]
            eta[:, known] += own

    def add_new(self, eta: Floats, named: Named, *, apart: bool = False) -> None:
        if not (is_new := self.is_new).any():
            return
        roots, draws = self.roots_by_predictor(named), len(eta)
        normals = _normals(draws, len(self.terms), eta.shape[2])
        for own in self.sets:
            first, new = own.start, np.flatnonzero(is_new[:, own.start])
            which, places = np.arange(draws)[:, None], np.zeros(1, np.intp)
            if apart and len(new):
                levels, places = np.unique(self.codes[new, first], return_inverse=True)
                orders = [np.random.default_rng([first, -n]).permutation(draws) for n in levels]
                which = np.column_stack(orders)
            for t in range(own.start, own.stop):
                # Draws x levels x predictors.
                effects = np.einsum("djp,dljp->dlp", roots[:, t, own], normals[:, own][which])
                effects = (effects - effects.mean(axis=0))[:, places]
                if self.slope_values is not None:
                    effects = effects * self.values[new, t, None]
                eta[:, new] += effects

    def new_variance(self, named: Named) -> Floats:
        values, roots = self.is_new * self.values, self.roots(named)
        variance = np.zeros((len(values), len(roots)))
        for column in roots.T:
            variance += np.square(values @ column)
        return variance

    def score_notes(self, shares_new: Floats, *, advise: bool = False) -> list[str]:
        notes = []
        for name, share in dict(zip(self.grouping_names, shares_new, strict=True)).items():
            what = f"new rows from known groups of {name!r}, whose effects are used"
            advice = f" To judge it on new groups, pass groups={name!r}." if advise else ""
            if share >= 1 - 1e-9:
                what, advice = f"new groups of {name!r}, whose effects are integrated out", ""
            elif share >= 0.005:
                what += f", except for {share:.0%} of the rows, whose group was new"
            notes.append(f"The scores are for {what}.{advice}")
        return notes


@lru_cache(8)
def _normals(draws: int, terms: int, predictors: int) -> Floats:
    return even_normals(draws, terms * predictors).reshape(draws, terms, predictors)
