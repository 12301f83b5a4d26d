"""What a left-out row still does to its own prediction, through its groups.

LOO projects onto all rows. A projected group effect then takes up part of what the submodel misses
of the reference in this very row, and in a small group that part is large.
"""

import numpy as np

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink.families import Named
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.solvers.table import information_of
from pmshrink.selection.space import TermSpace
from pmshrink.validation.importance import typical

_DRAWS = 50
# A row that holds nearly all of its group's information leaves the rest to be guessed.
_LEAST_LEFT = 0.25


class OwnPull:
    """This class removes a row's pull on its groups' effects. No row may have weight 0."""

    def __init__(self, space: TermSpace, draws: ReferenceDraws) -> None:
        family, obs = space.family, space.dataset.obs
        self._family, self._obs, self._draws = family, obs, draws
        (block,) = space.blocks
        some = draws.thinned(_DRAWS)
        parts = chunks(len(some), len(obs) * family.width)
        each = np.empty(len(obs))
        each[space.rows] = sum(information_of(space, draws, some[at]).sum(axis=0) for at in parts)
        # A contrast of K classes has K / (K - 1) times the information of one class.
        each *= obs.trials / len(some) * family.predictors / family.axis.free
        self._typical = typical(family, draws.named, len(draws))
        #: The information in what is left out of each row.
        self._own = each * space.dataset.weights.per_unit
        #: Rows x groupings: the information on what a row's group adds to it, from the effects'
        #: prior and from all the group's rows.
        self._prior, in_all = block.row_precisions(draws.named, each * obs.weights)
        self._of_groups = in_all - self._prior

    def removed(self, eta: Floats, named: Named, rows: Ints, which: Ints) -> Floats:
        """Take the pull out of a submodel's `eta` (rows x the draws `which`), by a Newton step."""
        family, target = self._family, self._draws.by_row(which, rows)
        theirs = {each.name: self._draws.named[each.name][which] for each in family.parameters}
        shift = family.for_rows(self._obs.for_draws(rows)).shift
        missed = target - eta + np.expand_dims(shift(theirs) - shift(named), -1)
        # The row's information at the reference, half way to the submodel, and there.
        along = np.array([[0], [0.5], [1]])
        points = target.mean(axis=1, keepdims=True) - along * missed.mean(axis=1, keepdims=True)
        found = family.information(self._obs.for_draws(rows), points, self._typical)
        found = found.clip(1e-300, 1e300)
        own, between, fitted = (self._own[rows, None] * found / found[:, :1]).T[..., None]
        left = np.maximum(
            self._of_groups[rows] - fitted, _LEAST_LEFT * (self._of_groups[rows] - own)
        )
        odds = (between / (left + self._prior[rows])).sum(axis=1)
        return eta - odds[:, None, None] * missed
