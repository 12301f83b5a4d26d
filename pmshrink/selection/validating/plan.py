"""Which validation to run, and running it."""

import warnings
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from pmshrink._base.arrays import Ints
from pmshrink._base.options import whole_number
from pmshrink._base.progress import progress_bar
from pmshrink._base.text import counted, listed
from pmshrink._base.workers import worker_threads
from pmshrink.data import Dataset
from pmshrink.selection.options import check_validation_options
from pmshrink.selection.procedure import Run
from pmshrink.selection.references.reference import Reference
from pmshrink.selection.search import Path
from pmshrink.selection.validating.importance import Importance, importance_weights
from pmshrink.selection.validating.kfold import KFoldValidator, Refits
from pmshrink.selection.validating.loo import leave_one_out, with_refits
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.selection.validating.tables import imprecision
from pmshrink.selection.validating.without_refits import scored_without_refits
from pmshrink.selection.validating.work import folds_fit_at_once, loo_is_too_slow
from pmshrink.validation.folds import DEFAULT_FOLDS, Fold, folds_without, make_folds
from pmshrink.validation.kfold import FoldResult, refit_notes
from pmshrink.validation.new_levels import held_out_notes
from pmshrink.validation.subsample import IMPRECISION, Subsample

#: LOO's work grows with the square of the rows. So past `MOST_ROWS` it samples `SAMPLED_ROWS`,
#: and while the result is imprecise the sample grows, up to `LARGEST_SAMPLE`.
MOST_ROWS, SAMPLED_ROWS, LARGEST_SAMPLE = 1000, 400, 2000
_FEWEST_ROWS = 4  # a sample's variance needs two rows in each of its two strata
_UNRELIABLE_SHARE = 0.05
_FEW_DRAWS = 400
_ASK_FOR_REFIT = "Give the Reference a refit= function, so that it can be fitted to each fold."


class Validator(Protocol):
    """A validator scores runs on held-out rows, and keeps the work that they share."""

    def __call__(self, run: Run) -> RepeatedSearch:
        """Repeat the search without each held-out row or fold, and score every size."""
        ...

    def repeat(self) -> bool:
        """Make the next call more precise if that can be done, and say whether it can."""
        ...


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """A plan holds validation's checked options. It has `folds` where K-fold is certain to run."""

    automatic: bool
    reason: str
    held_together: Ints | None
    folds: list[Fold] | None
    #: The size of LOO's sample of rows, and the most that it may grow to.
    loo_rows: int
    most_loo_rows: int
    #: Whether K-fold may run in LOO's place where LOO could run too.
    may_spare_loo: bool = False
    #: Whether K-fold may deal the rows into folds more than once.
    may_repeat: bool = True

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
        """Plan the validation, if any, and refuse what can't be done before any long work."""
        given = check_validation_options(validate, folds, groups)
        dataset, refitter = reference.dataset, reference.refitter
        rows, is_open = len(dataset.obs), validate == "auto" and loo_rows is None
        if loo_rows is None:
            loo_rows = rows if rows <= MOST_ROWS else SAMPLED_ROWS
            most = min(rows, LARGEST_SAMPLE)
        else:
            loo_rows = most = min(whole_number("loo_rows", loo_rows, minimum=_FEWEST_ROWS), rows)
        if validate is None:
            return None

        if validate == "loo" and reference.imputed:
            raise ValueError(
                'validate="loo" would be too hopeful with missing="multiple", as a row\'s outcome '
                "helped to fill its gaps. Leave validate out, to impute again in each fold."
            )
        if validate == "loo" and (against := _against_any_loo(dataset)):
            raise ValueError(f'validate="loo" would be too hopeful, as {against}. Leave it out.')
        reason = f"validate={validate!r} was asked for"
        if validate == "auto":
            reason = f"{given} was given" if given else _against_any_loo(dataset)
            if not reason and reference.imputed:
                reason = "the gaps must be imputed again without the held-out rows"
            if not reason and reference.approximate:
                reason = "draws from an approximation are too rough for importance sampling"
        if validate == "loo" or not reason:
            return cls(validate == "auto", reason, None, None, loo_rows, most, is_open)
        if refitter is None:
            raise ValueError(f"K-fold validation is needed, as {reason}. {_ASK_FOR_REFIT}")
        codes = dataset.held_together(groups)
        made = make_folds(dataset, folds, codes, not refitter.by_user, rng)
        # With no more groups than folds, every deal is the same.
        may_repeat = folds is None and (codes is None or int(codes.max()) >= DEFAULT_FOLDS)
        return cls(validate == "auto", reason, codes, made, loo_rows, most, may_repeat=may_repeat)

    def validator(
        self, run: Run, rng: np.random.Generator, n_jobs: int, progress: bool, again: bool
    ) -> Validator:
        """Choose LOO or K-fold. With `again`, refits are kept for other sizes and ridges."""
        reference, dataset, refitter = run.reference, run.reference.dataset, run.reference.refitter

        def refits(folds: list[Fold]) -> Refits:
            assert refitter is not None
            at_once = refitter.is_quick and folds_fit_at_once(dataset)
            return Refits(refitter, folds, deepcopy(rng), n_jobs, progress, again, at_once)

        def default_folds() -> Refits:
            assert refitter is not None
            return refits(make_folds(dataset, None, self.held_together, not refitter.by_user, rng))

        if self.folds is not None:
            deal = default_folds if self.may_repeat else None
            return KFoldValidator([refits(self.folds)], deal, self.reason, self.held_together)
        if self.may_spare_loo and refitter and (reason := self._against_loo(run)):
            # Where the outcome can't be dealt into folds, LOO may still serve.
            with suppress(ValueError):
                return KFoldValidator([default_folds()], default_folds, reason)
        count, subsample = (
            len(dataset.obs),
            Subsample.of(dataset.family, dataset.obs, self.loo_rows, rng),
        )
        with (
            worker_threads(n_jobs) as workers,
            progress_bar("Weighing draws", count, progress) as advance,
        ):
            importance = importance_weights(run, subsample, workers, advance)
        unreliable, patches = importance.unreliable, None
        if refitter is None or not self.automatic:
            self._judge_unreliable(reference, importance)
        elif len(unreliable) > DEFAULT_FOLDS:
            reason, pareto_k = importance.verdict, importance.pareto_k
            return KFoldValidator([default_folds()], default_folds, reason, pareto_k=pareto_k)
        elif len(unreliable):
            patches = refits(folds_without(dataset, unreliable, not refitter.by_user))
        return _LooValidator(self, importance, patches, rng, n_jobs, progress)

    def _against_loo(self, run: Run) -> str | None:
        """Give the reason to prefer K-fold that can be seen before any draws are weighed."""
        rows, columns = run.reference.dataset.X.shape
        if run.reference.dataset.is_wide:
            return "LOO flatters a search among more columns than rows"
        if loo_is_too_slow(run):
            return f"LOO would take far longer on {rows:,} rows and {columns:,} columns"
        return None

    def _judge_unreliable(self, reference: Reference, importance: Importance) -> None:
        """Refuse or warn if many rows are unreliable for LOO, and won't be refitted."""
        units = reference.dataset.weights.units
        if units[importance.unreliable].sum() <= _UNRELIABLE_SHARE * units.sum():
            return
        found = f"{importance.verdict}, so it would be too hopeful."
        if len(reference.draws) < _FEW_DRAWS:
            found += f" The reference has only {counted(len(reference.draws), 'draw')}; use more."
        if self.automatic:
            raise ValueError(f"{found} {_ASK_FOR_REFIT}")
        warnings.warn(f"{found} Use validate='auto' or 'kfold'.", stacklevel=4)


