"""Write small files of the current format, from simulated data, with the values they must give.

`python -m tests.storage.make_fixtures` writes the folders that are missing. The files of a released
format stand for users' files: never make them again.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import pmshrink as pms
from pmshrink.storage.container import FORMAT
from tests.fakes import simulated_table
from tests.storage.studies import QUIET, STUDIES, UNTIL, study_results, study_values

#: A gap, an unseen level, and a value beyond the spline's knots.
NEW = pd.DataFrame(
    {
        "a": [0.5, np.nan, -1.0],
        "b": [450.0, 520.0, 900.0],
        "c": [0.1, -0.4, 1.2],
        "group": ["top", "low", "new"],
        "days": [1.0, 2.0, 3.0],
    }
)


def folder_of(version):
    return Path(__file__).with_name(f"format_{version}")


def results():
    table = simulated_table("gaussian", rows=24)
    table.index = pd.date_range("2024-01-01", periods=24, name="day")
    table = table.assign(copies=np.resize([1, 2], 24), days=np.linspace(1, 3, 24))
    table.iloc[3, 0] = np.nan
    model = pms.Model.from_formula(
        "y ~ a + bs(b, df=3) + scale(c) + group",
        table,
        prior=pms.RegularizedHorseshoe(expected_nonzero=2),
        unpenalized="group",
        weights="copies",
        weight_type="frequency",
        offset="log(days)",
        missing="impute",
        unseen="average",
    )
    fit = model.fit("gibbs", draws=16, chains=2, tune=50, thin=2, **QUIET)
    selection = pms.select(fit, max_size=2, validate="loo", clusters=2, **QUIET)

    labelled = simulated_table("binomial", rows=60).replace({"y": {0: "well", 1: "ill"}})
    model = pms.Model.from_formula(
        "y ~ a * group + cr(b, df=3) + poly(c, 2)",
        labelled,
        event="ill",
        missing="impute",
        unseen="average",
    )
    reference = model.fit("gibbs", draws=10, chains=1, tune=50, thin=2, **QUIET)
    terms = [term.name for term in reference.design.terms]
    return {"fit": fit, "selection": selection, "submodel": pms.project(reference, terms, n_jobs=1)}


def values_of(fit, selection, submodel):
    return {
        "fit params": fit.params.to_dict(),
        "fit sigma": fit.dispersion.mean(),
        "fit kappa": fit.kappa.to_dict(),
        "fit predictions": fit.predict(NEW).tolist(),
        "selection elpd": selection.table.elpd.tolist(),
        "selection kl": selection.table.kl.tolist(),
        "selection pointwise": selection.pointwise.elpd.loc["2024-01-04"].tolist(),
        "selection frequencies": selection.frequencies.iloc[-1].to_dict(),
        "selection pareto k": selection.pareto_k.iloc[:3].tolist(),
        "selection predictions": selection.submodel(2).predict(NEW).tolist(),
        "submodel params": submodel.params.to_dict(),
        "submodel predictions": submodel.predict(NEW).tolist(),
        "submodel log density": submodel.log_density(NEW, ["ill", "well", "ill"]).tolist(),
    }


def write(folder, made, values):
    folder.mkdir()
    for name, result in made.items():
        pms.save(result, folder / f"{name}.nc")
    (folder / "values.json").write_text(json.dumps(values(**made), indent=1) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # about so few draws
    if not folder_of(FORMAT).exists():
        write(folder_of(FORMAT), results(), values_of)
    for study in STUDIES:
        if UNTIL.get(study, FORMAT) >= FORMAT and not (folder_of(FORMAT) / study).exists():
            write(folder_of(FORMAT) / study, study_results(study), study_values)
