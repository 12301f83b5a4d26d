from numpy.testing import assert_allclose

import pmshrink as pms
from tests.fakes import grouped_fit


def test_a_slopes_plot_names_the_groups_and_the_variable():
    fit, _ = grouped_fit("binomial", "(1 + b | site)", draws=20)
    labels = {"b": "Dose", "site": "Centre", ("site", "s003"): "York"}
    ax = pms.plot_group_effects(fit, term="b | site", labels=labels)
    means = fit.group_effects["b | site"].mean().sort_values(ascending=False)
    assert_allclose(ax.lines[0].get_xdata(), means)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == means.rename({"s003": "York"}).index.tolist()
    assert ax.get_ylabel() == "Centre" and "log odds on Dose" in ax.get_xlabel()
