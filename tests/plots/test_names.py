import io
from functools import partial
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import pmshrink as pms
from pmshrink.plots.names import short_names
from tests.fakes import fake_fit, grouped_fit, simulated_table
from tests.plots.results import HOSTILE, LONG, advi_fit, named_fit, selection_of, small_fit

PLOTS = [name for name in pms.__all__ if name.startswith("plot_")]
SHOWN = [name.replace("\n", "\\n") for name in HOSTILE]


def written(ax):
    """The strings in the figure's SVG. Mathematics would be split up, or fail to parse."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    texts = ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")
    return " ".join(text.text or "" for text in texts)


@pytest.mark.parametrize("plot", PLOTS)
def test_names_stay_text(plot):
    fit, ax = named_fit(tuple(HOSTILE)), pyplot.subplots()[1]
    result, expected, draw = selection_of(fit), SHOWN, getattr(pms, plot)
    if plot == "plot_signals":
        result, draw = fit, partial(draw, level=0.5)
    elif plot in ("plot_coefficients", "plot_shrinkage"):
        result = fit
    elif plot == "plot_elbo":
        result = dict.fromkeys(HOSTILE, advi_fit())
    elif plot == "plot_calibration":
        new = pd.DataFrame(np.eye(7), columns=HOSTILE)
        result, expected = pms.evaluate(fit, new, np.arange(7.0)), ["$y_$"]
    elif plot == "plot_effect":
        result, expected = fit, [HOSTILE[0], HOSTILE[2], "$y_$"]
        draw = partial(draw, variable=HOSTILE[0], by=HOSTILE[2])
    elif plot == "plot_residuals":
        new = pd.DataFrame(np.eye(7), columns=HOSTILE).assign(**{"$z_$": HOSTILE})
        result, expected = pms.evaluate(fit, new, np.arange(7.0)), [*SHOWN, "$z_$"]
        draw = partial(draw, against="$z_$")
    elif plot in ("plot_roc", "plot_decision_curve"):
        table = simulated_table("gaussian").assign(**{"$y_$": np.resize(HOSTILE, 120)})
        fit = fake_fit(pms.Model(table[["a"]], table["$y_$"], family="multinomial"), draws=20)
        result, expected = pms.evaluate(fit, table, table["$y_$"]), [*SHOWN, "$y_$"]
        if plot == "plot_decision_curve":
            draw, expected = partial(draw, event=HOSTILE[0]), [HOSTILE[0], "$y_$"]
    elif plot == "plot_survival":
        table = simulated_table("survival").rename(columns={"y": "$y_$"})
        result = fake_fit(pms.Model(table[["a"]], table["$y_$"], status=table.died))
        rows, expected = table[:7].set_axis(HOSTILE), [*SHOWN, "$y_$"]
        draw = partial(draw, data=rows)
    elif plot == "plot_group_effects":
        table = simulated_table("gaussian").assign(**{"$y_$": np.resize(HOSTILE, 120)})
        result = fake_fit(pms.Model(table[["a", "$y_$"]], table.y, group_effects="$y_$"))
        expected = [*SHOWN, "$y_$"]
    assert draw(result, ax=ax) is ax
    text = written(ax)
    assert [name for name in expected if name not in text] == []


@pytest.mark.parametrize("plot", PLOTS)
def test_wrong_arguments_are_type_errors(plot):
    draw = partial(getattr(pms, plot), **{"variable": "a"} if plot == "plot_effect" else {})
    with pytest.raises(TypeError, match=rf"{plot} takes a .*not Model. Call its fit\(\)"):
        draw(small_fit().model)
    result = {"plot_elbo": advi_fit()}.get(plot, small_fit())
    if plot in ("plot_path", "plot_performance", "plot_stability"):
        result = selection_of(result)
    elif plot == "plot_group_effects":
        result, _ = grouped_fit("gaussian")
    with pytest.raises(TypeError, match="ax must be one Matplotlib Axes"):
        draw(result, ax=np.empty(2, object))


def test_long_names_keep_what_tells_them_apart():
    short = short_names(["age", *LONG])
    assert short[0] == "age"
    assert all(len(name) <= 32 for name in short)
    assert all(f" {letter} " in name for letter, name in zip("ABCDEFG", short[1:], strict=True))


@given(st.sets(st.text("ab", max_size=30).map(lambda middle: f"prefix {middle} suffix")))
def test_distinct_names_stay_distinct(names):
    assert len(set(short_names(names, 15))) == len(names)
