"""From the text of one formula factor to an `Expression`. Names stay data throughout."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmshrink._base.options import suggestion
from pmshrink.data.formula.brackets import condition_advice
from pmshrink.data.formula.expressions import FROM_OTHER_ROWS, Expression
from pmshrink.data.formula.r_idioms import call_advice
from pmshrink.data.formula.reading import OPERATORS, USER_PREFIX
from pmshrink.data.formula.transforms import ROW_WISE, STATEFUL
from pmshrink.data.tables.columns import label_of
from pmshrink.data.tables.frames import absent_column_hint

_PIECE = re.compile(
    r"""`(?P<quoted>(?:[^`]|``)*)`
    | \bQ\(\s*(?P<mark>["'])(?P<q>.*?)(?P=mark)\s*\)
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | %in%
    | (?P<word>[\w.]+)(?P<call>\s*(?:\(|=(?!=)))?""",
    re.VERBOSE,
)
_LITERAL = re.compile(r"[\d.]+(?:[eE]\d*)?")
_STAND_IN = re.compile(r"_pmshrink_(\d+)_")
_WORD = re.compile(r"[^\W\d][\w.]*")
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e, "pi": np.pi}
_SUMMARY = re.compile(
    r"(nan)?(mean|average|median|std|sd|var|min|max|sum|quantile|percentile|cum\w+)"
    r"|rank|len|shift|lag|diff|zscore|q?cut"
)
_ADVICE = {
    "Surv": "Surv(time, status) must be all that stands before the ~.",
    "C": "C(...) must be the outermost call.",
}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def spelt(name: str) -> str:
    """Spell a column's name as a formula would, in backticks if it needs them."""
    return name if _WORD.fullmatch(name) else quoted(name)


def renamed(text: str, names: Mapping[str, str]) -> str:
    """Give some columns other names in a piece of a formula, for people to read."""

    def new_name(match: re.Match[str]) -> str:
        if match["quoted"] is not None:
            return names.get(match["quoted"].replace("``", "`"), match[0])
        if match["word"] is None or match["call"] or _LITERAL.fullmatch(match["word"]):
            return match[0]
        return names.get(match["word"], match[0])

    return _PIECE.sub(new_name, text)


@dataclass(frozen=True)
class Factor:
    """One side of an interaction, as written. `declared` is true within `C(...)`."""

    expression: Expression
    declared: bool = False
    levels: tuple[str, ...] | None = None
    reference: str | None = None
    #: For the curve `s(x)`, its straight line `x`.
    line: "str | Factor | None" = None

    @property
    def written(self) -> "str | Factor":
        """The factor as a term holds it: a plain column by its name alone."""
        is_plain = self.expression.is_column and not self.declared
        return self.expression.variables[0] if is_plain else self


class Names:
    """Swaps column names for plain identifiers, so that no parser ever sees them."""

    def __init__(self, columns: Iterable[str], context: Mapping[str, Any] | None) -> None:
        self.columns = dict.fromkeys(columns)
        self.context = context or {}
        self._numbers: dict[str, int] = {}
        self._hidden: list[str] = []

    def hide(self, text: str) -> str:
        return _PIECE.sub(self._stand_in, text)

    def show(self, text: str) -> str:
        return _STAND_IN.sub(lambda match: spelt(self._hidden[int(match[1])]), text)

    def column(self, identifier: str) -> str | None:
        match = _STAND_IN.fullmatch(identifier)
        return self._hidden[int(match[1])] if match else None

    def unknown(self, name: str) -> ValueError:
        hint = absent_column_hint(name, self.columns)
        return ValueError(f"The table has no column {name!r}.{hint}")

    def unquoted(self, text: str) -> str | None:
        """Find a column that `text` names without the backticks that it needs."""
        bare = _PIECE.sub(lambda match: match[0] if match["word"] else " ", text)
        found = (name for name in self.columns if name in bare and spelt(name) != name)
        lettered = (name for name in found if any(map(str.isalpha, name)))
        return max(lettered, key=len, default=None)

    def factor(self, code: str) -> Factor:
        """Read one factor from Python code in which the names are hidden."""
        try:
            node = ast.parse(code.strip(), mode="eval").body
        except SyntaxError as error:
            raise ValueError(f"{self.show(code)!r} can't be read: {error.msg}.") from None
        if isinstance(node, ast.Name) and (name := self.column(node.id)) is not None:
            return Factor(Expression.column(name))
        rewriter = _Rewriter(self, self.show(ast.unparse(node)))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "C" and node.args:
            return rewriter.declared_factor(node)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "s":
            return rewriter.curve(node)
        return Factor(rewriter.expression(node))

    def _stand_in(self, match: re.Match[str]) -> str:
        name = match["q"] if match["quoted"] is None else match["quoted"].replace("``", "`")
        if name is None:
            name = match["word"]
            if name not in self.columns or match["call"] or _LITERAL.fullmatch(name):
                return match[0]
        elif name not in self.columns:
            raise self.unknown(name)
        if name not in self._numbers:
            self._numbers[name] = len(self._hidden)
            self._hidden.append(name)
        return f"_pmshrink_{self._numbers[name]}_"


