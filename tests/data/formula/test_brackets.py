import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.data.examples import build, clean

TABLE = clean().assign(a=np.arange(60) % 2, b=np.arange(60) // 2 % 2)


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("x > 2 & a == 1", "write (x > 2) & (a == 1)."),
        ("x < 2 | x > 4", "write (x < 2) | (x > 4)."),
        ("(x > 2) & a == 1", "write (x > 2) & (a == 1)."),
        ("x > 2 & (a == 1)", "write (x > 2) & (a == 1)."),
        ("a & x > 2", "write a & (x > 2)."),
        ("~x > 2", "write ~(x > 2)."),
        ("~x / 2 + 1 > 2", "write ~(x / 2 + 1 > 2)."),
        ("1 < x < 3 & ~z > 0", "write (1 < x < 3) & ~(z > 0)."),
        ("(a | b) & x > 2", "write (a | b) & (x > 2)."),
        ("g == 'a' | g == 'b'", "write (g == 'a') | (g == 'b')."),
        ("where(x > 2 & z > 0, x, 0)", "write (x > 2) & (z > 0)."),
        ("x > 2 and not a == 1", ": (x > 2) & ~(a == 1)."),
        ("x > 2 == z > 0", "each comparison in brackets"),
        ("1 < x > 3", "each comparison in brackets"),
        ("(a == 1) | 2", "isin(x, [1, 2])"),
        ("a == (1 | 2)", "isin(x, [1, 2])"),
    ],
)
@pytest.mark.parametrize("place", ["term", "braces", "outcome", "offset", "weights", "trials"])
def test_a_condition_without_its_brackets_is_refused_anywhere(written, advice, place):
    call = f"I({written})"
    formulas = {"term": f"y ~ {call}", "braces": f"y ~ {{{written}}}", "outcome": f"{call} ~ y"}
    options = {} if place in formulas else {place: call}
    with pytest.raises(ValueError, match=re.escape(advice)):
        build(formulas.get(place, "y ~ z"), TABLE, **options)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("(a | b) == 0", TABLE.a + TABLE.b == 0),
        ("1 == (a & b)", TABLE.a + TABLE.b == 2),
        ("(~a) == b", TABLE.a != TABLE.b),
        ("(~a) + ~b > 1", TABLE.a + TABLE.b == 0),
        ("a == ~b", TABLE.a != TABLE.b),
        ("~a & b", TABLE.a < TABLE.b),
        ("4 >= x > 2", TABLE.x.between(2, 4)),
        ("(x > 2) != (z > 0)", (TABLE.x > 2) ^ (TABLE.z > 0)),
    ],
)
def test_conditions_that_are_clear_still_work(written, expected):
    for term in (f"I({written})", f"{{ {written} }}", f"z:I(\n{written})"):
        assert_array_equal(build(f"y ~ {term}", TABLE).X[:, 0] != 0, expected)


ATOMS = st.tuples(
    st.sampled_from([" & ", " | "]),
    st.sampled_from(["", "~"]),
    st.sampled_from(["x > 3", "z + 1 <= 1", "a == 1", "(b != 0)", "2 < x < 4", "(a == 1 )"]),
)


@given(st.lists(ATOMS, min_size=2, max_size=4))
def test_the_advice_gives_what_and_or_and_not_would(atoms):
    written = "".join(map("".join, atoms))[3:]
    words = written.replace("&", "and").replace("|", "or").replace("~", "not ")
    expected = [eval(words, row) for row in TABLE.to_dict("records")]
    try:
        dataset = build(f"y ~ I({written})", TABLE)
    except ValueError as error:
        dataset = build(f"y ~ I({str(error).partition('so write ')[2].partition('.')[0]})", TABLE)
    assert_array_equal(dataset.X[:, 0], expected)
