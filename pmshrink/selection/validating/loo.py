"""Leave-one-out by importance sampling, with the search repeated for each row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from pmshrink._base.arrays import Floats, Ints, chunks, evenly_spaced
from pmshrink._base.progress import Advance
from pmshrink._base.workers import Workers
from pmshrink.families import Named
from pmshrink.selection.procedure import Procedure, Run
from pmshrink.selection.projection import Visit, project_prefixes
from pmshrink.selection.references.reference import Reference
from pmshrink.selection.search import Path
from pmshrink.selection.validating.importance import Importance
from pmshrink.selection.validating.own_pull import OwnPull
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.validation.concordance import Pairing, leaving_out_pairs, of_all_rows
from pmshrink.validation.held_out import ByPairs, HeldOut
from pmshrink.validation.importance import typical
from pmshrink.validation.kfold import FoldResult
from pmshrink.validation.metrics import pairings
from pmshrink.validation.scores import Scores, average_over_draws
from pmshrink.validation.subsample import Subsample

_SMALLEST_SAMPLE = 100  # a row with a smaller effective sample after thinning gets more draws
_PAIRED_DRAWS = 400
# Rows that are searched together. Batches don't depend on the threads, so neither do results.
_BATCH_ROWS, _BATCH_CELLS = 500, 2**23


def leave_one_out(
    run: Run, procedure: Procedure, importance: Importance, workers: Workers, advance: Advance
) -> RepeatedSearch:
    """Search, project and score without each sampled row, for two units of progress a row."""
    dataset, draws = run.reference.dataset, run.reference.draws
    subsample, rows = importance.subsample, importance.subsample.rows
    paths = _search_without_each(run, procedure, importance.log_weights, workers, advance)

    models = procedure.max_size + 2
    scores = Scores.zeros(rows, models, dataset.family)
    scores.log_density[:] = -np.inf
    # Two rows are compared on draws that both were scored on.
    common = run.thinned[evenly_spaced(len(run.thinned), _PAIRED_DRAWS)]
    paired = pairings(dataset.family)
    common = common if paired else common[:0]
    mu = np.empty((models, len(rows), len(common)))

    for at, which, log_weights in _draws_for_rows(importance.log_weights, run.thinned):
        scorer = _Scorer(run.reference, rows[at], which, log_weights, common, importance.pull)
        own_paths, sizes = [paths[i] for i in at], range(models - 1)
        keep, ridge = scorer.submodel, procedure.ridge
        pieces = project_prefixes(
            run.space, draws, which, own_paths, sizes, keep, workers, advance, ridge
        )
        for model, members, (log_density, mean, eta), slots, means in pieces + scorer.reference():
            cell = at[members], model
            scores.log_density[cell] = np.logaddexp(scores.log_density[cell], log_density)
            scores.mean[cell] += mean
            scores.eta[cell] += eta
            mu[model][np.ix_(at[members], slots)] = means

    counts, surrogate = subsample.inflated(dataset.obs).weights, importance.surrogate(run)
    held_out = HeldOut.of("loo", dataset, scores, counts, subsample=subsample, surrogate=surrogate)
    if paired:
        weights = softmax(importance.log_weights[:, common], axis=1)
        found = {p: _concordance(p, run, subsample, mu, weights, surrogate) for p in paired}
        held_out = replace(held_out, by_pairs=found)
    return RepeatedSearch(held_out, paths, counts, importance.pareto_k)


def _draws_for_rows(log_weights: Floats, thinned: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield sets of rows, each with the draws that score it and its log weights on those."""
    count = log_weights.shape[1]
    on_thinned = log_softmax(log_weights[:, thinned], axis=1)
    enough = np.exp(2 * on_thinned).sum(axis=1) <= 1 / _SMALLEST_SAMPLE
    enough |= len(thinned) == count
    if len(at := np.flatnonzero(enough)):
        yield at, thinned, on_thinned[at]
    if len(at := np.flatnonzero(~enough)):
        # Draws too heavy to be left to chance stand for themselves, and the thinned for the rest.
        own = log_weights[at]
        heavy = own.max(axis=0) > np.log(len(thinned) / count / _SMALLEST_SAMPLE)
        light = thinned[~heavy[thinned]]
        which = np.union1d(np.flatnonzero(heavy), light) if len(light) else np.arange(count)
        stands_for = np.where(np.isin(which, light), np.sum(~heavy) / max(len(light), 1), 1)
        yield at, which, log_softmax(own[:, which] + np.log(stands_for), axis=1)


