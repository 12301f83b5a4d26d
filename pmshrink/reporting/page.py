"""The parts that a page is made of, and the template that lays them out."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib import pyplot
from matplotlib.axes import Axes

from pmshrink._base.version import VERSION
from pmshrink.results.report.escaping import for_text
from pmshrink.results.report.summary import make_summary


class Part(NamedTuple):
    """A piece of a section. The template lays out each `kind`."""

    kind: str
    content: Any
    caption: str = ""


class Section(NamedTuple):
    #: The anchor that links point at.
    name: str
    heading: str
    parts: Sequence[Part]


def text(*sentences: str | None) -> Part:
    return Part("text", for_text(" ".join(filter(None, sentences))))


def bullets(caption: str, sentences: Sequence[str], kind: str = "notes") -> Part:
    return Part(kind, [for_text(sentence) for sentence in sentences], caption)


def rendered(own: Any, caption: str = "", kind: str = "table") -> Part:
    """Take one of a summary's tables, which escapes its own cells."""
    return Part(kind, Markup(type(own)(own.cells).as_html()), for_text(caption))


def facts(values: Mapping[str, str]) -> Part:
    return rendered(make_summary("", dict(values), []).tables[0], kind="facts")


def table(frame: pd.DataFrame, caption: str) -> Part:
    return rendered(make_summary("", {}, [frame]).tables[1], caption)


def figure(draw: Callable[[], Axes], caption: str) -> Part:
    """Draw a plot into the page. One that its function refuses costs the report no more than it."""
    before, picture = set(pyplot.get_fignums()), io.BytesIO()
    # Text stays text in the picture, so the browser supplies glyphs that Matplotlib's font lacks.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "pmshrink"}
    try:
        with pyplot.ioff(), pyplot.rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            drawn: Any = draw().figure
            drawn.savefig(picture, format="svg", metadata={"Date": None})
    except ValueError as error:
        warnings.warn(f'The figure "{caption}" was left out. {error}', stacklevel=2)
        return text("A figure could not be drawn here. The warnings say why.")
    finally:
        for number in set(pyplot.get_fignums()) - before:
            pyplot.close(number)
    return Part("figure", base64.b64encode(picture.getvalue()).decode(), for_text(caption))


def as_html(title: str, lead: Part, warning_count: int, sections: Sequence[Section]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        title=for_text(title),
        lead=lead.content,
        warning_count=warning_count,
        sections=sections,
        version=VERSION,
    )
