"""Every Python block of the README and the manual runs, and prints what the page says it does.

An `output` block holds what the Python block before it prints. With UPDATE_DOCS=1, those blocks
are rewritten, and so are the pictures that directly follow a Python block or its output.
"""

import os
import re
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

ROOT = Path(__file__).parents[1]
MANUAL = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
PAGES = [page for page in MANUAL if "```python" in page.read_text()]
QUICK = {"method": "gibbs", "draws": 500, "thin": 1, "seed": 1, "progress": False}
CONTINUES = {"reading.md": "start.md"}

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[+-]\d+)?")
SHOWN = re.compile(
    r"(?:\s*```output\n(?P<output>.*?)```)?(?:\s*!\[[^\]]*\]\((?P<picture>[^)]+)\))?", re.DOTALL
)


def agrees(shown, printed):
    """The same words, and nearly all numbers close: a seed repeats on one kind of machine only."""
    words = [re.sub(r"[-=]{3,}", "", NUMBER.sub("#", text)).split() for text in (shown, printed)]
    if words[0] != words[1]:
        return False
    old, new = (np.array(NUMBER.findall(text), float) for text in (shown, printed))
    return np.sum(~np.isclose(old, new, rtol=0.15, atol=0.03)) <= 0.2 * len(old)


def patients_of(seed, rows=200):
    rng = np.random.default_rng(seed)
    clinic = rng.choice(5, rows)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["chol", "glucose", "pulse"]).assign(
        age=rng.normal(60, 10, rows),
        sex=rng.choice(["female", "male"], rows),
        clinic=np.array(list("ABCDE"))[clinic],
        hospital=rng.choice(list("FGHIJ"), rows),
    )
    pain = np.digitize(table.chol + rng.logistic(size=rows), [-0.5, 1.0])
    table["chest pain"] = np.array(["none", "mild", "severe"])[pain]
    risk = expit(1.5 * table.chol + 0.05 * (table.age - 60) + 0.3 * (clinic - 2))
    return table.assign(disease=rng.binomial(1, risk))


def cohort_of(seed):
    table, rng = patients_of(seed).drop(columns="disease"), np.random.default_rng([1, seed])
    years = rng.exponential(6 * np.exp(-table.chol - 0.04 * (table.age - 60)))
    return table.assign(years=years.clip(max=8), died=years < 8)


def people_of(seed):
    table, rng = patients_of(seed), np.random.default_rng([2, seed])
    years = rng.uniform(0.5, 3, len(table))
    rate = np.exp(0.7 + 0.4 * table.glucose) * rng.gamma(3, 1 / 3, len(table))
    return table.assign(visits=rng.poisson(rate * years), years=years)


def genes_of(seed, rows=60, modules=30):
    rng = np.random.default_rng(seed)
    names = [f"g{module + 1}{member}" for module in range(modules) for member in "abcd"]
    shared = rng.normal(size=(rows, modules)).repeat(4, axis=1)
    genes = pd.DataFrame(shared + 0.2 * rng.normal(size=shared.shape), columns=names)
    return {"expression": genes, "response": 1.5 * genes.g1a - genes.g2a + rng.normal(size=rows)}


@pytest.fixture(scope="module")
def given():
    """What the pages take as made already."""
    patients, new, rng = patients_of(0), patients_of(1), np.random.default_rng(2)
    rows = len(patients)
    model = pms.Model.from_formula("disease ~ .", patients, unpenalized=["age", "sex"])
    fit = model.fit(**QUICK)
    selection = pms.select(fit, seed=1, progress=False)
    lasso = pms.Model.from_formula("disease ~ .", patients, prior=pms.Lasso()).fit(**QUICK)
    weights = rng.integers(500, 3000, rows)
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
        "people": people_of(1),
        **genes_of(0),
        "model": model,
        "fit": fit,
        "lasso": lasso,
        "selection": selection,
        "small": pms.project(fit, ["chest pain"]),
        "evaluation": pms.evaluate(fit, new),
        "X": np.column_stack([patients.chol, rng.normal(size=(rows, 7))]),
        "y": patients.disease.to_numpy(),
        "genes": list("abcdefgh"),
        "sites": list("ABCDE"),
        "site_of_row": pd.factorize(patients.clinic)[0],
        "eta": risks[0],
        "sigma": 0.4,
        "exposure": np.ones(rows),
        "idata": xr.Dataset({k: (("chain", "draw", "row"), v) for k, v in draws.items()}),
    }


@pytest.fixture
def names(given, page, tmp_path):
    if page.name == "README.md":
        given["patients"].to_csv(tmp_path / "patients.csv", index=False)
        yield {}
    elif page.name == "tables.md":
        labelled = given["patients"].replace({"disease": {0: "no", 1: "yes"}})
        ids = {"id": np.arange(len(labelled)) % 7}
        yield given | {"patients": labelled.assign(**ids), "small": pms.project(given["fit"], [])}
    elif page.name == "selection.md":
        from distributed import Client, LocalCluster

        with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
            yield given | {"Client": Client, "cluster": cluster}
    else:
        yield given


def run(page, names, capsys):
    """Run a page's blocks and check their output. Returns the names that they leave."""
    text, updating = page.read_text(), os.environ.get("UPDATE_DOCS") == "1"
    document = Sybil([PythonCodeBlockParser()]).parse(page)
    document.namespace.update(names)
    blocks = list(document.examples())
    assert len(blocks) == text.count("```python")
    outputs = []
    for block in blocks:
        block.evaluate()
        printed = re.sub(r" +\n", "\n", capsys.readouterr().out)
        shown = SHOWN.match(text, text.index("\n```", block.start) + len("\n```"))
        if shown["output"] is not None:
            assert updating or agrees(shown["output"], printed), (
                f"{page.name}, line {block.line}, now prints this. UPDATE_DOCS=1 rewrites it.\n"
                + printed
            )
            outputs.append((shown.span("output"), printed))
        if shown["picture"] and updating:
            plt.savefig(page.parent / shown["picture"], dpi=90, metadata={"Software": None})
        plt.close("all")
    assert len(outputs) == text.count("```output")
    if updating and outputs:
        for (start, end), printed in reversed(outputs):
            text = text[:start] + printed + text[end:]
        page.write_text(text)
    return document.namespace


@pytest.mark.sampling
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")  # the tables are small
def test_every_block_runs(page, names, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if page.name in CONTINUES:
        names = run(page.with_name(CONTINUES[page.name]), names, capsys)
    run(page, names, capsys)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("age  1.02  0.97\nbmi  4.1  2.3", True),
        ("age 1.03 0.98\nbmi 4.25 2.2", True),
        ("sex  1.02  0.97\nbmi  4.1  2.3", False),
        ("age  1.02  0.97\nbmi  1.4  0.8", False),
        ("age  1.02\nbmi  4.1", False),
    ],
)
def test_output_may_differ_by_monte_carlo_error_only(printed, expected):
    assert agrees("age  1.02  0.97\nbmi  4.1  2.3", printed) == expected


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"\.\. auto\w+:: (\w+)", (ROOT / "docs/api.md").read_text())
    assert set(pms.__all__) - set(listed) == set()