class _Rewriter:
    """Rewrites a user's Python as an `Expression.source`, or refuses it with advice."""

    def __init__(self, names: Names, label: str) -> None:
        self.names, self.label = names, label
        self.variables: dict[str, str] = {}
        self.functions: dict[str, Callable[..., Any]] = {}

    def expression(self, node: ast.expr, outer: str = "{}") -> Expression:
        source = outer.format(ast.unparse(self._rewrite(node)))
        if not self.variables:
            raise self._refusal("It uses no column of the table.")
        return Expression(self.label, tuple(self.variables), source, functions=self.functions)

    def declared_factor(self, call: ast.Call) -> Factor:
        options = dict(zip(["contrasts"], call.args[1:], strict=False))
        options |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        match options.pop("contrasts", None):
            case None:
                pass
            case ast.Call(func, args, keywords) if _is_treatment(func):
                for value in [*args, *(keyword.value for keyword in keywords)]:
                    options["reference"] = value
            case other if not _is_treatment(other):
                raise self._refusal('Only treatment coding is supported: C(x, reference="a").')
        if len(call.args) > 2 or options.keys() - {"levels", "reference"}:
            raise self._refusal("C takes a column, levels= and reference=.")
        try:
            values = {k: ast.literal_eval(self._rewrite(v, True)) for k, v in options.items()}
            levels = tuple(map(label_of, values["levels"])) if "levels" in values else None
        except (ValueError, TypeError):
            raise self._refusal("levels must be a list of labels, and reference one.") from None
        reference = label_of(values["reference"]) if "reference" in values else None
        return Factor(self.expression(call.args[0]), True, levels, reference)

    def curve(self, call: ast.Call) -> Factor:
        if len(call.args) != 1 or any(keyword.arg != "k" for keyword in call.keywords):
            raise self._refusal("s takes one column, and k= for its number of knots.")
        if (line := self.names.factor(ast.unparse(call.args[0]))).declared:
            raise self._refusal("A factor has no curve. Leave out s(...).")
        knots = "".join(f", k={ast.unparse(self._rewrite(k.value))}" for k in call.keywords)
        return Factor(self.expression(call.args[0], f"s({{}}{knots})"), line=line.written)

    def _refusal(self, advice: str) -> ValueError:
        return ValueError(f"{self.label} can't be used in a formula. {advice}")

    def _rewrite(self, node: ast.expr, lists: bool = False) -> ast.expr:
        if advice := condition_advice(node):
            raise self._refusal(self.names.show(advice))
        match node:
            case ast.Constant(str() | int() | float() | None):
                return node
            case ast.Name() | ast.Attribute():
                return self._value(ast.unparse(node), lists)
            case ast.List(items) | ast.Tuple(items) if lists:
                return ast.List([self._rewrite(item) for item in items])
            case ast.BinOp(_, ast.BitXor()):
                raise self._refusal(f"A power is written {self.label.replace('^', '**')}.")
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return ast.BinOp(self._rewrite(left), op, self._rewrite(right))
            case ast.UnaryOp(op, operand) if type(op) in (*OPERATORS, ast.UAdd):
                return ast.UnaryOp(op, self._rewrite(operand))
            case ast.Compare(left, ops, others) if all(type(op) in OPERATORS for op in ops):
                return ast.Compare(self._rewrite(left), ops, [self._rewrite(o) for o in others])
            case ast.Call(_, args, keywords) if all(keyword.arg for keyword in keywords):
                name = self._function(node)
                return ast.Call(
                    ast.Name(name),
                    [self._rewrite(argument, at > 0) for at, argument in enumerate(args)],
                    [ast.keyword(k.arg, self._rewrite(k.value, True)) for k in keywords],
                )
        raise self._refusal(
            "Use arithmetic, comparisons, & and |, and functions such as log(x), "
            "where(x > 0, a, b) and isin(x, [1, 2])."
        )

    def _from_context(self, path: str) -> Any:
        first, *rest = path.split(".")
        if first in self.names.columns and rest and first not in ("np", "numpy"):
            return None
        value = self.names.context.get(first)
        for attribute in rest:
            value = getattr(value, attribute, None)
        return value

    def _value(self, path: str, lists: bool) -> ast.expr:
        if (name := self.names.column(path)) is not None:
            return ast.Name(self.variables.setdefault(name, f"v{len(self.variables)}"))
        value = _CONSTANTS.get(path, self._from_context(path))
        if value is None and path in ("TRUE", "FALSE"):
            raise self._refusal(f"Write {path.capitalize()}.")
        if value is None:
            raise self.names.unknown(self.names.show(path))
        # The caller's constants are copied in, so that they are saved and can't change later.
        array = np.asarray(value)
        finite = array.dtype.kind == "U" or (
            array.dtype.kind in "fiub" and np.isfinite(array).all()
        )
        if not finite or array.ndim > lists:
            raise self._refusal(f"{path} is not a column of the table, nor a single number.")
        return ast.parse(repr(array.tolist()), mode="eval").body

    def _function(self, call: ast.Call) -> str:
        path = ast.unparse(call.func)
        name = re.sub(r"^(np|numpy)\.", "", path)
        if name == "s":
            raise self._refusal("s(...) must be the outermost call, and a term by itself.")
        if name in ROW_WISE or name in STATEFUL:
            return name
        function = self._from_context(path)
        for name, known in ROW_WISE.items():
            if function is known:
                return name
        last = path.rpartition(".")[2]
        if _SUMMARY.fullmatch(last) and ("." in path or not callable(function)):
            rowwise = " For the larger or smaller of two, write maximum(a, b) or minimum(a, b)."
            raise self._refusal(FROM_OTHER_ROWS + (rowwise if last in ("min", "max") else ""))
        if callable(function) and path != "C":
            self.functions[key := USER_PREFIX + path.replace(".", "__")] = function
            return key
        if advice := call_advice(call):
            raise self._refusal(self.names.show(advice))
        unknown = f"{self.names.show(path)} is not a known function."
        raise self._refusal(_ADVICE.get(path, unknown + suggestion(last, ROW_WISE | STATEFUL)))


def _is_treatment(node: ast.expr) -> bool:
    return ast.unparse(node) in ("Treatment", "contr.treatment")
