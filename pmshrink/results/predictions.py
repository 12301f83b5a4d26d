"""Predictions from draws of the coefficients, a batch of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pmshrink._base.arrays import Bools, Floats, Ints, chunks
from pmshrink._base.memory import require_memory
from pmshrink._base.options import Seed, fraction, generator, one_of
from pmshrink.data import Design, Outcome
from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.families import Family, Observations
from pmshrink.families.predictors import Label
from pmshrink.results.classes import as_labels, by_class, column_by_class, with_cause
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.filled_rows import FilledRows
from pmshrink.validation.new_levels import log_densities

KINDS = ("link", "mean", "outcome")

#: From the linear predictor and its rows to what is predicted, as rows x draws x classes.
type Scale = Callable[[Floats, Observations, np.random.Generator], Floats]


@dataclass(frozen=True, eq=False)
class Predictor:
    """Predicts new rows for a result. Each `columns` has the options of `Outcome.read`."""

    design: Design
    outcome: Outcome
    parameters: ParameterDraws
    #: Makes the model of a row's gaps on request, as that is costly and most rows have none.
    gap_model: Callable[[], GapModel | None]

    @property
    def family(self) -> Family:
        return self.outcome.family

    def of_cause(self, cause: Any) -> "Predictor":
        """Predict another of several causes, by its label. None is the event."""
        family = with_cause(self.family, cause)
        return replace(self, outcome=replace(self.outcome, family=family))

    def _read(self, table: pd.DataFrame, time: float | None, **columns: Any) -> Observations:
        obs = self.outcome.read(table, **columns, need_y=False)
        (self.family if time is None else self.family.at(time)).require_predictable(
            obs, table.index
        )
        return obs

    def means(self, table: pd.DataFrame, time: float | None, **columns: Any) -> Any:
        family, obs = self.family.at(time), self._read(table, time, **columns)
        means = np.empty((len(table), *family.mean_shape))
        parameters = self.parameters.for_predicting(family, self.design.blocks)
        steady = replace(self, parameters=parameters)
        for rows, eta in steady.linear_predictor(table, obs):
            own = family.for_rows(obs.for_draws(rows))
            means[rows] = own.prediction(eta, self.parameters.named).mean(axis=1)
        means = (obs.trials * means.T).T
        return column_by_class(means, table.index, family.classes, self.outcome.name)

    def draws(
        self, table: pd.DataFrame, kind: str, seed: Seed, time: float | None, **columns: Any
    ) -> pd.DataFrame:
        scale, classes, draws = self.scale(kind, time), self._classes(kind), len(self.parameters)
        rng, index = generator(seed), by_class(classes, pd.RangeIndex(draws, name="draw"))
        require_memory(
            len(table) * len(index),
            f"Predicting {len(table):,} rows under {draws:,} draws",
            "Pass fewer rows at a time, or use predict() or predict_interval().",
        )
        obs = self._read(table, time, **columns)
        values = np.empty((len(table), len(index)))
        for rows, drawn in self.drawn(scale, table, obs, rng, jointly=True):
            values[rows] = drawn.mT.reshape(-1, len(index))
        values = as_labels(self.family, values) if kind == "outcome" else values
        return pd.DataFrame(values, table.index, index, copy=False)

    def intervals(
        self,
        table: pd.DataFrame,
        alpha: float,
        kind: str | None,
        seed: Seed,
        time: float | None,
        **columns: Any,
    ) -> pd.DataFrame:
        if kind is None:
            kind = "outcome" if time is None and not self.family.classes else "mean"
        if kind == "outcome" and self.family.classes and not self.family.is_ordered:
            raise ValueError('Classes have no order, and so no interval. Use kind="mean".')
        scale, classes = self.scale(kind, time), self._classes(kind)
        rng, tail = generator(seed), fraction("alpha", alpha) / 2
        obs = self._read(table, time, **columns)
        ends = np.empty((len(table), len(classes) or 1, 2))
        # Interpolating between two outcomes could give one that can't occur.
        method: Any = "inverted_cdf" if kind == "outcome" else "linear"
        for rows, values in self.drawn(scale, table, obs, rng, jointly=False):
            found = np.quantile(values, [tail, 1 - tail], axis=1, method=method)
            ends[rows] = np.moveaxis(found, 0, -1)
        ends = as_labels(self.family, ends) if kind == "outcome" else ends
        index = by_class(classes, table.index, "row", last=True)
        return pd.DataFrame(ends.reshape(-1, 2), index, ["lower", "upper"])

    def log_densities(self, table: pd.DataFrame, **columns: Any) -> pd.Series:
        obs = self.design.read_blocks(table, self.outcome.read(table, **columns, need_y=True))
        densities = np.empty(len(table))
        for rows, eta in self.linear_predictor(table, obs):
            each = log_densities(self.family, obs.take(rows), eta, self.parameters.named)
            densities[rows] = logsumexp(each, axis=1) - np.log(len(self.parameters))
        return pd.Series(densities, index=table.index, name="log_density")

    def drawn(
        self,
        scale: Scale,
        table: pd.DataFrame,
        obs: Observations,
        rng: np.random.Generator,
        *,
        jointly: bool,
    ) -> Iterator[tuple[slice, Floats]]:
        """Predict batches of rows on a scale, with draws that vary with what gaps could hold.

        All rows have the same donor in a draw, unless they are to be used `jointly`.
        """
        if self.design.imputations and not self.design.joint_gaps:
            mended = replace(self, design=replace(self.design, joint_gaps=True))
            yield from mended.drawn(scale, table, obs, rng, jointly=jointly)
            return
        for rows, eta, gappy, shifts in self._with_shifts(table, obs, apart=jointly):
            batch = obs.take(rows)
            values = scale(eta, batch, rng)
            if len(gappy):
                # The gaps have their own random stream, so they change no other row's outcomes.
                (own,) = rng.spawn(1)
                values[gappy] = scale(eta[gappy] + shifts, batch.take(gappy), own)
            yield rows, values

    def linear_predictor(
        self, table: pd.DataFrame, obs: Observations, *, apart: bool = False
    ) -> Iterator[tuple[slice, Floats]]:
        """Compute the linear predictor for batches of rows, as rows x draws x predictors.

        After multiple imputation, the draws vary with what a row's gaps could hold.
        """
        varies = self.design.imputations > 0
        for rows, eta, gappy, shifts in self._with_shifts(table, obs, apart=apart, vary=varies):
            eta[gappy] += shifts
            yield rows, eta

    def _with_shifts(
        self, table: pd.DataFrame, obs: Observations, *, apart: bool, vary: bool = True
    ) -> Iterator[tuple[slice, Floats, Ints, Floats]]:
        """Give each batch's linear predictor, its rows with gaps, and what those gaps could add.

        In a draw, all new groups have the same effect and all rows the same donor, unless they are
        wanted `apart`.
        """
        shuffler = np.random.default_rng(0)
        obs, slopes = self.design.read_blocks(table, obs), self.parameters.slopes
        # Coding a table has a cost per call, so its batches are as large as its own size allows.
        for coded in chunks(len(table), 1 + slopes.shape[1]):
            X, own, has_gaps, filled = self._filled(table.iloc[coded], obs.take(coded), vary)
            for part in chunks(len(X), len(slopes) * self.family.width):
                rows = slice(coded.start + part.start, coded.start + part.stop)
                # With several predictors, the product is faster with the rows last in memory.
                by_draw = self.family.predictors > 1
                eta = self.parameters.eta(X[part], own.take(part), by_draw=by_draw, apart=apart)
                gappy, shifts = np.flatnonzero(has_gaps[part]), eta[:0]
                if len(gappy) and filled:
                    shifts = filled.shifts(self.parameters, part.start + gappy, apart=apart)
                    if apart:
                        order = shuffler.permuted(np.indices(shifts.shape[:2])[1], axis=1)
                        shifts = np.take_along_axis(shifts, order[..., None], 1)
                yield rows, eta, gappy, shifts

    def _filled(
        self, table: pd.DataFrame, obs: Observations, by_gap_model: bool
    ) -> tuple[Floats, Observations, Bools, FilledRows | None]:
        """Code a table. With `by_gap_model`, also mark its rows with gaps, and fill those by it."""
        X, has_gaps = self.design.matrix(table), np.zeros(len(table), bool)
        self.design.require_known_codes(table)
        if by_gap_model and self.design.fills is not None:
            has_gaps = gap_matrix(table, self.design.variables).any(axis=1)
        if not has_gaps.any():
            return X, obs, has_gaps, None
        if (gap_model := self.gap_model()) is None:
            raise ValueError(
                "An interval for a row with gaps needs the spread of the missing columns, which "
                "this submodel's file doesn't hold. Select or project it again from its fit, or "
                "fill the gaps."
            )
        inputs, slopes = Inputs.of(self.design), self.parameters.slopes.mean(axis=0)
        filled = FilledRows(X, obs, inputs, inputs.read(table), gap_model, obs.blocks, slopes)
        return filled.X, filled.obs, has_gaps, filled

    def at_the_means(self, table: pd.DataFrame, offset: Any) -> Floats:
        """Compute the linear predictor at the coefficients' means, as rows x predictors."""
        obs, means = self.outcome.read(table, offset=offset, need_y=False), self.parameters.mean()
        obs = self.design.read_blocks(table, obs)
        eta = np.empty((len(table), self.family.predictors))
        for rows in chunks(len(table), 1 + means.slopes.shape[1]):
            X, own, _, _ = self._filled(
                table.iloc[rows], obs.take(rows), self.design.imputations > 0
            )
            eta[rows] = means.eta(X, own)[:, 0]
        return eta

    def _classes(self, kind: str) -> Sequence[Label]:
        """List the classes that have a value of their own, in a prediction of this kind."""
        return {"mean": self.family.classes, "link": self.family.axis.labels}.get(kind, ())

    def scale(self, kind: str, time: float | None) -> Scale:
        named = self.parameters.named
        if one_of("kind", kind, KINDS) == "mean":
            family = self.family.at(time)

            def mean(eta: Floats, obs: Observations, rng: np.random.Generator) -> Floats:
                found = family.for_rows(obs.for_draws()).prediction(eta, named)
                return obs.trials[:, None, None] * np.atleast_3d(found)

            return mean
        if time is not None:
            raise ValueError(f'time is for the risk by then, which is kind="mean", not {kind!r}.')
        if kind == "link":
            return lambda eta, obs, rng: eta

        def outcome(eta: Floats, obs: Observations, rng: np.random.Generator) -> Floats:
            rows = obs.for_draws()
            return self.family.for_rows(rows).sample(eta, named, rows.trials, rng)[..., None]

        return outcome
