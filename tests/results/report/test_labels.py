import re
import warnings

import numpy as np
import pytest

import pmshrink as pms
from pmshrink.results.report.labels import Labels
from tests.fakes import fake_fit, simulated_fit, simulated_table
from tests.plots.results import selection_of, small_fit

TABLE = simulated_table("gaussian").assign(edema=np.resize([0, 0.5, 1], 120))
FORMULA = "y ~ a + log(b) + C(edema, reference=1) + a:group + poly(c, 2)"
FIT = fake_fit(pms.Model.from_formula(FORMULA, TABLE), draws=20)
SMALL = pms.project(FIT, ["a"], n_jobs=1)
TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.mark.filterwarnings("ignore:labels has")
def test_variables_and_levels_name_every_coefficient():
    labels = {"a": "Age", "b": "Bili", "edema": "Oedema", ("edema", 0.5): "some", "log": "no"}
    assert FIT.conf_int(labels=labels | {("edema", 1.0): "much", "absent": "?"}).index.tolist() == [
        "Intercept",
        "Age",
        "log(Bili)",
        "Oedema: 0 vs much",
        "Oedema: some vs much",
        "poly(c, 2)[1]",
        "poly(c, 2)[2]",
        f"Age {TIMES} group: mid vs low",
        f"Age {TIMES} group: top vs low",
    ]


def test_a_term_s_or_coefficient_s_own_label_comes_first():
    names = Labels({"b": "B", "log(b)": "Log B", "a:group[T.mid]": "Mine"}, FIT.design)
    assert names.columns(["log(b)", "a:group[T.mid]"]) == ["Log B", "Mine"]
    assert names.terms(["log(b)", "sqrt(b)", "C(edema, reference=1)"]) == [
        "Log B",
        "sqrt(B)",
        "edema",
    ]


def test_labels_change_no_number_even_where_they_repeat():
    labels = dict.fromkeys(["a", "log(b)"], "same")
    assert (FIT.effects(labels=labels).to_numpy() == FIT.effects().to_numpy()).all()
    plain, labelled = (FIT.summary(labels=x).tables[1].cells for x in (None, labels))
    assert [row[1:] for row in plain] == [row[1:] for row in labelled]
    assert [row[0] for row in plain][1:] == FIT.params.index.tolist()


def test_classes_and_curves_take_labels():
    fit, labels = simulated_fit("multinomial")[0], {("y", "lung"): "Lung", ("group", "mid"): "M"}
    assert fit.contrast("group", labels=labels).index[0] == ("Lung", "group: M vs low")
    assert ("Lung", "M") in fit.effect_curve("group", labels=labels).index
    assert "y = Lung" in str(fit.summary(labels=labels))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("oedema", "Did you mean 'edema'"),
        ("log2(b)", r"Did you mean 'log\(b\)'"),
        (("grup", "low"), "Did you mean 'group'"),
        (("group", "Low"), "the levels of 'group' are 'low'"),
    ],
)
def test_a_key_that_can_name_nothing_warns(key, message):
    for result in [SMALL, FIT]:
        for call in (result.effects, result.conf_int, result.summary):
            with pytest.warns(UserWarning, match=message) as caught:
                call(labels={"a": "Age", key: "?"})
            assert [each.filename for each in caught] == [__file__]


def test_a_submodel_takes_its_fit_s_labels_in_silence():
    keys = ["y", "c", "log(b)", "poly(c, 2)[1]", "a:group", "Intercept", ("edema", 0.5), ("a", 1)]
    with warnings.catch_warnings(action="error"):
        SMALL.effects(labels=dict.fromkeys(keys, "?"))


def test_an_event_has_one_name_everywhere():
    table = simulated_table("binomial")
    table["y"] = np.resize(["no", "yes", "no"], 120)
    fit = fake_fit(pms.Model.from_formula("y ~ a", table, event="yes"), draws=20)
    small, labels = pms.project(fit, ["a"], n_jobs=1), {"y": "Ill", ("y", "yes"): "sure"}
    assert small.equation(labels=labels).startswith("log odds(Ill = sure)")
    assert "Ill = sure" in repr(small.points(labels=labels))
    assert "Ill = sure" in pms.plot_effect(small, labels=labels).get_ylabel()
    assert re.search("Event: +sure", str(fit.summary(labels=labels)))


def test_labels_stay_text():
    for result in (small_fit(), selection_of(small_fit())):
        summary = result.summary(labels={"a": "=<b>&_$", "y": "@out"})
        assert "=&lt;b&gt;&amp;_$" in summary.as_html()
        assert r"=\textless{}b\textgreater{}\&\_\$" in summary.as_latex()
        assert '"\'=<b>&_$"' in summary.as_csv() and '"\'@out"' in summary.as_csv()


@pytest.mark.parametrize("labels", [["Age"], {"a": 1}, {"group": {"low": "L"}}, {("a",): "A"}])
def test_other_things_are_refused(labels):
    with pytest.raises(TypeError, match="labels"):
        FIT.effects(labels=labels)


def test_a_selection_s_repr_gives_its_size_and_terms():
    selection = selection_of(small_fit())
    small = selection.submodel()
    assert f"suggested size {small.size} {small.terms}" in repr(selection)
    unvalidated = selection_of(small_fit(), 2, None)
    assert f"no suggested size, ranking {unvalidated.ranking}" in repr(unvalidated)
