"""Checks of the draws that a user hands in."""

from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats, blocks
from pmshrink.data import Dataset
from pmshrink.selection.draws import StoredDraws, evenly_spaced

#: How many nats better one reading of the draws must fit `y` to rule out the other.
DECISIVE = 5.0
CHECKED_DRAWS = 50


def checked_draws(dataset: Dataset, eta: Any, dispersion: Any) -> StoredDraws:
    values = _numbers("eta", eta)
    if values.ndim != 2 or values.shape[1] != dataset.n_given or not len(values):
        turned = values.ndim == 2 and len(values) == dataset.n_given
        raise ValueError(
            f"eta must be draws x rows, with {dataset.n_given:,} rows, but its shape is "
            f"{values.shape}.{' Pass its transpose.' if turned else ''}"
        )
    # A copy, so that the user's later changes to the array don't reach a selection.
    values = values.take(dataset.kept, axis=1)
    for part in blocks(*values.shape):
        with np.errstate(over="ignore"):
            extremes = dataset.family.mean(values[part].max(axis=0))
        if not (finite := np.isfinite(values[part]).all(axis=0) & np.isfinite(extremes)).all():
            raise ValueError(
                f"eta is missing, infinite or too large for a {dataset.family.name} linear "
                f"predictor in row {dataset.index.tolist()[int(np.argmin(finite))]!r}."
            )
    draws = StoredDraws(values, _checked_dispersion(dataset, dispersion, len(values)))
    _refuse_means(dataset, draws)
    return draws


def mean_log_likelihood(dataset: Dataset, eta: Floats, dispersion: Floats | None) -> float:
    """The training rows' log-likelihood, averaged over these draws."""
    obs = dataset.obs
    spread = None if dispersion is None else dispersion[:, None]
    with np.errstate(over="ignore"):
        densities = dataset.family.log_density(obs.y, eta, spread, obs.trials)
    return float(densities.mean(axis=0) @ obs.weights)


def _numbers(name: str, values: Any) -> Floats:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be an array of numbers. To name a variable, use Reference.from_pymc."
        ) from error


def _checked_dispersion(dataset: Dataset, dispersion: Any, draws: int) -> Floats | None:
    family = dataset.family
    if family.dispersion_name is None:
        if dispersion is not None:
            raise ValueError(f"A {family.name} model has no dispersion. Leave it out.")
        return None
    if dispersion is None:
        raise ValueError(
            f"A {family.name} model needs dispersion=, its draws of {family.dispersion_name}."
        )
    values = _numbers("dispersion", dispersion)
    if values.shape not in ((), (draws,), (draws, 1)):
        raise ValueError(
            f"dispersion must hold one value for each of the {draws:,} draws, but its shape is "
            f"{values.shape}."
        )
    values = np.broadcast_to(values.ravel(), draws).copy()
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise ValueError(f"dispersion must be positive and finite, but it holds {values[bad][0]}.")
    return values


def _refuse_means(dataset: Dataset, draws: StoredDraws) -> None:
    """Probabilities or rates, passed as if they were the linear predictor."""
    some = evenly_spaced(len(draws), CHECKED_DRAWS)
    eta, dispersion = draws.eta(some), draws.dispersion_of(some)
    with np.errstate(all="ignore"):
        linked = dataset.family.link(eta)
    if np.isnan(linked).any() or eta.min() == eta.max():
        return
    linked = np.nan_to_num(linked, posinf=700, neginf=-700)
    as_means = mean_log_likelihood(dataset, linked, dispersion)
    if as_means > mean_log_likelihood(dataset, eta, dispersion) + DECISIVE:
        raise ValueError(
            f"eta holds mean outcomes, from {eta.min():.3g} to {eta.max():.3g}, but it must be "
            f"on the scale of the {dataset.family.link_label}. Apply the link first, or use "
            "Reference.from_pymc(mean=...)."
        )
