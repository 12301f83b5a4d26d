"""Could one model of a new row's gaps serve both missing="impute" and missing="multiple"?

    python -m benchmarks.gap_models [--simulations N]

Each kind of fit predicts new rows that lack `x`, by its own gap model and by the other kind's. The
studies are those of `benchmarks.imputation`.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

import pmshrink as pms
from benchmarks.imputation import QUICK, SETTINGS, study
from pmshrink.data.imputation.conditional import ConditionalModel
from pmshrink.data.imputation.donors import TrainingDonors
from pmshrink.data.imputation.inputs import Inputs

STUDIES = "gaussian", "skewed", "factor", "interaction", "square"


def simulation(setting: str, missing: str, seed: int) -> Iterator[dict[str, object]]:
    rng = np.random.default_rng(seed)
    table, gaps = study(setting, rng)
    new = pd.concat([study(setting, rng)[0] for _ in range(3)], ignore_index=True).assign(x=np.nan)
    table["x"] = table.x.mask(gaps)
    model = pms.Model.from_formula(SETTINGS[setting][0], table, missing=missing)
    fit, rows = model.fit(seed=seed, progress=False, n_jobs=1, **QUICK), model.dataset
    moments = fit.gap_model
    if missing == "impute":
        slopes = fit.parameters.slopes.mean(axis=0)
        moments = ConditionalModel.of(Inputs.of(rows.design), rows, rows.weights.units, slopes)
    for name, gap_model in {"donors": TrainingDonors(rows), "moments": moments}.items():
        fit.gap_model = gap_model
        predicted, ends = fit.predict(new), fit.predict_interval(new, seed=0)
        yield {
            "missing": missing,
            "gap model": name,
            "setting": setting,
            "squared error": np.mean((predicted - new.y) ** 2),
            "covered": new.y.between(ends.lower, ends.upper).mean(),
            "off centre": np.mean(np.abs(ends.mean(axis=1) - predicted)) / new.y.std(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=4)
    warnings.simplefilter("ignore")
    jobs = product(STUDIES, ["impute", "multiple"], range(parser.parse_args().simulations))
    table = pd.DataFrame([row for job in jobs for row in simulation(*job)])
    for keys in ["missing", "gap model", "setting"], ["missing", "gap model"]:
        print(table.groupby(keys).mean(numeric_only=True).round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
