"""Users' text, kept as text in each output format."""

import html
import re

# Control characters, line separators and the overrides of reading direction.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_LATEX = str.maketrans(
    {character: "\\" + character for character in "{}$&#%_"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # At the start of a row, these would be read as arguments of the line break before it.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


def for_text(text: str) -> str:
    """Make text one line, with control characters spelt out so that no terminal acts on them."""
    return _INVISIBLE.sub(lambda match: repr(match[0])[1:-1], text)


def for_html(text: str) -> str:
    """Make text one line that a browser shows as it is."""
    return html.escape(for_text(text))


def for_latex(text: str) -> str:
    """Make text one line that LaTeX prints as it is, with no commands or long dashes."""
    return re.sub("-(?=-)", "-{}", for_text(text).translate(_LATEX))


def for_csv(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if re.match(r"[\t\r\n]|\s*[=+\-@]", text) else text
