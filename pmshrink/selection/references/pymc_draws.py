"""Draws from the named variables of a PyMC posterior. PyMC itself is not needed to read them."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Floats, evenly_spaced
from pmshrink._base.options import suggestion
from pmshrink._base.text import listed
from pmshrink.data import Dataset
from pmshrink.data.tables.columns import label_of
from pmshrink.families import Family, Named
from pmshrink.selection.references.classes import are_labels, in_class_order, places_among
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.references.given_draws import (
    CHECKED_DRAWS,
    DECISIVE,
    checked_draws,
    mean_log_likelihood,
)
from pmshrink.selection.references.given_groups import GivenGroups

_SAMPLE_DIMS = ("chain", "draw", "sample")
_LARGEST_ETA = 700.0
# Nats a row. A posterior that was fitted to these rows is far inside each. Even a dispersion
# that is wildly too wide fits its data only 0.5 better than its replicates.
_WORSE_THAN_NULL = 0.5
_WORSE_THAN_REPLICATES, _BETTER_THAN_REPLICATES = 1.0, 0.35


def draws_from_posterior(
    idata: Any,
    dataset: Dataset,
    eta: str | None,
    mean: str | None,
    variables: Named,
    groups: GivenGroups,
) -> ReferenceDraws:
    """Read and check a reference's draws from the named variables of a posterior.

    `variables` names the family's parameters where the posterior's names differ, and `groups` names
    the group terms' variables.
    """
    if (eta is None) == (mean is None):
        raise ValueError("Name one posterior variable, as either eta= or mean=.")
    if not hasattr(idata, "posterior") and not hasattr(idata, "data_vars"):
        raise TypeError(f"idata must be a sampler's DataTree, not {type(idata).__name__}.")
    posterior = getattr(idata, "posterior", idata)
    family = dataset.family

    named = {}
    for at, each in enumerate(family.parameters):
        by_name = at or each.is_vector
        option = f"family_draws[{each.name!r}]" if by_name else f"dispersion ({each.name})"
        size = len(family.guessed(1.0)[each.name]) if each.is_vector else None
        named[each.name], _ = _variable(
            posterior, option, variables.get(each.name, each.name), size
        )
    if mean is not None and not family.has_intercept:
        raise ValueError(f"A {family.name} reference needs its linear predictor, as eta=.")
    option, name = ("eta", eta) if mean is None else ("mean", mean)
    values, labels = _variable(posterior, option, name, dataset.n_given, family)
    if mean is not None:
        with np.errstate(all="ignore"):
            linked = family.link(values)
        if np.isnan(linked).any():
            raise ValueError(
                f"{mean!r} runs from {values.min():.3g} to {values.max():.3g}, so it is not the "
                f"mean per trial of a {family.name} outcome. Name a linear predictor as eta=."
            )
        values = np.nan_to_num(linked, posinf=_LARGEST_ETA, neginf=-_LARGEST_ETA)
    values = _in_table_order(dataset, values, named, labels, str(name))
    draws = checked_draws(dataset, values, named, _group_draws(posterior, dataset, groups), dataset)
    refuse_misfit(dataset, draws, str(name))
    return draws


def _group_draws(posterior: Any, dataset: Dataset, variables: GivenGroups) -> GivenGroups:
    effects = dict(variables.effects)
    for block in dataset.design.blocks:
        for term, levels in zip(block.names, block.labels, strict=True):
            if term in effects:
                effects[term] = _effects(posterior, effects[term], term, levels, dataset.family)

    def single(option: str, names: dict[str, Any]) -> dict[str, Floats]:
        return {k: _variable(posterior, f"{option}[{k!r}]", x, None)[0] for k, x in names.items()}

    sds = single("group_sd", variables.sds)
    return GivenGroups(effects, sds, single("group_correlation", variables.correlations))


def _effects(posterior: Any, name: Any, term: str, levels: list[Any], family: Family) -> Floats:
    """Read one group term's effects from the posterior, in the order of its levels."""
    option, count = f"group_effects[{term!r}]", len(levels)
    if isinstance(name, str) and name in posterior.data_vars:
        # The model may know levels that these rows lack.
        sizes = [size for dim, size in posterior[name].sizes.items() if dim not in _SAMPLE_DIMS]
        count = max(count, prod(sizes) // family.predictors)
    values, labels = _variable(posterior, option, name, count, family)
    found = places_among(levels, labels)
    if (found >= 0).all():
        return values[:, found]
    if count > len(found):
        lacking = [levels[at] for at in np.flatnonzero(found < 0)]
        raise ValueError(
            f"{option} names {name!r}, which has {count:,} levels where X has {len(found):,}, and "
            f"none with the label {listed(lacking)}. Give its dimension the groups' labels."
        )
    return values


def refuse_misfit(dataset: Dataset, draws: ReferenceDraws, name: str) -> None:
    """Refuse draws on a standardized scale, without their offset, or for other rows."""
    family, obs = dataset.family, dataset.obs
    some = draws.thinned(CHECKED_DRAWS)
    eta, named = draws.by_draw(some), draws.named_of(some[:, None])
    fitted = mean_log_likelihood(dataset, eta, named)
    null = np.broadcast_to(obs.offset[:, None] + family.null_intercept(obs), eta.shape)
    rows, beside_null = obs.weights.sum(), named if family.has_intercept else family.guessed(1.0)
    constant = mean_log_likelihood(dataset, null, beside_null)
    if fitted < constant - _WORSE_THAN_NULL * rows - DECISIVE:
        cause = (
            f": its mean outcome is {family.prediction(eta, named).mean():.4g}, and the observed "
            f"one {obs.mean:.4g}. It must be in the outcome's own units"
        )
        if family.classes:
            cause = f". It must be for the levels in the order {listed(family.classes, 12)}"
        raise ValueError(
            f"{name!r} predicts {dataset.outcome.name!r} far worse than a constant does{cause}, "
            "with the intercept and the offset, and for the rows of X in their order."
        )
    if not family.has_dispersion:
        return
    replicates = family.sample(eta, named, obs.trials, np.random.default_rng(0))
    expected = mean_log_likelihood(dataset, eta, named, replicates)
    allowed = _BETTER_THAN_REPLICATES if fitted > expected else _WORSE_THAN_REPLICATES
    if abs(fitted - expected) > allowed * rows + DECISIVE:
        first = family.parameters[0].name
        raise ValueError(
            f"The dispersion, about {np.median(named[first]):.4g}, doesn't match how far "
            f"{dataset.outcome.name!r} lies from {name!r}. It must be {first}, "
            "and both must be in the outcome's own units and for the rows of X in their order."
        )


def _variable(
    posterior: Any, option: str, name: Any, rows: int | None, family: Family | None = None
) -> tuple[Floats, pd.Index | None]:
    """Read a variable as draws (x rows (x the family's predictors)), with the rows' labels."""
    if not isinstance(name, str):
        raise TypeError(f"{option} must be a variable's name, not {type(name).__name__}.")
    if name not in posterior.data_vars:
        raise ValueError(
            f"{option} names {name!r}, which is not in the posterior."
            f"{suggestion(name, posterior.data_vars)} PyMC keeps a computed quantity only if it "
            "is a pm.Deterministic."
        )
    variable = posterior[name]
    samples = [dim for dim in _SAMPLE_DIMS if dim in variable.dims]
    variable = variable.squeeze(
        [dim for dim, size in variable.sizes.items() if size == 1 and dim not in samples]
    )
    others = [dim for dim in variable.dims if dim not in samples]
    shape = [] if rows is None else [rows, *(family.axis.shape if family else ())]
    # With as many groups as classes, only labels tell the two dimensions apart.
    classes = {label_of(label) for label in family.classes} if family else None
    others.sort(key=lambda dim: (variable.sizes[dim] != rows, _labels(variable, dim) == classes))
    if not samples or [variable.sizes[dim] for dim in others] != [n for n in shape if n > 1]:
        unit = "rows" if option in ("eta", "mean") else "values"
        wanted = "one value a draw" if rows is None else f"one dimension of {rows:,} {unit}"
        wanted += f", and one of {shape[1]} classes" if len(shape) > 1 else ""
        raise ValueError(
            f"{option} names {name!r}, whose dimensions are {dict(variable.sizes)}. Beside chain "
            f"and draw it must have {wanted}."
        )
    values = np.asarray(variable.transpose(*samples, *others), float).reshape(-1, *shape)
    indexes = [variable.indexes.get(dim) for dim in others] or [None]
    return in_class_order(values, family, indexes[-1]) if family else values, indexes[0]


def _labels(variable: Any, dim: str) -> set[str]:
    index = variable.indexes.get(dim)
    return set(map(label_of, index)) if are_labels(index) else set()


def _in_table_order(
    dataset: Dataset, values: Floats, named: Named, labels: pd.Index | None, name: str
) -> Floats:
    if labels is None or not labels.is_unique:
        return values
    by_label = labels.get_indexer(dataset.index)
    if (by_label < 0).any() or np.array_equal(by_label, dataset.kept):
        return values
    relabelled = values.copy()
    relabelled[:, dataset.kept] = values[:, by_label]
    if dataset.has_index and are_labels(labels):
        return relabelled
    # 0, 1, 2, ... may be labels or mere positions. Only the right reading fits the outcome.
    some = evenly_spaced(len(values), CHECKED_DRAWS)
    named = {name: draws[some, None] for name, draws in named.items()}
    as_labels, as_positions = (
        mean_log_likelihood(dataset, np.atleast_3d(reading)[np.ix_(some, dataset.kept)], named)
        for reading in (relabelled, values)
    )
    if not abs(as_labels - as_positions) > DECISIVE:
        raise ValueError(
            f"The rows of {name!r} have the labels of X in another order, and it is unclear "
            "whether they are labels or positions. Pass X and y in the model's order, with the "
            "model's row labels as their index."
        )
    return relabelled if as_labels > as_positions else values
