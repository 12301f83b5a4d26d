"""What the estimators share: the model's options, and fitting it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pmshrink._base.copying import CopiedWhole
from pmshrink._base.options import Seed, worker_count
from pmshrink.estimators.classes import Labelled
from pmshrink.estimators.inputs import feature_names, named_columns, read_table, read_weights
from pmshrink.estimators.without_rows import FitWithoutRows, selection_without_rows
from pmshrink.fit import Fit
from pmshrink.model import Model
from pmshrink.priors import Prior
from pmshrink.results.estimates import Estimates


@dataclass(kw_only=True, eq=False, repr=False)
class ShrinkageEstimator(CopiedWhole, BaseEstimator):
    """The estimators' base class.

    Each estimator is a dataclass, whose constructor stores its parameters unchanged and unchecked,
    as scikit-learn requires.
    """

    prior: Prior | None = None
    unpenalized: Any = ()
    unpenalized_scale: float = 5
    blocks: Mapping[str, Any] | None = None
    weight_type: str | None = None
    standardize: bool = True
    missing: str = "raise"
    unseen: str = "raise"
    method: str = "auto"
    draws: int = 1000
    chains: int = 4
    fit_options: Mapping[str, Any] | None = None
    random_state: Any = None
    n_jobs: int | None = None
    progress: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = isinstance(self.missing, str) and self.missing != "raise"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __getstate__(self) -> dict[str, Any]:
        """Leave the training rows out of a pickle, which is deployed and passed around."""
        state = dict(super().__getstate__())
        fit = state.get("fit_")
        if fit is not None and not isinstance(fit, FitWithoutRows):
            state["fit_"] = FitWithoutRows(fit)
            if "selection_" in state:
                index = fit.model.dataset.index
                state["selection_"] = selection_without_rows(state["selection_"], index)
        return state

    def _training_table(self, X: Any) -> pd.DataFrame:
        # If this fit fails, an earlier one must not answer under the new columns' names.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        return read_table(self, X, training=True)

    def _new_table(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return read_table(self, X, training=False)

    def _model(self, table: pd.DataFrame, y: Any, sample_weight: Any, **own: Any) -> Model:
        if not isinstance(own.get("offset"), str | None):
            raise TypeError(
                "offset must name a column of X, or be an expression such as 'log(days)', so "
                "that it follows the rows through cross-validation."
            )
        weights, weight_type = read_weights(sample_weight, len(table)), self.weight_type
        if weight_type is None and weights is not None and not np.isin(weights, (0, 1)).all():
            # scikit-learn's weights count as copies, but its splitters keep each row whole.
            weight_type = "likelihood"
        blocks, names = self.blocks, feature_names(self)
        if isinstance(blocks, Mapping):
            blocks = {name: named_columns(own, names, "blocks") for name, own in blocks.items()}
        return Model(
            table,
            y,
            prior=self.prior,
            unpenalized=named_columns(self.unpenalized, names, "unpenalized"),
            blocks=blocks,
            unpenalized_scale=self.unpenalized_scale,
            weights=weights,
            weight_type=weight_type,
            standardize=self.standardize,
            missing=self.missing,
            unseen=self.unseen,
            **own,
        )

    def _sample(self, model: Model, seed: Seed) -> Fit:
        if not isinstance(self.fit_options, Mapping | None):
            raise TypeError(f"fit_options must be a dict, not {self.fit_options!r}.")
        options = dict(self.fit_options or {})
        settings: dict[str, Any] = {
            "method": self.method,
            "draws": self.draws,
            "chains": self.chains,
            "seed": seed,
            "progress": self.progress,
            "n_jobs": self._workers(),
        }
        for name in settings:
            if name in options:
                own = "random_state" if name == "seed" else name
                raise ValueError(f"fit_options can't hold {name!r}. Set the parameter {own}.")
        return model.fit(**options | settings)

    def _workers(self) -> int:
        """Count the cores to use. None means one, as cross-validation may already use them all."""
        return int(effective_n_jobs(None)) if self.n_jobs is None else worker_count(self.n_jobs)

    def _keep(self, fit: Fit, estimates: Estimates, labelled: Labelled | None = None) -> Any:
        """Set `fit_`, and a slope and its name for each column of X. Returns the intercept.

        They are the means of `estimates`, with 0 for a column that it doesn't use.
        scikit-learn's selectors take the slopes for the columns' importances, by position. So a
        factor of several contrasts gets one number: its highest level's effect less its lowest's.
        With a linear predictor for each class, both have a first axis for those.
        """
        coded = {term.variables[0]: term.columns for term in fit.design.terms}
        means = estimates.family.axis.dropped(estimates.parameters.mean().coefficients()[0])
        slopes = dict(zip(estimates.design.column_names, means[1:], strict=True))
        values, names, zero = [], [], np.zeros_like(means[0])
        for feature in feature_names(self):
            columns = coded.get(feature, (feature,))
            effects = [slopes.get(column, zero) for column in columns]
            values.append(effects[0] if len(columns) == 1 else np.ptp([zero, *effects], axis=0))
            names.append(columns[0] if len(columns) == 1 else feature)
        self.fit_, self.coef_, self.coef_names_ = fit, np.array(values).T, np.array(names, object)
        intercept = means[0] if zero.ndim else float(means[0])
        if labelled:
            self.classes_ = labelled.classes
            intercept, self.coef_ = labelled.aligned(estimates, intercept, self.coef_)
        return intercept
