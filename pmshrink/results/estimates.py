"""What a fit and a submodel both offer."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats
from pmshrink._base.copying import CopiedWhole
from pmshrink._base.options import flag, one_of
from pmshrink.data import Design, Outcome
from pmshrink.families import scalars_of
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.report.tables import central_intervals, column_sds
from pmshrink.results.survival_curves import CurvePredictor

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary


class Estimates(CurvePredictor, CopiedWhole):
    """Draws of a regression's coefficients, in the user's units.

    Every frame and series is a fresh copy, so changing one changes no result.
    """

    def __init__(
        self,
        design: Design,
        outcome: Outcome,
        parameters: ParameterDraws,
        column_sd: Floats,
    ) -> None:
        super().__init__(design, outcome, parameters)
        self._column_sd = column_sd

    @property
    def draws(self) -> pd.DataFrame:
        """A row per draw, chain after chain, and a column per coefficient, as in `params`."""
        draws = self.parameters.coefficients()[:, self.reported]
        return pd.DataFrame(draws, self._draw, self._names, copy=False)

    @property
    def params(self) -> pd.Series:
        """The coefficients' posterior means."""
        means = self.parameters.mean().coefficients()[0, self.reported]
        return pd.Series(means, index=self._names, name="mean")

    @property
    def bse(self) -> pd.Series:
        """The coefficients' posterior SDs."""
        return pd.Series(self._by_coefficient(column_sds), index=self._names, name="sd")

    @property
    def family_draws(self) -> pd.DataFrame:
        """A row per draw, and a column for each of the family's own parameters."""
        return pd.DataFrame(scalars_of(self.parameters.of_family), self._draw, copy=True)

    @property
    def dispersion(self) -> pd.Series | None:
        """Draws of ``sigma`` or ``phi``; None for a family that has neither."""
        names = list(self.parameters.single_numbers)
        return self.family_draws[names[0]] if names else None

    @property
    def column_sd(self) -> pd.Series:
        """The SD of each coefficient's column in the training rows."""
        return pd.Series(self._column_sd, list(self.design.column_names), name="sd", copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Central posterior intervals of the coefficients.

        Parameters
        ----------
        alpha : float
            The probability outside each interval.

        Returns
        -------
        pandas.DataFrame
            Columns ``lower`` and ``upper``, with a row per coefficient.
        """
        ends = self._by_coefficient(lambda draws: central_intervals(draws, alpha))
        return pd.DataFrame(ends, index=self._names, columns=["lower", "upper"])

    def effects(
        self, per: str = "unit", exponentiate: bool = False, *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The effect of a step in each column, with its interval.

        Parameters
        ----------
        per : {"unit", "sd"}
            A step of 1, or of the column's SD in the training rows. The second puts all
            columns on one scale, a factor's 0/1 indicators too. No row can move by the SD of an
            indicator, so report a level's effect per unit: that is its contrast with the
            reference level.
        exponentiate : bool
            Give odds ratios (binomial), rate ratios (counts) or hazard ratios (survival).
        alpha : float
            The probability outside each interval.

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate`` (the posterior mean, or its exponential), ``lower``, ``upper``
            and ``step``, with a row per coefficient other than the intercept.
        """
        one_of("per", per, ("unit", "sd"))
        if flag("exponentiate", exponentiate) and self.family.ratio_label is None:
            raise ValueError(
                f"exponentiate=True gives ratios, which a {self.family.name} model "
                "doesn't have: its effects are differences in the outcome's own units."
            )
        step = self._column_sd if per == "sd" else np.ones_like(self._column_sd)
        values = np.column_stack([self.params, self.conf_int(alpha)])
        values = values[len(values) - len(step) :] * step[:, None]
        if exponentiate:
            with np.errstate(over="ignore"):  # a column in tiny units has a vast ratio per unit
                values = np.exp(values)
        table = pd.DataFrame(values, list(self.design.column_names), ["estimate", "lower", "upper"])
        return table.assign(step=step.copy())

    @property
    @abstractmethod
    def idata(self) -> "xr.DataTree":
        """The draws, for ArviZ."""

    @abstractmethod
    def summary(self, alpha: float = 0.05) -> "Summary":
        """Tables and notes that print as text, HTML, LaTeX or CSV."""

    @property
    def reported(self) -> slice:
        """Which of the intercept and the slopes are shown as coefficients."""
        return slice(0 if self.family.has_intercept else 1, None)

    @property
    def _names(self) -> list[str]:
        return ["Intercept", *self.design.column_names][self.reported]

    @property
    def _draw(self) -> pd.Index:
        return pd.RangeIndex(len(self.parameters), name="draw")

    def _by_coefficient(self, describe: Callable[[Floats], Floats]) -> Floats:
        """Without a copy of all the draws. `describe` takes draws x coefficients."""
        parts = self.parameters.intercept[:, None], self.parameters.slopes
        return np.concatenate([describe(draws) for draws in parts if draws.size])[self.reported]
