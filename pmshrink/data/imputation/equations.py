"""The imputation models: for each column with gaps, the regression that predicts it."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data.dataset import Dataset
from pmshrink.data.imputation.gaps import Gaps
from pmshrink.data.imputation.inputs import Inputs, with_ones
from pmshrink.data.imputation.layout import Partition
from pmshrink.data.scaling import CONSTANT, observed_means
from pmshrink.data.tables.columns import holds_numbers, numbers_in
from pmshrink.data.tables.labels import distinct_labels
from pmshrink.families import Observations
from pmshrink.families.newton import NewtonFit
from pmshrink.families.poisson import Poisson

# An equation has at most this many columns, and at least this many rows for each.
_MOST_COLUMNS, _ROWS_A_COLUMN = 100, 3
# Up to this many groups each get a coefficient. Of more, the groups' means are predictors.
_FEW_GROUPS = 20
# How many of the other predictors join an interaction, and how many give a row its own hazard.
_STRONGEST, _RISKS = 3, 10
_LEAST_LEFT = 0.1  # of those at risk, as the first few to enter may all have the event
_ROUNDING = 1e-9  # of a standardized column


@dataclass(frozen=True, eq=False)
class Equation:
    """The regression that predicts one column. Its cases are rows or groups."""

    parts: Partition
    #: Cases x the column as the model codes it, averaged over their rows that have it.
    targets: Floats
    #: Positions in `Equations.values`: the column's predictors, those that it interacts with, and
    #: the best few of the others.
    predictors: Ints
    partners: Ints
    strongest: Ints
    #: Rows x what stands for the outcome. Imputations made without it would dilute every effect.
    outcome: Floats
    #: Cases x what stands for the groups that they lie in.
    of_groups: Floats


@dataclass(frozen=True, eq=False)
class Equations:
    """Every column's regression, with the training rows' inputs, all standardized."""

    #: Rows x the model's inputs, 0 at gaps. Column-major, as whole columns are read.
    values: Floats
    #: For each input: its column's position in `Gaps.names`, or -1 if it has no gaps.
    owners: Ints
    #: By position in `Gaps.names`: the equation for the values of the column's `Layout.holders`,
    #: and for the means of any `Layout.groups`.
    of_holders: dict[int, Equation]
    of_groups: dict[int, Equation]

    @classmethod
    def of(cls, gaps: Gaps) -> Self:
        dataset, rows = gaps.dataset, gaps.training
        place = {name: at for at, name in enumerate(gaps.names)}
        values, reads = _inputs(dataset, place)
        values, unscaled = _standardized(values[rows]), _outcome(dataset)[rows]
        outcome, mass = _standardized(unscaled), dataset.obs.mass[rows]
        owners = np.array([place.get(name, -1) for name in reads])
        read_index = pd.Index(reads)
        partners: dict[str, set[str]] = {name: set() for name in place}
        for term in dataset.design.terms:
            for name in place.keys() & term.variables:
                partners[name].update(set(term.variables) - {name})

        @cache
        def averaged(parts: Partition) -> tuple[Floats, Floats]:
            """Average the inputs by case, and find the z of each with the outcome."""
            inputs, y = values, outcome
            if parts.term is not None:
                inputs, y = (_rescaled(parts.means(x, mass)) for x in (values, outcome))
            return inputs, np.abs(y.T @ inputs).max(axis=0) / np.sqrt(len(parts))

        def equation(at: int, parts: Partition) -> Equation:
            coded, seen = values[:, owners == at], gaps.seen[rows, at]
            targets, count = parts.means(coded, mass * seen), (parts.one_of(seen) >= 0).sum()
            room = min(_MOST_COLUMNS, int(count) // _ROWS_A_COLUMN)
            predictors, (inputs, with_outcome) = np.flatnonzero(owners != at), averaged(parts)
            scores = np.maximum(
                np.abs(targets.T @ inputs).max(axis=0) / np.sqrt(count), with_outcome
            )
            predictors = predictors[np.argsort(-scores[predictors], kind="stable")]
            own = predictors[read_index.isin(partners[gaps.names[at]])[predictors]]
            if len(predictors) > room:  # those beyond the largest z that chance would give
                beyond = scores[predictors] > np.sqrt(2 * np.log(len(predictors)))
                predictors = predictors[beyond][:room]
            strongest = predictors[~np.isin(predictors, own)][:_STRONGEST]
            of_outcome = outcome
            if dataset.obs.follow_up is not None and len(predictors):
                risks = predictors[np.argsort(-with_outcome[predictors], kind="stable")[:_RISKS]]
                count_of = 2 * dataset.family.predictors  # each cause has a status and a hazard
                causes = unscaled[:, :count_of].T.reshape(-1, 2, len(unscaled))
                own_hazards = [_with_own_hazards(y, own, values[:, risks]) for y, own in causes]
                of_outcome = np.hstack([*own_hazards, outcome[:, count_of:]])
            own = own[: room // (2 * (of_outcome.shape[1] + len(strongest)))]
            of_groups = _of_groups(gaps.groups, parts, coded, seen, outcome, room)
            predictors = np.union1d(predictors, own)
            for groups in gaps.sloped_in(gaps.names[at]):
                lines = _own_lines(groups, parts, coded, seen, outcome, values[:, predictors])
                of_groups = np.hstack([of_groups, lines])
            return Equation(parts, targets, predictors, own, strongest, of_outcome, of_groups)

        layouts = list(enumerate(gaps.layouts))
        of_holders = {at: equation(at, layout.holders) for at, layout in layouts}
        of_groups = {at: equation(at, layout.groups) for at, layout in layouts if layout.groups}
        return cls(np.asfortranarray(values), owners, of_holders, of_groups)


def _inputs(dataset: Dataset, gappy: dict[str, int]) -> tuple[Floats, list[str]]:
    """Read the possible predictors as rows x inputs, with NaN at gaps.

    Also name the table's column behind each, or give "" where there is no single one.
    """
    design, table = dataset.design, dataset.table
    inputs = Inputs.of(design)
    values = inputs.read(table)
    pieces, reads = [dataset.obs.offset[:, None]], [""]
    for term, span in zip(inputs.design.terms, inputs.spans, strict=True):
        if len(term.variables) == 1:
            pieces.append(values[:, span])
            reads += term.variables * len(term.columns)
    for at, term in enumerate(design.terms):
        if len(term.variables) > 1 and gappy.keys().isdisjoint(term.variables):
            pieces.append(dataset.X[:, design.columns_of([at])])
            reads += [""] * len(term.columns)
    # A column may have no input of its own, as `a` and `b` have none in log(a / b).
    for name in sorted(set(design.variables) - set(reads)):
        if holds_numbers(table[name]):
            pieces.append(numbers_in(table[name])[:, None])
        else:
            codes, levels = distinct_labels(table[name])
            marks = codes[:, None] == np.arange(len(levels))
            pieces.append(np.where(codes[:, None] < 0, np.nan, marks))
        reads += [name] * pieces[-1].shape[1]
    return np.hstack(pieces), reads


def _outcome(dataset: Dataset) -> Floats:
    """Code the outcome as predictors of a column with gaps, as rows x any number of columns."""
    obs, family = dataset.obs, dataset.family
    if obs.follow_up is not None:  # the event and the cumulative hazard (White and Royston, 2009)
        rows, causes = obs.followed, range(1, 1 + family.predictors)
        pieces = [x for k in causes for x in (rows.status == k, _hazards(obs, rows.status == k))]
        pieces += [rows.strata == stratum for stratum in np.unique(rows.strata)[1:]]
        return np.column_stack(pieces + ([] if rows.entry is None else [rows.entry]))
    if family.classes and not family.is_ordered:
        return 1.0 * (obs.y[:, None] == np.arange(1, len(family.classes)))
    if family.mean_range == (0, np.inf):
        return np.column_stack([obs.y, np.log1p(obs.y)])
    return (obs.y / obs.trials)[:, None]


def _hazards(obs: Observations, are_events: Bools) -> Floats:
    """Estimate each row's cumulative hazard while it is at risk, in its own stratum."""
    rows, found = obs.followed.with_events(are_events), np.zeros(len(obs))
    for stratum in np.unique(rows.strata[obs.mass > 0]):
        own = rows.strata == stratum
        sets = rows.take(own & (obs.mass > 0)).risk_sets(obs.weights[own & (obs.mass > 0)])
        steps = -np.log((1 - sets.per_row_at_risk(sets.events)).clip(_LEAST_LEFT))
        sums, (since, until) = np.append(0, steps.cumsum()), (rows.entries[own], rows.exit[own])
        found[own] = sums[np.searchsorted(sets.times, until)]
        if rows.entry is not None:
            found[own] -= sums[np.searchsorted(sets.times, since, "right")]
    return found


