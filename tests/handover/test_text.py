"""The equation, worked through by a reader who has nothing else."""

import ast
import math
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.handover.cases import AWKWARD, NAMES, TIME, case_named, made_up, wide_table

FUNCTIONS = vars(math) | {"sign": np.sign, "round": round}
NOTE = re.compile(r"where$|Time has|The |A |Each |log is|round takes|a % b|a // b")


class Reader:
    """Looks each name up in the text when it meets it."""

    def __init__(self, text, row):
        self.row = {k: None if pd.isna(v) else v for k, v in row.items()}
        self.rules, self.fills, self.pieces = {}, {}, {}
        for line in text.splitlines():
            if line.startswith("    "):
                self.pieces[next(reversed(self.rules))].append(line.strip())
            elif not NOTE.match(line := line.strip()):
                self._learn(line)
        names = sorted({*self.rules, *self.fills, *self.row} - {"x"}, key=len, reverse=True)
        self.name = re.compile(rf"'[^']*'|(?<![\w.])({'|'.join(map(re.escape, names))})(?![\w'])")
        self.known = {}

    def _learn(self, line):
        for match in re.finditer(r" (=|is|runs)(?= |,|$)", line):
            name, rule = line[: match.start()], line[match.start() + 1 :]
            if name.count("(") == name.count(")"):
                break
        if fill := re.fullmatch(r"= (\S+|.* new group) if (.* is (missing|new))", rule):
            self.fills[name] = fill[1], fill[2]
        elif rule.startswith("is one of"):
            listed = re.sub(r" \(any other.*", "", rule.removeprefix("is one of "))
            self.pieces[f"levels {name}"] = ast.literal_eval(f"[{listed}]")
        else:
            self.rules[name], self.pieces[name] = rule, []

    def label(self, name):
        value = self.value(name)
        return value if isinstance(value, str | None) else f"{value:g}"

    def is_level(self, name, level):
        return self.label(name) == {"True": "1", "False": "0"}.get(level, level)

    def lacks(self, condition):
        name, _, kind = condition.rpartition(" is ")
        if kind == "missing":
            return self.row[name] is None
        if table := self.pieces.get(f"effect({name})"):
            return f"{self.label(name)!r}: " not in table[0]
        return not any(self.is_level(name, level) for level in self.pieces[f"levels {name}"])

    def computed(self, code, **local):
        code = self.name.sub(lambda m: f"value({m[1]!r})" if m[1] else m[0], code)
        code = re.sub(r"value\(('[^']*')\) is missing", r"row[\1] is None", code)
        code = re.sub(r"""value\(('[^']*'|"[^"]*")\) is ('[^']*')""", r"is_level(\1, \2)", code)
        own = {"value": self.value, "is_level": self.is_level, "row": self.row}
        return eval(re.sub(r"^1 if (.*), else 0$", r"\1", code), FUNCTIONS | own | local)

    def value(self, name):
        if name not in self.known:
            self.known[name] = self._value(name)
        return self.known[name]

    def _value(self, name):
        if name in self.fills and any(map(self.lacks, self.fills[name][1].split(" or "))):
            return self.computed(self.fills[name][0])
        rule = self.rules.get(name)
        if rule is None:
            return self.row[name] if name in self.row else self.as_written(name)
        if rule.startswith("= "):
            return self.computed(rule[2:])
        if rule.startswith("runs"):
            return np.interp(TIME, *np.transpose(ast.literal_eval(rule.partition("through ")[2])))
        if rule.startswith("is, by"):
            key = " ".join(repr(self.label(each)) for each in rule[7:-1].split(" and "))
            effects = dict(each.split(": ") for each in self.pieces[name][0].split(", "))
            return float(effects.get(key, 0))
        local = {"x": self.computed(rule[13:-1])} if rule.startswith("is, with x = ") else {}
        for piece in self.pieces[name]:
            span, powers, distance = re.fullmatch(r"for (.*): (.*?)(?:, u = (.*))?", piece).groups()
            if span.startswith("any") or self.computed(span, **local):
                return self.computed(powers, u=self.computed(distance or "0", **local))
        raise AssertionError(f"No piece of {name} holds this row.")

    def as_written(self, name):
        """Such as log(dose), which needs no definition."""
        function, _, rest = name.partition("(")
        return self.computed(f"f({rest}", f=(FUNCTIONS | {"abs": abs})[function])


def read_off(case, digits):
    text, found = case.submodel.equation(digits, **case.groups), []
    for row in case.rows.to_dict("records"):
        reader = Reader(text, row)
        names = [n for n in reader.rules if re.match("(mean|prob|risk)(?!.*(<=| group$))", n)]
        found.append([reader.value(name) for name in names])
    return found


@pytest.mark.parametrize("name", [name for name in NAMES if name != "awkward text"])
def test_the_text_alone_gives_the_prediction(name):
    case = case_named(name)
    assert_allclose(read_off(case, 17), case.expected, rtol=1e-9, atol=1e-10)
    assert_allclose(read_off(case, 4), case.expected, rtol=2e-3, atol=2e-3)


def test_awkward_names_stay_on_their_lines():
    small = case_named("awkward text").submodel
    text = small.equation()
    assert all(line.isprintable() for line in text.split("\n"))
    assert all(repr(level) in text for level in AWKWARD)
    assert "* `a b` " in text and "* a_b " in text


def test_labels_name_the_variables_and_the_levels_stay_as_they_are_typed():
    labels = {"c": "Creatinine", "group": "Risk group", ("group", "top"): "highest", "y": "Death"}
    text = case_named("binomial").submodel.equation(labels=labels)
    assert text.startswith("log odds(Death) = ") and "* Creatinine" in text
    assert "`Risk group`[T.highest] = 1 if `Risk group` is 'top', else 0" in text


def test_a_labelled_term_reads_as_one_name():
    small = made_up("y ~ log(b) + I(hour == 3)", wide_table())
    text = small.equation(labels={"b": "Dose (mg)", "I(hour == 3)": "Hour 3"})
    assert "* log(`Dose (mg)`) " in text and "* `Hour 3`" in text
    assert [line for line in text.split("\n")[1:] if " = " in line] == ["  `Hour 3` = hour == 3"]


def test_the_unit_of_time_is_named():
    small = case_named("survival").submodel
    labels = {small.outcome.name: "Years"}
    assert "Time has the unit of 'Years'." in small.equation(labels=labels)
    assert "Time has the unit of 'Years'." in repr(small.points(labels=labels))


def test_a_print_leaves_many_definitions_to_the_equation():
    few, many = (case_named(name).submodel for name in ("binomial", "splines 4, impute"))
    assert repr(few).split() == few.equation().split()
    assert "equation() also gives" in repr(many) and "for a <" not in repr(many)


def test_curves_with_a_piece_in_common_each_list_it():
    table = wide_table("multinomial")
    small = made_up("y ~ bs(a, knots=[0], degree=0)", table, family="multinomial")
    assert small.equation().count("for x < 0: 0\n") == 3
