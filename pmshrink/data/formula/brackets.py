"""Conditions that Python's order of operations reads otherwise than their writer meant.

`&`, `|` and `~` bind more tightly than a comparison, so `age > 50 & sex == 1` is the chain
`age > (50 & sex) == 1`.
"""

import ast
from functools import reduce

from pmshrink.data.formula.reading import OPERATORS

# The chains that mean what they say, such as 18 <= age < 65.
_CHAINS: tuple[set[type], ...] = ({ast.Lt, ast.LtE}, {ast.Gt, ast.GtE}, {ast.Eq})


def condition_advice(node: ast.expr) -> str | None:
    """Say what to write in place of a misleading condition. The node must be from `ast.parse`."""
    match node:
        case ast.Compare(_, ops) if all(type(op) in OPERATORS for op in ops):
            if (meant := _as_meant(node)) != ast.unparse(node):
                alone = " To negate a column alone, write (~a)." if "~(" in meant else ""
                return f"&, | and ~ are computed before a comparison, so write {meant}.{alone}"
            if len(ops) > 1 and not any(chain.issuperset(map(type, ops)) for chain in _CHAINS):
                return "Put each comparison in brackets, as in (a > 0) == (b > 0)."
        case ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return f"Use &, | and ~ for and, or and not: {_with_signs(ast.unparse(node))}."
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            if any(isinstance(side, ast.Constant) for side in (left, right)):
                return "& and | join conditions. For one of several values, write isin(x, [1, 2])."
    return None


def _as_meant(node: ast.Compare) -> str:
    """Write a comparison with its bare &, | and ~ binding as loosely as and, or and not do."""
    text = _in_words(node.left, node, leads=True)
    for op, side in zip(node.ops, node.comparators, strict=True):
        text += f" {OPERATORS[type(op)]} {_in_words(side, node, leads=False)}"
    return _with_signs(text)


def _in_words(node: ast.expr, parent: ast.expr, leads: bool) -> str:
    """Write one side of a comparison with and, or and not for its bare &, | and ~.

    `leads` is false just after a comparison sign, where `a == ~b` can mean only one thing.
    """
    if not _is_bracketed(node, parent):
        match node:
            case ast.BinOp(left, op, right) if isinstance(op, ast.BitAnd | ast.BitOr):
                sides = _in_words(left, node, leads), _in_words(right, node, True)
                return f" {OPERATORS[type(op)]} ".join(sides)
            case ast.UnaryOp(ast.Invert(), operand) if leads:
                return f"not {_in_words(operand, node, True)}"
            case ast.BinOp(left) if _in_words(left, node, leads).startswith("not "):
                return f"not ({ast.unparse(node).removeprefix('~')})"  # as in ~x / 10 > 5
    return f"({ast.unparse(node)})"


def _is_bracketed(node: ast.expr, parent: ast.expr) -> bool:
    """Tell whether a node was typed in brackets, as its parent's span then goes past its own."""
    parts = [child for child in ast.iter_child_nodes(parent) if isinstance(child, ast.expr)]
    if node is parts[-1]:
        return (node.end_lineno, node.end_col_offset) != (parent.end_lineno, parent.end_col_offset)
    return node is parts[0] and (node.lineno, node.col_offset) != (parent.lineno, parent.col_offset)


def _with_signs(text: str) -> str:
    return ast.unparse(_Signs().visit(ast.parse(text, mode="eval")))


class _Signs(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        sign = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, sign, b), map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        sign = ast.Invert() if isinstance(node.op, ast.Not) else node.op
        return ast.UnaryOp(sign, self.visit(node.operand))
