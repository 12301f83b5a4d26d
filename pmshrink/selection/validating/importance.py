"""Importance weights that leave out each row, from the reference's log-likelihood."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax

from pmshrink._base.arrays import Floats, Ints, chunks
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.selection.procedure import Run
from pmshrink.selection.references.reference import Reference
from pmshrink.selection.validating.own_pull import OwnPull
from pmshrink.selection.validating.repeated import score_run
from pmshrink.validation.importance import HIGH_LEVERAGE, LeftOutRows
from pmshrink.validation.psis import reliable_k
from pmshrink.validation.scores import Scores
from pmshrink.validation.subsample import Subsample

# A row that every draw predicts almost surely has a heavy tail of weights, and so a high k, but on
# a scale too small to matter: no draw has this much more than an equal share of the weight.
_HARMLESS_EXCESS = 2.5e-4
_CHUNK_CELLS, _CACHED_CELLS = 2**20, 2**17
_KEPT_CELLS = 2**24  # 130 MB; more weights than this are computed again when they are needed


@dataclass(frozen=True, eq=False)
class Importance:
    """The weights on the draws that leave out each row, and where they can't be trusted."""

    #: The rows whose search is repeated, and their log weights on all draws.
    subsample: Subsample
    log_weights: Floats
    #: Every row's Pareto k, and the highest that is reliable.
    pareto_k: Floats
    limit: float
    #: The rows of high leverage, and those above the limit whose weights are not all but equal.
    unreliable: Ints
    #: Every row's log weights on the thinned draws, where a surrogate needs them and they are few.
    on_thinned: Floats | None
    pull: OwnPull | None

    @property
    def verdict(self) -> str:
        count, rows = len(self.unreliable), len(self.pareto_k)
        return (
            f"{count:,} of {rows:,} rows {'is' if count == 1 else 'are'} unreliable for LOO "
            f"(Pareto k above {self.limit:.2f}, or leverage above {HIGH_LEVERAGE})"
        )

    def for_subsample(self, reference: Reference, subsample: Subsample) -> Self:
        parts = chunks(len(subsample.rows), _cells(reference), _CHUNK_CELLS)
        log_weights = [_left_out(reference, subsample.rows[part]).log_weights for part in parts]
        return replace(self, subsample=subsample, log_weights=np.concatenate(log_weights))

    def surrogate(self, run: Run) -> Scores | None:
        """Score every row on the full-data path, or give None if the subsample has them all."""
        rows, scores = np.arange(len(self.pareto_k)), []
        if len(self.subsample.rows) == len(rows):
            return None
        for part in chunks(len(rows), _cells(run.reference), _CHUNK_CELLS):
            if self.on_thinned is None:
                log_weights = _left_out(run.reference, part).log_weights[:, run.thinned]
            else:
                log_weights = self.on_thinned[part]
            log_weights = log_softmax(log_weights, 1)
            scores.append(score_run(run, rows[part], len(run.path), log_weights, self.pull))
        return Scores.stacked(scores)


def importance_weights(
    run: Run, subsample: Subsample, workers: Workers, advance: Advance
) -> Importance:
    """Weigh the draws to leave out each row, and report one unit of progress a row."""
    count, draws = len(run.reference.dataset.obs), len(run.reference.draws)
    wanted = np.isin(np.arange(count), subsample.rows)
    shape = count, len(run.thinned)
    on_thinned = None if wanted.all() or np.prod(shape) > _KEPT_CELLS else np.empty(shape)
    pareto_k, failed, limit = np.empty(count), np.empty(count, bool), reliable_k(draws)

    def weigh(part: slice) -> Floats:
        left_out = _left_out(run.reference, part)
        heavy_tailed = left_out.pareto_k > limit
        heavy_tailed[heavy_tailed.copy()] = left_out.excess(heavy_tailed) > _HARMLESS_EXCESS
        pareto_k[part], failed[part] = left_out.pareto_k, heavy_tailed | left_out.high_leverage
        if on_thinned is not None:
            on_thinned[part] = left_out.log_weights[:, run.thinned]
        advance(len(heavy_tailed))
        return left_out.log_weights[wanted[part]]

    kept = workers.map(weigh, list(chunks(count, _cells(run.reference), _CACHED_CELLS)))
    unreliable = np.flatnonzero(failed)
    pull = OwnPull(run.space, run.reference.draws) if run.space.blocks else None
    return Importance(
        subsample, np.concatenate(kept), pareto_k, limit, unreliable, on_thinned, pull
    )


def _cells(reference: Reference) -> int:
    """Count the numbers in one row's linear predictors under all draws."""
    return len(reference.draws) * reference.dataset.family.predictors


def _left_out(reference: Reference, rows: Ints | slice) -> LeftOutRows:
    draws = reference.draws
    eta = np.ascontiguousarray(draws.by_row(rows=rows))
    return LeftOutRows(reference.dataset, rows, eta, draws.named)
