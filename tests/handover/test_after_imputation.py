import numpy as np
import pytest
from numpy.testing import assert_allclose

import pmshrink as pms
from tests.fakes import simulated_table
from tests.handover.test_python import compiled, predicted

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")]


@pytest.fixture(scope="module")
def study():
    table = simulated_table("gaussian")
    table.loc[table.index[::4], "a"] = table.loc[table.index[1::9], "group"] = np.nan
    formula = "y ~ a + scale(b) + group"
    model = pms.Model.from_formula(formula, table, missing="multiple", imputations=2)
    fit = model.fit(draws=40, chains=2, tune=30, thin=1, seed=0, progress=False, n_jobs=1)
    return pms.project(fit, ["a", "scale(b)", "group"], n_jobs=1), table


def test_the_equation_needs_every_input(study):
    small, table = study
    predict, whole = compiled(small), table.dropna()[:9]
    assert_allclose(np.ravel(predicted(predict, whole)), small.predict(whole), atol=1e-10)
    for name in ("a", "b", "group"):
        with pytest.raises(ValueError, match=f"'{name}' is missing"):
            predict(whole.iloc[0].to_dict() | {name: None})
    assert "needs every input" in small.equation() and "missing" not in small.equation()


def test_points_are_measured_on_imputed_rows_and_have_no_band_for_gaps(study):
    small, table = study
    score = small.points()
    assert "120 training rows, each under one" in score.measured_on
    assert "(missing)" not in score.table.band.tolist()
    # Rows that were out of step with their outcomes would explain nothing.
    whole = score.accuracy_on(table.dropna())
    assert score.accuracy.equation["r2"] == pytest.approx(whole.equation["r2"], abs=0.1)
    assert whole.equation["r2"] > 0.3
    with pytest.raises(ValueError, match="'a' is missing"):
        score.total(table)
