"""Folds that hold rows out of the search and the projection, but not out of the reference.

LOO leaves a row's predictors in the search. With more columns than rows, some then match the
reference in that very row by chance, and LOO's KL is as little as a third of that on fresh rows.
The KL needs no outcome to be held out, so these folds can measure it without a refit.
"""

from dataclasses import replace

import numpy as np

from pmshrink._base.workers import Workers
from pmshrink.selection.procedure import Procedure, Run
from pmshrink.selection.references.reference import Reference
from pmshrink.selection.validating.repeated import score_run
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores

_FOLDS, _DRAWS = 10, 100


def scored_without_refits(
    run: Run, procedure: Procedure, rng: np.random.Generator, workers: Workers
) -> HeldOut:
    """Score every row by submodels that were searched for and projected on the other rows."""
    dataset, scores = run.reference.dataset, []
    procedure = replace(procedure, max_draws=min(procedure.max_draws or _DRAWS, _DRAWS))
    folds = rng.permutation(len(dataset.obs)) % _FOLDS
    for fold in np.unique(folds):
        others = replace(dataset, obs=dataset.obs.reweighted(dataset.obs.weights * (folds != fold)))
        found = procedure.run(Reference.from_parts(others, run.reference.draws), rng, workers)
        scores.append(score_run(found, np.flatnonzero(folds == fold), procedure.max_size))
    stacked = Scores.stacked(scores)
    return HeldOut.of("kfold", dataset, stacked, dataset.obs.weights[stacked.rows])
