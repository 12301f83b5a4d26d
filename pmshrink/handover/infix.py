"""What text and Python write alike: sums, choices and operators, with their brackets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from pmshrink.data.formula.tree import COMPARISONS, Call, Node
from pmshrink.handover.tree import Addend, Filled, Input, Step, Sum

#: How tightly each form binds.
CHOICE, CONDITION, SUM, PRODUCT, SIGN, POWER, ATOM = range(7)
_BINDING = {"+": SUM, "-": SUM, "**": POWER} | dict.fromkeys(["*", "/", "//", "%"], PRODUCT)
_BINDING |= dict.fromkeys(COMPARISONS, CONDITION)


class Code(NamedTuple):
    """A piece of an expression, and how tightly its outermost operator binds."""

    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        """Give the text, in brackets if it binds more loosely than its surroundings."""
        return self.text if self.binding >= binding else f"({self.text})"


class InfixWriter(ABC):
    """Writes the nodes that look the same in text and in Python. A subclass adds the others."""

    def code(self, node: Node) -> Code:
        match node:
            case Sum(addends):
                return Code(" ".join(signed([*map(self.product, addends)])), SUM)
            case Filled(inner, needs, fill):
                value = self.code(inner).within(CONDITION)
                return Code(f"{self.code(fill).text} if {self.lacking(needs)} else {value}", CHOICE)
            case Call(function, arguments):
                return self.called(function, [self.code(each) for each in arguments])
        raise AssertionError(f"{node} stands only in a step of its own.")

    def product(self, addend: Addend) -> str:
        factors = [*filter(None, [addend.coefficient]), *addend.factors]
        return " * ".join(self.code(each).within(PRODUCT + 1) for each in factors)

    @abstractmethod
    def lacking(self, needs: Sequence[Input | Step]) -> str:
        """Write the condition that any of these has no value."""

    @abstractmethod
    def called(self, function: str, operands: list[Code]) -> Code:
        """Write an operator or a function with its operands."""


def signed(terms: Sequence[str]) -> list[str]:
    """Put a plus or a minus before each term of a sum but the first."""
    first, *others = terms or ["0"]
    return [first, *(f"- {x[1:]}" if x.startswith("-") else f"+ {x}" for x in others)]


def literal(text: str) -> Code:
    return Code(text, SIGN if text.startswith("-") else ATOM)


def infix(function: str, operands: Sequence[Code]) -> Code | None:
    """Write an operator between its operands, or give None for a function that is no operator."""
    sign = function.removeprefix("text ")
    if sign == "where":
        test, yes, no = (each.within(CONDITION) for each in operands)
        return Code(f"{yes} if {test} else {no}", CHOICE)
    if sign == "negative":
        return Code(f"-{operands[0].within(ATOM)}", SIGN)
    if sign in ("and", "or"):
        return Code(f" {sign} ".join(each.within(CONDITION) for each in operands), CHOICE)
    if sign == "not":
        return Code(f"not {operands[0].within(SUM)}", CHOICE)
    if (binding := _BINDING.get(sign)) is None:
        return None
    left, right = operands
    if binding == SUM and right.binding == SIGN:
        sign, right = "+" if sign == "-" else "-", Code(right.text[1:])
    chains = binding in (SUM, PRODUCT)
    return Code(
        f"{left.within(binding + (not chains))} {sign} {right.within(binding + 1)}", binding
    )
