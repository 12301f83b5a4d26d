"""From a formula to its outcome and terms.

formulaic parses the text. The terms are expanded here, in time linear in their number.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from pmshrink._base.interrupts import whole_imports
from pmshrink._base.memory import require_memory
from pmshrink.data.follow_up_columns import strata_roles
from pmshrink.data.formula.expressions import Expression
from pmshrink.data.formula.group_terms import HOW_TO_WRITE, GroupTerms, without_group_terms
from pmshrink.data.formula.r_idioms import syntax_advice
from pmshrink.data.formula.surv import outcome_parts, strata_parts
from pmshrink.data.formula.syntax import Factor, Names, quoted, spelt

#: A term's factors. A plain column is just its name, so a wide table needs no object per column.
type Written = tuple[str | Factor, ...]
type _Terms = dict[frozenset[str | Factor], Written]

_INTERCEPT: frozenset[str | Factor] = frozenset()
_CELLS_PER_TERM = 200  # the Python objects that describe one term, in doubles
# Python can't parse `s(.)`, so a name stands in for that dot.
_SMOOTHED_DOT, _DOT = re.compile(r"(?<![\w.])s\(\s*\.(?=\s*[,)])"), "_pmshrink_dot_"


@dataclass(frozen=True)
class Formula:
    #: By role: "y", and those of `Surv(...)` and `strata(...)`.
    outcome: dict[str, Expression]
    terms: list[Written]
    #: The columns that only `.` brought in.
    implied: frozenset[str]
    groups: GroupTerms
    #: The terms that were written only as group slopes.
    added: tuple[Written, ...] = ()
    #: The curves that only `s(.)` brought in, which need a column of many different numbers.
    optional: frozenset[Factor] = frozenset()

    def with_groups(self, groups: GroupTerms) -> Self:
        """Add group terms. Each of their slopes is one of the `terms`, which gives its mean."""
        if not any(each.slopes for each in groups):
            return replace(self, groups=self.groups + groups)
        known = {frozenset(term): term for term in self.terms}
        groups = [
            each._replace(slopes=tuple(known.setdefault(frozenset(s), s) for s in each.slopes))
            for each in groups
        ]
        terms = list(known.values())
        named = {v for each in groups for s in each.slopes for f in s for v in variables_of(f)}
        return replace(
            self,
            terms=sorted(terms, key=len),
            implied=self.implied - named,
            groups=self.groups + groups,
            added=(*self.added, *terms[len(self.terms) :]),
        )

    @cached_property
    def variables(self) -> list[str]:
        """The columns that the terms use."""
        return list(dict.fromkeys(v for term in self.terms for f in term for v in variables_of(f)))

    @property
    def grouping(self) -> list[str]:
        """The columns that give the group terms their levels."""
        return list(dict.fromkeys(name for term in self.groups for name in term.variables))


def parse_formula(
    formula: str, names: Names, reserved: Collection[str], with_outcome: bool = True
) -> Formula:
    """Read a formula. Its `.` leaves out the `reserved` columns, the outcome's and the groups'."""
    if not isinstance(formula, str):
        raise TypeError(f'formula must be text such as "y ~ a + b", not {type(formula).__name__}.')
    try:
        return _parse(formula, names, reserved, with_outcome)
    except ValueError as error:
        if (name := names.unquoted(formula)) is None:
            raise
        raise ValueError(f"{error} Column {name!r} needs backticks: {quoted(name)}.") from None


def group_effects_of(text: str, names: Names) -> list[Written]:
    """Expand what stands before a group term's bar. The intercept is the term without factors."""
    if text.strip() == "1":
        return [()]
    tree = _tree(f"1 + {text}", f"The group term with {names.show(text).strip()!r}", names)
    terms = _Expansion(names, None).terms(tree).values()
    _refuse_curves(terms, "a group term", "Give the groups a slope of the column itself.")
    return sorted(terms, key=len)


def curve_in(term: Written) -> Factor | None:
    """Give a term's factor if it is a curve, which always stands alone."""
    return next((f for f in term if isinstance(f, Factor) and f.line is not None), None)


def _refuse_curves(terms: Collection[Written], where: str, advice: str) -> None:
    if curve := next(filter(None, map(curve_in, terms)), None):
        raise ValueError(f"{curve.expression.label} can't be in {where}. {advice}")


