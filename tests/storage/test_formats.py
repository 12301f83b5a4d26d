"""Files of every format must give the values that they gave before saving."""

import json
from dataclasses import make_dataclass

import numpy as np
import pytest

import pmshrink as pms
from pmshrink.data import Dataset, Design, Outcome
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.parts import Part
from pmshrink.families import Observations
from pmshrink.inference.prior_columns import PriorColumns
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.selection.result import Validation
from pmshrink.selection.sizes import SizeRule
from pmshrink.storage.container import FORMAT
from tests.storage.make_fixtures import folder_of, values_of
from tests.storage.studies import QUIET, SINCE, STUDIES, UNTIL, study_values

pytestmark = [
    pytest.mark.parametrize("version", range(1, FORMAT + 1)),
    pytest.mark.filterwarnings("ignore::UserWarning"),  # about so few draws
]


def study_folder(version, study):
    if not SINCE[study] <= version <= UNTIL.get(study, FORMAT):
        pytest.skip(f"Format {version} has no such study.")
    return folder_of(version) / study


def loaded_from(folder):
    return {path.stem: pms.load(path) for path in folder.glob("*.nc")}


def assert_recorded(folder, found):
    for name, expected in json.loads((folder / "values.json").read_text()).items():
        if expected is not None and name not in ("trouble", "ranking", "suggestion"):
            expected = pytest.approx(expected, rel=1e-9, nan_ok=True)
        assert found[name] == expected, name


def test_every_format_gives_its_recorded_values(version):
    loaded = loaded_from(folder_of(version))
    assert_recorded(folder_of(version), values_of(**loaded))
    for result in loaded.values():
        assert "group" in str(result.summary())


@pytest.mark.parametrize("study", STUDIES)
def test_every_study_gives_its_recorded_values_even_when_saved_again(version, study, tmp_path):
    folder = study_folder(version, study)
    loaded = loaded_from(folder)
    assert_recorded(folder, study_values(**loaded))
    for name, result in loaded.items():
        assert "x" in str(result.summary())
        pms.save(result, tmp_path / f"{name}.nc")
    assert_recorded(folder, study_values(**loaded_from(tmp_path)))


class Unsavable:
    def __getitem__(self, rows):
        return self


def test_a_new_field_in_a_live_class_changes_no_file(version, monkeypatch, tmp_path):
    classes = [Observations, Dataset, Design, Outcome, Part, Expression, PriorColumns]
    for cls in (*classes, Settings, Posterior, Validation, SizeRule):
        added = [("added", object, Unsavable())]
        wider = make_dataclass("Wider", added, bases=(cls,), frozen=True)
        for name in ("__init__", "__dataclass_fields__"):
            monkeypatch.setattr(cls, name, getattr(wider, name))
    loaded = loaded_from(folder_of(version))
    assert isinstance(vars(loaded["fit"].model.dataset.obs)["added"], Unsavable)
    for name, result in loaded.items():
        pms.save(result, tmp_path / f"{name}.nc")
    assert_recorded(folder_of(version), values_of(**loaded_from(tmp_path)))


@pytest.mark.sampling
def test_every_formats_fit_refits(version):
    selection = pms.select(pms.load(folder_of(version) / "fit.nc"), max_size=1, folds=2, **QUIET)
    assert (selection.validation, selection.ranking) == ("kfold", ["a"])


@pytest.mark.sampling
@pytest.mark.parametrize("study", STUDIES)
def test_every_study_refits_to_the_same_posterior(version, study):
    """Read as sampling weights, these weights would make the SDs 1.7 to 2.4 times as large."""
    fit, selection = (
        pms.load(study_folder(version, study) / f"{n}.nc") for n in ("fit", "selection")
    )
    again = fit.model.fit(fit.method, draws=500, chains=2, **fit.options, **QUIET)
    # The saved fit has only 80 draws, so its SD is the noisy one.
    assert np.mean(fit.bse.loc["x"]) == pytest.approx(np.mean(again.bse.loc["x"]), rel=0.25)
    assert (np.abs(again.params - fit.params) < 0.6 * again.bse).all(axis=None)
    repeated = pms.select(fit, max_size=2, folds=2, clusters=2, **QUIET)
    assert repeated.ranking == selection.ranking
    assert repeated.table.elpd[0] == pytest.approx(selection.table.elpd[0], rel=0.05)
