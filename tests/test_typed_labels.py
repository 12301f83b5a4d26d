"""What a model knows of its labels must reach its predictions, also from a file."""

import pickle

import numpy as np
import pandas as pd
import pytest

import pmshrink as pms
from tests.fakes import fake_fit, simulated_table


@pytest.mark.parametrize("route", ["live", "pickled", "saved"])
def test_conditions_keep_their_codes_and_spellings(route, tmp_path):
    rows = np.arange(120)
    table = simulated_table("binomial").assign(sex=rows % 2, arm=np.resize(["A", "B", "C"], 120))
    model = pms.Model.from_formula("I(y == 1) ~ a + I(sex == 1) + I(arm == 'B')", table)
    fit = fake_fit(model)
    for result in fit, pms.project(fit, [term.name for term in fit.design.terms], n_jobs=1):
        if route == "pickled":
            result = pickle.loads(pickle.dumps(result))
        elif route == "saved":
            pms.save(result, tmp_path / "result.nc")
            result = pms.load(tmp_path / "result.nc")
        spaced = table.assign(arm=table.arm + " ")
        pd.testing.assert_series_equal(result.predict(spaced), result.predict(table))
        assert len(result.effects())
        with pytest.raises(ValueError, match="'sex' has the value 2"):
            result.predict(table.assign(sex=table.sex + 1))
        with pytest.raises(ValueError, match="'b', which the model spells 'B'"):
            result.predict(table.replace({"arm": {"B": "b"}}))
        with pytest.raises(ValueError, match="'y' has the value 2"):
            pms.evaluate(result, table.assign(y=table.y + 1))
