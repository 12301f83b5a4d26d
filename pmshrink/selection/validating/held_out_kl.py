"""The KL divergence from the reference's held-out predictions to each submodel's.

It compares two predictions and not a prediction with an outcome, so it has far less noise than the
elpd. That lets it tell sizes apart when rows are few.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from pmshrink._base.arrays import Floats, Ints
from pmshrink.families import Named, Observations
from pmshrink.selection.procedure import Run
from pmshrink.selection.validating.comparisons import dominant
from pmshrink.selection.validating.repeated import RepeatedSearch
from pmshrink.validation.cases import sums_by
from pmshrink.validation.held_out import HeldOut
from pmshrink.validation.scores import Scores

# A prediction is kept this far from certainty, and from infinity, so that the KL stays finite.
_SMALLEST, _LARGEST = 1e-12, 1e100
_LEAST_SWAMPING = 10  # nats; where the terms gain next to nothing, any row could outweigh the rest

#: Gives each row's KL from the reference's means (`ours`) to the submodels' (`theirs`).
type Divergence = Callable[[Floats, Floats, HeldOut, Named], Floats]


class HeldOutKl(NamedTuple):
    """Each size's held-out KL in nats per observation, and the share of size 0's that it removes.

    Size 0's KL is what the full model expects to gain on a new row, hence the name `gain_kept`.
    """

    values: Floats
    gain_kept: Floats
    gain_kept_se: Floats
    #: The KL as folds x sizes, or None under LOO.
    by_fold: Floats | None
    #: The rows that are left out, as each would outweigh all the others.
    swamping: Ints


def held_out_kl(search: RepeatedSearch, run: Run) -> HeldOutKl:
    """Compare the held-out predictions of each size on the run's path with the reference's."""
    held_out = search.for_kl or search.held_out
    family, scores, units = held_out.family, held_out.scores, held_out.weights.units
    # A person's rows share one observation.
    trials = held_out.obs.trials * run.reference.dataset.independent_units / units.clip(min=1)
    observations = held_out.obs.weights @ trials
    allowance = _allowance_for_loo(run) if held_out.method == "loo" else 1.0

    @cache  # each of several totals asks for them
    def of_all_rows(scores: Scores) -> Floats:
        means, divergence = scores.mean.clip(-_LARGEST, _LARGEST), _DIVERGENCES[family.projection]
        per_trial = divergence(
            means[:, -1:], means[:, :-1], search.held_out, run.reference.draws.named
        )
        return allowance * trials[scores.rows, None] * per_trial.clip(min=0)

    swamping = _swamping_rows(held_out, of_all_rows)

    def by_entry(scores: Scores) -> Floats:
        return np.where(np.isin(scores.rows, swamping)[:, None], 0, of_all_rows(scores))

    # A submodel widens its noise, if it has any, to take in what it misses. That lowers its KL.
    widens = family.has_dispersion

    def in_nats(means: Floats) -> Floats:
        return np.log1p(2 * means) / 2 if widens else means

    means = held_out.total(by_entry)[0].clip(min=0) / observations
    values, slopes = in_nats(means), 1 / (1 + 2 * widens * means)
    first = values[0] if values[0] > 0 else np.nan

    def influence(scores: Scores) -> Floats:
        """Linearize the ratio `values / first`, for the delta method."""
        each = slopes * by_entry(scores) / observations
        return (each - values / first * each[:, :1]) / first

    by_fold = None
    if (folds := held_out.folds) is not None:
        masses = np.bincount(folds, held_out.counts * trials[scores.rows])
        sums = sums_by(folds, held_out.counts, by_entry(scores), len(masses))
        by_fold = in_nats(sums / masses[:, None])
    return HeldOutKl(values, 1 - values / first, held_out.total(influence)[1], by_fold, swamping)


def _swamping_rows(held_out: HeldOut, by_entry: Callable[[Scores], Floats]) -> Ints:
    """Find the rows that some size misses by more than the full model gains on all the others.

    One wrong value of a predictor can do that, and would then decide the size.
    """
    rows, exact = held_out.by_row(by_entry(held_out.scores))
    values = by_entry(held_out.surrogate).copy() if held_out.surrogate else exact
    values[rows] = exact
    values *= held_out.weights.per_unit[:, None]
    worst = values.max(axis=1)
    found = dominant(worst, held_out.weights.units, values[:, 0])
    return found[worst[found] > _LEAST_SWAMPING]


def _allowance_for_loo(run: Run) -> Floats:
    """Give each size's factor from LOO's KL to the KL on new rows.

    LOO projects onto all rows, so a submodel misses a row by less than it would a new one.
    As in generalized cross-validation, each miss is divided by 1 less the mean leverage.
    """
    rows = run.reference.dataset.weights.units.sum()
    leverage = np.array([1 + len(each.columns) for each in run.projected]) / rows
    return (1 - leverage).clip(min=1 / rows) ** -2


def _of_normals(ours: Floats, theirs: Floats, held_out: HeldOut, named: Named) -> Floats:
    """Compute the KL of normals whose variance is the reference's held-out mean squared error."""
    scores = held_out.scores
    errors = held_out.obs.y[scores.rows] - scores.mean[:, -1]
    variance = max(np.average(errors**2, weights=held_out.counts), np.finfo(float).tiny)
    return (ours - theirs) ** 2 / (2 * variance)


