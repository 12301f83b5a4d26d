import pytest
from numpy.testing import assert_allclose

from pmshrink import plot_elbo
from tests.plots.drawn import legend_texts
from tests.plots.results import advi_fit, small_fit


def test_each_run_has_a_line_and_the_view_is_where_they_settle():
    fit = advi_fit(status=["converged", "max_iterations", "converged"])
    ax = plot_elbo(fit)
    for line, (_, run) in zip(ax.lines, fit.elbo.groupby("run"), strict=True):
        assert_allclose(line.get_xydata(), run[["iteration", "elbo"]])
    low, high = ax.get_ylim()
    assert -210 < low < -203.3 and -199.8 < high < -198
    assert legend_texts(ax) == ["Run 0 (best)", "Run 1 (not converged)", "Run 2"]
    assert len({line.get_linestyle() for line in ax.lines}) == 3
    assert plot_elbo(fit, zoom=False).get_ylim()[0] < -40_000


def test_a_failed_run_does_not_spoil_the_view():
    ax = plot_elbo(advi_fit((-200, -1e9, float("nan")), status=["converged", "nan", "nan"]))
    assert ax.get_ylim()[0] > -205
    assert legend_texts(ax)[1] == "Run 1 (went to NaN)"


def test_several_fits_have_a_style_each():
    ax = plot_elbo({"one": advi_fit(), "other": advi_fit((-230, -231))})
    assert legend_texts(ax) == ["one", "other"]
    assert [line.get_linestyle() for line in ax.lines] == ["-"] * 3 + ["--"] * 2
    assert ax.get_ylim()[0] < -231


def test_other_methods_have_no_elbo():
    with pytest.raises(ValueError, match="has no ELBO"):
        plot_elbo(small_fit())
