import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import pmshrink as pms
from pmshrink.inference.specification import Specification


@pytest.mark.sampling
@pytest.mark.filterwarnings("ignore::pmshrink.SamplingWarning")
@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_eight_cores_give_the_result_of_one(method, monkeypatch):
    rng, quiet = np.random.default_rng(0), {"seed": 1, "progress": False}
    X = rng.normal(size=(60, 4))
    fit = pms.Model(X, X[:, 0] + rng.normal(size=60)).fit(method, draws=200, tune=200, **quiet)

    def tables(**options):
        selection = pms.select(fit, folds=3, **quiet, **options)
        return selection.table, pms.evaluate(
            selection.submodel(1), folds=3, **quiet, **options
        ).table

    here = tables(n_jobs=1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    if method == "nuts":  # Gibbs refits of a selection run on threads, and these in other processes
        monkeypatch.delattr(Specification, "sample")
    for ours, theirs in zip(tables(), here, strict=True):
        assert_frame_equal(ours, theirs, check_exact=True)
