"""For each column with gaps, the regression that predicts it: what it is fitted to, and on what."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor

from pmshrink._base.arrays import Bools, Floats, Ints
from pmshrink.data.dataset import Dataset
from pmshrink.data.groups import level_indicators
from pmshrink.data.imputation.gaps import Gaps
from pmshrink.data.inputs import Inputs
from pmshrink.data.scaling import CONSTANT
from pmshrink.data.tables.columns import distinct, holds_numbers, numbers_in
from pmshrink.families.follow_up import RiskSets

# An equation has at most this many columns, and at least this many rows for each.
_MOST_COLUMNS, _ROWS_A_COLUMN = 100, 3
# Up to this many groups each get a coefficient. Of more, the groups' means are predictors.
_FEW_GROUPS = 20
# How many of the other predictors join an interaction, and how many give a row its own hazard.
_STRONGEST, _RISKS = 3, 10


@dataclass(frozen=True, eq=False)
class Equation:
    #: Positions in `Equations.values`: the column as the model codes it, its predictors,
    #: those that it interacts with, and the best few of the others.
    targets: Ints
    predictors: Ints
    partners: Ints
    strongest: Ints
    #: Rows x what stands for the outcome. Imputations made without it would dilute every effect.
    outcome: Floats
    #: Rows x what stands for the rows' groups.
    of_groups: Floats


@dataclass(frozen=True, eq=False)
class Equations:
    """All arrays are standardized, and have the training rows alone."""

    #: Rows x the model's inputs, 0 at gaps.
    values: Floats
    #: For each of those: its position in `Gaps.names`, or -1 if it has no gaps.
    owners: Ints
    by_column: list[Equation]

    @classmethod
    def of(cls, gaps: Gaps) -> Self:
        dataset, rows = gaps.dataset, gaps.dataset.obs.mass > 0
        place = {name: at for at, name in enumerate(gaps.names)}
        values, reads = _inputs(dataset, place)
        values, unscaled = _standardized(values[rows]), _outcome(dataset)[rows]
        outcome = _standardized(unscaled)
        owners = np.array([place.get(name, -1) for name in reads])
        read_index = pd.Index(reads)
        with_outcome = np.abs(outcome.T @ values).max(axis=0) / np.sqrt(len(values))
        partners: dict[str, set[str]] = {name: set() for name in place}
        for term in dataset.design.terms:
            for name in place.keys() & term.variables:
                partners[name].update(set(term.variables) - {name})

        def equation(at: int, name: str) -> Equation:
            targets, seen = np.flatnonzero(owners == at), gaps.seen[rows, at]
            room = min(_MOST_COLUMNS, int(seen.sum()) // _ROWS_A_COLUMN)
            predictors = np.flatnonzero(owners != at)
            scores = np.abs(values[:, targets].T @ values).max(axis=0) / np.sqrt(seen.sum())
            scores = np.maximum(scores, with_outcome)
            predictors = predictors[np.argsort(-scores[predictors], kind="stable")]
            own = predictors[read_index.isin(partners[name])[predictors]]
            if len(predictors) > room:  # those beyond the largest z that chance would give
                beyond = scores[predictors] > np.sqrt(2 * np.log(len(predictors)))
                predictors = predictors[beyond][:room]
            strongest = predictors[~np.isin(predictors, own)][:_STRONGEST]
            of_outcome = outcome
            if dataset.obs.time is not None and len(predictors):
                risks = predictors[np.argsort(-with_outcome[predictors], kind="stable")[:_RISKS]]
                of_outcome = _with_own_hazards(unscaled[:, 0], unscaled[:, 1], values[:, risks])
            own = own[: room // (2 * (of_outcome.shape[1] + len(strongest)))]
            of_groups = _of_groups(dataset, values[:, targets], seen, outcome)
            return Equation(
                targets, np.union1d(predictors, own), own, strongest, of_outcome, of_groups
            )

        return cls(values, owners, [equation(at, name) for name, at in place.items()])


def _inputs(dataset: Dataset, gappy: dict[str, int]) -> tuple[Floats, list[str]]:
    """Rows x inputs with NaN at gaps, and the column that each reads, if it is only one."""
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
    # Such as the two columns of log(a / b), which has no input of either alone.
    for name in sorted(set(design.variables) - set(reads)):
        if holds_numbers(table[name]):
            pieces.append(numbers_in(table[name])[:, None])
        else:
            codes, levels = distinct(table[name])
            marks = codes[:, None] == np.arange(len(levels))
            pieces.append(np.where(codes[:, None] < 0, np.nan, marks))
        reads += [name] * pieces[-1].shape[1]
    return np.hstack(pieces), reads


def _outcome(dataset: Dataset) -> Floats:
    obs, family = dataset.obs, dataset.family
    if obs.time is not None:  # the event and the cumulative hazard (White and Royston, 2009)
        surviving = RiskSets.of(obs.take(np.flatnonzero(obs.mass))).survival.before(obs.time)
        return np.column_stack([obs.y, -np.log(surviving.clip(1e-9))])
    if family.classes and not family.is_ordered:
        return 1.0 * (obs.y[:, None] == np.arange(1, len(family.classes)))
    if family.mean_range == (0, np.inf):
        return np.column_stack([obs.y, np.log1p(obs.y)])
    return (obs.y / obs.trials)[:, None]


def _with_own_hazards(status: Floats, hazards: Floats, risks: Floats) -> Floats:
    """A long life says more of a column where the row's other risks were high."""
    exposure = hazards + 1 / len(hazards)
    model = PoissonRegressor(alpha=1 / len(hazards)).fit(risks, status / exposure, exposure)
    own = exposure * model.predict(risks)
    return _standardized(np.column_stack([status, own, np.log1p(own)]))


def _of_groups(dataset: Dataset, targets: Floats, seen: Bools, outcome: Floats) -> Floats:
    pieces, obs = [np.empty((len(seen), 0))], dataset.obs
    for codes in () if obs.groups is None else obs.groups[obs.mass > 0].T:
        levels, codes = np.unique(codes, return_inverse=True)
        members = level_indicators(codes[:, None], len(levels))
        if len(levels) <= _FEW_GROUPS:
            pieces.append(members.toarray())
            continue
        # A row's own value must not predict itself.
        others = ((members.T @ seen.astype(float))[codes] - seen).clip(1)
        pieces.append(((members.T @ targets)[codes] - targets) / others[:, None])
        pieces.append((members.T @ outcome)[codes] / members.sum(axis=0)[codes, None])
    return _standardized(np.hstack(pieces))


def _standardized(values: Floats) -> Floats:
    """With 0 at gaps, and throughout a constant column."""
    seen = ~np.isnan(values)
    counts, values = seen.sum(axis=0).clip(1), np.nan_to_num(values)
    mean = values.sum(axis=0) / counts
    values = seen * (values - mean)
    sd = np.sqrt(np.square(values).sum(axis=0) / counts)
    return values / np.where(sd > CONSTANT * np.abs(mean), sd, np.inf)
