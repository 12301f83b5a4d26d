import csv
import io
import pickle
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from rich.cells import cell_len
from statsmodels.iolib.summary import Summary

from pmshrink.results import make_summary
from pmshrink.results.report.figures import aligned, significant, to_precision

AWKWARD = [
    "<script>alert(1)</script>",
    "a&b_c 5% $x$ #1",
    r"\input{x}^~",
    '=1,"2"',
    "+a",
    "-1",
    "@a",
]
names = st.text(st.sampled_from("ab1 <>&_%$\\{}#^~[]*,;\"'=+-@|`é"), min_size=1).filter(str.strip)


def everywhere(name):
    """A summary with this name as its title, label, fact, corner, header, stub, cell and note."""
    table = pd.DataFrame({name: [name], "x": [-1.5]}, index=pd.Index([name], name=name))
    return make_summary(name, {name: name + "z"}, [table], [name])


def appearances(name):
    return [name, name, name + "z", name, name, "x", name, name, "-1.500", name]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data)


@given(names)
@example(AWKWARD[0])
def test_html_parses_back_to_the_same_text(name):
    page = Page(everywhere(name).as_html())
    assert page.texts == appearances(name)
    assert page.tags == {"table", "caption", "tr", "th", "td", "p"}
    assert everywhere(name).as_html() in everywhere(name)._repr_html_()


@given(names)
@example(AWKWARD[3])
@example("-1")
def test_csv_keeps_text_as_text_and_numbers_as_numbers(name):
    rows = csv.reader(io.StringIO(everywhere(name).as_csv()), quoting=csv.QUOTE_NONNUMERIC)
    guard = "'" if name.lstrip()[0] in "=+-@" else ""
    expected = [{"x": "x", "-1.500": -1.5}.get(text, guard + text) for text in appearances(name)]
    assert [cell for row in rows for cell in row] == expected


@given(names)
@example(AWKWARD[1])
@example(AWKWARD[2])
def test_a_name_adds_no_markup_to_latex(name):
    def markup(text):
        text = re.sub(r"\\text(backslash|ascii\w+|less|greater|bar)\{\}", "", text)
        text = re.sub(r"(\\\\)|\\[{}$&#%_]", r"\1", text)
        text = re.sub(r"\{[][*]\}|-\{\}", "", text)
        return re.findall(r"[][\\{}$&#%_^~<>|*]", text)

    assert markup(everywhere(name).as_latex()) == markup(everywhere("plain").as_latex())


def test_latex_spells_out_each_special_character():
    latex = everywhere(r"a_b 5% $$ \x{&}").as_latex()
    assert latex.count(r"a\_b 5\% \$\$ \textbackslash{}x\{\&\}") == 8


def test_control_characters_are_shown_and_break_no_line():
    odd, plain = everywhere("a\nb\x1b"), everywhere("ab")
    assert odd.as_text().count(r"a\nb\x1b") == 8
    for form in ("as_text", "as_html", "as_latex"):
        assert getattr(odd, form)().count("\n") == getattr(plain, form)().count("\n")
    assert ["a\nb\x1b"] in csv.reader(io.StringIO(odd.as_csv()))


def test_the_printed_layout():
    table = pd.DataFrame(
        {"term": [None, "age"], "kl": [0.25, 3e-9], "elpd": [-1234.56, np.nan], "n": [3, 10]}
    ).rename_axis("size")
    summary = make_summary("Path", {"Rows": "297", "Family": "binomial"}, [table], ["A note."])
    assert isinstance(summary, Summary)
    assert [line.split() for line in str(summary).splitlines()] == [
        ["Path"],
        ["=" * 78],
        ["Rows:", "297", "Family:", "binomial"],
        ["=" * 78],
        ["size", "term", "kl", "elpd", "n"],
        ["-" * 78],
        ["0", "0.2500", "-1234.6", "3"],
        ["1", "age", "3.0e-09", "10"],
        ["=" * 78],
        ["*", "A", "note."],
    ]
    assert pickle.loads(pickle.dumps(summary)).as_text() == summary.as_text()


def test_a_table_with_the_same_headers_shares_its_columns():
    first = pd.DataFrame({"mean": [1.5], "kappa": [0.5]}, index=["a long name"])
    second = pd.DataFrame({"mean": [-300.5]}, index=["tau"])
    upper, blank, lower = make_summary("", {}, [first, second]).as_text().splitlines()[-4:-1]
    assert (blank, lower.index(".")) == ("", upper.index("."))


def test_wide_characters_keep_columns_in_line():
    table = pd.DataFrame({"x": [1.0, 2.0]}, index=["身長", "size"])
    wide, narrow = make_summary("", {}, [table]).as_text().splitlines()[-3:-1]
    assert cell_len(wide) == cell_len(narrow)


def test_an_empty_table_prints_in_every_format():
    summary = make_summary("Empty", {}, [pd.DataFrame(columns=["kl"])])
    for text in (summary.as_text(), summary.as_html(), summary.as_latex(), summary.as_csv()):
        assert "kl" in text


@given(st.floats(-12, 12), st.floats(-6, 2), st.sampled_from([-1, 1]))
def test_rounding_is_small_beside_the_sd_at_any_size(size, spread, sign):
    mean, sd = sign * 10**size, 10 ** (size + spread)
    for figure in to_precision([mean, sd, mean - 2 * sd], sd):
        assert abs(float(figure.text) - figure.value) <= 0.006 * max(sd, abs(figure.value) * 1e-9)
        assert len(figure.text) <= 16


@pytest.mark.parametrize(
    ("value", "text"),
    [(1.2341e-8, "1.234e-08"), (123456789.0, "1.235e+08"), (-0.0, "0"), (0.05, "0.05000")],
)
def test_significant_digits(value, text):
    assert significant(value) == text


def test_a_column_hides_no_small_number():
    assert [figure.text for figure in aligned([12.0, 0.0004, np.inf])] == [
        "12.00",
        "4.0e-04",
        "inf",
    ]
