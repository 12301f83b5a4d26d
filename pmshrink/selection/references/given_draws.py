"""Checks of the draws that a user hands in."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats, chunks
from pmshrink._base.options import one_of
from pmshrink.data import Dataset
from pmshrink.families import Family, Named
from pmshrink.selection.references.classes import eta_by_predictor
from pmshrink.selection.references.draws import StoredDraws
from pmshrink.selection.references.given_groups import GivenGroups, numbers, positive_draws

#: How many nats better one reading of the draws must fit `y` to rule out the other.
DECISIVE = 5.0
CHECKED_DRAWS = 50


def by_parameter(family: Family, dispersion: Any, family_draws: Any) -> dict[str, Any]:
    """Gather `dispersion` and `family_draws` by the names of the family's parameters."""
    names = [parameter.name for parameter in family.parameters]
    if family_draws is not None and not hasattr(family_draws, "keys"):
        raise TypeError(
            "family_draws must be a mapping or data frame, with the family's parameters as its "
            f"keys, not {type(family_draws).__name__}."
        )
    given = {} if family_draws is None else {name: family_draws[name] for name in family_draws}
    if (given and not names) or (dispersion is not None and not family.has_dispersion):
        raise ValueError(f"A {family.name} model has no dispersion. Leave it out.")
    for name in names:  # as `Fit.family_draws` lists a vector
        if entries := list(takewhile(given.__contains__, (f"{name}[{at}]" for at in count()))):
            given[name] = np.column_stack([given.pop(entry) for entry in entries])
    for name in given:
        one_of("A name in family_draws", name, names)
    if dispersion is None:
        return given
    if names[0] in given:
        raise ValueError(f"Both dispersion and family_draws give {names[0]}. Leave one out.")
    return {names[0]: dispersion} | given


def checked_draws(
    dataset: Dataset, eta: Any, given: Mapping[str, Any], groups: GivenGroups, whole: Dataset
) -> StoredDraws:
    """Check a user's draws, and store them. `whole` is `dataset` before rows were held out."""
    family = dataset.family
    # A copy, so that the user's later changes to the array don't reach a selection.
    values = eta_by_predictor(numbers("eta", eta), dataset).take(dataset.kept, axis=1)
    for part in chunks(len(values), values[0].size):
        with np.errstate(over="ignore", invalid="ignore"):
            extremes = family.mean(values[part].max(axis=0))
        finite = np.isfinite(values[part]).all(axis=0) & np.isfinite(extremes)
        if not (finite := finite.all(axis=1)).all():
            raise ValueError(
                f"eta is missing, infinite or too large for a {dataset.family.name} linear "
                f"predictor in row {dataset.index.tolist()[int(np.argmin(finite))]!r}."
            )
    named = _checked_parameters(family, given, len(values))
    _refuse_means(dataset, StoredDraws(values, named))
    level, named = family.intercept_rule.anchored(named)
    values += np.reshape(level, (-1, 1, 1))
    values = family.axis.centred(values)
    return groups.added_to(StoredDraws(values, named), dataset, whole)


def mean_log_likelihood(dataset: Dataset, eta: Floats, named: Named, y: Any = None) -> float:
    """Average the training rows' log-likelihood over draws. `y` replaces the outcome."""
    obs = dataset.obs if y is None else replace(dataset.obs, y=y)
    with np.errstate(over="ignore"):
        densities = dataset.family.log_density(obs, eta, named)
    return float(densities.mean(axis=0) @ obs.weights)


def _checked_parameters(family: Family, given: Mapping[str, Any], draws: int) -> Named:
    named = {}
    for name, typical in family.guessed(1.0).items():
        if name not in given:
            alone = len(family.parameters) == 1 and not typical.ndim
            option = "dispersion=" if alone else "family_draws="
            raise ValueError(f"A {family.name} model needs {option}, with its draws of {name}.")
        if typical.ndim:
            named[name] = _checked_vector(name, numbers(name, given[name]), (draws, *typical.shape))
        else:
            named[name] = positive_draws(name, given[name], draws)
    for name in (each.name for each in family.parameters if each.is_increasing):
        if not (rising := (np.diff(named[name]) > 0).all(axis=1)).all():
            raise ValueError(
                f"{name} must rise within each draw, but draw {rising.argmin()} has "
                f"{np.round(named[name][rising.argmin()], 4).tolist()}."
            )
    return named


def _checked_vector(name: str, values: Floats, shape: tuple[int, ...]) -> Floats:
    if values.shape != shape:
        raise ValueError(
            f"{name} must be {shape[0]:,} draws x {shape[1]} values, but its shape is "
            f"{values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, but it holds {values[~np.isfinite(values)][0]}.")
    return values.copy()


def _refuse_means(dataset: Dataset, draws: StoredDraws) -> None:
    """Refuse probabilities or rates that were passed as the linear predictor."""
    some = draws.thinned(CHECKED_DRAWS)
    eta, named = draws.by_draw(some), draws.named_of(some[:, None])
    with np.errstate(all="ignore"):
        linked = dataset.family.link(eta)
    if np.isnan(linked).any() or eta.min() == eta.max():
        return
    linked = np.nan_to_num(linked, posinf=700, neginf=-700)
    as_means = mean_log_likelihood(dataset, linked, named)
    if as_means > mean_log_likelihood(dataset, eta, named) + DECISIVE:
        raise ValueError(
            f"eta holds mean outcomes, from {eta.min():.3g} to {eta.max():.3g}, but it must be "
            f"on the scale of the {dataset.family.link_label}. Apply the link first, or use "
            "Reference.from_pymc(mean=...)."
        )