def _concordance(
    pairing: Pairing,
    run: Run,
    subsample: Subsample,
    mu: Floats,
    weights: Floats,
    surrogate: Scores | None,
) -> ByPairs:
    """Find each model's concordance with pairs left out. `mu` is models x rows x draws."""
    dataset = run.reference.dataset
    sample = subsample.inflated(dataset.obs)
    pairs = pairing(dataset.family, sample)
    exact = [leaving_out_pairs(pairs, sample.weights, means, weights) for means in mu]
    if surrogate is None or exact[0].why_undefined:
        return ByPairs(np.array([each.value for each in exact]), 0.0)
    # Held-out risks follow the pairs best where there are many terms, and fitted ones where many
    # rows tie: holding a row out breaks each tie against it.
    found = np.array(
        [
            of_all_rows(pairing, dataset, subsample, each, [fitted, held_out])
            for each, fitted, held_out in zip(
                exact, _fitted(run), dataset.family.outcome_type.risk(surrogate.mean).T, strict=True
            )
        ]
    )
    return ByPairs(found[:, 0], found[:, 1].max())


def _fitted(run: Run) -> Iterator[Floats]:
    """Yield the rows' risks at their mean linear predictor, for each size and the reference."""
    dataset, draws = run.reference.dataset, run.reference.draws
    family, rows = dataset.family.for_rows(dataset.obs), np.arange(len(dataset.obs))
    for projected in run.projected:
        average = replace(projected, parameters=projected.parameters.mean())
        yield family.outcome_type.risk(
            family.prediction(average.eta(dataset, rows)[:, 0], average.parameters.named)
        )
    eta = [draws.by_draw(run.thinned, part).mean(0) for part in chunks(len(rows), len(run.thinned))]
    yield family.outcome_type.risk(
        family.prediction(np.concatenate(eta), typical(family, draws.named, len(draws)))
    )


def _search_without_each(
    run: Run, procedure: Procedure, log_weights: Floats, workers: Workers, advance: Advance
) -> list[Path]:
    def search(batch: slice) -> list[Path]:
        draws = run.reference.projecting.draws
        aim = procedure.aim(run.search.space, draws, run.labels, log_weights[batch], workers)
        return procedure.paths(run.search._replace(aim=aim), workers, advance)

    cells = run.search.cells
    batches = list(chunks(len(log_weights), cells, min(_BATCH_CELLS, _BATCH_ROWS * cells)))
    return [path for paths in workers.map(search, batches) for path in paths]


class _Piece(NamedTuple):
    """What one chunk of draws adds to one model's scores for some of a scorer's rows."""

    model: int
    members: Ints
    values: tuple[Floats, Floats, Floats]
    #: The chunk's draws that are common to all rows: their places among those, and their risks.
    slots: Ints
    mu: Floats


class _Scorer:
    """A scorer scores some rows on the draws `which`, a chunk of draws at a time."""

    def __init__(
        self,
        reference: Reference,
        rows: Ints,
        which: Ints,
        log_weights: Floats,
        common: Ints,
        pull: OwnPull | None,
    ) -> None:
        self.dataset, self.draws, self.pull = reference.dataset, reference.draws, pull
        self.rows, self.which, self.log_weights = rows, which, log_weights
        self.slot = np.where(np.isin(which, common), np.searchsorted(common, which), -1)

    def submodel(self, visit: Visit) -> _Piece:
        rows, named = self.rows[visit.paths], visit.projected.parameters.named
        eta = visit.projected.eta(self.dataset, rows)
        if self.pull:
            eta = self.pull.removed(eta, named, rows, self.which[visit.draws])
        return self._piece(visit.step, visit.paths, visit.draws, eta, named)

    def reference(self) -> list[_Piece]:
        pieces, everyone = [], np.arange(len(self.rows))
        for part in chunks(len(self.which), len(self.rows) * self.dataset.family.width):
            eta = self.draws.by_row(self.which[part], self.rows)
            named = self.draws.named_of(self.which[part])
            pieces.append(self._piece(-1, everyone, part, eta, named))
        return pieces

    def _piece(self, model: int, members: Ints, part: slice, eta: Floats, named: Named) -> _Piece:
        family, obs = self.dataset.family, self.dataset.obs.take(self.rows[members])
        log_weights = self.log_weights[members, part]
        values, mu = average_over_draws(family, obs, eta, named, log_weights)
        slots = self.slot[part]
        risks = (
            family.outcome_type.risk(mu)[:, slots >= 0]
            if slots.max() >= 0
            else np.empty((len(mu), 0))
        )
        return _Piece(model, members, values, slots[slots >= 0], risks)


def with_refits(search: RepeatedSearch, results: list[FoldResult[Path]]) -> RepeatedSearch:
    """Replace the refitted rows' scores and paths.

    A concordance stays: it compares rows on common draws, and a row moves it only by its share.
    """
    held_out, exact = search.held_out, Scores.stacked([result.scores for result in results])
    refitted = {int(result.scores.rows[0]): result.extra for result in results}
    paths = zip(held_out.scores.rows.tolist(), search.paths, strict=True)
    surrogate = held_out.surrogate and held_out.surrogate.updated(exact)
    held_out = replace(held_out, scores=held_out.scores.updated(exact), surrogate=surrogate)
    return replace(search, held_out=held_out, paths=[refitted.get(*pair) for pair in paths])