@whole_imports()
def _tree(text: str, subject: str, names: Names) -> Any:
    """Parse text whose names are hidden. `subject` names it in errors."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if advice := syntax_advice(text):
        raise ValueError(f"{subject} can't be read. {names.show(advice)}")
    try:
        text = _SMOOTHED_DOT.sub(f"s({_DOT}", text)
        return DefaultFormulaParser(include_intercept=False).get_ast(text)
    except (FormulaicError, SyntaxError) as error:
        reason = names.show(str(error).splitlines()[0]).replace(_DOT, ".")
        if "`|`" in reason:
            reason = HOW_TO_WRITE
        raise ValueError(f"{subject} can't be read. {reason}") from None


@whole_imports()
def _parse(formula: str, names: Names, reserved: Collection[str], with_outcome: bool) -> Formula:
    text, groups = without_group_terms(names.hide(formula), names, group_effects_of)
    tree = _tree(text, f"The formula {formula!r}", names)
    sides = tree.args if _symbol(tree) == "~" else [tree]
    if with_outcome and len(sides) != 2:
        raise ValueError(f'The formula {formula!r} needs an outcome and predictors: "y ~ a + b".')
    if not with_outcome and (len(sides) != 1 or tree is None):
        raise ValueError(
            f'y gives the outcome, so write only the terms: "~ a + b", not {formula!r}.'
        )
    if with_outcome and _symbol(sides[0]) is not None:
        raise ValueError(
            f"The formula {formula!r} must have one outcome before the ~. Put arithmetic in "
            "I(...), and a name with spaces or signs in backticks."
        )
    codes = outcome_parts(names, _code(sides[0])) if with_outcome else {}
    outcome = {role: fixed_expression(names, code, "The outcome") for role, code in codes.items()}
    strata = [fixed_expression(names, code, "A stratum") for code in _strata_in(sides[-1])]
    outcome |= zip(strata_roles(len(strata)), strata, strict=True)
    variables = {name for part in outcome.values() for name in part.variables}
    grouping = {name for term in groups for name in term.variables}
    expansion = _Expansion(names, {*reserved, *variables, *grouping})
    terms = expansion.with_one_curve_a_line(expansion.terms(sides[-1]))
    used = {name for term in terms for factor in term for name in variables_of(factor)}
    implied = frozenset(used - expansion.named)
    optional = frozenset(filter(None, map(curve_in, terms))) - expansion.named_curves
    parsed = Formula(outcome, sorted(terms, key=len), implied, [], (), optional).with_groups(groups)
    for role, part in outcome.items():
        if role in ("y", "status") and grouping.union(parsed.variables).issuperset(part.variables):
            raise ValueError(f"The outcome {part.label!r} is also among the predictors.")
    return parsed


def _strata_in(node: Any) -> list[str]:
    """Find the arguments of each `strata(...)` that is added to the terms."""
    found: list[str] = []
    while _symbol(node) in ("+", "-") and len(node.args) == 2:
        if _symbol(node) == "+":
            found = _strata_in(node.args[1]) + found
        node = node.args[0]
    if _symbol(node) == "+":  # a sign before the first term
        return _strata_in(node.args[0]) + found
    return found if _symbol(node) else strata_parts(_code(node)) + found


def fixed_expression(names: Names, code: str, role: str) -> Expression:
    """Read an outcome, offset or weight, which must mean the same in every fold and table."""
    factor = names.factor(code)
    if factor.declared or factor.expression.transforms:
        raise ValueError(
            f"{role} can't be {factor.expression.label}: use a column, or a function of the "
            "row alone, such as log(y)."
        )
    return factor.expression


def variables_of(factor: str | Factor) -> tuple[str, ...]:
    return (factor,) if isinstance(factor, str) else factor.expression.variables


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if hasattr(node, "operator") else None


def _code(token: Any) -> str:
    """Give a token as it was typed. formulaic's copy lacks the brackets of `(a | b) == 1`."""
    if token.kind.value != "python":
        return token.token
    return token.source[token.source_start : token.source_end + 1].removeprefix("{")


