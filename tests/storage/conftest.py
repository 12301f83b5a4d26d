import pytest

import pmshrink as pms
from tests.fakes import simulated_fit


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(result, **options):
        pms.save(result, tmp_path / "result.nc", **options)
        return pms.load(tmp_path / "result.nc")

    return through_a_file


@pytest.fixture(scope="session")
def fit():
    return simulated_fit()[0]


@pytest.fixture(scope="session")
def submodel(fit):
    return pms.project(fit, ["a", "group"], max_draws=20, n_jobs=1)
