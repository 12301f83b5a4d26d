"""Draws of group effects in a linear predictor."""

from functools import lru_cache

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.donors import even_normals
from pmshrink.families import Named

#: Among the named draws: draws x all terms' levels x predictors, and draws x terms.
GROUP_EFFECTS, GROUP_SD = GROUP_PARAMETERS = "group_effects", "group_sd"


def add_known_effects(eta: Floats, codes: Ints, named: Named) -> None:
    """To draws x rows x predictors. `codes` is rows x terms."""
    effects, eta = named[GROUP_EFFECTS], np.atleast_3d(eta)  # until the solvers keep the axis
    for levels in codes.T:
        known = slice(None) if levels.min(initial=0) >= 0 else levels >= 0
        # Each way gives its result the layout of `eta`.
        own = (
            effects.take(levels[known], 1) if eta.flags.c_contiguous else effects[:, levels[known]]
        )
        eta[:, known] += own


def add_new_effects(eta: Floats, codes: Ints, sds: Floats, *, apart: bool = False) -> None:
    """Likewise for new levels, whose effect is integrated out by giving each draw another.

    Those are evenly spread, and the same in every call. All new levels share them, unless they
    are wanted `apart`.
    """
    for term in np.flatnonzero((codes < 0).any(axis=0)):
        new = np.flatnonzero(codes[:, term] < 0)
        normals = _normals(len(sds), sds.shape[1], eta.shape[2])[:, term, None]
        if apart:
            levels, places = np.unique(codes[new, term], return_inverse=True)
            orders = [np.random.default_rng([term, -n]).permutation(len(sds)) for n in levels]
            normals = normals[np.column_stack(orders)[:, places], 0]
        effects = sds[:, term, None, None] * normals
        eta[:, new] += effects - effects.mean(axis=0)


@lru_cache(8)
def _normals(draws: int, terms: int, predictors: int) -> Floats:
    return even_normals(draws, terms * predictors).reshape(draws, terms, predictors)
