"""Predictions from draws of the coefficients, a block of rows at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.memory import require_memory
from pmshrink._base.options import Seed, fraction, generator, one_of
from pmshrink.data import Design, Outcome, as_frame
from pmshrink.data.donors import Donors
from pmshrink.data.imputation.gap_model import Filling, GapModel
from pmshrink.data.inputs import Inputs
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.families import Family, Observations
from pmshrink.results.classes import as_labels, class_index, crossed
from pmshrink.results.draws import ParameterDraws
from pmshrink.validation.new_levels import log_densities

KINDS = ("link", "mean", "outcome")

#: From rows x draws of the linear predictor, with the rows' trials, to what is predicted.
type Scale = Callable[[Floats, Floats, np.random.Generator], Floats]


class Predictor(ABC):
    """A design with draws of its coefficients, in the user's units."""

    def __init__(self, design: Design, outcome: Outcome, parameters: ParameterDraws) -> None:
        self.design, self.outcome, self.parameters = design, outcome, parameters

    @property
    def family(self) -> Family:
        """The outcome's family."""
        return self.outcome.family

    @cached_property
    def gap_model(self) -> GapModel | None:
        # After multiple imputation, it fills new rows' gaps.
        return None

    def predict(
        self, new: Any, *, offset: Any = None, trials: Any = None, time: float | None = None
    ) -> Any:
        """The posterior mean outcome of each row.

        Parameters
        ----------
        new : data frame or array
            Rows to predict. Columns are found by name, and others are ignored. A known group has
            its own effect. That of a new one, or of a row that names none, is integrated out.
        offset, trials : column name, array or number, optional
            By default, the columns named at fitting. A model with an offset needs one.
        time : float, optional
            A survival model needs it, and predicts the risk of the event by then.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            Under the index of `new`. For a binomial outcome it is the event's probability,
            times the trials where there are any. For grades or classes it is a frame, with each
            one's probability in a column.
        """
        family, table = self.family.at(time), as_frame(new)
        obs = self.outcome.read(table, offset=offset, trials=trials, need_y=False)
        means, model = np.empty((len(table), *family.mean_shape)), copy(self)
        model.parameters = self.parameters.for_predicting(family)
        for rows, eta in model.linear_predictor(table, obs):
            means[rows] = family.prediction(eta, self.parameters.named).mean(axis=1)
        if family.classes:
            return pd.DataFrame(means, table.index, class_index(family), copy=False)
        return pd.Series(obs.trials * means, index=table.index, name=self.outcome.name)

    def predict_draws(
        self,
        new: Any,
        kind: str = "mean",
        seed: Seed = None,
        *,
        offset: Any = None,
        trials: Any = None,
        time: float | None = None,
    ) -> pd.DataFrame:
        """Each row's prediction under each draw.

        Where gaps are imputed, each draw puts other plausible values into a row's gaps.

        Parameters
        ----------
        new : data frame or array
            Rows to predict.
        kind : {"mean", "link", "outcome"}
            The mean outcome, the linear predictor with its offset, or a simulated outcome.
        seed : int or numpy.random.Generator, optional
            Repeats simulated outcomes.
        offset, trials, time : optional
            As in `predict`. Only the mean takes a time. A simulated time of the event is infinite
            where it is past the last follow-up.

        Returns
        -------
        pandas.DataFrame
            Rows x draws, under the index of `new`. Where each class has a value, the columns are
            by ``class`` and ``draw``.
        """
        scale = self._scale(kind, time)
        rng, table, draws = generator(seed), as_frame(new), len(self.parameters)
        require_memory(
            len(table) * draws * math.prod(shape := self._shape_of(kind)),
            f"Predicting {len(table):,} rows under {draws:,} draws",
            "Pass fewer rows at a time, or use predict() or predict_interval().",
        )
        obs = self.outcome.read(table, offset=offset, trials=trials, need_y=False)
        values = np.empty((len(table), *shape, draws))
        for rows, drawn in self._drawn(scale, table, obs, rng, jointly=True):
            values[rows] = drawn.swapaxes(1, -1)
        columns: pd.Index = pd.RangeIndex(draws, name="draw")
        if shape:
            columns = crossed(class_index(self.family), columns)
        values = values.reshape(len(table), len(columns))
        values = as_labels(self.family, values) if kind == "outcome" else values
        return pd.DataFrame(values, index=table.index, columns=columns, copy=False)

    def predict_interval(
        self,
        new: Any,
        alpha: float = 0.05,
        kind: str | None = None,
        seed: Seed = None,
        *,
        offset: Any = None,
        trials: Any = None,
        time: float | None = None,
    ) -> pd.DataFrame:
        """A central interval for each row.

        Where gaps are imputed, it allows for the values that a row's gaps could hold.

        Parameters
        ----------
        new : data frame or array
            Rows to predict.
        alpha : float
            The probability outside the interval.
        kind : {"outcome", "mean", "link"}, optional
            An interval for a new outcome, for its mean (such as an event's probability), or
            for the linear predictor. By default the first, but the second for grades, for classes
            and with `time`. Intervals for counts end on whole numbers.
        seed : int or numpy.random.Generator, optional
            Repeats the simulated outcomes behind an interval of kind ``"outcome"``.
        offset, trials, time : optional
            As in `predict_draws`.

        Returns
        -------
        pandas.DataFrame
            Columns ``lower`` and ``upper``, under the index of `new`; or by ``row`` and ``class``
            where each class has a value.
        """
        if kind is None:
            kind = "outcome" if time is None and not self.family.classes else "mean"
        if kind == "outcome" and self.family.classes and not self.family.is_ordered:
            raise ValueError('Classes have no order, and so no interval. Use kind="mean".')
        scale, tail = self._scale(kind, time), fraction("alpha", alpha) / 2
        rng, table = generator(seed), as_frame(new)
        obs = self.outcome.read(table, offset=offset, trials=trials, need_y=False)
        ends = np.empty((len(table), *(shape := self._shape_of(kind)), 2))
        for rows, values in self._drawn(scale, table, obs, rng, jointly=False):
            # Interpolating between two outcomes could give one that can't occur.
            method: Any = "inverted_cdf" if kind == "outcome" else "linear"
            found = np.quantile(values, [tail, 1 - tail], axis=1, method=method)
            ends[rows] = np.moveaxis(found, 0, -1)
        index = table.index
        if shape:
            index = crossed(index.to_flat_index().rename("row"), class_index(self.family))
        ends = as_labels(self.family, ends) if kind == "outcome" else ends.reshape(-1, 2)
        return pd.DataFrame(ends, index=index, columns=["lower", "upper"])

    def log_density(
        self, new: Any, y: Any = None, *, status: Any = None, offset: Any = None, trials: Any = None
    ) -> pd.Series:
        """The log of the posterior mean density of each row's outcome.

        Parameters
        ----------
        new : data frame or array
            Rows to score.
        y, status : column name or array, optional
            Their outcomes: for survival, the time and the status. By default, the columns named
            at fitting.
        offset, trials : column name, array or number, optional
            As in `predict`.

        Returns
        -------
        pandas.Series
            Under the index of `new`, for one copy of each row: weights play no part.
        """
        table = as_frame(new)
        obs = self.outcome.read(
            table, y=y, status=status, offset=offset, trials=trials, need_y=True
        )
        obs, densities = self.design.read_blocks(table, obs), np.empty(len(table))
        for rows, eta in self.linear_predictor(table, obs):
            each = log_densities(self.family, obs.take(rows), eta, self.parameters.named)
            densities[rows] = logsumexp(each, axis=1) - np.log(len(self.parameters))
        return pd.Series(densities, index=table.index, name="log_density")

    @abstractmethod
    def _donors(self) -> Donors:
        """What a gap could hold, where a mean fills it."""

    def _drawn(
        self,
        scale: Scale,
        table: pd.DataFrame,
        obs: Observations,
        rng: np.random.Generator,
        *,
        jointly: bool,
    ) -> Iterator[tuple[slice, Floats]]:
        """Blocks of rows, each with its rows x draws, which vary with what its gaps could hold.

        All rows have the same donor in a draw, unless they are to be used `jointly`.
        """
        shuffler = np.random.default_rng(0)
        for rows, eta, gappy, shifts in self._with_shifts(table, obs, apart=jointly):
            trials = obs.trials[rows]
            values = scale(eta, trials, rng)
            if len(gappy):
                if jointly:
                    order = shuffler.permuted(np.indices(shifts.shape[:2])[1], axis=1)
                    shifts = np.take_along_axis(shifts, order[..., None], 1)
                # A stream of their own, so that gaps change no other row's outcomes.
                (own,) = rng.spawn(1)
                values[gappy] = scale(eta[gappy] + shifts, trials[gappy], own)
            yield rows, values

    def linear_predictor(
        self, table: pd.DataFrame, obs: Observations
    ) -> Iterator[tuple[slice, Floats]]:
        """Blocks of rows, each with its linear predictor as rows x draws x predictors.

        After multiple imputation, the draws vary with what a row's gaps could hold.
        """
        varies = self.gap_model is not None
        for rows, eta, gappy, shifts in self._with_shifts(table, obs, apart=False, vary=varies):
            eta[gappy] += shifts
            yield rows, eta

    def _with_shifts(
        self, table: pd.DataFrame, obs: Observations, *, apart: bool, vary: bool = True
    ) -> Iterator[tuple[slice, Floats, Ints, Floats]]:
        """Blocks of rows x draws, each with its rows that have gaps, and what those could add.

        All new groups have the same effect in a draw, unless they are wanted `apart`.
        """
        obs, slopes, donors = self.design.read_blocks(table, obs), self.parameters.slopes, None
        # Coding a table has a cost per call, so its blocks are as large as its own size allows.
        for coded in blocks(len(table), 1 + slopes.shape[1]):
            block = table.iloc[coded]
            X, filling = self._matrix(block, obs.take(coded))
            has_gaps = np.zeros(len(block), bool)
            if vary and self.design.fills is not None:
                has_gaps = gap_matrix(block, self.design.variables).any(axis=1)
            for part in blocks(len(X), len(slopes) * self.family.width):
                rows = slice(coded.start + part.start, coded.start + part.stop)
                eta = self.parameters.eta(X[part], obs.take(rows), apart=apart)
                gappy, shifts = np.flatnonzero(has_gaps[part]), eta[:0]
                if len(gappy) and filling:
                    shifts = filling.noise(len(slopes), part.start + gappy)
                elif len(gappy):
                    donors = donors or self._donors()
                    shifts = donors.shifts(block.iloc[part.start + gappy], slopes)
                yield rows, eta, gappy, shifts

    def _matrix(self, table: pd.DataFrame, obs: Observations) -> tuple[Floats, Filling | None]:
        X = self.design.matrix(table)
        self.design.require_known_codes(table)
        if self.gap_model is None or not gap_matrix(table, self.design.variables).any():
            return X, None
        inputs = Inputs.of(self.design)
        slopes = self.parameters.slopes.mean(axis=0)
        filling = self.gap_model.filling(inputs, inputs.read(table), slopes, obs.blocks)
        return X + filling.change, filling

    def mean_linear_predictor(self, table: pd.DataFrame, offset: Any = None) -> Floats:
        """Each row's, at the coefficients' means."""
        obs, means = self.outcome.read(table, offset=offset, need_y=False), self.parameters.mean()
        obs = self.design.read_blocks(table, obs)
        scores = np.empty((len(table), self.family.predictors))
        for rows in blocks(len(table), 1 + means.slopes.shape[1]):
            own = obs.take(rows)
            scores[rows] = means.eta(self._matrix(table.iloc[rows], own)[0], own)[:, 0]
        return self.family.axis.dropped(scores)

    def _shape_of(self, kind: str) -> tuple[int, ...]:
        """The last axis of one row's value under one draw."""
        return {"mean": self.family.mean_shape, "link": self.family.axis.shape}.get(kind, ())

    def _scale(self, kind: str, time: float | None) -> Scale:
        named = self.parameters.named
        if one_of("kind", kind, KINDS) == "mean":
            family = self.family.at(time)

            def mean(eta: Floats, trials: Floats, rng: np.random.Generator) -> Floats:
                return (trials * family.prediction(eta, named).T).T

            return mean
        if time is not None:
            raise ValueError(f'time is for the risk by then, which is kind="mean", not {kind!r}.')
        if kind == "link":
            return lambda eta, trials, rng: self.family.axis.dropped(eta)
        return lambda eta, trials, rng: self.family.sample(eta, named, trials[:, None], rng)
