"""The `blocks=` of a model: named sets of columns, such as the clinical ones and the genes."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from pmshrink._base.options import one_or_many, suggestion

#: The block of the columns that the user left out, and that of all curves.
OTHER, CURVES = "other", "curves"
#: The Gibbs kernel has room for these, and for the two above.
MOST_BLOCKS = 60
_EXAMPLE = '{"clinical": ["age", "sex"], "genes": "mrna_*"}'


def check_blocks(blocks: Any) -> None:
    """Refuse a `blocks=` that is wrong for any table."""
    if not isinstance(blocks, Mapping | None):
        raise TypeError(f"blocks must be a mapping such as {_EXAMPLE}, not {blocks!r}.")
    if blocks and len(blocks) > MOST_BLOCKS:
        raise ValueError(f"blocks has {len(blocks):,} entries, and the limit is {MOST_BLOCKS}.")
    for name in blocks or ():
        if not isinstance(name, str) or not name:
            raise TypeError(f"Each block's name must be text, as in {_EXAMPLE}, not {name!r}.")
        if name in (OTHER, CURVES):
            whose = "the columns that no block names" if name == OTHER else "the curves of s()"
            raise ValueError(f"The block {name!r} needs another name: that one is for {whose}.")


def columns_by_block(
    blocks: Mapping[str, Any] | None, predictors: Sequence[str], used: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """Match each block's names and patterns with the `predictors`, and list its `used` columns."""
    known, owners = dict.fromkeys(predictors), dict[str, str]()
    for name, given in (blocks or {}).items():
        if not (patterns := [str(each) for each in one_or_many(given)]):
            raise ValueError(f"The block {name!r} names no column.")
        for pattern in patterns:
            for column in [pattern] if pattern in known else _matches(name, pattern, known):
                if owners.setdefault(column, name) != name:
                    raise ValueError(
                        f"Column {column!r} is in two blocks, {owners[column]!r} and {name!r}. "
                        "Leave it out of one."
                    )
    found: dict[str, list[str]] = {name: [] for name in blocks or ()}
    for column in used if blocks else ():
        found.setdefault(owners.get(column, OTHER), []).append(column)
    return {name: tuple(columns) for name, columns in found.items()}


def matching(pattern: str, columns: Iterable[str]) -> list[str]:
    """Find the columns that a pattern matches. Only * and ? are special in it."""
    escaped = pattern.replace("[", "[[]")
    return [column for column in columns if fnmatchcase(column, escaped)]


def _matches(block: str, pattern: str, predictors: Mapping[str, None]) -> list[str]:
    if found := matching(pattern, predictors):
        return found
    hint = suggestion(pattern, predictors)
    if any(column.startswith(pattern) for column in predictors):
        hint = f" For all that start so, write {pattern + '*'!r}."
    raise ValueError(f"The block {block!r} has {pattern!r}, which matches no predictor.{hint}")
