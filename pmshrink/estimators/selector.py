"""Projection predictive selection as a step of a pipeline."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags, _safe_indexing  # public, despite its name
from sklearn.utils.validation import check_is_fitted, validate_data

from pmshrink._base.arrays import Bools
from pmshrink._base.options import whole_number
from pmshrink.data.outcome import is_structured
from pmshrink.data.tables.columns import holds_numbers, is_categorical
from pmshrink.data.tables.frames import as_series
from pmshrink.data.tables.labels import distinct_labels
from pmshrink.estimators.base import ShrinkageEstimator
from pmshrink.estimators.classes import CLASS_FAMILIES, Labelled
from pmshrink.estimators.follow_up import FollowUpParameters
from pmshrink.estimators.inputs import (
    feature_names,
    named_columns,
    read_outcome,
    read_times,
    seed_from,
)
from pmshrink.selection import Selection, select
from pmshrink.selection.costs import Costs
from pmshrink.selection.options import check_size_options, check_validation_options, search_options
from pmshrink.selection.selecting import DEFAULT_MAX_SIZE


@dataclass(kw_only=True, eq=False, repr=False)
class ProjectionSelector(SelectorMixin, FollowUpParameters, ShrinkageEstimator):
    """Keep the few columns that predict as well as a shrinkage model of all of them.

    By default the number comes from :meth:`pmshrink.Selection.suggest_size`, after validation.
    A factor counts as one column. Unpenalized columns and those of `offset`, `entry`, `strata` and
    `id` are always kept, and don't count.

    Parameters
    ----------
    size : int, optional
        Keep this many columns instead.
    explained : float, optional
        Keep instead the fewest columns that remove this share of the KL at size 0.
    tolerance : float, optional
        As for :meth:`pmshrink.Selection.suggest_size`.
    min_size : int
        The fewest columns to keep. Set it to 1 if the next step can't do with none.
    max_size : int, optional
        The longest path to search. It is an error if no size up to it qualifies. By default the
        search goes as far as it needs to.
    validate : {"auto", "loo", "kfold", None}
        As for :func:`pmshrink.select`. But with ``size`` or ``explained``, which need no
        validation, ``"auto"`` runs it only if ``folds`` or ``groups`` is given.
    folds, search, clusters, max_draws, exhaustive, costs
        As for :func:`pmshrink.select`.
    family : str, optional
        One of the :ref:`families <families>`. By default binomial for two classes, ordinal for an
        ordered categorical, multinomial for other categoricals and text, and Gaussian for numbers.
        It is required for whole numbers that may be counts, grades or classes.
    offset : str, optional
        A column of ``X``, or an expression such as ``"log(days)"``, that is added to the linear
        predictor. The column is then no predictor.
    event, censored : label, optional
        For a status in ``y`` that isn't boolean: the event, and the value or values that mean
        censored. Any other value is a cause that competes with the event.
    entry, strata, id : str or int, optional
        Columns of ``X``, by name or position, that mean what they do in :class:`pmshrink.Model`.
        They are then no predictors. ``strata`` may list several.
    prior : Prior, optional
        By default ``RegularizedHorseshoe()``.
    unpenalized : sequence of str or int
        Columns that are not shrunk, by name or position.
    blocks : dict, optional
        As for :class:`pmshrink.Model`. Columns may also be given by position.
    unpenalized_scale, sigma_scale, standardize, missing, unseen
        As for :class:`pmshrink.Model`.
    weight_type : str, optional
        What ``sample_weight`` means, as for :class:`pmshrink.Model`. By default a weight counts as
        that many copies in the fit, as in scikit-learn, but validation holds out whole rows.
    method, draws, chains
        As for :meth:`pmshrink.Model.fit`.
    fit_options : dict, optional
        The method's own options, such as ``{"tune": 500}``.
    random_state : int, numpy.random.RandomState or numpy.random.Generator, optional
        An integer repeats a result.
    n_jobs : int, optional
        The cores to use. As in scikit-learn, None is one and -1 is all.
    progress : bool
        Show progress bars.

    Attributes
    ----------
    fit_ : Fit
        The reference model's posterior.
    selection_ : Selection
        The path and its validation.
    size_ : int
        The number of columns chosen.
    submodel_ : Submodel
        The reference projected onto them. It predicts without a further step.
    support_ : numpy.ndarray
        Which columns of ``X`` are kept.
    classes_ : numpy.ndarray
        Where ``y`` holds classes or grades: the labels, sorted. Of two, the second is the event.
    coef_ : numpy.ndarray
        The submodel's mean slope for each column of ``X``, with 0 for those left out. A factor of
        three or more levels has its highest level's effect less its lowest's;
        ``submodel_.params`` has every contrast. A multinomial model has a row for each of
        ``classes_``, and one with competing risks for each cause, the event first.
    coef_names_ : numpy.ndarray
        Their names.
    intercept_ : float or numpy.ndarray
        The submodel's mean intercept, or each class's; for survival, the constant that centres its
        predictor.
    """

    size: int | None = None
    explained: float | None = None
    tolerance: float | None = None
    min_size: int = 0
    max_size: int | None = None
    validate: str | None = "auto"
    folds: Any = None
    search: str = "auto"
    clusters: int | str | None = "auto"
    max_draws: int | None = 400
    exhaustive: bool = False
    costs: Any = None
    family: str | None = None
    offset: str | None = None
    sigma_scale: float = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the reference model, search, and choose a size.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            The predictors. Text and categorical columns become factors.
        y : array
            The outcome, labels of classes, or scikit-survival's array of status and time.
        sample_weight : array, optional
            How much each row counts; see ``weight_type``.
        groups : array, optional
            Validation holds out rows with the same label together.

        Returns
        -------
        self
        """
        table = self._training_table(X)
        is_timed = is_structured(y) or self.family == "survival"
        own, labelled = self._follow_up_options(table), None
        if is_timed:
            own |= read_times(self, y, table, self.censored)
        elif own:
            raise ValueError(f"{next(iter(own))} is for a y that holds a status and a time.")
        else:
            own["y"] = read_outcome(self, y, table)
        options, own["family"] = self._search_options(groups), self.family
        if not is_timed and (labelled := self._labelled(own["y"])):
            own = {"y": labelled.y, "family": labelled.family, "event": labelled.event}
        own |= {"offset": self.offset, "sigma_scale": self.sigma_scale}
        model = self._model(table, sample_weight=sample_weight, **own)
        if groups is not None:
            groups = model.dataset.row_labels(as_series(groups, "groups").array, "groups")
        if isinstance(costs := self.costs, Mapping):
            names = named_columns(list(costs), feature_names(self), "costs")
            options["costs"] = costs = dict(zip(names, costs.values(), strict=True))
        Costs.of(costs, model.dataset.design)  # so that a mistake costs no sampling
        seed = seed_from(self.random_state)
        fit = self._sample(model, seed)
        options |= {"seed": seed, "progress": self.progress, "n_jobs": self._workers()}
        selection, self.size_ = self._choose(partial(select, fit, groups=groups, **options))
        self.selection_ = selection
        self.submodel_ = submodel = selection.submodel(self.size_)
        # The outcome and the weights are values, so any column that is read beside them is of X.
        beside = (name for source in fit.outcome.sources.values() for name in source.variables)
        kept = {*submodel.design.variables, *beside}
        self.support_: Bools = np.array([name in kept for name in feature_names(self)])
        self.intercept_ = self._keep(fit, submodel, labelled)
        return self

    def transform(self, X: Any) -> Any:
        """Return the kept columns of ``X``.

        A data frame with factors stays a data frame, since an array would lose their types.
        """
        check_is_fitted(self)
        has_labels = self.fit_.design.parts or self.strata is not None or self.id is not None
        if not has_labels or not nw.dependencies.is_into_dataframe(X):
            return super().transform(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return _safe_indexing(X, self.get_support(indices=True), axis=1)

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "selection_"):
            self.selection_.stand_ins(self.size_)  # so that the pickle has them without the rows
        return super().__getstate__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        # As for RFE, this says which labels it takes; it doesn't make it a classifier.
        # Three or more whole numbers are classes only where the family says so.
        tags.classifier_tags = ClassifierTags(multi_class=self.family in ("multinomial", "ordinal"))
        return tags

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_.copy()

    def _labelled(self, outcome: Any) -> Labelled | None:
        """Read the outcome as classes if it has two values or holds labels, like scikit-learn."""
        if self.family is not None:
            are_classes = self.family in CLASS_FAMILIES
        else:
            count = len(distinct_labels(outcome)[1])
            are_labels = is_categorical(outcome) or not holds_numbers(outcome)
            are_classes = count == 2 or (count > 2 and are_labels)
        return Labelled.of(outcome, self.family) if are_classes else None

    def _search_options(self, groups: Any) -> dict[str, Any]:
        """Check and collect the options of `select` now, so that a mistake costs no sampling."""
        if self.size is not None and self.explained is not None:
            raise ValueError("Give size or explained, not both.")
        check_size_options(self.explained, self.tolerance)
        if self.folds is not None and not hasattr(self.folds, "split"):
            whole_number("folds", self.folds, minimum=2)
        needed = whole_number("min_size", self.min_size, minimum=0)
        if self.size is not None:
            needed = whole_number("size", self.size, minimum=needed)
        if self.max_size is not None:
            whole_number("max_size", self.max_size, minimum=needed)
        by_folds = check_validation_options(self.validate, self.folds, groups)
        suggests = self.size is None and self.explained is None
        if self.validate is None and suggests:
            raise ValueError("With validate=None nothing suggests a size. Give size or explained.")
        validate = None if self.validate == "auto" and not (suggests or by_folds) else self.validate
        search = search_options(self.max_draws, self.clusters, self.exhaustive, self.search)
        return search | {"validate": validate, "folds": self.folds, "costs": self.costs}

    def _choose(self, search: Callable[..., Selection]) -> tuple[Selection, int]:
        """Search a path that is long enough, and choose how many of its columns to keep."""
        selection = search(max_size=self.size if self.max_size is None else self.max_size)
        wanted = self.size
        if wanted is None:
            if self.max_size is None and self.explained is not None:
                selection = _explaining(self.explained, selection, search)
            wanted = max(selection.suggest_size(self.explained, self.tolerance), self.min_size)
            if self.max_size is None and wanted > len(selection.ranking) >= DEFAULT_MAX_SIZE:
                selection = search(max_size=wanted)
        largest = len(selection.ranking)
        if wanted > largest:
            warnings.warn(
                f"Keeping {largest} columns, not {wanted}: X has no more that add anything.",
                stacklevel=3,
            )
        return selection, int(min(wanted, largest))


def _explaining(share: float, selection: Selection, search: Callable[..., Selection]) -> Selection:
    """Double the path until it explains this share of the KL, or runs out of columns."""
    limit = DEFAULT_MAX_SIZE
    while selection.table["explained"].max() < share and len(selection.ranking) >= limit:
        limit = 2 * len(selection.ranking)
        selection = search(max_size=limit)
    return selection
