"""The likelihood of a new cohort, in the few unknowns that recalibrate an equation."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from pmshrink._base.arrays import Floats, chunks
from pmshrink.families import Family, Named, Observations
from pmshrink.families.newton import NewtonFit
from pmshrink.families.parameters import Parameter
from pmshrink.results.draws import ParameterDraws
from pmshrink.results.recalibration.laplace import mode_and_precision


class Likelihood:
    """The new rows' likelihood under changes to the single draw `point`.

    A set of `unknowns` holds three parts in turn, and changes nothing where all are 0:

    - `levels`: a shift of each free linear predictor, at the average row.
    - `slope`: if it is refitted, the factor on all slopes, less 1.
    - `factors`: the logs of factors on the family's first parameter. That is its dispersion, each
      gap between its cutpoints, or each piece of its baseline hazard.

    Every method takes several sets at once, along the first axis.
    """

    def __init__(
        self, family: Family, obs: Observations, X: Floats, point: ParameterDraws, slope: bool
    ) -> None:
        self.family, self.obs, self.point = family, obs, point
        self.average_row = np.average(X, axis=0, weights=obs.mass)
        self._X = X - self.average_row
        #: Rows x predictors: what the slopes add to the average row's linear predictor.
        self._spread = self._X @ point.slopes[0]
        self._eta = point.eta(X, obs)[:, 0]
        self._own = family.parameters[:1]
        count = sum(point.named[each.name].size - each.is_increasing for each in self._own)
        self.levels = slice(0, family.axis.free)
        self.slope = slice(self.levels.stop, self.levels.stop + slope)
        self.factors = slice(self.slope.stop, self.slope.stop + count)
        #: The levels and the slope, which are the unknowns of the linear predictor.
        self.linear = slice(0, self.slope.stop)

    @property
    def spread(self) -> float:
        """The SD over rows of what the slopes add to the linear predictor."""
        return float(np.sqrt(np.average(self._spread**2, axis=0, weights=self.obs.mass).mean()))

    @property
    def units(self) -> Floats:
        """A change in each unknown that matters."""
        units, unit = np.ones(self.factors.stop), self.family.outcome_unit(self.obs)
        units[self.levels], units[self.slope] = unit, unit / (self.spread or 1)
        return units

    def start(self) -> Floats:
        """Guess the unknowns. A single level is fitted first, as it may be very far off."""
        unknowns = np.zeros(self.factors.stop)
        if self.family.predictors == 1:
            obs = replace(self.obs, offset=self._eta[:, 0])
            fit = NewtonFit(self.family, obs, np.ones((len(obs), 1)))
            if fit.converges({name: x[0] for name, x in self.point.of_family.items()}):
                unknowns[self.levels] = fit.coefficients
        return unknowns

    def fitted(self) -> tuple[Floats, Floats] | None:
        """Find the unknowns' posterior mode and precision, or None if there is no mode."""
        return mode_and_precision(self.log_posterior, self.start(), self.units)

    def log_posterior(self, unknowns: Floats) -> Floats:
        """Add to the log likelihood a prior on each factor, which is exponential with mean 1.

        That is worth one event, and keeps a piece of the baseline or a grade without any finite.
        A dispersion gets a logistic prior on its log, as it may be many times the old one.
        """
        logs, named = unknowns[:, self.factors], self._named(unknowns, self.point)
        has_vector = any(each.is_vector for each in self._own)
        total = (logs - (np.exp(logs) if has_vector else 2 * np.logaddexp(0, logs))).sum(axis=1)
        for rows in chunks(len(self.obs), len(unknowns) * self.family.predictors):
            eta = self._linear_predictor(unknowns, rows)
            densities = self.family.log_density(self.obs.for_draws(rows), eta, named)
            total += self.obs.weights[rows] @ densities
        return total

    def gradients(self, unknowns: Floats, deviations: Floats, pooled: bool = False) -> Floats:
        """Differentiate in the `linear` unknowns, with each set's slopes moved by `deviations`.

        If `pooled`, a log link's gradients are at the sets' average mean: a gamma's score is not
        linear in the mean, so its own average would calibrate the means' reciprocals.
        """
        family, named = self.family, self._named(unknowns, self.point)
        shifts = family.axis.from_free(np.eye(family.axis.free))
        found = np.zeros((len(unknowns), self.linear.stop))
        for rows in chunks(len(self.obs), len(unknowns) * family.predictors):
            eta = self._linear_predictor(unknowns, rows)
            eta += np.tensordot(self._X[rows], deviations, (1, 1))
            if pooled and family.link_name == "log":
                eta[:] = logsumexp(eta, axis=1, keepdims=True) - np.log(len(unknowns))
            scores = family.derivatives(self.obs.for_draws(rows), eta, named)[0]
            scores = scores * self.obs.weights[rows, None, None]
            found[:, self.levels] += scores.sum(axis=0) @ shifts.T
            found[:, self.slope] += np.einsum("rdp,rp->d", scores, self._spread[rows])[:, None]
        return found

    def slope_factors(self, unknowns: Floats) -> Floats:
        """Give each set's factor on the slopes, which is 1 unless it is refitted."""
        return 1 + unknowns[:, self.slope].sum(axis=1)

    def applied(self, unknowns: Floats, draws: ParameterDraws, scale: float) -> ParameterDraws:
        """Make a draw in the user's units from each set of unknowns and each of the old `draws`.

        Those keep their deviations from the `point`, times `scale`, around the average row.
        """
        old = self.point.coefficients()
        factors = self.slope_factors(unknowns)[:, None, None]
        coefficients = factors * old + scale * (draws.coefficients() - old)
        level = self.family.axis.from_free(unknowns[:, self.levels])
        level = level - np.einsum("c,dcp->dp", np.append(1, self.average_row), coefficients - old)
        level, named = self.family.intercept_rule.while_centred(level, self._named(unknowns, draws))
        coefficients[:, 0] += level
        return ParameterDraws.of(coefficients, named).reported(self.family)

    def _linear_predictor(self, unknowns: Floats, rows: slice) -> Floats:
        steeper = (self.slope_factors(unknowns) - 1)[:, None] * self._spread[rows, None]
        return (
            self._eta[rows, None] + self.family.axis.from_free(unknowns[:, self.levels]) + steeper
        )

    def _named(self, unknowns: Floats, others: ParameterDraws) -> Named:
        """Give the family's first parameter under these unknowns, and the rest from `others`."""
        logs, old = unknowns[:, self.factors], self.point.named
        return others.of_family | {x.name: _multiplied(x, old[x.name], logs) for x in self._own}


def _multiplied(parameter: Parameter, old: Floats, logs: Floats) -> Floats:
    """Apply sets of log factors to one draw of a parameter."""
    if not parameter.is_vector:
        return old * np.exp(logs[:, 0])
    if not parameter.is_increasing:
        return old + logs  # such a vector holds logarithms
    gaps = np.diff(old) * np.exp(logs)
    return old[:, :1] + np.pad(gaps, [(0, 0), (1, 0)]).cumsum(axis=1)
