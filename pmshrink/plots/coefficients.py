"""Coefficients with their intervals."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from pmshrink._base.options import fraction, suggestion, whole_number
from pmshrink.fit import Fit
from pmshrink.plots.arguments import several
from pmshrink.plots.canvas import GUIDE, add_legend, show_nothing
from pmshrink.plots.classes import left_out_title, shown_classes
from pmshrink.plots.names import short_names
from pmshrink.plots.rows import axes_for_rows, draw_intervals, name_rows, rows_that_fit, stripe_rows
from pmshrink.plots.steps import by_class, effects_per, step_label
from pmshrink.results import Submodel
from pmshrink.selection import Selection

_NO_TERMS = "No terms beyond the intercept"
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
) -> Axes:
    """Posterior means and intervals of the coefficients, without the intercept.

    A fit's coefficients are sorted by their size per SD. A submodel's stay in order. A selection
    shows each term's coefficient in the submodel that it enters.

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
        Show odds or rate ratios, on a log scale.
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

    Returns
    -------
    matplotlib.axes.Axes
    """
    labels, results = zip(
        *several(result, "plot_coefficients", Fit, Submodel, Selection), strict=True
    )
    most = rows_that_fit(ax, whole_number("max_rows", max_rows))
    alpha = fraction("alpha", alpha)
    families = [_largest_model(result).family for result in results]
    for option, value in (("against", against), ("classes", classes)):
        if value is not None and not any(family.eta_shape for family in families):
            raise ValueError(
                f"{option} is for multinomial models, and this one is {families[0].name}."
            )
    # A series for each result, or for each of its classes.
    series_of: list[tuple[str | None, Any, pd.DataFrame]] = []
    title: dict[str, str] = {}
    for label, each, family in zip(labels, results, families, strict=True):
        found = _effects(each, per, exponentiate, alpha, against if family.eta_shape else None)
        chosen = shown_classes(family, classes, found)
        series_of += [
            (_series_label(label, each, own, against), each, found[own]) for own in chosen
        ]
        title |= left_out_title(classes, len(chosen), len(found))
    if not series_of:
        return show_nothing(axes_for_rows(ax, 0), _NO_TERMS)
    labels, results, tables = zip(*series_of, strict=True)
    if terms is None:
        ordered = _in_order(results, tables[0])
        names, left_out = ordered[:most], len(ordered) > most
    else:
        names, left_out = _columns_named(terms, results, tables), False
    if exponentiate:
        _refuse_overflow(tables, names)

    ax = axes_for_rows(ax, len(names), len(results))
    if not names:
        return show_nothing(ax, _NO_TERMS)
    step, entries = 0.75 / max(len(results), 2.5), []
    for series, table in enumerate(tables):
        rows = np.flatnonzero(pd.Index(names).isin(table.index))
        shift = step * (series - (len(results) - 1) / 2)
        shown = table.loc[[names[row] for row in rows]]
        entries.append(draw_intervals(ax, shown, rows + shift, series))
    ax.axvline(1 if exponentiate else 0, **GUIDE)
    stripe_rows(ax, len(names))
    name_rows(ax, names)
    if exponentiate:
        _ratio_scale(ax)
    pers = pd.concat([table["per"][table.index.isin(names)] for table in tables])
    ax.set_xlabel(_quantity(results, step_label(pers), exponentiate, alpha))
    if left_out:
        which = "Largest" if isinstance(results[0], Fit) else "First"
        ax.set_ylabel(f"{which} {len(names)} of {len(ordered):,}")
    if labels[0] is not None:
        legend = list(zip(entries, short_names(labels, 32), strict=True))
        add_legend(ax, legend, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.2, **title)
    return ax


def _largest_model(result: Fit | Submodel | Selection) -> Fit | Submodel:
    return result.submodel(len(result.ranking)) if isinstance(result, Selection) else result


def _series_label(label: str | None, result: Any, own: Any, against: Any) -> str | None:
    if own is None:
        return label
    base = _largest_model(result).family.classes[0] if against is None else against
    return f"{'' if label is None else f'{label}: '}{own} against {base}"


def _effects(
    result: Fit | Submodel | Selection,
    per: str,
    exponentiate: bool = False,
    alpha: float = 0.05,
    against: Any = None,
) -> dict[Any, pd.DataFrame]:
    """See `by_class`."""
    if not isinstance(result, Selection):
        return by_class(effects_per(result, per, exponentiate, alpha, against))
    parts = []
    for size in range(len(result.ranking) + 1):
        submodel = result.submodel(size)
        table = effects_per(submodel, per, exponentiate, alpha, against)
        entering = submodel.design.terms[-1].columns if size else ()
        parts.append(table[table.index.get_level_values(-1).isin(entering)])
    return by_class(pd.concat(parts))


def _in_order(results: tuple[Any, ...], first: pd.DataFrame) -> list[str]:
    """By the largest size in any result, after a leading submodel's or selection's own order."""
    sizes = pd.concat([_size_per_sd(result) for result in dict.fromkeys(results)])
    by_size = sizes.groupby(level=0, sort=False).max().sort_values(ascending=False, kind="stable")
    leading = [] if isinstance(results[0], Fit) else first.index.tolist()
    return list(dict.fromkeys([*leading, *by_size.index]))


def _size_per_sd(result: Fit | Submodel | Selection) -> pd.Series:
    if isinstance(result, Selection):
        return pd.concat(
            [
                pd.Series(dtype=float),
                *(x["estimate"].abs() for x in _effects(result, "sd").values()),
            ]
        )
    return pd.Series(result.column_sizes, result.design.column_names)


def _columns_named(
    terms: Any, results: tuple[Any, ...], tables: Sequence[pd.DataFrame]
) -> list[str]:
    known: dict[str, dict[str, None]] = {}
    for result, table in zip(results, tables, strict=True):
        for term in _largest_model(result).design.terms:
            for column in term.columns:
                if column in table.index:
                    known.setdefault(term.name, {})[column] = None
                    known.setdefault(column, {})[column] = None
    lone = isinstance(terms, str) or not isinstance(terms, Iterable)
    columns: dict[str, None] = {}
    for name in map(str, [terms] if lone else terms):
        if name not in known:
            raise ValueError(
                f"terms names {name!r}, which is not a term or coefficient that this plot can "
                f"show.{suggestion(name, known)}"
            )
        columns |= known[name]
    return list(columns)


def _refuse_overflow(tables: Sequence[pd.DataFrame], names: list[str]) -> None:
    for table in tables:
        vast = table.index[(table["lower"] < 1e-100) | (table["upper"] > 1e100)].intersection(names)
        if len(vast):
            raise ValueError(
                f"The ratio for {vast[0]!r} is too far from 1 to draw. Use per='sd', or "
                "exponentiate=False."
            )


def _ratio_scale(ax: Axes) -> None:
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high / low < 8:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high / low < 300:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda ratio, position: f"{ratio:g}"))
    ax.xaxis.set_minor_locator(NullLocator())


def _quantity(results: tuple[Any, ...], per: str, exponentiate: bool, alpha: float) -> str:
    ratios = {str(_largest_model(result).family.ratio_label) for result in results}
    what = " or ".join(sorted(ratios)).capitalize() if exponentiate else "Coefficient"
    entering = " on entering" if all(isinstance(r, Selection) for r in results) else ""
    shown = [_largest_model(result).has_intervals for result in results]
    level = f" ({100 * (1 - alpha):g}% interval)" if any(shown) else ""
    why = "" if all(shown) else f"\n{_NO_INTERVALS}"
    if "," in per:  # too long for one line
        return f"{what}{entering}{level}\n{per}{why}"
    return f"{what} {per}{entering}{level}{why}"
