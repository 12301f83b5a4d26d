"""The result of `select`."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.copying import CopiedWhole
from pmshrink._base.options import whole_number
from pmshrink._base.text import counted, listed
from pmshrink.data import Design
from pmshrink.results.report.figures import Figure
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.results.report.summary import make_summary
from pmshrink.results.report.tables import outcome_facts
from pmshrink.selection.options import check_size_options
from pmshrink.selection.sizes import SEARCH_SIZES, SizeRule, nats
from pmshrink.selection.stand_ins import stand_ins_by_size
from pmshrink.submodel import Submodel

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

_UNVALIDATED = (
    "This path was not validated, so nothing says which size predicts as well as the reference. "
    "Use select(validate='auto'), or choose by KL with suggest_size(explained=0.8)."
)
_MOST_NAMED = 20
_SHAPES = "out", "straight", "curved"
_AGAINST_REFERENCE = ["elpd_diff", "elpd_diff_se", "held_out_kl", "gain_kept", "gain_kept_se"]
# Left out of the summary, so that its lines fit a screen.
_UNPRINTED = ["elpd_se", "held_out_kl", "gain_kept_se"]
_NOT_IN_FILE = "This selection's file doesn't hold {}. Select again from its fit."


@dataclass(frozen=True, eq=False)
class Validation:
    """A selection's held-out results."""

    #: "loo" or "kfold".
    method: str
    #: A row for each size, and a last one for the reference.
    performance: pd.DataFrame
    pointwise: pd.DataFrame
    frequencies: pd.DataFrame
    pareto_k: pd.Series | None
    rule: SizeRule
    #: Like `frequencies`, for the ranking's terms, counting these close stand-ins of each with it.
    #: A loaded selection may have neither.
    signal_frequencies: pd.DataFrame | None
    close_stand_ins: Mapping[str, Sequence[str]]


