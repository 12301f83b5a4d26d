"""Whether each term's hazard ratio stays the same over time (Grambsch and Therneau 1994)."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtrc

from pmshrink._base.arrays import ALL, Floats, Pick
from pmshrink._base.text import listed
from pmshrink.families.checks.base import Finding, Fitted, Terms
from pmshrink.families.checks.term_tests import by_term, inverse_and_rank, offenders, verdict
from pmshrink.families.follow_up import Curve, RiskSets
from pmshrink.families.observations import Observations

_FEWEST_EVENTS = 10


def proportional_hazards(fitted: Fitted) -> Finding:
    """Warn of terms whose hazard ratio changes over time, for any cause with enough events."""
    label, obs, terms = "Proportional hazards", fitted.obs, fitted.terms
    if not terms.names:
        return Finding()
    tested = {
        cause: p_values(obs, eta, terms, cause)
        for cause, eta in enumerate(fitted.eta.T)
        if obs.weights @ (obs.followed.status == cause + 1) >= _FEWEST_EVENTS
    }
    if not tested:
        return Finding(None, {label: "too few events to check"})
    adjusted = {cause: len(tested) * own for cause, own in tested.items()}
    smallest, where = np.array([*adjusted.values()], float).min(axis=0), ""
    if fitted.labels:
        causes = [fitted.labels[cause] for cause, own in adjusted.items() if offenders(own)]
        where = f" It does so for the cause {listed(causes)}."
    found = verdict(
        label,
        terms,
        smallest,
        "The hazard ratio of {terms} changes over time ({evidence}), so the model gives its "
        "average over the follow-up.",
    )
    if found.warning is None:
        return found
    return found._replace(warning=f"{found.warning}{where} {_advice(terms, offenders(smallest))}")


def _advice(terms: Terms, offending: list[int]) -> str:
    """Say how to mend the worst factor and the worst number among these terms."""
    advice: dict[bool, str] = {}
    for at in offending:
        if (name := terms.variables.get(terms.names[at])) is None:
            continue
        columns = terms.X[:, terms.starts[at] : terms.starts[at + 1]]
        is_flag = terms.names[at] == name.strip("`") and len(np.unique(columns)) == 2
        is_factor = is_flag or terms.names[at] in terms.factors
        advice.setdefault(
            is_factor,
            f"Write strata({name}) in place of the term, to give each level its own baseline."
            if is_factor
            else f"Keep {terms.names[at]!r} and add strata({name} > a, {name} > b), with cut-offs "
            "such as its tertiles, to give each band its own baseline.",
        )
    last = "For a risk by one time, you can also censor all rows at that time and fit again."
    return " ".join([*advice.values(), last if advice else last.replace(" also", "")])


def p_values(obs: Observations, eta: Floats, terms: Terms, cause: int = 0) -> Floats:
    """Score-test each term for a trend in a cause's coefficients along its Kaplan-Meier curve.

    The term's own coefficients count as estimated, and the other terms' as known.
    """
    rows = obs.followed.with_events(obs.followed.status == cause + 1)
    trend, events = _trend(rows.risk_sets(obs.weights)), float(obs.weights @ rows.status)
    strata: list[Pick] = (
        [ALL]
        if rows.stratum is None
        else [np.flatnonzero(rows.stratum == each) for each in np.unique(rows.stratum)]
    )
    scorers = [
        _scorer(rows.take(own).risk_sets(obs.weights[own]), obs.weights[own], eta[own], trend)
        for own in strata
    ]

    def test(columns: Floats) -> Floats:
        parts = [scorer(columns[own]) for scorer, own in zip(scorers, strata, strict=True)]
        (level, slope), (own, shared, of_trend) = (np.sum(x, 0) for x in zip(*parts, strict=True))
        slope -= (regression := shared @ inverse_and_rank(own, events)[0]) @ level
        inverse, rank = inverse_and_rank(of_trend - regression @ shared, events)
        return np.where(rank > 0, chdtrc(rank.clip(1), (slope.mT @ inverse @ slope)[:, 0, 0]), 1)

    return by_term(terms, test, cells=4)


def _trend(sets: RiskSets) -> Curve:
    """Centre the Kaplan-Meier curve on the events.

    It passes over a time at which everyone at risk has the event. With delayed entry that can be
    the very first, and the curve would then stay at 0.
    """
    staying = 1 - sets.per_row_at_risk(sets.events)
    values = np.cumprod(np.append(1, np.where(staying > 1e-9, staying, 1)))
    return Curve(sets.times, values - np.average(values[:-1], weights=sets.events))


def _scorer(
    sets: RiskSets, weights: Floats, eta: Floats, trend: Curve
) -> Callable[[Floats], tuple[Floats, Floats]]:
    """Make a function from a stratum's columns to its scores and its information.

    Their first axis is the trend's power: 0 and 1 for the scores, and up to 2 for the information.
    """
    risk, died = weights * np.exp(np.maximum(eta - eta.max(), -300)), sets.events > 0
    total = np.where(died, sets.among_at_risk(risk), 1)
    powers = trend.before(sets.times) ** np.arange(3)[:, None]
    exposed = risk * sets.while_at_risk(sets.events * powers / total)
    residuals = weights * sets.status * powers[:2, sets.place] - exposed[:2]

    def sums(columns: Floats) -> tuple[Floats, Floats]:
        means = sets.among_at_risk(risk[:, None] * columns.reshape(len(risk), -1)) / total[:, None]
        means = means[died].reshape(-1, *columns.shape[1:])
        squares = np.einsum("pi,ita,itb->ptab", exposed, columns, columns)
        squares -= np.einsum("pi,ita,itb->ptab", (sets.events * powers)[:, died], means, means)
        return np.tensordot(residuals, columns, 1)[..., None], squares

    return sums
