import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from pmshrink import Fit, Model, plot_coefficients, plot_shrinkage
from pmshrink.inference.problem import Posterior
from pmshrink.results.draws import ParameterDraws
from tests.fakes import simulated_fit
from tests.plots.drawn import any_overlap, boxes, legend_texts, marked, row_names, segments
from tests.plots.results import selection_of, small_fit


@pytest.fixture(scope="module")
def wide_fit():
    """5,000 columns; the later, the larger and the less shrunk."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10, 5000))
    size = np.broadcast_to(0.97 ** np.arange(5000)[::-1], (1, 20, 5000))
    posterior = Posterior(
        parameters=ParameterDraws(
            size[0, ..., None] * np.linspace(0.5, 1.5, 20)[:, None, None],
            {"Intercept": np.zeros((20, 1)), "sigma": np.ones(20)},
        ),
        variances=size**2,
        scales={},
        stats={},
    )
    model = Model(X, X[:, 0])
    return Fit(model, posterior, method="nuts", settings=small_fit().settings, options={})


def test_a_fit_is_drawn_per_sd_with_the_largest_first():
    fit, table = simulated_fit()
    ax = plot_coefficients(fit, alpha=0.2)
    names = row_names(ax)
    assert names[:2] == ["a", "b"] and len(names) == 5 and ax.yaxis_inverted()
    draws = fit.draws[["a", "b"]] * table[["a", "b"]].std(ddof=0)
    assert_allclose(marked(ax, "o")[:2], np.column_stack([draws.mean(), [0, 1]]))
    assert_allclose(segments(ax)[:2, :, 0], draws.quantile([0.1, 0.9]).T)
    assert ax.get_xlabel() == "Coefficient (80% interval)\nper SD of a measurement, or per level"


@pytest.mark.parametrize(("family", "ratio"), [("binomial", "Odds"), ("poisson", "Rate")])
def test_ratios_of_named_terms(family, ratio):
    fit = small_fit(family)
    ax = plot_coefficients(fit, per="unit", exponentiate=True, terms=["group", "a"])
    assert row_names(ax) == ["group[T.mid]", "group[T.top]", "a"]
    assert_allclose(marked(ax, "o")[:, 0], np.exp(fit.params[row_names(ax)]))
    assert ax.get_xscale() == "log" and ax.get_xlabel().startswith(f"{ratio} ratio per unit")


def test_a_selection_shows_each_term_as_it_enters():
    selection = selection_of(small_fit())
    ax = plot_coefficients(selection, per="unit")
    assert row_names(ax) == ["a", "b", "group[T.mid]", "group[T.top]", "c"]
    sizes = zip([1, 2, 3, 3, 4], row_names(ax), strict=True)
    assert_allclose(marked(ax, "o")[:, 0], [selection.submodel(k).params[n] for k, n in sizes])


def test_overlays_share_rows_and_differ_in_marker():
    fit = small_fit()
    submodel = selection_of(fit).submodel(2)
    ax = plot_coefficients({"_full": fit, "small": submodel}, terms=["c", "b"], per="unit")
    assert legend_texts(ax) == ["_full", "small"]
    ((value, row),) = marked(ax, "s")
    assert value == pytest.approx(submodel.params["b"])
    assert 0.5 < marked(ax, "o")[1, 1] < row < 1.5


@pytest.mark.parametrize("height", [None, 2])
@pytest.mark.parametrize("plot", [plot_coefficients, plot_shrinkage])
def test_5000_terms_stay_legible(wide_fit, plot, height):
    ax = plot(wide_fit, height and pyplot.subplots(figsize=(6, height))[1])
    ax.figure.draw_without_rendering()
    assert row_names(ax)[:3] == ["x4999", "x4998", "x4997"]
    assert 8 < len(row_names(ax)) <= 26
    assert not any_overlap(boxes(ax.get_yticklabels()))
    assert ax.get_ylabel().endswith("of 5,000") or len(marked(ax, "|")) > 4900


def test_shrinkage_shows_penalized_coefficients_beside_their_kappa():
    fit = simulated_fit(unpenalized=["a"])[0]
    ax = plot_shrinkage(fit)
    names = row_names(ax)
    assert sorted(names) == sorted(fit.kappa.index) and "a" not in names
    assert_allclose(marked(ax, "D")[:, 0], fit.kappa[names])
    steps = [fit.column_sd[name] if name in "bc" else 1 for name in names]
    assert_allclose(marked(ax.figure.axes[-1], "o")[:, 0], fit.params[names] * steps)


def test_empty_results_say_so():
    assert "No terms" in plot_coefficients(selection_of(small_fit(), 0)).texts[0].get_text()
    fit = simulated_fit(unpenalized=["a", "b", "c", "group"])[0]
    assert "No coefficient" in plot_shrinkage(fit).texts[0].get_text()


def test_bad_options_leave_no_figure():
    for options, message in [
        ({"terms": "grup"}, "Did you mean 'group'"),
        ({"per": "sds"}, "per must be"),
        ({"exponentiate": True}, "gaussian"),
        ({"max_rows": 0}, "max_rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot_coefficients(small_fit(), **options)
    assert not pyplot.get_fignums()