def _of_counts(ours: Floats, theirs: Floats, held_out: HeldOut, named: Named) -> Floats:
    return kl_div(ours.clip(min=_SMALLEST), theirs.clip(min=_SMALLEST))


def _of_spread_counts(ours: Floats, theirs: Floats, held_out: HeldOut, named: Named) -> Floats:
    """Compute the KL of negative binomials that both have the reference's median `phi`."""
    phi = np.median(named["phi"])
    ours, theirs = ours.clip(min=_SMALLEST), theirs.clip(min=_SMALLEST)
    return ours * np.log(ours / theirs) - (ours + phi) * np.log((ours + phi) / (theirs + phi))


def _of_amounts(ours: Floats, theirs: Floats, held_out: HeldOut, named: Named) -> Floats:
    """Compute the KL of gammas that both have the reference's median `shape`."""
    ratio = ours.clip(min=1 / _LARGEST) / theirs.clip(min=1 / _LARGEST)
    return np.median(named["shape"]) * (ratio - 1 - np.log(ratio))


def _of_events(ours: Floats, theirs: Floats, held_out: HeldOut, named: Named) -> Floats:
    both = (ours, theirs), (1 - ours, 1 - theirs)
    return np.add(*(_of_counts(*pair, held_out, named) for pair in both))


def _of_classes(ours: Floats, theirs: Floats, held_out: HeldOut, named: Named) -> Floats:
    return _of_counts(ours, theirs, held_out, named).sum(axis=-1)


def _of_times(ours: Floats, theirs: Floats, held_out: HeldOut, named: Named) -> Floats:
    """Compute the KL of survival times, under the hazard ratio that the two risks imply.

    Everyone is followed for as long as gives an average row the study's chance of an event.
    """
    ours, theirs = (-np.log1p(-risk.clip(_SMALLEST, 1 - _SMALLEST)) for risk in (ours, theirs))
    obs = held_out.obs
    last = slice(None) if obs.people is None else _last_rows(obs)
    censored = np.average(1 - obs.y[last], weights=obs.weights[last])
    mean_risk = np.average(held_out.scores.mean[:, -1], weights=held_out.counts)
    chance_of_event = 1 - censored ** (ours / -np.log1p(-min(mean_risk, 1 - _SMALLEST)))
    return chance_of_event * (theirs / ours - 1 - np.log(theirs / ours))


def _last_rows(obs: Observations) -> Ints:
    """Find each person's last row with an event, or without any the last of all."""
    order = np.lexsort((obs.followed.exit, obs.y))[::-1]
    assert obs.people is not None
    return order[np.unique(obs.people[order], return_index=True)[1]]


#: By `Family.projection`, which names the KL that the projection minimizes.
_DIVERGENCES: dict[str, Divergence] = {
    "least_squares": _of_normals,
    "logistic": _of_events,
    "poisson": _of_counts,
    "negative_binomial": _of_spread_counts,
    "gamma": _of_amounts,
    "grades": _of_classes,
    "classes": _of_classes,
    "hazards": _of_times,
    "causes": _of_times,
}
