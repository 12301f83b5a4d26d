"""The plot of coefficients with their intervals."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmshrink._base.options import fraction, one_or_many, suggestion
from pmshrink.fit import Fit
from pmshrink.plots.arguments import labelled_results
from pmshrink.plots.chart import (
    GUIDE,
    interval_label,
    is_drawable,
    show_nothing,
)
from pmshrink.plots.classes import left_out_title, shown_classes
from pmshrink.plots.names import short_names
from pmshrink.plots.rows import RowChart, draw_intervals, rows_that_fit, stripe
from pmshrink.plots.steps import CONTRAST, by_class, effects_per, step_label
from pmshrink.results.classes import class_option
from pmshrink.results.effects.contrasts import RowName
from pmshrink.results.effects.logged import ratio_label
from pmshrink.results.report.escaping import for_text
from pmshrink.results.report.labels import LabelMap, Labels
from pmshrink.selection import Selection
from pmshrink.submodel import Submodel

_LONGEST_LABEL = 50  # the values that a contrast names must not be cut out
_NO_INTERVALS = "No intervals where the reference has structure that the candidates lack"


def plot_coefficients(
    result: Any,
    ax: Axes | None = None,
    *,
    per: str = "auto",
    exponentiate: bool = False,
    alpha: float = 0.05,
    terms: Any = None,
    max_rows: int = 25,
    against: Any = None,
    classes: Any = None,
    cause: Any = None,
    labels: LabelMap = None,
) -> Axes:
    """Plot the coefficients' posterior means and intervals, without the intercept.

    A fit's coefficients are sorted by their size per SD. A submodel's stay in order. A selection
    shows each term's coefficient in the submodel that it enters. The rows are those of
    :meth:`pmshrink.Fit.effects`: a term that interacts is at typical values of its partners, and a
    curve is a contrast between its variable's quartiles, or one along each arm.

    Parameters
    ----------
    result : Fit, Submodel or Selection, or a dict or list of them
        Several are overlaid. A dict's keys label them.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure.
    per : {"auto", "sd", "unit"}
        By default, the effect of one SD of a measurement, which puts any units on one scale, and
        the whole effect of a factor's level, a boolean or any other 0/1 column. Otherwise, that
        of one SD or one unit of every column.
    exponentiate : bool
        Show ratios, as in :meth:`pmshrink.Fit.effects`, on a log scale.
    alpha : float
        The probability outside each interval.
    terms : sequence of str, optional
        Show just these terms or coefficients, in this order.
    max_rows : int
        Without `terms`, the most coefficients to show. Small axes hold fewer.
    against : label, optional
        For a multinomial model, the class that each other one is compared with; by default the
        first.
    classes : sequence of labels, optional
        Which of those others to show; by default the seven commonest.
    cause : label, optional
        With competing risks, the cause whose coefficients are shown; by default the event.
    labels : mapping, optional
        Readable names, as in :meth:`pmshrink.Fit.effects`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    keys, results = labelled_results(result, "plot_coefficients", Fit, Submodel, Selection)
    most, alpha = rows_that_fit(ax, max_rows), fraction("alpha", alpha)
    models = [_largest_model(result) for result in results]
    families = [model.family for model in models]
    bases = class_option(families, "against", against)
    class_option(families, "classes", classes)
    causes = [model.effect_tables(cause, Labels(labels)).cause for model in models]
    if len(results) == 1:  # with several results, a label may be meant for another's term
        models[0].labels_from(labels)

    # A series for each result, or for each of its classes.
    series, tables, title = [], [], None
    for key, each, model, base in zip(keys, results, models, bases, strict=True):
        found = _effects(each, per, cause, exponentiate, alpha, base, labels)
        chosen = shown_classes(model.family, classes, found)
        for own in chosen:
            series.append(_series_label(key, model, own, base, Labels(labels)))
            tables.append(found[own])
        title = left_out_title(classes, len(chosen), len(found)) or title
    if terms is None or not tables:
        ordered = _in_order(results, tables[0], cause) if tables else []
        names = ordered[:most]
    else:
        names = ordered = _rows_named(terms, tables)
    if not names:
        return show_nothing(ax, "No terms beyond the intercept")
    drawn = pd.concat([table[table.index.isin(names)] for table in tables])
    if exponentiate and not (fits := is_drawable(drawn[["lower", "upper"]]).all(axis=1)).all():
        raise ValueError(
            f"The ratio for {fits.idxmin()!r} is too far from 1 to draw. Use per='sd', or "
            "exponentiate=False."
        )

    has_contrasts = bool((drawn["per"] == CONTRAST).any())
    limit = _LONGEST_LABEL if has_contrasts or labels is not None else 32
    texts = _in_lines(drawn["label"][~drawn.index.duplicated()][names].tolist(), limit)
    longest = max(len(line) for text in texts for line in text.split("\n"))
    chart = RowChart(ax, texts, 7.0 + 0.08 * max(0, longest - 32), len(series))
    step, entries = 0.75 / max(len(series), 2.5), short_names(series)
    for number, table in enumerate(tables):
        rows = np.flatnonzero(pd.Index(names).isin(table.index))
        shown, shift = table.loc[[names[row] for row in rows]], number - (len(series) - 1) / 2
        draw_intervals(chart, shown, rows + step * shift, number, entries[number])
    chart.ax.axvline(1 if exponentiate else 0, **GUIDE)
    stripe(chart.ax, [1] * len(names))
    if series[0] is not None:
        chart.legend(title=title, handletextpad=0.2)
    what = "Effect" if has_contrasts else "Coefficient"
    if exponentiate:
        chart.log_scale("x")
        what = " or ".join(
            sorted({str(ratio_label(model.outcome)) for model in models})
        ).capitalize()
    if all(causes):
        what += f" for {' or '.join(short_names(dict.fromkeys(causes), 20))}"
    which = "Largest" if isinstance(results[0], Fit) else "First"
    some = f"{which} {len(names)} of {len(ordered):,}" if len(ordered) > len(names) else ""
    return chart.name_axes(_quantity(results, what, step_label(drawn["per"]), alpha), some)


