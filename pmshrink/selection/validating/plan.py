"""Which validation to run, and running it."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pmshrink._base.arrays import Ints
from pmshrink._base.options import one_of, whole_number
from pmshrink._base.progress import progress_bar
from pmshrink._base.text import counted, listed
from pmshrink._base.workers import worker_threads
from pmshrink.selection.procedure import Procedure, Run
from pmshrink.selection.reference import Reference
from pmshrink.selection.validating.held_out import HeldOut
from pmshrink.selection.validating.importance import Importance, importance_weights
from pmshrink.selection.validating.kfold import Refits, cross_validate
from pmshrink.selection.validating.loo import folds_without, leave_one_out, with_refits
from pmshrink.selection.validating.metrics import imprecision
from pmshrink.validation.folds import DEFAULT_FOLDS, Fold, make_folds
from pmshrink.validation.psis import HIGH_LEVERAGE
from pmshrink.validation.subsample import (
    FEWEST_ROWS,
    IMPRECISION,
    LARGEST_SAMPLE,
    MOST_ROWS,
    SAMPLED_ROWS,
    Subsample,
)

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


type Validator = Callable[[Run, Procedure], Validated]


@dataclass(frozen=True, eq=False)
class Plan:
    """Checked options. `folds` is set where K-fold is certain to run."""

    automatic: bool
    reason: str
    groups: Ints | None
    folds: list[Fold] | None
    #: The size of LOO's sample of rows, and the most that it may grow to.
    loo_rows: int
    most_loo_rows: int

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
            most = min(rows, LARGEST_SAMPLE)
        else:
            loo_rows = most = min(whole_number("loo_rows", loo_rows, minimum=FEWEST_ROWS), rows)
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
            return cls(validate == "auto", reason, None, None, loo_rows, most)
        if refitter is None:
            raise ValueError(f"K-fold validation is needed, as {reason}. {_ASK_FOR_REFIT}")
        codes = None if groups is None else dataset.row_labels(groups, "groups")
        made = make_folds(dataset, folds, codes, not refitter.by_user, rng)
        return cls(validate == "auto", reason, codes, made, loo_rows, most)

    def carry_out(
        self, run: Run, procedure: Procedure, rng: np.random.Generator, n_jobs: int, progress: bool
    ) -> Validated:
        """Validate one path. LOO's sample depends on `rng` alone, so that models can share it."""
        fixed = replace(self, most_loo_rows=self.loo_rows)
        return fixed.validator(run, rng, n_jobs, progress, again=False)(run, procedure)

    def validator(
        self, run: Run, rng: np.random.Generator, n_jobs: int, progress: bool, again: bool
    ) -> Validator:
        """Choose the method. With `again`, its refits and weights will serve longer paths too."""
        reference, dataset = run.reference, run.reference.dataset

        def refits(folds: list[Fold]) -> Refits:
            return Refits(reference, folds, deepcopy(rng), n_jobs, progress, again)

        if self.folds is not None:
            return partial(self._kfold, refits(self.folds), None)
        count, subsample = len(dataset.obs), Subsample.of(dataset.obs, self.loo_rows, rng)
        with worker_threads(1), progress_bar("Weighing draws", count, progress) as advance:
            importance = importance_weights(run, subsample, advance)
        unreliable = importance.unreliable
        refitter = reference.refitter if self.automatic else None
        if refitter is not None and len(unreliable) > DEFAULT_FOLDS:
            folds = make_folds(dataset, None, None, not refitter.by_user, rng)
            instead = replace(self, reason=_unreliable_for_loo(importance))
            return partial(instead._kfold, refits(folds), importance)
        patches = None
        if refitter is None:
            self._judge_unreliable(reference, importance)
        elif len(unreliable):
            patches = refits(folds_without(reference, unreliable))
        return _Loo(self, importance, patches, rng, n_jobs, progress)

    def _kfold(
        self, refits: Refits, importance: Importance | None, run: Run, procedure: Procedure
    ) -> Validated:
        held_out = cross_validate(refits, replace(procedure, max_size=len(run.path)))
        return Validated(held_out, "kfold", self._kfold_notes(run.reference, held_out), importance)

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
                if held_out.surrogate is None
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


@dataclass(eq=False)
class _Loo:
    """LOO on a sample of the rows that grows until it is precise enough."""

    plan: Plan
    importance: Importance
    #: Without each unreliable row.
    refits: Refits | None
    rng: np.random.Generator
    n_jobs: int
    progress: bool

    def __call__(self, run: Run, procedure: Procedure) -> Validated:
        dataset, procedure = run.reference.dataset, replace(procedure, max_size=len(run.path))
        refitted = self.refits.results(procedure) if self.refits else []
        while True:
            subsample = self.importance.subsample
            with (
                worker_threads(self.n_jobs) as workers,
                progress_bar("Leaving out rows", 2 * len(subsample.rows), self.progress) as advance,
            ):
                held_out = leave_one_out(run, procedure, self.importance, workers, advance)
            held_out = with_refits(held_out, refitted)
            error = imprecision(dataset, held_out)
            if error <= IMPRECISION or len(subsample.rows) >= self.plan.most_loo_rows:
                break
            size = min(subsample.size_for(error), self.plan.most_loo_rows)
            larger = Subsample.of(dataset.obs, size, self.rng)
            with worker_threads(1):
                self.importance = self.importance.for_subsample(run.reference, larger)
        notes = self.plan._loo_notes(run, self.importance, held_out)
        if error > IMPRECISION:
            notes[0] += (
                f" The sampling is up to {error:.0%} of a metric's standard error; a larger "
                "loo_rows lowers that."
            )
        return Validated(held_out, "loo", notes, self.importance)


def _unreliable_for_loo(importance: Importance) -> str:
    count, rows = len(importance.unreliable), len(importance.pareto_k)
    return (
        f"{count:,} of {rows:,} rows {'is' if count == 1 else 'are'} unreliable for LOO "
        f"(Pareto k above {importance.limit:.2f}, or leverage above {HIGH_LEVERAGE})"
    )