def _with_own_hazards(status: Floats, hazards: Floats, risks: Floats) -> Floats:
    """Code a time to an event as its status and each row's own cumulative hazard.

    A long life says more of a column where the row's other `risks` were high.
    """
    # A Poisson regression, with a standard normal prior on the slopes.
    obs = Observations.of(status, offset=np.log(hazards + 1 / len(hazards)))
    fit = NewtonFit(Poisson(), obs, with_ones(risks), np.append(np.ones(risks.shape[1]), 0))
    fit.converges({}, precision=1e-4)
    return _standardized(np.column_stack([status, np.exp(fit.eta), np.logaddexp(0, fit.eta)]))


def _of_groups(
    terms: list[Partition], cases: Partition, coded: Floats, seen: Bools, outcome: Floats, room: int
) -> Floats:
    """Describe the groups that each case lies in. `coded` is the column itself, 0 at gaps."""
    pieces = [np.empty((len(seen), 0))]
    for groups in terms:
        if groups.is_constant(cases.codes):  # they are the cases themselves, or parts of them
            continue
        if len(groups) <= min(_FEW_GROUPS, room):
            pieces.append(np.eye(len(groups))[groups.codes])
            continue
        # A case's own value must not predict itself.
        others = groups.sums_of_others(np.column_stack([seen, coded]), cases)
        pieces.append(others[:, 1:] / others[:, :1].clip(1))
        pieces.append(groups.means(outcome, np.ones(len(seen)))[groups.codes])
    if cases.sizes.min() < cases.sizes.max():
        # The mean outcome of a larger group says more.
        noise = _standardized(1 / np.sqrt(cases.sizes[cases.codes, None], dtype=float))
        pieces += [noise, noise * outcome]
    return _rescaled(cases.means(_standardized(np.hstack(pieces)), np.ones(len(seen))))


