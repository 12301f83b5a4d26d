"""Operators between their operands, with the brackets that text and Python both need."""

from collections.abc import Sequence
from typing import NamedTuple

from pmshrink.data.formula.tree import COMPARISONS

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
