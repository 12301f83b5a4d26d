import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pmshrink import evaluate, plot_calibration, project
from tests.evaluation.models import fixed
from tests.fakes import simulated_table
from tests.plots.drawn import legend_texts, marked, segments
from tests.plots.results import small_fit


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "negative_binomial"])
def test_points_are_bin_means(family):
    fit, new = small_fit(family), simulated_table(family, 100, seed=1)
    ax = plot_calibration(fit, data=new, bins=4)
    new["predicted"] = fit.predict(new)
    means = new.groupby(pd.qcut(new.predicted, 4))[["predicted", "y"]].mean()
    assert_allclose(marked(ax, "o"), means)
    assert ax.get_xlim() == ax.get_ylim()


def test_an_evaluation_is_drawn_with_its_baseline():
    fit = small_fit("binomial")
    found = evaluate(fit, simulated_table("binomial", seed=1), baseline=project(fit, []))
    ax = plot_calibration(found)
    assert_allclose(segments(ax)[:, :, 1], found.calibration()[["lower", "upper"]])
    assert_allclose(marked(ax, "s")[:, 1], [found.pointwise.y.mean()])
    assert f"slope {found.table.estimate['calibration_slope']:.2f}" in legend_texts(ax)[0]
    with pytest.raises(TypeError, match="no 'folds' with an Evaluation"):
        plot_calibration(found, folds=3)


@pytest.mark.parametrize(("level", "scale"), [(4, "log"), (-3, "symlog")])
def test_counts_of_wide_range_get_log_axes_that_hold_every_bin(level, scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(level + 2 * x))})
    ax = plot_calibration(fixed("y ~ x", table, [level, 2], family="poisson"), data=table)
    assert ax.get_xscale() == ax.get_yscale() == scale
    low, high = ax.get_xlim()
    assert ((low < marked(ax, "o")) & (marked(ax, "o") < high)).all()
