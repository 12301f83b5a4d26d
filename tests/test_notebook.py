import json
from html.parser import HTMLParser

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient

import pmshrink as pms
from tests.fakes import fake_fit, simulated_table

NAME = "<img src=x onerror=alert(1)> $a$ & b"
QUIET = {"seed": 0, "progress": False}


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_each_view_shows_its_terms_as_text():
    table = simulated_table("gaussian").rename(columns={"a": NAME, "y": f"y{NAME}"})
    model = pms.Model(table.iloc[:, :-1], table.iloc[:, -1])
    fit = fake_fit(model)
    selection = pms.select(fit, validate="loo", **QUIET)
    evaluation = pms.evaluate(fit, table.iloc[:, :-1].assign(c=1.0), y=table.iloc[:, -1])
    for result in model, fit, selection, selection.submodel(), evaluation:
        page = Page(result)
        assert page.tags <= {"style", "div", "table", "caption", "tr", "th", "td", "p"}
        assert (f"y{NAME}" if result is evaluation else NAME) in page.texts


def test_a_models_view_says_how_each_column_was_read():
    table = simulated_table("gaussian").assign(a=lambda t: t.a.mask(np.arange(120) < 7))
    formula = "y ~ a * group + cr(b, df=3)"
    model = pms.Model.from_formula(formula, table, missing="multiple", unpenalized="a")
    texts = "|".join(text for text in Page(model).texts if text.strip())
    assert "a|number|1|no|7|group|factor: 'low', 'mid', 'top'|2|yes|0" in texts
    assert "|curve|3|" in texts and "a:group|interaction|2|yes|7" in texts


def test_a_wide_models_view_is_short():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2000))).add_prefix("g")
    model = pms.Model(X, X.g0 + X.g1)
    assert "Showing the first 25 of 2,000 terms." in Page(model).texts


@pytest.mark.sampling
def test_a_notebook_shows_progress_and_no_warnings():
    code = """
import sys
sys.modules["ipywidgets"] = None
import numpy as np
import pmshrink as pms
import pmshrink._base.progress
pmshrink._base.progress._REDRAW_SECONDS = 0.001
X = np.random.default_rng(0).normal(size=(100, 4))
pms.select(pms.Model(X[:, 1:], X[:, 0] + X[:, 1]).fit(seed=0), seed=0)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    *bars, result = NotebookClient(notebook).execute().cells[0].outputs
    assert bars and all(bar.get("data") == {"text/html": ""} for bar in bars), json.dumps(bars)
    assert "suggested size 1 ['x0']" in result.data["text/plain"]
    assert "Suggested size" in result.data["text/html"]
