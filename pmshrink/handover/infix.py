"""The printer that text and Python share. Each language gives it a table of its own forms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

from pmshrink.data.formula.tree import COMPARISONS, Call, Node
from pmshrink.handover.tree import Addend, Filled, Input, Step, Sum

#: The kinds of expression, from the one that binds most loosely.
_BINDINGS = "choice", "condition", "sum", "product", "sign", "power", "atom"


class Code(NamedTuple):
    """A piece of an expression, and how tightly its outermost operator binds.

    In a format string, `{code:product}` has brackets if it binds more loosely than a product.
    """

    text: str
    binding: str = "atom"

    def __format__(self, least: str) -> str:
        is_loose = least and _BINDINGS.index(self.binding) < _BINDINGS.index(least)
        return f"({self.text})" if is_loose else self.text


#: By a call's function, its form: a format string of its operands.
OPERATORS = {
    **{sign: Code(f"{{0:sum}} {sign} {{1:product}}", "sum") for sign in "+-"},
    **{sign: Code(f"{{0:product}} {sign} {{1:sign}}", "product") for sign in ("*", "/", "//", "%")},
    **{sign: Code(f"{{0:sum}} {sign} {{1:sum}}", "condition") for sign in COMPARISONS},
    "negative": Code("-{0:atom}", "sign"),
    "not": Code("not {0:sum}", "choice"),
    "where": Code("{1:condition} if {0:condition} else {2:condition}", "choice"),
}


class InfixWriter(ABC):
    """Writes sums, choices and calls. A subclass adds the nodes that name or look up a value."""

    forms: ClassVar[Mapping[str, Code]]
    #: The name of each function without a form, where it is not the tree's own.
    functions: ClassVar[Mapping[str, str]] = {}

    def code(self, node: Node) -> Code:
        match node:
            case Sum(addends):
                return Code(" ".join(signed([*map(self.product, addends)])), "sum")
            case Filled(inner, needs, fill):
                value, test = self.code(inner), self.lacking(needs)
                return Code(f"{self.code(fill)} if {test} else {value:condition}", "choice")
            case Call(function, arguments):
                return self.called(function.removeprefix("text "), *map(self.code, arguments))
        raise AssertionError(f"{node} stands only in a step of its own.")

    def called(self, function: str, *operands: Code) -> Code:
        """Write an operator or a function with its operands."""
        if function in ("and", "or"):
            return Code(f" {function} ".join(f"{each:condition}" for each in operands), "choice")
        if function in ("+", "-") and operands[1].binding == "sign":
            function = "+" if function == "-" else "-"
            operands = operands[0], Code(operands[1].text[1:])
        if form := self.forms.get(function):
            return Code(form.text.format(*operands), form.binding)
        return Code(f"{self.functions.get(function, function)}({', '.join(map(format, operands))})")

    def product(self, addend: Addend) -> str:
        factors = [*filter(None, [addend.coefficient]), *addend.factors]
        return " * ".join(f"{self.code(each):sign}" for each in factors)

    @abstractmethod
    def lacking(self, needs: Sequence[Input | Step]) -> str:
        """Write the condition that any of these has no value."""


def signed(terms: Sequence[str]) -> list[str]:
    """Put a plus or a minus before each term of a sum but the first."""
    first, *others = terms or ["0"]
    return [first, *(f"- {x[1:]}" if x.startswith("-") else f"+ {x}" for x in others)]


def literal(text: str) -> Code:
    """Take a written number for code."""
    return Code(text, "sign" if text.startswith("-") else "atom")
