"""Predictions for held-out rows, and their log densities."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink.data import Dataset
from pmshrink.families import Named
from pmshrink.selection.procedure import Run


@dataclass(frozen=True, eq=False)
class Scores:
    """Rows x models. On a path the models are the sizes from 0, and last the reference."""

    #: Positions in the dataset; a row may be scored in several folds.
    rows: Ints
    #: For one copy of the row.
    log_density: Floats
    #: The mean outcome per trial.
    mean: Floats

    @classmethod
    def stacked(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def of_models(self, models: list[int]) -> Self:
        return type(self)(self.rows, self.log_density[:, models], self.mean[:, models])


@np.errstate(over="ignore")  # a row far outside the training rows can have an infinite mean
def average_over_draws(
    dataset: Dataset, rows: Ints, eta: Floats, named: Named, log_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each row of `eta` (rows x draws): its log mean density, its mean, and each draw's."""
    family, obs = dataset.family, dataset.obs
    terms = log_weights + family.log_density(obs.for_draws(rows), eta, named)
    # By hand, as SciPy's logsumexp costs more in overhead than this does in all.
    top = terms.max(axis=1).clip(min=-np.finfo(float).max)
    with np.errstate(divide="ignore"):
        log_density = top + np.log(np.exp(terms - top[:, None]).sum(axis=1))
    mu = family.mean(eta)
    return log_density, (np.exp(log_weights) * mu).sum(axis=1), mu


def score_run(run: Run, rows: Ints, max_size: int, log_weights: Floats | None = None) -> Scores:
    """Score a path's submodels, and the reference on the same draws.

    `log_weights` is rows x thinned draws; by default the draws are equal. A path that ended at
    its design's rank keeps its last submodel up to `max_size`.
    """
    dataset, draws = run.reference.dataset, run.reference.draws
    if log_weights is None:
        log_weights = np.broadcast_to(-np.log(len(run.thinned)), (len(rows), len(run.thinned)))
    scores = Scores(rows, *np.empty((2, len(rows), max_size + 2)))
    for part in blocks(len(rows), len(run.thinned)):
        for model in range(max_size + 2):
            if model <= max_size:
                projected = run.projected[min(model, len(run.path))]
                eta, named = projected.eta(dataset, rows[part]), projected.parameters.named
            else:
                eta = draws.eta(run.thinned, rows[part]).T
                named = draws.named_of(run.thinned)
            scores.log_density[part, model], scores.mean[part, model], _ = average_over_draws(
                dataset, rows[part], eta, named, log_weights[part]
            )
    return scores
