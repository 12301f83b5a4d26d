"""The `(1 + dose | centre)` of a formula, which formulaic can't read."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pmshrink.data.formula.syntax import Factor, Names

type _Products = list[tuple[str | Factor, ...]]
#: Expands what stands before a bar into products of factors. The intercept is the empty one.
type _Expand = Callable[[str, Names], _Products]
type GroupTerms = list[WrittenGroups]


class WrittenGroups(NamedTuple):
    """What a pair of brackets gives the groups of some variables."""

    variables: tuple[str, ...]
    #: Each slope's factors.
    slopes: tuple[tuple[str | Factor, ...], ...] = ()
    has_intercept: bool = True
    is_correlated: bool = True


_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[(){}\[\]|]""")
HOW_TO_WRITE = "A group term is added to the others, in brackets of its own: y ~ x + (1 | centre)."


def without_group_terms(text: str, names: Names, expand: _Expand) -> tuple[str, GroupTerms]:
    """Read the group terms of a formula whose names are hidden, and put a 1 in each one's place."""
    found: GroupTerms = []
    depth, start, bar, pieces, last = 0, 0, None, [], 0
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            start, bar = (start, bar) if depth else (token.start(), None)
            depth += 1
        elif token[0] == "|" and depth == 1 and bar is None:
            bar = token.start()
        elif token[0] in ")]}":
            depth -= 1
            before, after = text[:start].rstrip(), text[token.end() :].lstrip()
            # After a name, the brackets are a call's, and the bar is Python's.
            if depth or bar is None or text[start] != "(" or re.search(r"\w$", before):
                continue
            if before[-1:] not in ("+", "~", "") or after[:1] not in ("+", "-", ""):
                raise ValueError(HOW_TO_WRITE)
            found += _terms(text[start + 1 : bar], text[bar + 1 : token.start()], names, expand)
            pieces += [text[last:start], "1"]
            last = token.end()
    return "".join([*pieces, text[last:]]), found


def _terms(effects: str, after_bar: str, names: Names, expand: _Expand) -> GroupTerms:
    groups, products = after_bar.removeprefix("|"), expand(effects, names)
    shown, slopes = names.show(groups).strip(), tuple(filter(None, products))
    if not products:
        raise ValueError(f"({names.show(effects).strip()} | {shown}) is empty. Leave it out.")
    is_correlated = groups == after_bar or not slopes
    terms: GroupTerms = []
    for nested in groups.split("/"):
        own = []
        for word in map(str.strip, nested.split(":")):
            if (name := names.column(word)) is None:
                if word.isidentifier():
                    raise names.unknown(word)
                raise ValueError(
                    f"The groups in (1 | {shown}) must be a column, or columns joined by : or /. "
                    "For crossed groups, write (1 | a) + (1 | b)."
                )
            own.append(name)
        variables = tuple(dict.fromkeys([*(terms[-1].variables if terms else ()), *own]))
        terms.append(WrittenGroups(variables, slopes, () in products, is_correlated))
    return terms


def named_group_terms(given: object, names: Names, expand: _Expand) -> GroupTerms:
    """Read `group_effects=`: columns' names, what may follow a formula's bar, or whole terms."""
    terms: GroupTerms = []
    for text in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(text, str):
            raise TypeError(
                f"group_effects must name columns of X, not be {type(text).__name__}. Add the "
                "groups to X as a column."
            )
        if text in names.columns:
            terms.append(WrittenGroups((text,)))
        elif "|" not in (hidden := names.hide(text)):
            terms += _terms("1", hidden, names, expand)
        else:
            rest, found = without_group_terms(hidden, names, expand)
            if not found:
                rest, found = without_group_terms(f"({hidden})", names, expand)
            if rest.strip("1+ "):
                raise ValueError(f'group_effects takes terms such as "1 + x | site", not {text!r}.')
            terms += found
    return terms
