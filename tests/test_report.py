"""The report, read back as a browser would read it."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pmshrink as pms
from pmshrink.reporting.study import fit_behind

pytestmark = [pytest.mark.sampling, pytest.mark.filterwarnings("ignore::UserWarning")]
QUIET = {"seed": 1, "progress": False, "n_jobs": 1}
HOSTILE = "<script>{{7*7}}</script>$x^$"


class Page(HTMLParser):
    """A page's tags, its text, and the text in each of its pictures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.pictures, self.pieces = set(), [], []
        self.feed(path.read_text("utf-8").partition("<body>")[2])
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            svg = base64.b64decode(dict(attrs)["src"].removeprefix("data:image/svg+xml;base64,"))
            self.pictures.append(" ".join(ElementTree.fromstring(svg).itertext()))

    def handle_data(self, data):
        self.pieces.append(data)


def patients_of(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    site = rng.choice(6, rows)
    latent, waits = 2 * table.a + rng.logistic(size=rows), rng.exponential(4 * np.exp(-table.a))
    table = table.assign(
        site=[f"SECRET-site-{at}" for at in site],
        sex=rng.choice(["f", "m"], rows),
        ill=(latent > 0).astype(int),
        level=2 * table.a**2 + 0.5 * site + rng.normal(size=rows),
        visits=rng.poisson(np.exp(0.5 + 0.7 * table.a)),
        grade=pd.cut(latent, [-99, -1, 1, 99], labels=["low", "mid", "high"]),
        years=waits.clip(0.01, 8),
        died=waits < 8,
        end=np.where(waits < 8, rng.choice(["death", "graft"], rows, p=[0.7, 0.3]), "alive"),
        start=rng.uniform(0, 2, rows),
    )
    table["stop"] = table.start + table.years
    return table.set_axis([f"SECRET-row-{seed}-{at}" for at in range(rows)])


def selected(formula, table=None, select=None, **options):
    model = pms.Model.from_formula(formula, patients_of() if table is None else table, **options)
    fit = model.fit(draws=100, chains=2, tune=100, thin=1, **QUIET)
    return fit, pms.select(fit, **QUIET, **select or {})


@pytest.fixture
def written(tmp_path):
    def write(selection, *data, **options):
        folds = {} if data else {"folds": 2}
        path = tmp_path / "study.html"
        evaluation = pms.report(selection, path, *data, **QUIET | folds | options)
        page = Page(path)
        assert "SECRET" not in " ".join([page.text, *page.pictures])
        assert "could not be drawn" not in page.text
        return page, evaluation

    return write


@pytest.fixture(scope="module")
def binary():
    table = patients_of()
    table.loc[table.index[:7], "c"] = np.nan
    return selected("ill ~ a + b + c + sex", table, unpenalized="sex", missing="impute")


def test_the_page_has_the_studys_numbers_in_order(binary, written):
    (_, selection), table, figures = binary, patients_of(), plt.get_fignums()
    page, evaluation = written(selection)
    headings = ["Data", "Methods", "Selection", "Effects", "Held-out performance", "Equation"]
    assert re.search(".*".join(rf"{at}\. {x} " for at, x in enumerate(headings, 1)), page.text)
    assert f"Events {table.ill.sum()} of 120" in page.text and "c 7 5.8%" in page.text
    assert f"sex: m {(table.sex == 'm').sum()} (" in page.text
    for setting in ["Gibbs sampling (200 draws in 2 chains", "2-fold", "a model of sex alone"]:
        assert setting in page.text
    small = selection.submodel()
    effects, scores = page.text.split("4. Effects")[1].split("5. Held-out")
    ratios = [float(x) for x in effects.partition(" a ")[2].split()[:3]]
    assert ratios == pytest.approx(small.effects(exponentiate=True).loc["a"].iloc[:3], rel=0.02)
    auc = float(scores.partition(" auc ")[2].split()[0])
    assert auc == pytest.approx(evaluation.table.loc["auc", "estimate"], abs=0.005)
    assert small.equation(labels={}).splitlines()[0] in page.text
    assert "Net benefit" in page.pictures[-1] and "Perfect calibration" in page.pictures[-2]
    assert plt.get_fignums() == figures


def test_the_fit_that_is_drawn_again_is_the_same(binary):
    fit, selection = binary
    again = fit_behind(selection.submodel(0).origin.reference, progress=False)
    assert str(again.summary()) == str(fit.summary())


def test_users_text_stays_text_and_rows_stay_unnamed(written):
    table = patients_of().rename(columns={"a": HOSTILE})
    table.loc[table.index[3], "b"] = 99999
    table["sex"] = table.sex.map({"f": "<i>f", "m": "<i>m"})
    fit, selection = selected(f"visits ~ `{HOSTILE}` + b + sex", table, family="gaussian")
    assert "SECRET-row-0-3" in str(fit.summary()) and "SECRET" in " ".join(selection.notes)
    page, _ = written(selection, size=3, title="<b>Ours", labels={"visits": "<u>Visits"})
    assert not page.tags & {"script", "i", "b", "u"}
    assert all(text in page.text for text in (HOSTILE, "<i>m", "<b>Ours", "<u>Visits"))
    assert "not named here" in page.text and "99999" not in page.text
    assert re.search("Warnings .*One value holds nearly all", page.text)
    assert "was chosen by the analyst" in page.text


@pytest.mark.parametrize(
    ("formula", "options", "asked", "expected"),
    [
        ("visits ~ a + b", {"family": "poisson"}, {}, ["Rate ratios", "no decision curve"]),
        ("log(years) ~ a + b", {}, {}, ["Ratios of geometric means"]),
        ("years ~ a + b", {"family": "gamma"}, {}, ["Mean ratios"]),
        ("grade ~ a + b", {}, {}, ["Decision curve for mid or above", "curve for high"]),
        ("grade ~ a + b", {"family": "multinomial"}, {"event": "mid"}, ["against low", "high: a"]),
        (
            "Surv(years, end) ~ a + b + strata(sex)",
            {"event": "death", "censored": "alive"},
            {},
            ["Hazard ratios for the cause graft", "Risks by", "stratum of sex", "Decision curve"],
        ),
        ("Surv(start, stop, died) ~ a + b", {}, {"within": 2}, ["Risks within 2", "its entry"]),
        (
            "level ~ s(a) + b + c + (1 | site)",
            {"blocks": {"lab": ["b", "c"]}, "select": {"costs": {"a": 7}, "groups": "site"}},
            {},
            ["curve for a", "cost 7 to", "each block", "whole groups", "Groups of site 6"],
        ),
    ],
)
def test_each_kind_of_study(written, formula, options, asked, expected):
    fit, selection = selected(formula, **options)
    page, _ = written(selection, fit=fit, **asked)
    assert [text for text in expected if text not in page.text] == []


def test_new_rows_and_a_model_without_terms(written):
    fit, selection = selected("ill ~ b + c", select={"validate": None})
    page, evaluation = written(selection, patients_of(1, 90), fit=fit, size=0)
    assert evaluation.method == "new" and "scored on 90 separate rows" in page.text
    assert "keeps none of 2" in page.text and "was not validated" in page.text


def test_draws_from_outside_have_no_full_model(written):
    table, rng = patients_of(), np.random.default_rng(0)
    eta = np.outer(rng.normal(2, 0.2, 200), table.a)
    reference = pms.Reference(table[["a", "b"]], table.ill, eta, family="binomial")
    page, _ = written(pms.select(reference, **QUIET), folds=None)
    assert "from outside pmshrink" in page.text and "8. The full model" not in page.text


def test_refusals_come_before_any_refit(binary, tmp_path, monkeypatch):
    (fit, selection), path, quick = binary, tmp_path / "study.html", {"validate": None}
    other, late = selected("Surv(start, stop, died) ~ a", select=quick)
    named = selected("level ~ a:site + (1 | site)", select=quick)[1]
    pms.save(selection, tmp_path / "selection.nc")
    monkeypatch.delattr("pmshrink.reporting.writing.evaluate")
    path.write_text("kept")
    for message, arguments, options in [
        ("Pass it to select", (fit, path), {}),
        (r"must end in \.html", (selection, tmp_path / "study.pdf"), {}),
        ("No such file", (selection, tmp_path / "absent" / "study.html"), {}),
        ("Select again", (pms.load(tmp_path / "selection.nc"), path), {}),
        ("not the fit", (selection, path), {"fit": other}),
        ("size is 9", (selection, path), {"size": 9}),
        ("event is for grades", (selection, path), {"event": "yes"}),
        ("Pass within=", (late, path), {}),
        ("no group's label", (named, path), {}),
    ]:
        with pytest.raises((ValueError, TypeError, OSError), match=message):
            pms.report(*arguments, **options)
    assert path.read_text() == "kept"
