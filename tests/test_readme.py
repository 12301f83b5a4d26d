"""The README's example runs on real data, and its calculator predicts as the submodel does."""

import re
from functools import partialmethod
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from tests.handover.test_python import compiled, predicted
from tests.handover.test_sheet import needs_office, recalculate

README = Path(__file__).parents[1] / "README.md"


@needs_office
@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::UserWarning")  # about so few draws, and outlying values
@pytest.mark.parametrize(("file", "tolerance"), [("heart.csv", 0.01), ("ovarian.csv.gz", 0.05)])
def test_the_example_hands_over_its_submodel(file, tolerance, shared, tmp_path, monkeypatch):
    patients = pd.read_csv(shared(f"data/{file}")).copy().rename(columns={"y": "disease"})
    example = re.search(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[1]
    if "age" not in patients:
        example = example.replace(', unpenalized=["age", "sex"]', "")
    short = partialmethod(pms.Model.fit, draws=100, chains=2, tune=100, thin=1, n_jobs=1)
    monkeypatch.setattr(pms.Model, "fit", short)
    monkeypatch.chdir(tmp_path)
    patients.to_csv("patients.csv", index=False)
    # The report has its own tests, and would cross-validate again.
    exec(re.sub(r"pms\.report.*", "", example), names := {})
    assert Path("calculator.xlsx").exists()

    small = names["small"]
    risks, exported = small.predict(patients), np.ravel(predicted(compiled(small), patients))
    assert small.size and np.abs(exported - risks).mean() < tolerance
    assert exported.mean() == pytest.approx(risks.mean(), abs=1e-6)
    rows = np.argsort(exported)[[0, len(exported) // 2, -1]]
    paths = [tmp_path / f"{at}.xlsx" for at in rows]
    for at, path in zip(rows, paths, strict=True):
        small.to_excel(path, row=patients.iloc[at])
    assert_allclose([risk for _, (risk,) in recalculate(paths, tmp_path)], exported[rows], 1e-8)