class NotValidatedError(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tab completion work on any selection."""


class Selection(CopiedWhole):
    """A path of submodels, from the forced terms alone to the largest searched.

    It comes from :func:`pmshrink.select`. *Size* counts the terms beyond the intercept and the
    forced ones.

    Attributes
    ----------
    notes : tuple of str
        The summary's sentences on what ran and what to beware of.
    """

    def __init__(
        self,
        submodels: Sequence[Submodel],
        validation: Validation | None,
        notes: Sequence[str],
        complete: bool,
        stand_ins: Mapping[int, pd.DataFrame] | None = None,
        *,
        smooths: Mapping[str, str] | None = None,
        costs: Floats | None = None,
    ) -> None:
        #: The name of each smooth's curve by that of its line, and the running cost by size.
        self.smooths, self.costs = dict(smooths or {}), costs
        self._stand_ins = dict(stand_ins or {})
        self._submodels = tuple(submodels)
        #: The held-out results; `validation` says only which method gave them.
        self.validated = validation
        self.notes = tuple(notes)
        #: Whether no term is left that a longer search could add.
        self.complete = complete

    @property
    def ranking(self) -> list[str]:
        """The terms in order of entry, without the forced ones."""
        return self._submodels[-1].terms

    @property
    def design(self) -> Design:
        # That of the largest submodel, which holds every term of the path.
        return self._submodels[-1].design

    @property
    def forced(self) -> list[str]:
        """The terms that every submodel holds."""
        return list(self._submodels[0].forced)

    @property
    def validation(self) -> str | None:
        """Which validation ran: ``"loo"``, ``"kfold"`` or None."""
        return None if self.validated is None else self.validated.method

    @property
    def table(self) -> pd.DataFrame:
        """By size from 0: the ``term`` that entered, the ``kl`` left and the share ``explained``.

        Validation adds ``elpd``, its difference from the reference ``elpd_diff``, their standard
        errors, and the family's own metrics, such as ``auc`` or ``rmse``. It also adds
        ``held_out_kl``, the KL on held-out rows, and ``gain_kept``, the share of size 0's
        ``held_out_kl`` that is gone, with its standard error. A model's blocks add each term's
        ``block``, and ``costs=`` adds the ``cost`` of all the terms so far, with the forced ones.
        """
        kl = np.array([submodel.kl for submodel in self._submodels])
        explained = 1 - kl / kl[0] if kl[0] > 0 else np.ones_like(kl)
        table = pd.DataFrame({"term": [None, *self.ranking], "kl": kl, "explained": explained})
        if self.design.column_blocks:
            table.insert(1, "block", [None, *self.design.block_of_terms[len(self.forced) :]])
        if self.costs is not None:
            table.insert(table.shape[1] - 2, "cost", self.costs)
        if self.validated is not None:
            table = table.join(self.validated.performance)
        return table.rename_axis("size")

    @property
    def reference_scores(self) -> pd.Series:
        """The reference model's held-out scores, on the same draws as the submodels'."""
        scores = self._required("reference_scores").performance.iloc[-1]
        return scores.drop(_AGAINST_REFERENCE, errors="ignore").rename("reference")

    @property
    def pointwise(self) -> pd.DataFrame:
        """By row and size: the held-out ``prediction``, ``elpd`` and ``elpd_diff``.

        Scores are for one copy of a row; ``y`` and ``weight`` stand beside them.
        """
        return self._required("pointwise").pointwise.copy()

    @property
    def frequencies(self) -> pd.DataFrame:
        """By size and term: the share of rows or folds with the term among the first so many."""
        return self._required("frequencies").frequencies.copy()

    @property
    def signal_frequencies(self) -> pd.DataFrame:
        """`frequencies` for the ranking's terms, with each one's close stand-ins counted as it.

        Those are the terms that correlate with it by 0.8 or more, in either direction.
        """
        found = self._required("signal_frequencies").signal_frequencies
        if found is None:
            raise NotValidatedError(_NOT_IN_FILE.format("signal_frequencies"))
        return found.copy()

    @property
    def pareto_k(self) -> pd.Series | None:
        """Each row's Pareto k; None if importance sampling was not tried."""
        if self.validated is None or self.validated.pareto_k is None:
            return None
        return self.validated.pareto_k.copy()

    def suggest_size(self, explained: float | None = None, tolerance: float | None = None) -> int:
        """The smallest size that predicts about as well as the reference, and as any larger size.

        Its held-out KL must be near the lowest of any size. Unless columns outnumber rows, its
        elpd must also be near the best size's. If `max_size` cut the search short, its elpd must
        be near the reference's. It is 0 where nothing shows that the terms help. A warning says if
        no size's elpd is near the reference's.

        Parameters
        ----------
        explained : float, optional
            Choose instead the smallest size that removes this share of the KL at size 0.
            That needs no validation, and says nothing about new data.
        tolerance : float, optional
            Choose instead by the elpd alone, as projpred does: the smallest size within one
            standard error of the reference's, or within this many nats. With few rows that is
            too small a size, as validation can then tell little apart.

        Returns
        -------
        int

        Raises
        ------
        ValueError
            If `max_size` ended the search before any size qualified, or there is no validation
            to go on.
        """
        check_size_options(explained, tolerance)
        return _warned(*self.suggestion(explained, tolerance))

    def submodel(self, size: int | None = None) -> Submodel:
        """The reference projected onto the first terms of the ranking.

        Parameters
        ----------
        size : int, optional
            By default, `suggest_size()`.

        Returns
        -------
        Submodel
        """
        size = _warned(*self.suggestion()) if size is None else whole_number("size", size, 0)
        if size >= len(self._submodels):
            raise ValueError(f"size is {size}, but the path ends at {len(self._submodels) - 1}.")
        return self._submodels[size]

    def shapes(self, size: int | None = None) -> pd.Series:
        """Whether a submodel leaves each variable of ``s()`` "out", "straight" or "curved".

        Parameters
        ----------
        size : int, optional
            That of the submodel; by default `suggest_size()`.

        Returns
        -------
        pandas.Series
        """
        size = _warned(*self.suggestion()) if size is None else size
        held = {term.name for term in self.submodel(size).design.terms}
        found = [_SHAPES[len(held.intersection(terms))] for terms in self.smooths.items()]
        return pd.Series(found, pd.Index(list(self.smooths), name="variable"), str, name="shape")

    def stand_ins(self, size: int | None = None, *, labels: LabelMap = None) -> pd.DataFrame:
        """What could be measured instead: for each chosen term, up to eight that could replace it.

        A stand-in correlates with its term by 0.8 or more, in either direction; or by 0.5, if it
        also keeps half of what the term adds to the others. Each exchange is made alone. A curved
        variable is one term, ``s(x)``, and its stand-ins may curve too.

        Parameters
        ----------
        size : int, optional
            That of the submodel; by default `suggest_size()`.
        labels : mapping, optional
            Readable names, as in :meth:`pmshrink.Fit.effects`.

        Returns
        -------
        pandas.DataFrame
            A row for each ``term`` and ``stand_in``, by their ``correlation``. The exchange raises
            the KL by ``kl_cost``, and dropping the term would raise it by ``kl_drop``. Both are
            from the reference's mean prediction, on the training rows, so a cost can be negative.
        """
        size = _warned(*self.suggestion()) if size is None else size
        size = self.submodel(size).size
        if size not in self._known_stand_ins([size]):
            if not self._stand_ins:
                raise ValueError(_NOT_IN_FILE.format("stand_ins"))
            raise ValueError(
                f"A saved selection holds the stand-ins of sizes up to {SEARCH_SIZES[0]}, of its "
                f"suggested size, and of any asked for earlier. For size {size}, select again."
            )
        found, names = self._stand_ins[size].copy(), Labels(labels, self.design)
        if names.given:
            found[["term", "stand_in"]] = found[["term", "stand_in"]].map(names.term)
        return found

    @property
    def saved_stand_ins(self) -> dict[int, pd.DataFrame]:
        # By size: those that a file holds in place of the training rows.
        sizes = {*range(min(SEARCH_SIZES[0], len(self.ranking)) + 1), *self._stand_ins}
        with suppress(ValueError):
            sizes.add(self.suggestion()[0])
        return self._known_stand_ins(sorted(sizes))

    def summary(self, *, labels: LabelMap = None) -> "Summary":
        """The path with the suggested size, and which validation ran and why.

        Parameters
        ----------
        labels : mapping, optional
            Readable names, as in :meth:`pmshrink.Fit.effects`.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call its ``as_text``, ``as_html``, ``as_latex`` or ``as_csv``.
        """
        first, table, notes = self._submodels[0], self.table, list(self.notes)
        names = Labels(labels, self.design)
        table["term"] = [None, *names.terms(self.ranking)]
        facts = outcome_facts(first.outcome, names) | {"Draws": str(len(first.draws))}
        if self.forced:
            facts["Forced terms"] = ", ".join(names.terms(self.forced))
        facts["Validation"] = {"loo": "LOO", "kfold": "K-fold", None: "none"}[self.validation]
        try:
            size, caveat = self.suggestion()
            facts["Suggested size"] = f"{size}; see below" if caveat else str(size)
            if size:
                facts["Suggested terms"] = ", ".join(names.terms(self.ranking[:size]))
            facts |= self._panel_facts(size, names)
        except ValueError as error:
            facts["Suggested size"], caveat = "none; see below", str(error)
        if caveat:
            notes.insert(0, caveat)
        notes += filter(None, [first.outcome.note])
        if self.validated is not None:
            table = pd.concat([table, self.reference_scores.to_frame().T]).rename_axis("size")
            table = table.drop(columns=_UNPRINTED, errors="ignore")
            table = table.rename(columns={"elpd_diff_se": "diff_se"})
        for column in table.columns.intersection(["elpd", "elpd_diff", "diff_se"]):
            table[column] = [Figure(float(value), nats(value)) for value in table[column]]
        if "gain_kept" in table:
            table["gain_kept"] = [
                Figure(x, f"{x:z.0%}" if x == x else "") for x in table["gain_kept"]
            ]
        if "cost" in table:
            table["cost"] = [Figure(x, f"{x:.10g}") for x in table["cost"]]
        table["kl"] = table["kl"].round(6)  # so that rounding error at the full model shows as 0
        return make_summary("Projection predictive selection", facts, [table], notes)

    def __repr__(self) -> str:
        try:
            size, caveat = self.suggestion()
            found = f"suggested size {size}{' (see summary)' if caveat else ''}"
            terms = self.ranking[:size]
        except ValueError:
            found, terms = "no suggested size", self.ranking
            found += ", ranking" if terms else ""
        parts = [f"{found} [{listed(terms, _MOST_NAMED)}]" if terms else found]
        if self.forced:
            parts.append(f"forced [{listed(self.forced, _MOST_NAMED)}]")
        parts += [
            f"{counted(len(self.ranking), 'term')} searched",
            f"validation {self.validation!r}",
        ]
        return f"<Selection for {self._submodels[0].outcome.name!r}: {', '.join(parts)}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def suggestion(
        self, explained: float | None = None, tolerance: float | None = None
    ) -> tuple[int, str | None]:
        """The size, and a warning where it is only the best that there is."""
        if explained is None:
            if self.validated is None:
                raise NotValidatedError(_UNVALIDATED)
            return self.validated.rule.suggest(tolerance)
        shares = self.table["explained"]
        if (shares >= explained).any():
            return int((shares >= explained).idxmax()), None
        largest = len(shares) - 1
        none = f"No size up to {largest} explains {explained:.0%} of the KL"
        if self.complete:
            return largest, f"{none}. With every term in, {shares[largest]:.1%} is explained."
        raise ValueError(
            f"{none}; the best is {shares[largest]:.1%}. Raise max_size, or choose a size from "
            "the table and call submodel(size)."
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stand_ins": self.saved_stand_ins}

    def _panel_facts(self, size: int, names: Labels) -> dict[str, str]:
        """Describe one size for the summary's header: its shapes, its blocks and its cost."""
        facts, shapes, design = {}, self.shapes(size), self._submodels[size].design
        for shape in reversed(_SHAPES):
            if own := names.terms(shapes.index[shapes == shape]):
                is_long = shape == "out" and len(own) > _MOST_NAMED
                facts[shape.title()] = f"the other {len(own):,}" if is_long else ", ".join(own)
        if design.column_blocks:
            counts = dict.fromkeys(design.column_blocks, 0) | Counter(design.block_of_terms)
            label = "Terms by block" + ", with the forced" * bool(self.forced)
            facts[label] = ", ".join(f"{name} {count}" for name, count in counts.items())
        return facts if self.costs is None else facts | {"Cost": f"{self.costs[size]:.10g}"}

    def _known_stand_ins(self, sizes: list[int]) -> dict[int, pd.DataFrame]:
        origin, new = self._submodels[0].origin, [n for n in sizes if n not in self._stand_ins]
        if new and origin is not None:
            self._stand_ins |= zip(new, stand_ins_by_size(origin, self.ranking, new), strict=True)
        return {size: self._stand_ins[size] for size in sizes if size in self._stand_ins}

    def _required(self, wanted: str) -> Validation:
        if self.validated is None:
            raise NotValidatedError(f"{wanted} needs validation. Use select(validate='auto').")
        return self.validated


def _warned(size: int, caveat: str | None) -> int:
    if caveat:
        warnings.warn(caveat, stacklevel=3)
    return size