def _in_lines(names: list[RowName], limit: int) -> list[str]:
    """Word each row's label, wrapping the values that it holds other variables at."""
    texts = []
    for name, effect in zip(names, short_names([x.effect for x in names], limit), strict=True):
        whole = str(RowName(effect, place := for_text(name.place)))
        if place and len(whole) > _LONGEST_LABEL:
            # Lines break between variables, where they can.
            bound = place.replace(" = ", "\0=\0")
            lines = textwrap.wrap(bound, _LONGEST_LABEL, max_lines=3, placeholder=" …")
            whole = "\n".join([f"{effect},", *lines]).replace("\0", " ")
        texts.append(whole)
    return texts


def _largest_model(result: Fit | Submodel | Selection) -> Fit | Submodel:
    return result.submodel(len(result.ranking)) if isinstance(result, Selection) else result


def _series_label(key: str | None, model: Any, own: Any, against: Any, names: Labels) -> str | None:
    """Name the series of a result, or of its class `own`. A lone series has no name."""
    if own is None:
        return key
    base = model.family.classes[0] if against is None else against
    own, base = (names.level(model.outcome.name, each) for each in (own, base))
    return f"{'' if key is None else f'{key}: '}{own} against {base}"


def _effects(
    result: Fit | Submodel | Selection,
    per: str,
    cause: Any,
    exponentiate: bool = False,
    alpha: float = 0.05,
    against: Any = None,
    labels: LabelMap = None,
) -> dict[Any, pd.DataFrame]:
    """Tabulate a result's effects by class, each with a `label` and the `sources` that name it."""

    def table_of(model: Fit | Submodel) -> pd.DataFrame:
        rows = model.effect_tables(cause).rows()
        names = rows.names(Labels(labels, model.design))
        table = effects_per(model, rows, per, exponentiate, alpha, against, cause)
        classes = len(table) // max(len(names), 1)
        return table.assign(
            label=pd.Series(names * classes, dtype=object).to_numpy(),
            sources=pd.Series(rows.sources() * classes, dtype=object).to_numpy(),
        )

    if not isinstance(result, Selection):
        return by_class(table_of(result))
    parts = [table_of(result.submodel(0))[:0]]
    for size, term in enumerate(result.ranking, 1):
        table = table_of(result.submodel(size))
        parts.append(table.loc[np.array([term in names for names in table["sources"]], bool)])
    table = pd.concat(parts)
    return by_class(table[~table.index.duplicated()])


def _in_order(results: Sequence[Any], first: pd.DataFrame, cause: Any) -> list[str]:
    """Order the rows by their largest size in any result, unless a submodel or selection leads."""
    sizes = pd.concat([_size_per_sd(result, cause) for result in dict.fromkeys(results)])
    by_size = sizes.groupby(level=0, sort=False).max().sort_values(ascending=False, kind="stable")
    leading = [] if isinstance(results[0], Fit) else first.index.tolist()
    return list(dict.fromkeys([*leading, *by_size.index]))


def _size_per_sd(result: Fit | Submodel | Selection, cause: Any) -> pd.Series:
    if (
        isinstance(result, Selection)
        or result.family.axis.is_separate
        or not result.effect_tables().rows().are_columns
    ):
        # A curve's arms, or a term's strata, share the size of the largest and so stay together.
        sizes = [
            table["estimate"].abs().groupby(table["sources"], sort=False).transform("max")
            for table in _effects(result, "sd", cause).values()
        ]
        return pd.concat([pd.Series(dtype=float), *sizes])
    return pd.Series(result.column_sizes, result.design.column_names)


def _rows_named(terms: Any, tables: Sequence[pd.DataFrame]) -> list[str]:
    known: dict[str, dict[str, None]] = {}
    for table in tables:
        for row, sources in table["sources"].items():
            for name in (row, *sources):
                known.setdefault(name, {})[row] = None
    columns: dict[str, None] = {}
    for name in map(str, one_or_many(terms)):
        if name not in known:
            raise ValueError(
                f"terms names {name!r}, which is not a term or coefficient that this plot can "
                f"show.{suggestion(name, known)}"
            )
        columns |= known[name]
    return list(columns)


def _quantity(results: Sequence[Any], what: str, per: str, alpha: float) -> str:
    entering = " on entering" if all(isinstance(r, Selection) for r in results) else ""
    shown = [_largest_model(result).has_intervals for result in results]
    level = f" ({interval_label(alpha)})" if any(shown) else ""
    why = "" if all(shown) else f"\n{_NO_INTERVALS}"
    if "," in per:  # too long for one line
        return f"{what}{entering}{level}\n{per}{why}"
    return f"{what} {per}{entering}{level}{why}"
