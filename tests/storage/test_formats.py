"""Files that earlier releases wrote must give the values that they gave before saving."""

import json

import pytest

import pmshrink as pms
from pmshrink.storage.container import FORMAT
from tests.storage.make_fixtures import QUIET, folder_of, values_of

pytestmark = pytest.mark.parametrize("version", range(1, FORMAT + 1))


def test_every_format_gives_its_recorded_values(version):
    folder = folder_of(version)
    loaded = {path.stem: pms.load(path) for path in folder.glob("*.nc")}
    found = values_of(**loaded)
    for name, expected in json.loads((folder / "values.json").read_text()).items():
        assert found[name] == pytest.approx(expected, rel=1e-9, nan_ok=True), name
    for result in loaded.values():
        assert "group" in str(result.summary())


@pytest.mark.sampling
def test_every_formats_fit_refits(version):
    selection = pms.select(pms.load(folder_of(version) / "fit.nc"), max_size=1, folds=2, **QUIET)
    assert (selection.validation, selection.ranking) == ("kfold", ["a"])
