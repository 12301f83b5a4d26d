"""What the exported equation loses against `predict`: `python -m benchmarks.exports [NAME ...]`.

For panels of eight genes, it gives the held-out log loss of the equation over that of the
submodel's own `predict`, with the fit and the search inside five outer folds. A survival model's
loss is that of its risk by the median event time, weighted for censoring. The chains are short, as
both sides of the ratio share their draws. Set PMSHRINK_CACHE to a folder to keep the fits.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from copy import copy

import joblib
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import StratifiedKFold

import pmshrink as pms
from benchmarks.common import load_survival, read
from pmshrink._base.arrays import Floats, Ints
from pmshrink.families import Observations

STUDIES = {
    **dict.fromkeys(["ovarian", "gravier", "west"], "binomial"),
    **dict.fromkeys(["srbct", "glioma", "breast_tcga"], "multinomial"),
    "cervical": "ordinal",
    **dict.fromkeys(["sorlie", "dlbcl", "chop"], "survival"),
}
SIZE, FOLDS = 8, 5
#: As in cv.glmnet, no one row may then cost more than a probability of 1e-5 does.
CAP = -np.log(1e-5)
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
CHAINS = {"chains": 2, "tune": 200, "draws": 200, "thin": 1}


def study(name: str) -> tuple[pd.DataFrame, np.ndarray, Floats | None]:
    """Read the predictors, the outcome or status, and any times."""
    if STUDIES[name] == "survival":
        X, times, status = load_survival(name)
        return X, status, times
    X = read(name)
    return X.iloc[:, 1:], X.iloc[:, 0].to_numpy(), None


@joblib.Memory(os.environ.get("PMSHRINK_CACHE"), verbose=0).cache
def fitted(name: str, train: Ints) -> pms.Fit:
    X, y, times = study(name)
    if times is None:
        model = pms.Model(X.iloc[train], y[train], family=STUDIES[name])
    else:
        model = pms.Model(X.iloc[train], times[train], status=y[train])
    return model.fit("gibbs", **CHAINS, **QUIET)


def at_the_means(small: pms.Submodel) -> pms.Submodel:
    means = copy(small)
    means.parameters = small.parameters.mean()
    return means


def risk_losses(model: pms.Submodel, X: pd.DataFrame, obs: Observations, held: Ints) -> Floats:
    """Score the risk by the median event time, with inverse probability of censoring weights."""
    horizon, uncensored = np.median(obs.followed.exit[obs.y == 1]), obs.risk_sets().uncensored
    risks, times = model.predict(X.iloc[held], time=horizon).to_numpy(), obs.followed.exit[held]
    cases, controls = (times <= horizon) & (obs.y[held] == 1), times > horizon
    losses = np.zeros(len(held))
    losses[cases] = -np.log(risks[cases]) / uncensored.before(times[cases])
    losses[controls] = -np.log1p(-risks[controls]) / uncensored.after(horizon)
    return losses


def losses(name: str) -> Iterator[pd.DataFrame]:
    """Score each fold's held-out rows, under the three forms of its submodel."""
    X, y, times = study(name)
    for train, held in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(X, y):
        selection = pms.select(fitted(name, train), validate=None, max_size=SIZE, **QUIET)
        small = selection.submodel(SIZE)
        forms = {"predict": small, "means": at_the_means(small), "exported": small.exported()}
        yield pd.DataFrame(
            {
                label: -model.log_density(X.iloc[held], y[held]).to_numpy()
                if times is None
                else risk_losses(model, X, Observations.of(y, time=times), held)
                for label, model in forms.items()
            }
        )


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    by_row = pd.concat({name: pd.concat(losses(name)) for name in names or STUDIES})
    for title, cap in ("capped at a probability of 1e-5", CAP), ("with no cap", np.inf):
        table = by_row.clip(upper=cap).groupby(level=0, sort=False).mean()
        ratios = table[["means", "exported"]].div(table.predict, axis=0)
        ratios.loc["geometric mean"], ratios.loc["worst"] = gmean(ratios), ratios.max()
        print(f"\nHeld-out log loss over that of predict, {title}")
        print(ratios.join(table.predict).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main(sys.argv[1:])
