"""What repeating a search found, and how a path is scored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families import Named
from pmshrink.selection.procedure import Run
from pmshrink.selection.projection import Projected
from pmshrink.selection.search import Path
from pmshrink.selection.validating.own_pull import OwnPull
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores, equal_log_weights, score_rows


@dataclass(frozen=True, eq=False)
class RepeatedSearch:
    """The scores and paths from repeating a search without each held-out row or fold."""

    held_out: HeldOut
    #: The path without each held-out row or fold, and how much it counts.
    paths: list[Path]
    path_weights: Floats
    #: Every row's Pareto k, if importance sampling was tried.
    pareto_k: Floats | None
    #: Other predictions to measure the KL by, where those of `held_out` would make it too small.
    for_kl: HeldOut | None = None


def score_run(
    run: Run,
    rows: Ints,
    max_size: int,
    log_weights: Floats | None = None,
    pull: OwnPull | None = None,
    known: Mapping[Projected, Scores] = {},
) -> Scores:
    """Score a path's submodels, and the reference on its thinned draws.

    `log_weights` is rows x thinned draws; by default the draws are equal. A path that ended at
    its design's rank keeps its last submodel up to `max_size`. Scores that are `known` are kept.
    """
    dataset, draws, thinned = run.reference.dataset, run.reference.draws, run.thinned

    def score(eta: Callable[[Ints], Floats], named: Named, count: int) -> Scores:
        weights = equal_log_weights(count) if log_weights is None else log_weights
        return score_rows(dataset, rows, eta, named, weights)

    def of_size(projected: Projected) -> Scores:
        own = run.reference.draws_of(projected.parameters, projected.columns)

        def eta(at: Ints) -> Floats:
            found = own.by_row(rows=at)
            return pull.removed(found, own.named, at, thinned) if pull else found

        return score(eta, own.named, len(own))

    sizes = [known.get(projected) or of_size(projected) for projected in run.projected]
    reference = score(lambda at: draws.by_row(thinned, at), draws.named_of(thinned), len(thinned))
    models = [sizes[min(size, len(run.path))] for size in range(max_size + 1)]
    return Scores.side_by_side([*models, reference])
