"""The suggested submodel beside scikit-learn's cross-validated lasso, on the two wide data sets.

Both are judged in the same five outer folds, with everything inside them: scaling, the lasso's
penalty, and pmshrink's fit, search, validation and choice of size.
"""

import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import pmshrink as pms
from benchmarks.common import load


def fit_lasso(X: pd.DataFrame, y: Any, binary: bool) -> tuple[Pipeline, int]:
    """The fitted lasso, and how many terms it kept."""
    lasso = LassoCV(cv=5, max_iter=5000)
    if binary:
        lasso = LogisticRegressionCV(
            Cs=np.geomspace(0.01, 100, 20),
            cv=5,
            l1_ratios=[1],
            solver="liblinear",
            scoring="neg_log_loss",
            random_state=0,
        )
    return make_pipeline(StandardScaler(), lasso).fit(X, y), np.count_nonzero(lasso.coef_)


def compare(name: str) -> pd.DataFrame:
    X, y = load(name)
    binary, results = y.nunique() == 2, []
    splitter = (StratifiedKFold if binary else KFold)(5, shuffle=True, random_state=0)
    for train, held in splitter.split(X, y):
        rows, outcome, new = X.iloc[train], y.iloc[train], X.iloc[held]
        fit = pms.Model(rows, outcome).fit(seed=1, progress=False)
        selection = pms.select(fit, seed=1, progress=False)
        try:
            submodel = selection.submodel()
        except ValueError:  # no size qualifies
            submodel = selection.submodel(len(selection.ranking))
        lasso, kept = fit_lasso(rows, outcome, binary)
        predictions = {
            "reference": (X.shape[1], fit.predict(new)),
            "submodel": (submodel.size, submodel.predict(new)),
            "lasso": (kept, lasso.predict_proba(new)[:, 1] if binary else lasso.predict(new)),
        }
        results += [
            pd.DataFrame({"model": model, "terms": terms, "error": (mean - y.iloc[held]) ** 2})
            for model, (terms, mean) in predictions.items()
        ]
    return (
        pd.concat(results)
        .groupby("model", sort=False)
        .agg(terms=("terms", "mean"), squared_error=("error", "mean"), se=("error", "sem"))
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["riboflavin", "ovarian"]:
        print(f"\n{name}\n{compare(name).round(3).to_string()}", flush=True)
