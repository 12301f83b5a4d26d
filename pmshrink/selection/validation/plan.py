"""Which validation to run, and running it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmshrink.arrays import Ints
from pmshrink.design.frames import counted, listed
from pmshrink.options import one_of, whole_number
from pmshrink.progress import progress_bar
from pmshrink.selection.procedure import Procedure, Run
from pmshrink.selection.reference import Reference
from pmshrink.selection.validation.folds import DEFAULT_FOLDS, Fold, make_folds
from pmshrink.selection.validation.held_out import HeldOut
from pmshrink.selection.validation.importance import Importance, importance_weights
from pmshrink.selection.validation.kfold import cross_validate, repeat_procedure
from pmshrink.selection.validation.loo import folds_without, leave_one_out, with_refits
from pmshrink.selection.validation.subsample import FEWEST_ROWS, MOST_ROWS, SAMPLED_ROWS, Subsample
from pmshrink.selection.workers import worker_threads

_UNRELIABLE_SHARE = 0.05
_FEW_DRAWS = 400
_ASK_FOR_REFIT = "Give the Reference a refit= function, so that it can be fitted to each fold."


@dataclass(frozen=True, eq=False)
class Validated:
    held_out: HeldOut
    #: "loo" or "kfold".
    method: str
    #: Sentences for the summary: what ran and why, and what to beware of.
    notes: list[str]
    importance: Importance | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """Checked options. `folds` is set where K-fold is certain to run."""

    automatic: bool
    reason: str
    groups: Ints | None
    folds: list[Fold] | None
    loo_rows: int

    @classmethod
    def of(
        cls,
        reference: Reference,
        validate: str | None,
        folds: Any,
        groups: Any,
        loo_rows: int | None,
        rng: np.random.Generator,
    ) -> Self | None:
        """Refuses what can't be done, before any long work."""
        one_of("validate", validate, ["auto", "loo", "kfold", None])
        dataset, refitter = reference.dataset, reference.refitter
        rows = len(dataset.obs)
        if loo_rows is None:
            loo_rows = rows if rows <= MOST_ROWS else SAMPLED_ROWS
        else:
            loo_rows = min(whole_number("loo_rows", loo_rows, minimum=FEWEST_ROWS), rows)
        given = "groups" if groups is not None else "folds" if folds is not None else None
        if given and validate in ("loo", None):
            raise ValueError(
                f"{given} can't be used with validate={validate!r}. Use validate='kfold'."
            )
        if validate is None:
            return None

        reason = f"validate={validate!r} was asked for"
        if validate == "auto":
            reason = f"{given} was given" if given else ""
            if not reason and reference.approximate:
                reason = "draws from an approximation are too rough for importance sampling"
        if validate == "loo" or not reason:
            return cls(validate == "auto", reason, None, None, loo_rows)
        if refitter is None:
            raise ValueError(f"K-fold validation is needed, as {reason}. {_ASK_FOR_REFIT}")
        codes = None if groups is None else dataset.row_labels(groups, "groups")
        made = make_folds(dataset, folds, codes, not refitter.by_user, rng)
        return cls(validate == "auto", reason, codes, made, loo_rows)

    def carry_out(
        self, run: Run, procedure: Procedure, rng: np.random.Generator, n_jobs: int, progress: bool
    ) -> Validated:
        reference, dataset = run.reference, run.reference.dataset
        procedure = replace(procedure, max_size=len(run.path))
        if self.folds is not None:
            held_out = cross_validate(reference, procedure, self.folds, rng, n_jobs, progress)
            return Validated(held_out, "kfold", self._kfold_notes(reference, held_out))

        count, subsample = len(dataset.obs), Subsample.of(dataset.obs, self.loo_rows, rng)
        with worker_threads(1), progress_bar("Weighing draws", count, progress) as advance:
            importance = importance_weights(run, subsample, advance)
        unreliable = importance.unreliable
        refitter = reference.refitter if self.automatic else None
        if refitter is not None and len(unreliable) > DEFAULT_FOLDS:
            folds = make_folds(dataset, None, None, not refitter.by_user, rng)
            reason = _unreliable_for_loo(importance)
            instead = replace(self, reason=reason, folds=folds)
            validated = instead.carry_out(run, procedure, rng, n_jobs, progress)
            return replace(validated, importance=importance)
        if refitter is None:
            self._judge_unreliable(reference, importance)

        with (
            worker_threads(n_jobs) as workers,
            progress_bar("Leaving out rows", 2 * len(subsample.rows), progress) as advance,
        ):
            held_out = leave_one_out(run, procedure, importance, workers, advance)
        if refitter is not None and len(unreliable):
            folds = folds_without(reference, unreliable)
            results = repeat_procedure(reference, procedure, folds, rng, n_jobs, progress)
            held_out = with_refits(held_out, results)
        return Validated(held_out, "loo", self._loo_notes(run, importance, held_out), importance)

    def _judge_unreliable(self, reference: Reference, importance: Importance) -> None:
        """Where the unreliable rows won't be refitted, there must be few of them."""
        units = reference.dataset.weights.units
        if units[importance.unreliable].sum() <= _UNRELIABLE_SHARE * units.sum():
            return
        found = f"{_unreliable_for_loo(importance)}, so it would be too hopeful."
        if len(reference.draws) < _FEW_DRAWS:
            found += f" The reference has only {counted(len(reference.draws), 'draw')}; use more."
        if self.automatic:
            raise ValueError(f"{found} {_ASK_FOR_REFIT}")
        warnings.warn(f"{found} Use validate='auto' or 'kfold'.", stacklevel=4)

    def _kfold_notes(self, reference: Reference, held_out: HeldOut) -> list[str]:
        whole = ", each group kept whole" if self.groups is not None else ""
        notes = [
            f"Validated by K-fold, because {self.reason}. The model was refitted and the search "
            f"repeated in {len(held_out.paths)} folds{whole}."
        ]
        assert reference.refitter is not None
        return notes + held_out.notes(reference.dataset.weights, reference.refitter.by_user)

    def _loo_notes(self, run: Run, importance: Importance, held_out: HeldOut) -> list[str]:
        dataset, unreliable = run.reference.dataset, importance.unreliable
        reason = self.reason or (
            "the reference can't be refitted"
            if run.reference.refitter is None
            else "importance sampling spares most refits"
        )
        notes = [
            f"Validated by leave-one-out (LOO), because {reason}. The search was repeated without "
            + (
                "each row."
                if importance.surrogate is None
                else f"each of a random sample of {len(importance.subsample.rows):,} of the "
                f"{len(dataset.obs):,} rows. Totals are for all rows, by the difference "
                "estimator, and their standard errors include the sampling."
            )
        ]
        found = f"{_unreliable_for_loo(importance)}."
        if len(unreliable):
            fate = "Refitted without" if held_out.refit_trouble else "Not refitted, and too hopeful"
            found += f" {fate}: row {listed(dataset.index[unreliable], len(unreliable))}."
        notes.append(found)
        if run.reference.approximate:
            notes.append("The draws are approximate, so LOO can be wrong whatever its Pareto k.")
        refitter = run.reference.refitter
        return notes + held_out.notes(dataset.weights, refitter is not None and refitter.by_user)


def _unreliable_for_loo(importance: Importance) -> str:
    count, rows = len(importance.unreliable), len(importance.pareto_k)
    return (
        f"{count:,} of {rows:,} rows {'is' if count == 1 else 'are'} unreliable for LOO "
        f"(Pareto k above {importance.limit:.2f})"
    )
