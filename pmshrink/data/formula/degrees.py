"""The degree of a formula's factor in each column, which says what its lower-order terms are."""

import ast
from collections import Counter

from pmshrink.data.formula.syntax import Factor

type Degrees = Counter[str | Factor]

_LINEAR = ("I", "center", "scale", "standardize")


def degrees_of(factor: str | Factor) -> Degrees:
    """`I(x**2 * z)` has the degrees {x: 2, z: 1}. What is no such product counts as itself."""
    if isinstance(factor, str) or factor.declared:
        return Counter([factor])
    expression = factor.expression
    found = _degrees(ast.parse(expression.source, mode="eval").body)
    if not found:
        return Counter([factor])
    return Counter({expression.variables[int(name[1:])]: power for name, power in found.items()})


def _degrees(node: ast.expr) -> Counter[str] | None:
    """None unless this is a product of polynomials in one column each."""
    match node:
        case ast.Constant():
            return Counter()
        case ast.Name(name):
            return Counter([name])
        case ast.UnaryOp(ast.USub() | ast.UAdd(), inner):
            return _degrees(inner)
        case ast.Call(ast.Name(name), [inner, *_]) if name in _LINEAR:
            return _degrees(inner)
        case ast.Call(ast.Name("square"), [base]):
            return _power(base, 2)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power) | float(power))) | ast.Call(
            ast.Name("power"), [base, ast.Constant(int(power) | float(power))]
        ):
            return _power(base, power)
        case ast.BinOp(left, operation, right):
            first, second = _degrees(left), _degrees(right)
            if first is None or second is None:
                return None
            if isinstance(operation, ast.Mult) or (isinstance(operation, ast.Div) and not second):
                return first + second
            if isinstance(operation, ast.Add | ast.Sub) and len(first | second) <= 1:
                return first | second
    return None


def _power(base: ast.expr, power: float) -> Counter[str] | None:
    found = _degrees(base)
    if found is None or power < 1 or power % 1:
        return None
    return Counter({name: degree * int(power) for name, degree in found.items()})