def _own_lines(
    groups: Partition, cases: Partition, coded: Floats, seen: Bools, outcome: Floats, others: Floats
) -> Floats:
    """Predict a column with group slopes from the outcome, by the line of each case's own group.

    One line for all would pull the groups' slopes together. `others` are the other predictors.
    """
    others = with_ones(others)
    y = _standardized(outcome - others @ np.linalg.lstsq(others, outcome)[0])
    x, y = np.repeat(coded, y.shape[1], axis=1), np.tile(y, coded.shape[1])

    def of_other_cases(values: Floats) -> Floats:
        """Sum over the group's rows with a value. A case's own must not predict itself."""
        return groups.sums_of_others(seen[:, None] * values, cases)

    counts = of_other_cases(np.ones_like(y)).clip(1)
    centres = of_other_cases(y) / counts
    products = of_other_cases(x * y) - centres * of_other_cases(x)
    # One more row, of slope 0, steadies a small group's line.
    squares = of_other_cases(y * y) - counts * centres**2 + 1
    return _rescaled(cases.means(products / squares * (y - centres), np.ones(len(seen))))


def _rescaled(means: Floats) -> Floats:
    """Standardize the means of standardized columns. What all cases share becomes 0."""
    return _standardized(means) * (means.std(axis=0) > _ROUNDING)


def _standardized(values: Floats) -> Floats:
    """Standardize columns, with 0 at gaps and throughout a constant column."""
    mean = observed_means(values, ones := np.ones(len(values)))
    sd = np.sqrt(observed_means(np.square(centred := values - mean), ones))
    return np.nan_to_num(centred) / np.where(sd > CONSTANT * np.abs(mean), sd, np.inf)
