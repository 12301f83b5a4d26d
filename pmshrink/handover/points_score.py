"""A submodel as whole points that add up to a total, with what each total predicts."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, Ints
from pmshrink._base.options import suggestion, whole_number
from pmshrink.data import as_frame
from pmshrink.families import Observations
from pmshrink.families.survival import Survival
from pmshrink.handover.equation import round_times, time_note, written_design
from pmshrink.handover.groups import group_adjustments, group_notes
from pmshrink.handover.points.accuracy import accuracy_table
from pmshrink.handover.points.bands import checked_cuts
from pmshrink.handover.points.items import Item, linear_part, score_items
from pmshrink.handover.points.rows import PointsRows
from pmshrink.handover.tree import ROOM
from pmshrink.results.classes import column_by_class
from pmshrink.results.effects.variables import shown_setting
from pmshrink.results.estimates import Estimates
from pmshrink.results.report.figures import probabilities, significant
from pmshrink.results.report.labels import Labels
from pmshrink.results.report.summary import make_summary
from pmshrink.results.survival_curves import baseline_hazard

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

MOST_POINTS, MOST_BANDS, MOST_VARIABLES = 1000, 50, 100
# The default highest total: at least this, and so many for each item.
_FEWEST_POINTS, _POINTS_PER_ITEM = 20, 6
_SIZES_TRIED = 100


class PointsScore:
    """Whole points for each band of each variable, and the prediction for each total.

    It comes from :meth:`pmshrink.Submodel.points`, holds no rows, and prints its three tables.

    Attributes
    ----------
    point : float
        What one point adds to the linear predictor.
    time : float or None
        For survival, the time of the risks.
    measured_on : str
        Which rows `accuracy` is from.
    """

    def __init__(
        self,
        model: Estimates,
        exported: Estimates,
        rows: PointsRows,
        *,
        time: float | None,
        max_points: int | None,
        max_bands: int,
        cuts: Mapping[str, Any] | None,
        labels: Labels,
    ) -> None:
        self._design, self._parameters = written_design(exported.design), exported.parameters
        self._outcome, self._labels = model.outcome, labels
        self._family, self._shifts = _timed(exported, time)
        self.time = self._family.horizon
        self._slopes = self._parameters.slopes[0, :, 0]
        self._group_notes = group_notes(model.design, self._design, labels)
        whole_number("max_bands", max_bands, 2, MOST_BANDS)
        if max_points is not None:
            whole_number("max_points", max_points, 1, MOST_POINTS)
        cuts = _checked_cuts(cuts, self._design.variables)

        adjustments = list(group_adjustments(self._design, self._parameters))
        items = score_items(self._design, self._slopes, adjustments, rows, max_bands, cuts)
        lines, mass = [item.lines(rows.table) for item in items], rows.obs.mass
        most = max_points or min(max(_FEWEST_POINTS, _POINTS_PER_ITEM * len(items)), MOST_POINTS)
        self.point = _best_point(items, lines, mass, most)
        self._items, self._points = items, [_rounded(item, self.point) for item in items]
        self._fixed = set(cuts)
        totals = sum(points[at] for points, at in zip(self._points, lines, strict=True))
        # The linear predictor at a total of 0, such that rounding leaves the rows' average alone.
        self._at_zero = float(np.average(self._exact(rows.table) - self.point * totals, 0, mass))
        self._accuracy, self.measured_on = self._measured(rows), rows.source

    @property
    def table(self) -> pd.DataFrame:
        """Columns ``variable``, ``band`` and ``points``. A row takes one band of each variable.

        Variables that interact have a line for each combination of their bands.
        """
        lines = []
        for item, points in zip(self._items, self._points, strict=True):
            lines += item.printed(points, self._fixed, self._labels)
        return pd.DataFrame(lines, columns=["variable", "band", "points"])

    @property
    def risks(self) -> pd.DataFrame:
        """By total: the mean outcome, each grade's probability, or the risk in each stratum."""
        totals = pd.RangeIndex(self._highest + 1, name="total")
        eta = self._at_zero + self.point * totals.to_numpy()
        values = np.column_stack([self._predicted(eta + shift) for shift in self._shifts])
        if sources := self._outcome.strata_sources:
            names = [source.label for source in sources]
            strata = (dict(zip(names, own, strict=True)) for own in self._family.strata)
            return pd.DataFrame(values, totals, [shown_setting(x, self._labels) for x in strata])
        name = self._outcome.name
        grades = [self._labels.level(name, each) for each in self._family.classes]
        return pd.DataFrame(values, totals, grades or [self._quantity])

    @property
    def accuracy(self) -> pd.DataFrame:
        """What the bands and the rounding cost, on the rows of `measured_on`.

        It has a column for the ``equation``, for its ``bands`` before rounding, and for the
        ``points``. The first two rows say how far their predictions lie from the equation's. Where
        the rows have outcomes, the family's measures follow, with the ``change`` from equation to
        points and its standard error ``se``.
        """
        return self._accuracy.copy()

    def accuracy_on(
        self,
        data: Any,
        *,
        y: Any = None,
        status: Any = None,
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """The table of `accuracy` for other rows, such as another cohort.

        Parameters
        ----------
        data : data frame or array
            The rows, with or without their outcomes.
        y, status, weights, offset, trials : column name or array, optional
            By default, the columns named at fitting.
        weight_type : {"frequency", "sampling"}, optional
            What `weights` mean, as in :class:`pmshrink.Model`.

        Returns
        -------
        pandas.DataFrame
        """
        columns = {"y": y, "status": status, "weights": weights, "offset": offset, "trials": trials}
        rows = PointsRows.given(self._design, self._outcome, data, weight_type, **columns)
        return self._measured(rows)

    def total(self, new: Any) -> pd.Series:
        """Each row's total of points.

        Parameters
        ----------
        new : data frame or array
            Rows to score.

        Returns
        -------
        pandas.Series
            Whole numbers, under the index of `new`.
        """
        table = as_frame(new)
        return pd.Series(self._sum(self._points, table), table.index, name="total")

    def predict(self, new: Any, *, offset: Any = None) -> Any:
        """What `risks` gives for each row's total, moved by any offset.

        Parameters
        ----------
        new : data frame or array
            Rows to predict.
        offset : column name, array or number, optional
            By default, the column named at fitting.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            Under the index of `new`. For grades, a column for each.
        """
        table = as_frame(new)
        offsets = self._moves(self._outcome.read(table, offset=offset, need_y=False))
        totals = self._sum(self._points, table)
        values = self._predicted(self._at_zero + self.point * totals + offsets)
        return column_by_class(values, table.index, self._family.classes, self._outcome.name)

    def summary(self) -> "Summary":
        """The points, the prediction for each total, and what the score costs in accuracy.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call its ``as_text``, ``as_html``, ``as_latex`` or ``as_csv``.
        """
        facts = {
            "Outcome": self._labels.predicted(self._outcome),
            "Highest total": str(self._highest),
            f"{self._family.link_label.capitalize()} per point": significant(self.point),
        }
        notes = [
            "Add up one line of each variable, and look the total up.",
            "The last table sets the score, and its bands before rounding, against the equation. A "
            f"difference is the absolute one in a row's {self._quantity}.",
            f"It was measured on {self.measured_on}.",
        ]
        if self.time is not None:
            notes.append(time_note(self._outcome, self._labels))
        if self._outcome.strata_sources:
            notes.append(f"Each stratum has its own column of the {self._quantity}.")
        if self._outcome.has_offset:
            notes.append("The predictions by total are for an offset of 0.")
        notes += self._group_notes
        are_probabilities = self._family.mean_range == (0, 1)
        tables = [
            self.table.set_index("variable"),
            self.risks.apply(probabilities) if are_probabilities else self.risks,
            self.accuracy.dropna(axis=1, how="all"),
        ]
        return make_summary(
            "Points score", facts, tables, [*notes, *filter(None, [self._outcome.note])]
        )

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _highest(self) -> int:
        return sum(int(points.max()) for points in self._points)

    @property
    def _quantity(self) -> str:
        name = self._family.mean_labels[0]
        return name if self.time is None else f"{name} by time {self.time:.6g}"

    def _sum(self, by_line: Sequence[np.ndarray], table: pd.DataFrame) -> np.ndarray:
        """Add up each row's values, given one for each line of each item."""
        self._design.matrix(table.iloc[:0])  # refuses absent columns, and an array of other width
        self._design.require_known_codes(table)
        found = [own[item.lines(table)] for item, own in zip(self._items, by_line, strict=True)]
        return np.sum(found, axis=0)

    def _exact(self, table: pd.DataFrame) -> Floats:
        """Compute the equation's linear predictor, without its offset."""
        eta = self._parameters.intercept.item() + linear_part(self._design, self._slopes, table)
        for block in self._design.read_blocks(table, Observations.of(eta)).blocks:
            block.add_known(eta[None, :, None], self._parameters.named)
        return eta

    def _moves(self, obs: Observations) -> Floats:
        """Add each row's offset to any log baseline hazard. Simulated rows share the strata."""
        if obs.follow_up is None:
            return obs.offset + np.resize(self._shifts, len(obs))
        return obs.offset + self._shifts[obs.follow_up.strata]

    def _predicted(self, eta: Floats) -> Floats:
        if self.time is not None:
            return self._family.mean(eta)
        return self._family.prediction(eta[:, None, None], self._parameters.named)[:, 0]

    def _measured(self, rows: PointsRows) -> pd.DataFrame:
        table, intercept = rows.table, self._parameters.intercept.item()
        etas = {
            "equation": self._exact(table),
            "bands": intercept + self._sum([item.effects for item in self._items], table),
            "points": self._at_zero + self.point * self._sum(self._points, table),
        }
        both = np.column_stack(list(etas.values())) + self._moves(rows.obs)[:, None]
        predictions = dict(zip(etas, map(self._predicted, both.T), strict=True))
        return accuracy_table(self._family, rows, predictions, both)


def require_points(model: Estimates) -> None:
    if model.family.axis.is_separate:
        raise ValueError(
            "A points score has one total, and a cumulative incidence depends on a score for each "
            "cause. Use to_excel()."
        )
    if entry := model.outcome.sources.get("entry"):
        raise ValueError(
            "A points score has a table of risks by total, and this model's risk also depends on "
            f"the entry, {entry.label!r}. Use to_excel()."
        )
    if model.family.axis.labels:
        raise ValueError(
            "A points score has one total, and a multinomial model has a score for each class. "
            "Use to_excel(), or model one class against the rest."
        )
    if not 0 < (count := len(model.design.variables)) <= MOST_VARIABLES:
        raise ValueError(
            f"A points score takes 1 to {MOST_VARIABLES} variables, and this submodel has "
            f"{count:,}. Choose another size."
        )


def _timed(model: Estimates, time: float | None) -> tuple[Any, Floats]:
    """Fix a family at the time, and find each stratum's log cumulative baseline hazard then."""
    if not isinstance(family := model.family, Survival):
        return family.at(time), np.zeros(1)
    stratum, _, last = min(family.stretches or [(0, 0, family.last_follow_up)], key=lambda x: x[2])
    if time is None:
        times = round_times(last)
        time = float(f"{times[np.abs(times - family.median_event_time).argmin()]:.12g}")
    family = family.at(time)
    if not family.horizon > 0:
        raise ValueError("time must be above 0: at 0, every total has the risk 0.")
    if family.strata and family.horizon > last * (1 + ROOM):
        raise ValueError(
            f"time must be at most {last:.12g}, the last follow-up in the stratum "
            f"{family.stratum_names[stratum]!r}, as the score has a risk for every stratum."
        )
    strata = range(len(family.cell_table))
    hazards = [baseline_hazard(family, model.parameters, family.horizon, at) for at in strata]
    return family, np.log(hazards)


def _checked_cuts(cuts: Any, variables: Sequence[str]) -> dict[str, tuple[float, ...]]:
    if not isinstance(cuts, Mapping | None):
        raise TypeError(f'cuts must be a mapping such as {{"age": [50, 60, 70]}}, not {cuts!r}.')
    for name in cuts or {}:
        if name not in variables:
            raise ValueError(
                f"cuts names {name!r}, which is not a variable of this submodel."
                f"{suggestion(name, variables)}"
            )
    return {name: checked_cuts(name, given) for name, given in (cuts or {}).items()}


def _rounded(item: Item, point: float) -> Ints:
    return np.rint((item.effects - item.effects.min()) / point).astype(np.intp)


def _best_point(items: Sequence[Item], lines: Sequence[Ints], mass: Floats, most: int) -> float:
    """Choose the size of a point that rounds least, and keeps the highest total within `most`."""
    spans = np.array([np.ptp(item.effects) for item in items])
    if not spans.any():
        raise ValueError(
            "Every band has the same effect, so there are no points to give. Pass rows in which "
            "the variables vary, or choose another size."
        )
    mass = mass / mass.sum()
    shares = [np.bincount(at, mass, len(x.effects)) for x, at in zip(items, lines, strict=True)]

    def centred(values: Sequence[np.ndarray]) -> Floats:
        pairs = zip(values, shares, strict=True)
        return np.concatenate([np.sqrt(own) * (x - own @ x) for x, own in pairs])

    effects = centred([item.effects for item in items])

    def points(size: float) -> Floats:
        return centred([_rounded(item, size) for item in items])

    def error(size: float) -> float:
        return float(np.sum((effects - size * points(size)) ** 2))

    # From the widest, so that of equally good sizes the one with the smallest totals is taken.
    grid = np.geomspace(spans.max() * 1.5, spans.sum() / (most + len(items) / 2), _SIZES_TRIED)
    # Each size's whole points, then the size that fits those best.
    fitted = [own @ effects / (own @ own) for own in map(points, grid) if own.any()]
    sizes = np.array([size for size in [*fitted, *grid] if size > 0])
    allowed = [size for size in sizes.tolist() if np.rint(spans / size).sum() <= most]
    if not allowed:
        raise ValueError(f"max_points={most} is too few for {len(items)} variables. Raise it.")
    negligible = 1e-12 * spans.sum() ** 2
    return min(allowed, key=lambda size: max(error(size), negligible))
