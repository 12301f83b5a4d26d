"""What to write in place of R's functions."""

import ast
import re

_FACTOR = "Write C({x}) for a factor."
_SMOOTH = "Write s({x}) for a curve whose smoothness is learnt."
_NUMBERS = "Write the column's name alone, and convert it in the table with pandas.to_numeric."
_TENSOR = "Write cr(a, df=3) * cr(b, df=3) for a smooth surface."
_FRAILTY = "Write (1 | {x}) for a normal effect of each group on the log hazard."
#: `{x}` stands for the call's first argument.
_ADVICE = {
    **dict.fromkeys(["factor", "as.factor", "as.character", "catg"], _FACTOR),
    **dict.fromkeys(["ordered", "as.ordered", "scored"], f"{_FACTOR} Its order plays no part."),
    **dict.fromkeys(["pspline", "lo", "fp"], _SMOOTH),
    **dict.fromkeys(["as.numeric", "as.integer", "as.double", "asis"], _NUMBERS),
    **dict.fromkeys(["strata", "strat"], "Add strata({x}) to the terms, as a term by itself."),
    **dict.fromkeys(["te", "ti", "t2"], _TENSOR),
    **dict.fromkeys(["frailty", "frailty.gaussian", "frailty.gamma"], _FRAILTY),
    "offset": 'Give an offset as an option, such as offset="log(exposure)".',
    "cbind": 'Put the successes before the ~, and name the totals with trials="n".',
    "cluster": "Pass groups= to select() and evaluate(), which keep each cluster together.",
    "tt": "Effects that change with time are not supported.",
    "c": "Write a list in square brackets, such as [40, 60].",
    "ifelse": "Write where(condition, a, b).",
    "pmin": "Write minimum(a, b).",
    "pmax": "Write maximum(a, b).",
    "interaction": "Write a:b for an interaction, or a * b for it with both main effects.",
    "is.na": "Add that as a column of the table, with pandas.isna.",
}
# Calls that Python can't parse: `as` and `is` are its keywords.
_UNPARSED = re.compile(r"(?<![\w.])(?:\w+::)?(?P<name>(?:as|is)\.\w+)\(\s*(?P<x>[\w.]+(?=\s*\)))?")
_TEXT = re.compile(r""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' """, re.VERBOSE)
_PACKAGE = re.compile(r"\b\w+::(?=\w)")
_RCS_KNOTS = 5  # rms's default


def call_advice(call: ast.Call) -> str | None:
    """Say what to write in place of a call, if it is of a function that R has."""
    name, x = ast.unparse(call.func), ast.unparse(call.args[0]) if call.args else "x"
    match name:
        case "rcs":
            return _rcs(x, _argument(call, "parms", "nk"))
        case "ns":
            if knots := _numbers(_argument(call, "knots", position=2)):
                return f"Write cr({x}, knots={knots}) for a natural spline."
            df = (_numbers(_argument(call, "df")) or [4])[0]
            return (
                f"Write cr({x}, df={df}) for a natural spline." if df > 1 else f"Write {x} alone."
            )
        case "pol":
            degree = (_numbers(_argument(call, "parms")) or [2])[0]
            return f"Write poly({x}, {degree}) for a polynomial."
        case "lsp":
            knots = _numbers(_argument(call, "parms")) or [40, 60]
            return f"Write bs({x}, knots={knots}, degree=1) for a linear spline."
        case "relevel":
            match call.args:
                case [ast.Call(ast.Name("factor" | "C"), [inner, *_]), *_]:
                    x = ast.unparse(inner)
            level = _argument(call, "ref")
            return f"Write C({x}, reference={ast.unparse(level) if level else '...'})."
    return _ADVICE[name].format(x=x) if name in _ADVICE else None


def syntax_advice(formula: str) -> str | None:
    """Advise on R that Python can't parse, in a formula whose names are hidden."""
    formula = _TEXT.sub("''", formula)
    if (found := _UNPARSED.search(formula)) and found["name"] in _ADVICE:
        return f"{found['name']} is R's. {_ADVICE[found['name']].format(x=found['x'] or 'x')}"
    if re.search(r"\bBoundary\.knots\s*=", formula):
        return "Write cr(x, df=4, lower_bound=a, upper_bound=b) for a natural spline with bounds."
    if package := _PACKAGE.search(formula):
        return f"Leave out the name of R's package: write what follows {package[0]} alone."
    return None


def _rcs(x: str, parms: ast.expr | None) -> str:
    """Translate rms's `rcs`, which counts knots, into `cr`, which counts columns: one fewer."""
    knots = _numbers(parms) or [_RCS_KNOTS]
    if len(knots) > 2:
        low, *inner, high = sorted(knots)
        spline = f"cr({x}, knots={inner}, lower_bound={low}, upper_bound={high})"
        return f"Write {spline}, which is the same restricted cubic spline."
    count = max(int(knots[0]), 3)
    return (
        f"Write cr({x}, df={count - 1}): a restricted cubic spline with {count} knots has "
        f"{count - 1} degrees of freedom. Its outer knots lie at the ends of the range, unless you "
        "give lower_bound= and upper_bound=."
    )


def _argument(call: ast.Call, *names: str, position: int = 1) -> ast.expr | None:
    given = [keyword.value for keyword in call.keywords if keyword.arg in names]
    return next(iter(given + call.args[position : position + 1]), None)


def _numbers(node: ast.expr | None) -> list[float]:
    """Read the numbers of `4`, `c(1, 2)` or `[1, 2]`, and none of anything else."""
    match node:
        case ast.Call(ast.Name("c"), items) | ast.List(items) | ast.Tuple(items):
            found = [_numbers(item) for item in items]
            return [number for each in found for number in each] if all(found) else []
        case ast.Constant(int(number) | float(number)) if abs(number) < float("inf"):
            return [number]
        case ast.UnaryOp(ast.USub(), inner):
            return [-number for number in _numbers(inner)]
    return []
