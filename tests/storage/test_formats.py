"""Files that earlier releases wrote must give the values that they gave before saving."""

import json

import numpy as np
import pytest

import pmshrink as pms
from pmshrink.storage.container import FORMAT
from tests.storage.make_fixtures import folder_of, values_of
from tests.storage.studies import QUIET, STUDIES, study_values

pytestmark = [
    pytest.mark.parametrize("version", range(1, FORMAT)),
    pytest.mark.filterwarnings("ignore::UserWarning"),  # about so few draws
]


def loaded_from(folder):
    return {path.stem: pms.load(path) for path in folder.glob("*.nc")}


def assert_recorded(folder, found):
    for name, expected in json.loads((folder / "values.json").read_text()).items():
        if expected is not None and name not in ("trouble", "ranking"):
            expected = pytest.approx(expected, rel=1e-9, nan_ok=True)
        assert found[name] == expected, name


def test_every_format_gives_its_recorded_values(version):
    loaded = loaded_from(folder_of(version))
    assert_recorded(folder_of(version), values_of(**loaded))
    for result in loaded.values():
        assert "group" in str(result.summary())


@pytest.mark.parametrize("study", STUDIES)
def test_every_study_gives_its_recorded_values_even_when_saved_again(version, study, tmp_path):
    folder = folder_of(version) / study
    loaded = loaded_from(folder)
    assert_recorded(folder, study_values(**loaded))
    for name, result in loaded.items():
        assert "x" in str(result.summary())
        pms.save(result, tmp_path / f"{name}.nc")
    assert_recorded(folder, study_values(**loaded_from(tmp_path)))


@pytest.mark.sampling
def test_every_formats_fit_refits(version):
    selection = pms.select(pms.load(folder_of(version) / "fit.nc"), max_size=1, folds=2, **QUIET)
    assert (selection.validation, selection.ranking) == ("kfold", ["a"])


@pytest.mark.sampling
@pytest.mark.parametrize("study", STUDIES)
def test_every_study_refits_to_the_same_posterior(version, study):
    """Read as sampling weights, these weights would make the SDs 1.7 to 2.4 times as large."""
    fit, selection = (
        pms.load(folder_of(version) / study / f"{n}.nc") for n in ("fit", "selection")
    )
    again = fit.model.fit(fit.method, draws=500, chains=2, **fit.options, **QUIET)
    assert again.bse["x"] == pytest.approx(fit.bse["x"], rel=0.25)
    assert (np.abs(again.params - fit.params) < 0.6 * again.bse).all()
    repeated = pms.select(fit, max_size=2, folds=2, clusters=2, **QUIET)
    assert repeated.ranking == selection.ranking
    assert repeated.table.elpd[0] == pytest.approx(selection.table.elpd[0], rel=0.05)
