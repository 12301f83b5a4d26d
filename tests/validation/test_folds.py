import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import StratifiedGroupKFold

import pmshrink as pms
from pmshrink._base.options import draw_seed
from pmshrink.validation.folds import make_folds


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_is_spread_over_groups_without_touching_the_filters(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    groups, y = np.arange(60) // 3, np.isin(np.arange(60), [0, 10, 20])
    dataset = pms.Model(rng.normal(size=(60, 2)), y).dataset
    theirs = StratifiedGroupKFold(
        5, shuffle=True, random_state=draw_seed(np.random.default_rng(seed))
    )
    with pytest.warns(UserWarning, match="least populated class"):
        expected = [held for _, held in theirs.split(y, y, groups)]

    def refuse(*args, **options):
        assert options.get("action") != "ignore", "The filters are shared by all threads."
        return catch_warnings(*args, **options)

    catch_warnings = warnings.catch_warnings
    monkeypatch.setattr(warnings, "catch_warnings", refuse)
    folds = make_folds(dataset, 5, groups, True, np.random.default_rng(seed))
    for fold, held in zip(folds, expected, strict=True):
        assert_array_equal(fold.rows, held)
