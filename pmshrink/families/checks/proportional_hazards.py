"""Whether each term's hazard ratio stays the same over time (Grambsch and Therneau 1994)."""

import numpy as np
from scipy.special import chdtrc

from pmshrink._base.arrays import Floats
from pmshrink.families.checks.base import Finding, Fitted, Terms
from pmshrink.families.checks.term_tests import by_term, inverse_and_rank, verdict
from pmshrink.families.observations import Observations

_FEWEST_EVENTS = 10


def proportional_hazards(fitted: Fitted) -> Finding:
    """Warn of terms whose hazard ratio changes over time."""
    label, obs, terms = "Proportional hazards", fitted.obs, fitted.terms
    if not terms.names:
        return Finding()
    if obs.weights @ obs.y < _FEWEST_EVENTS:
        return Finding(None, {label: "too few events to check"})
    return verdict(
        label,
        terms,
        p_values(obs, fitted.eta.squeeze(-1), terms),
        "The hazard ratio of {terms} changes over time ({evidence}), so the model gives its "
        "average over the follow-up. For a risk by one time, censor all rows at that time and fit "
        "again.",
    )


def p_values(obs: Observations, eta: Floats, terms: Terms) -> Floats:
    """Score-test each term for a trend in its coefficients along the Kaplan-Meier curve.

    The term's own coefficients count as estimated, and the other terms' as known.
    """
    sets = obs.risk_sets()
    trend = sets.survival.before(sets.times)
    trend -= np.average(trend, weights=sets.events)
    risk = obs.weights * np.exp(np.maximum(eta - eta.max(), -300))
    total, died = sets.among_at_risk(risk), sets.events > 0
    # Events at each time, by the trend's powers 0, 1 and 2; and what each row adds to those.
    powers = sets.events * trend ** np.arange(3)[:, None]
    exposed = risk * sets.while_at_risk(powers / total)
    observed = obs.weights * obs.y * trend[sets.place] ** np.arange(2)[:, None]

    def test(columns: Floats) -> Floats:
        sums = sets.among_at_risk(risk[:, None] * columns.reshape(len(obs), -1))
        means = (sums / total[:, None])[died].reshape(-1, *columns.shape[1:])
        level, slope = np.tensordot(observed - exposed[:2], columns, 1)[..., None]
        squares = np.einsum("pi,ita,itb->ptab", exposed, columns, columns)
        squares -= np.einsum("pi,ita,itb->ptab", powers[:, died], means, means)
        own, shared, of_trend = squares
        slope -= (regression := shared @ inverse_and_rank(own, sets.events.sum())[0]) @ level
        inverse, rank = inverse_and_rank(of_trend - regression @ shared, sets.events.sum())
        return np.where(rank > 0, chdtrc(rank.clip(1), (slope.mT @ inverse @ slope)[:, 0, 0]), 1)

    return by_term(terms, test, cells=4)
