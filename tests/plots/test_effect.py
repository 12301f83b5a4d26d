import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.markers import TICKUP
from numpy.testing import assert_allclose

import pmshrink as pms
from pmshrink.plots.effect import plot_effect
from tests.fakes import grouped_fit, simulated_table
from tests.plots.drawn import legend_texts, marked, row_names, segments
from tests.plots.results import named_fit, numbered, selection_of, small_fit
from tests.plots.test_names import written
from tests.results.test_variable_effects import curved


def test_curves_bands_and_rug_are_the_table_s_and_the_rows():
    fit, x = curved("survival"), simulated_table("survival").a
    ax, table = plot_effect(fit, "a", by="group"), fit.effect_curve("a", by="group").loc["top"]
    assert legend_texts(ax) == ["group = low", "group = mid", "group = top"]
    assert_allclose(ax.lines[2].get_xydata(), table.estimate.reset_index())
    band = ax.collections[2].get_paths()[0].vertices[:, 1]
    assert set(band) == {*table.lower, *table.upper}
    assert_allclose(marked(ax, TICKUP)[:, 0], np.sort(x[x.between(*table.index[[0, -1]])]))
    assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "Hazard ratio (95% interval)")
    assert plot_effect(fit, "a", time=0.5).get_ylabel().startswith("Risk by time 0.5")


def test_a_factor_is_drawn_as_points():
    ax, table = (
        plot_effect(curved(), "group", at={"a": 1}),
        curved().effect_curve("group", at={"a": 1}),
    )
    assert [label.get_text() for label in ax.get_xticklabels()] == table.index.tolist()
    assert_allclose(marked(ax, "o")[:, 1], table.estimate)
    assert_allclose(segments(ax)[:, :, 1], table[["lower", "upper"]])
    assert ax.get_title() == "At a = 1"


def test_the_title_says_at_which_level_an_interaction_is_held():
    (commonest,) = simulated_table("binomial").group.mode()
    assert plot_effect(curved(), "a").get_title() == f"At group = {commonest}"


def test_chosen_classes_have_their_own_curves():
    fit = curved("multinomial")
    ax = plot_effect(fit, "b", scale="ratio", against="lung", classes="skin")
    assert legend_texts(ax) == ["skin against lung"]
    table = fit.effect_curve("b", scale="ratio", against="lung")
    assert_allclose(ax.lines[0].get_ydata(), table.estimate["skin"])


def test_a_selection_has_a_panel_for_each_suggested_variable():
    selection = selection_of(small_fit())
    panels = plot_effect(selection).figure.axes
    assert [ax.get_xlabel() for ax in panels] == selection.submodel().terms
    without_rows = pickle.loads(pickle.dumps(selection.submodel()))
    (line,) = plot_effect(without_rows, "a").lines
    assert_allclose(line.get_xydata(), panels[0].lines[0].get_xydata())
    assert "No variables" in plot_effect(selection.submodel(0)).texts[0].get_text()


def test_a_spline_is_one_row_among_the_coefficients():
    fit = curved()
    ax, table = pms.plot_coefficients(fit, exponentiate=True, per="unit"), fit.effects("unit", True)
    assert sorted(row_names(ax)) == sorted(table.index)
    assert_allclose(marked(ax, "o")[:, 0], table.estimate[row_names(ax)])
    for name in ("b", "I(b ** 2)"):
        assert row_names(pms.plot_coefficients(fit, terms=name)) == [*fit.contrast("b").index]
    entering = row_names(pms.plot_coefficients(selection_of(fit, validate=None)))
    assert {*fit.contrast("a").index, *fit.contrast("b").index} < set(entering)
    assert "cr(a, df=3)[1]" in row_names(pms.plot_shrinkage(fit))


@pytest.mark.parametrize(
    "plot", ["effect", "coefficients", "shrinkage", "signals", "path", "stability", "group_effects"]
)
def test_labels_are_drawn_as_text(plot):
    result, labels = small_fit(), {"a": "$x^$ <b>", ("site", "s001"): "$x^$ <b>"}
    if plot in ("path", "stability"):
        result = selection_of(result)
    elif plot == "group_effects":
        result, _ = grouped_fit("gaussian")
    options = {"variable": "a"} if plot == "effect" else {}
    assert "$x^$ <b>" in written(getattr(pms, f"plot_{plot}")(result, labels=labels, **options))


def test_bad_options_leave_no_figure():
    for options, message in [
        ({"variable": "grup"}, "Did you mean 'group'"),
        ({"values": [1, 2]}, "values is for one variable"),
        ({"variable": "a", "by": {"c": np.linspace(0, 1, 8)}}, "7 can be told apart"),
        ({"variable": "a", "classes": 1}, "classes is for"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot_effect(small_fit(), **options)
    with pytest.raises(ValueError, match="up to 16 variables"):
        plot_effect(named_fit(numbered(17)))
    assert not pyplot.get_fignums()