class _Expansion:
    """Expands formulaic's syntax tree into terms, and records the columns that it names.

    A `.` leaves out the `reserved` columns. They are None before a group term's bar, where there
    is no `.`, and the intercept can be taken out.
    """

    def __init__(self, names: Names, reserved: set[str] | None) -> None:
        self.names, self.reserved = names, reserved
        self.named: set[str] = set()
        self.named_curves: set[Factor] = set()
        #: Taking out `s(x)` leaves `x` straight.
        self.is_subtracting = False

    def with_one_curve_a_line(self, terms: _Terms) -> list[Written]:
        """List the terms. A curve goes with its line, and one of `s(.)` yields to a named one."""
        curves: dict[object, Factor] = {}
        for curve in filter(None, map(curve_in, terms.values())):
            other = curves.setdefault(curve.line, curve)
            if other != curve and self.named_curves >= {curve, other}:
                labels = " and ".join(each.expression.label for each in (other, curve))
                raise ValueError(f"{labels} are curves of the same column. Keep one.")
            if curve in self.named_curves:
                curves[curve.line] = curve
        kept = {None, *(curve for line, curve in curves.items() if frozenset([line]) in terms)}
        return [term for term in terms.values() if term and curve_in(term) in kept]

    def terms(self, node: Any) -> _Terms:
        # A long sum is a deep tree: walk down it without recursion.
        steps = []
        while _symbol(node) in ("+", "-") and len(node.args) == 2:
            steps.append((_symbol(node), node.args[1]))
            node = node.args[0]
        if _symbol(node) in ("+", "-"):
            steps.append((_symbol(node), node.args[0]))
            terms: _Terms = {}
        else:
            terms = self._operand(node)
        for sign, operand in reversed(steps):
            named = self.named.copy() if sign == "-" else self.named
            was_subtracting, self.is_subtracting = self.is_subtracting, sign == "-"
            found, self.is_subtracting = self.terms(operand), was_subtracting
            if sign == "-" and (lines := {c.line for x in found.values() if (c := curve_in(x))}):
                # A curve goes whatever its knots are.
                found |= {k: x for k, x in terms.items() if (c := curve_in(x)) and c.line in lines}
            for key, term in found.items():
                if sign == "+":
                    terms.setdefault(key, term)
                elif key == _INTERCEPT and self.reserved is not None:
                    raise ValueError(
                        "The model always has an intercept: take the 0 or -1 out of the formula."
                    )
                else:
                    terms.pop(key, None)
            self.named = named
        return terms

    def _operand(self, node: Any) -> _Terms:
        symbol = _symbol(node)
        if symbol is None:
            return self._token(node)
        if symbol == ".":
            return {frozenset([c]): (c,) for c in self._dot()}
        if symbol in ("|", "~"):
            raise ValueError(HOW_TO_WRITE if symbol == "|" else "A formula has only one ~.")
        if any(_strata_in(side) for side in node.args):
            raise ValueError(
                "strata(...) can only be added to the terms. For a slope in each stratum, write "
                "age:sex + strata(sex)."
            )
        left = self.terms(node.args[0])
        if symbol in ("**", "^"):
            return self._power(left, node.args[1])
        right = self.terms(node.args[1])
        if len(left) == 1 and left.keys() == right.keys():
            raise _no_power(left, 2)
        if symbol == "in":
            left, right = right, left
        if symbol in ("/", "in"):
            outer = tuple(dict.fromkeys(factor for term in left.values() for factor in term))
            return left | _product({frozenset(outer): outer}, right)
        product = _product(left, right)
        return product if symbol == ":" else _union(left, right, product)

    def _dot(self) -> list[str]:
        if self.reserved is None:
            raise ValueError("A group term can't hold a dot. Name each column with a slope.")
        return [column for column in self.names.columns if column not in self.reserved]

    def _power(self, base: _Terms, exponent: Any) -> _Terms:
        text = "" if _symbol(exponent) else self.names.show(exponent.token)
        if len(base) == 1:
            raise _no_power(base, text or "p")
        if not text.isdecimal():
            raise ValueError("In (a + b)**2, the power must be a positive whole number.")
        terms = base
        for _ in range(min(int(text), len(base)) - 1):
            terms = _union(terms, _product(terms, base))
        return terms

    def _token(self, token: Any) -> _Terms:
        if token.token == "1":
            return {_INTERCEPT: ()}
        if strata_parts(_code(token)):
            return {}
        if token.kind.value != "python" and self.names.column(token.token) is None:
            if token.token in self.names.columns:
                raise ValueError(f"Write column {token.token} in backticks: `{token.token}`.")
            if token.kind.value == "name":
                raise self.names.unknown(token.token)
            raise ValueError(
                f"{token.token} is not a term. Put arithmetic in I(...), and a name with spaces "
                "or signs in backticks."
            )
        if _DOT in (code := _code(token)):
            hidden = (self.names.hide(quoted(column)) for column in self._dot())
            factors = [self.names.factor(code.replace(_DOT, each)) for each in hidden]
        else:
            factors = [self.names.factor(code)]
            self.named.update(factors[0].expression.variables)
            if factors[0].line is not None and not self.is_subtracting:
                self.named_curves.add(factors[0])
        sides = (x for f in factors for x in (None if self.is_subtracting else f.line, f.written))
        return {frozenset([side]): (side,) for side in sides if side is not None}


def _union(*sets: _Terms) -> _Terms:
    terms: _Terms = {}
    for other in sets:
        for key, term in other.items():
            terms.setdefault(key, term)
    return terms


def _product(left: _Terms, right: _Terms) -> _Terms:
    advice = "Write s(x) + x:g for a slope in each level, or cr(x, df=3) * g for a curve in each."
    _refuse_curves([*left.values(), *right.values()], "an interaction", advice)
    count = len(left) * len(right)
    if count > 100_000:
        job = f"A formula with up to {count:,} interactions"
        require_memory(count * _CELLS_PER_TERM, job, "Name the interactions that you need.")
    terms: _Terms = {}
    for a, first in left.items():
        for b, second in right.items():
            terms.setdefault(a | b, tuple(dict.fromkeys(first + second)))
    return terms


def _no_power(base: _Terms, power: object) -> ValueError:
    (term,) = base.values()
    x = ":".join(spelt(f) if isinstance(f, str) else f.expression.label for f in term)
    return ValueError(
        f"In a formula, {x} times itself is plain {x}. For a power, write I({x}**{power}), "
        f"or poly({x}, {power}) for all powers up to it."
    )