def _against_any_loo(dataset: Dataset) -> str:
    """Say why single rows of a time to an event can't be left out, if they can't."""
    if dataset.obs.people is not None:
        return "a later row reveals that its person survived"
    if dataset.family.axis.is_separate and dataset.obs.blocks:
        return "a row would pull its own group's effect for each cause"
    return ""


@dataclass(eq=False)
class _LooValidator:
    """LOO on a sample of the rows that grows until it is precise enough."""

    plan: ValidationPlan
    importance: Importance
    #: The refits without each unreliable row.
    refits: Refits | None
    rng: np.random.Generator
    n_jobs: int
    progress: bool

    def __call__(self, run: Run) -> RepeatedSearch:
        dataset, procedure = run.reference.dataset, run.repeatable
        refitted = self.refits.results(procedure) if self.refits else []
        while True:
            subsample = self.importance.subsample
            with (
                worker_threads(self.n_jobs) as workers,
                progress_bar("Leaving out rows", 2 * len(subsample.rows), self.progress) as advance,
            ):
                search = leave_one_out(run, procedure, self.importance, workers, advance)
            search = with_refits(search, refitted) if refitted else search
            error = imprecision(search.held_out)
            if error <= IMPRECISION or len(subsample.rows) >= self.plan.most_loo_rows:
                break
            size = min(subsample.size_for(error), self.plan.most_loo_rows)
            larger = Subsample.of(dataset.family, dataset.obs, size, self.rng)
            with worker_threads(1):
                self.importance = self.importance.for_subsample(run.reference, larger)
        if dataset.is_wide:
            with worker_threads(self.n_jobs) as workers:
                for_kl = scored_without_refits(run, procedure, deepcopy(self.rng), workers)
            search = replace(search, for_kl=for_kl)
        notes = self._notes(run.reference, error, refitted)
        return replace(search, held_out=replace(search.held_out, notes=tuple(notes)))

    def repeat(self) -> bool:
        return False

    def _notes(
        self, reference: Reference, error: float, refitted: list[FoldResult[Path]]
    ) -> list[str]:
        dataset, refitter, importance = reference.dataset, reference.refitter, self.importance
        reason = self.plan.reason or (
            "the reference can't be refitted"
            if refitter is None
            else "importance sampling spares most refits"
        )
        sampled, rows = len(importance.subsample.rows), len(dataset.obs)
        ran = f"Validated by leave-one-out (LOO), because {reason}. The search was repeated "
        ran += (
            "without each row."
            if sampled == rows
            else f"without each of a random sample of {sampled:,} of the {rows:,} rows. Totals are "
            "for all rows, by the difference estimator, and their standard errors include the "
            "sampling."
        )
        if error > IMPRECISION:
            ran += (
                f" The sampling is up to {error:.0%} of a metric's standard error; a larger "
                "loo_rows lowers that."
            )
        notes = [ran, f"{importance.verdict}."]
        if count := len(importance.unreliable):
            fate = "Refitted without" if refitted else "Not refitted, and too hopeful"
            notes[1] += f" {fate}: row {listed(dataset.index[importance.unreliable], count)}."
        if reference.approximate:
            notes.append("The draws are approximate, so LOO can be wrong whatever its Pareto k.")
        notes[1:1] = held_out_notes(dataset)
        return notes + refit_notes(dataset.weights, refitted, bool(refitter and refitter.by_user))
