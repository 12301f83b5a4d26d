"""The `(1 | centre)` of a formula, which formulaic can't read."""

import re

from pmshrink.data.formula.syntax import Names

#: The variables of each group term.
type GroupTerms = list[tuple[str, ...]]

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[(){}\[\]|]""")
HOW_TO_WRITE = "A group term is added to the others, in brackets of its own: y ~ x + (1 | centre)."


def without_group_terms(text: str, names: Names) -> tuple[str, GroupTerms]:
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
            found += _terms(text[start + 1 : bar], text[bar + 1 : token.start()].lstrip("|"), names)
            pieces += [text[last:start], "1"]
            last = token.end()
    return "".join([*pieces, text[last:]]), found


def _terms(effect: str, groups: str, names: Names) -> GroupTerms:
    shown = names.show(groups).strip()
    if effect.strip() != "1":
        raise ValueError(
            f"({names.show(effect).strip()} | {shown}) has group slopes, which are not supported. "
            f"Write (1 | {shown}) for an intercept in each group."
        )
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
        terms.append(tuple(dict.fromkeys([*(terms[-1] if terms else ()), *own])))
    return terms


def named_group_terms(given: object, names: Names) -> GroupTerms:
    """Read `group_effects=`, which holds columns' names, or what may follow a formula's bar."""
    terms: GroupTerms = []
    for text in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(text, str):
            raise TypeError(
                f"group_effects must name columns of X, not be {type(text).__name__}. Add the "
                "groups to X as a column."
            )
        terms += [(text,)] if text in names.columns else _terms("1", names.hide(text), names)
    return terms
