import numpy as np
import pytest
import xarray as xr

import pmshrink as pms
from tests.fakes import fake_fit, simulated_fit, simulated_table
from tests.storage.comparing import assert_same_estimates


@pytest.mark.parametrize(
    ("family", "terms"),
    [("gaussian", []), ("binomial", []), ("poisson", ["b"]), ("negative_binomial", ["group", "a"])],
)
def test_a_submodel_comes_back_exactly_and_needs_only_its_columns(reloaded, family, terms):
    fit, table = simulated_fit(family)
    forced = ["c"] if terms else []
    submodel = pms.project(fit, terms, forced=forced, max_draws=20, n_jobs=1)
    loaded = reloaded(submodel)
    assert_same_estimates(loaded, submodel, table[[*terms, *forced, "y"]])
    assert (loaded.terms, list(loaded.forced), loaded.kl) == (terms, forced, submodel.kl)


def test_a_survival_submodel_s_file_holds_few_of_the_training_times(tmp_path):
    fit, table = simulated_fit("survival")
    pms.save(pms.project(fit, "a", n_jobs=1), path := tmp_path / "small.nc")
    contents = path.read_bytes()
    held = {
        t for t in table.y if repr(t).encode() in contents or np.float64(t).tobytes() in contents
    }
    cuts_at_rows = set(fit.family.cuts) & set(table.y)  # the others lie just before an event
    assert held == {*cuts_at_rows, fit.family.median_event_time, table.y.max()}
    with xr.open_datatree(path) as tree:
        assert tree.posterior["log_baseline_hazard"].shape == (1, 400, len(fit.family.cuts) + 1)


def confidential(rows):
    table = simulated_table("gaussian", rows)
    table = table.rename(columns={"c": "viral_load"}, index=lambda row: f"patient-{row}")
    table["ward"] = np.resize(["oncology", "psychiatry"], rows)
    table["surname"] = [f"Surname{i}" for i in range(rows)]
    table.iloc[::7, :3] = np.nan
    formula = "y ~ a + log(b) + group + viral_load + ward"
    fit = fake_fit(pms.Model.from_formula(formula, table, missing="impute"), draws=10)
    return table, fit, pms.project(fit, ["a", "log(b)", "group"], n_jobs=1)


def traces(table, path):
    """What a file holds of the training rows and the unused columns, as bytes or as text."""
    contents = path.read_bytes()
    numbers = table.select_dtypes("number").to_numpy().ravel()
    words = ["patient-", "Surname", "surname", "oncology", "psychiatry", "viral_load"]
    words += [repr(float(x))[:12] for x in [table.viral_load.mean(), *numbers] if x == x]
    found = [word for word in words if word.encode() in contents]
    return found + [x for x in numbers if x == x and x.tobytes() in contents]


def test_a_saved_submodel_holds_nothing_of_the_training_rows(tmp_path):
    table, fit, submodel = confidential(60)
    pms.save(submodel, tmp_path / "submodel.nc")
    assert traces(table, tmp_path / "submodel.nc") == []
    # The search does find them where they are.
    pms.save(fit, tmp_path / "fit.nc")
    found = traces(table, tmp_path / "fit.nc")
    assert {"patient-", "oncology", table.a.iloc[1], table.y.iloc[1]} <= set(found)


def test_its_size_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for rows in (60, 6000):
        pms.save(confidential(rows)[2], tmp_path / "submodel.nc")
        sizes.append((tmp_path / "submodel.nc").stat().st_size)
    assert abs(sizes[1] - sizes[0]) < 300


def test_a_loaded_submodel_is_evaluated_on_new_rows_only(reloaded, submodel):
    loaded, new = reloaded(submodel), simulated_table("gaussian", seed=1)
    ours, theirs = (str(pms.evaluate(x, new, seed=1).summary()) for x in (loaded, submodel))
    assert ours.startswith(theirs)
    assert "holds no training rows" in ours
    with pytest.raises(ValueError, match="training rows"):
        pms.evaluate(loaded)
