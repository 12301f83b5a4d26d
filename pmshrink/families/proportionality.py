"""Whether each term's hazard ratio stays the same over time (Grambsch and Therneau 1994)."""

from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from pmshrink._base.arrays import Floats, Ints, blocks
from pmshrink._base.text import counted, listed
from pmshrink.families.base import Check, Terms
from pmshrink.families.follow_up import RiskSets
from pmshrink.families.observations import Observations

_LEVEL = 0.05  # the chance of a false alarm, over all terms together
_FEWEST_EVENTS = 10


def proportionality(obs: Observations, eta: Floats, terms: Terms) -> Check:
    label, count = "Proportional hazards", len(terms.names)
    if obs.weights @ obs.y < _FEWEST_EVENTS:
        return Check(label, "too few events to check", None)
    adjusted = count * p_values(obs, eta, terms)
    offending = [terms.names[t] for t in np.argsort(adjusted) if adjusted[t] < _LEVEL]
    if not offending:
        return Check(label, "no term offends", None)
    return Check(
        label,
        f"{counted(len(offending), 'term')} in doubt",
        f"The hazard ratio of {listed(offending, 10)} changes over time (smallest p "
        f"{adjusted.min():.1g}, adjusted for {counted(count, 'term')}), so the model gives its "
        "average over the follow-up. For a risk by one time, censor all rows at that time and fit "
        "again.",
    )


def p_values(obs: Observations, eta: Floats, terms: Terms) -> Floats:
    """For each term, the score test of a trend in its coefficients along the Kaplan-Meier curve.

    The term's own coefficients count as estimated, and the other terms' as known.
    """
    sets = RiskSets.of(obs)
    trend = sets.survival.before(sets.times)
    trend -= np.average(trend, weights=sets.events)
    risk = obs.weights * np.exp(np.maximum(eta - eta.max(), -300))
    total, died = sets.among_at_risk(obs.y, risk), sets.events > 0
    # Events at each time, by the trend's powers 0, 1 and 2; and what each row adds to those.
    powers = sets.events * trend ** np.arange(3)[:, None]
    exposed = risk * sets.while_at_risk(obs.y, powers / total)
    observed = obs.weights * obs.y * trend[sets.place] ** np.arange(2)[:, None]

    def test(columns: Floats) -> Floats:
        """Terms of equal width, as rows x terms x columns."""
        columns = columns - columns.mean(axis=0)
        columns /= np.where(columns.any(axis=0), np.abs(columns).max(axis=0), 1)
        sums = sets.among_at_risk(obs.y, risk[:, None] * columns.reshape(len(obs), -1))
        means = (sums / total[:, None])[died].reshape(-1, *columns.shape[1:])
        level, slope = np.tensordot(observed - exposed[:2], columns, 1)[..., None]
        own, shared, of_trend = np.einsum(
            "pi,ita,itb->ptab", exposed, columns, columns
        ) - np.einsum("pi,ita,itb->ptab", powers[:, died], means, means)
        slope -= (regression := shared @ _inverse(own, sets.events.sum())[0]) @ level
        inverse, rank = _inverse(of_trend - regression @ shared, sets.events.sum())
        return np.where(rank > 0, chdtrc(rank.clip(1), (slope.mT @ inverse @ slope)[:, 0, 0]), 1)

    found = np.empty(len(terms.names))
    widths = np.array([stop - start for start, stop in pairwise(terms.starts)])
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for part in blocks(len(alike), 4 * len(obs) * width):
            found[alike[part]] = test(
                terms.X[:, terms.starts[alike[part], None] + np.arange(width)]
            )
    return found


def _inverse(information: Floats, events: float) -> tuple[Floats, Ints]:
    """And its rank. The columns are at most 1, so less than this is rounding."""
    values, vectors = np.linalg.eigh(information)
    real = values > 1e-10 * events
    return (vectors / np.where(real, values, np.inf)[:, None]) @ vectors.mT, real.sum(axis=1)
