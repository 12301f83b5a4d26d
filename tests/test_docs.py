"""Every Python block of the README and the manual runs, on the simulated tables that it names."""

from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit
from sklearn.model_selection import RepeatedStratifiedKFold
from sybil import Sybil
from sybil.parsers.myst import PythonCodeBlockParser

import pmshrink as pms

pytestmark = pytest.mark.sampling

ROOT = Path(__file__).parents[1]
PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if "```python" in p.read_text()]
QUICK = {"method": "gibbs", "draws": 500, "thin": 1, "seed": 1, "progress": False}


def patients_of(seed, rows=120):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["chol", "glucose", "pulse"]).assign(
        age=rng.normal(60, 10, rows),
        sex=rng.choice(["female", "male"], rows),
        clinic=rng.choice(list("ABCDE"), rows),
        hospital=rng.choice(list("FGHIJ"), rows),
        **{"chest pain": rng.choice(["none", "mild", "severe"], rows)},
    )
    risk = expit(1.5 * table.chol + 0.05 * (table.age - 60))
    return table.assign(disease=rng.binomial(1, risk))


def cohort_of(seed):
    table, rng = patients_of(seed).drop(columns="disease"), np.random.default_rng([1, seed])
    years = rng.exponential(6 * np.exp(-table.chol))
    return table.assign(years=years.clip(max=8), died=years < 8)


@pytest.fixture(scope="module")
def given():
    """What the pages take as made already."""
    patients, rng = patients_of(0), np.random.default_rng(2)
    model = pms.Model.from_formula("disease ~ .", patients, unpenalized=["age", "sex"])
    fit = model.fit(**QUICK)
    selection = pms.select(fit, seed=1, progress=False)
    lasso = pms.Model.from_formula("disease ~ .", patients, prior=pms.Lasso()).fit(**QUICK)
    new, weights = patients_of(1), rng.integers(500, 3000, 120)
    risks = fit.predict_draws(patients).to_numpy().T[None]
    draws = {"p": risks, "eta": np.log(risks)}
    return {
        "pms": pms,
        "np": np,
        "pd": pd,
        "joblib": joblib,
        "RepeatedStratifiedKFold": RepeatedStratifiedKFold,
        "patients": patients,
        "new_patients": new,
        "cohort": cohort_of(0),
        "other_cohort": cohort_of(1),
        "survey": new.rename(columns={"pulse": "y"}).assign(
            pulse=new.glucose**2, w=weights, design_weight=weights
        ),
        "people": new.assign(visits=rng.poisson(2, 120), log_years=rng.normal(0, 0.1, 120)),
        "model": model,
        "fit": fit,
        "horseshoe": fit,
        "lasso": lasso,
        "baseline": lasso,
        "selection": selection,
        "small": pms.project(fit, ["chest pain"]),
        "evaluation": pms.evaluate(fit, new),
        "X": np.column_stack([patients.chol, rng.normal(size=(120, 7))]),
        "y": patients.disease.to_numpy(),
        "genes": list("abcdefgh"),
        "sites": list("ABCDE"),
        "site_of_row": pd.factorize(patients.clinic)[0],
        "eta": risks[0],
        "sigma": 0.4,
        "exposure": np.ones(120),
        "idata": xr.Dataset({k: (("chain", "draw", "row"), v) for k, v in draws.items()}),
    }


@pytest.fixture
def names(given, page):
    if page.name == "tables.md":
        labelled = given["patients"].replace({"disease": {0: "no", 1: "yes"}})
        ids = {"id": np.arange(120) % 7}
        yield given | {"patients": labelled.assign(**ids), "small": pms.project(given["fit"], [])}
    elif page.name == "selection.md":
        from distributed import Client, LocalCluster

        with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
            yield given | {"Client": Client, "cluster": cluster}
    else:
        yield given


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")  # the tables are small
def test_every_block_runs(page, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    document = Sybil([PythonCodeBlockParser()]).parse(page)
    document.namespace.update(names)
    blocks = list(document.examples())
    assert len(blocks) == page.read_text().count("```python")
    for block in blocks:
        block.evaluate()
    plt.close("all")
