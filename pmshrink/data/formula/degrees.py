"""The degree of a formula's factor in each column, which says what its lower-order terms are."""

from collections import Counter

from pmshrink.data.formula.syntax import Factor
from pmshrink.data.formula.tree import Call, Column, Constant, Node, Transform

type Degrees = Counter[str | Factor]


def degrees_of(factor: str | Factor) -> Degrees:
    """Find the degrees: {x: 2, z: 1} for `I(x**2 * z)`. Any other factor counts as itself."""
    if isinstance(factor, str) or factor.declared:
        return Counter([factor])
    if factor.line is not None:  # so that the line is a curve's lower-order term
        return degrees_of(factor.line) + Counter([factor])
    if not (found := _degrees(factor.expression.tree)):
        return Counter([factor])
    return Counter({factor.expression.variables[at]: power for at, power in found.items()})


def _degrees(node: Node) -> Counter[int] | None:
    """Find the degree by column, or None unless the node multiplies polynomials of one column."""
    match node:
        case Constant():
            return Counter()
        case Column(position):
            return Counter([position])
        case Call("negative", [inner]) | Transform("center" | "scale" | "standardize", inner):
            return _degrees(inner)
        case Call("**", [base, Constant(int(power) | float(power))]):
            if power >= 1 and power % 1 == 0 and (found := _degrees(base)) is not None:
                return Counter({at: degree * int(power) for at, degree in found.items()})
        case Call(function, [left, right]):
            first, second = _degrees(left), _degrees(right)
            if first is None or second is None:
                return None
            if function == "*" or (function == "/" and not second):
                return first + second
            if function in ("+", "-") and len(first | second) <= 1:
                return first | second
    return None
