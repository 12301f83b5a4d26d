"""Chained equations: each column with gaps is imputed in turn, from the others as they stand."""

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data.imputation.equations import Equation, Equations
from pmshrink.data.imputation.gaps import Gaps
from pmshrink.data.imputation.layout import Partition
from pmshrink.data.imputation.matching import Cases, match

_PASSES = 5  # the default of R's mice


class Imputer:
    """A sampler of imputations. It reads only training rows, so no held-out row can leak in."""

    def __init__(self, gaps: Gaps) -> None:
        self.gaps, self.equations, self.rows = gaps, Equations.of(gaps), gaps.training
        weights = gaps.dataset.weights
        self._mass, self._units = weights.as_counts[self.rows], weights.units[self.rows]

    def draw(self, rng: np.random.Generator) -> Ints:
        """Draw one imputation: for each gap, the row whose value it takes."""
        missing = self.gaps.missing[self.rows]
        # The first pass predicts from the columns that are filled so far, the fullest first.
        sources = np.full((len(self.rows), missing.shape[1] + 1), -1, order="F")
        sources[:, -1] = np.arange(len(self.rows))  # for the inputs without gaps
        for _ in range(_PASSES if missing.shape[1] > 1 else 1):
            for column in np.argsort(missing.sum(axis=0), kind="stable"):
                drawn = self._draw_column(column, sources, rng)
                sources[:, column] = np.where(missing[:, column], drawn, sources[:, -1])
        return self.rows[sources[:, :-1][missing]]

    def _draw_column(self, column: int, sources: Ints, rng: np.random.Generator) -> Ints:
        """Draw each row's donor for one column, given the others' `sources` (rows x columns)."""
        layout, equation = self.gaps.layouts[column], self.equations.of_holders[column]
        drawn, known = layout.donors.copy(), layout.donors >= 0
        if known.all():
            return drawn[layout.holders.codes]
        cases, alone = self._cases(equation, sources), ~known
        if layout.groups is not None:
            blank = np.unique(layout.holders.codes[layout.in_blank_group])
            drawn[blank] = self._draw_blank_groups(column, cases, sources, rng)
            alone[blank] = False
        if alone.any():
            donors, are_groups = cases.take(known), layout.holders.term is not None
            targets, takers = equation.targets[known], cases.take(alone)
            drawn[alone] = drawn[known][match(donors, targets, takers, rng, are_groups=are_groups)]
        return drawn[layout.holders.codes]

    def _draw_blank_groups(
        self, column: int, cases: Cases, sources: Ints, rng: np.random.Generator
    ) -> Ints:
        """Give each blank group another group's mean, and find its holders donors around it."""
        layout, between = self.gaps.layouts[column], self.equations.of_groups[column]
        within, known = self.equations.of_holders[column], layout.donors >= 0
        assert layout.groups is not None
        groups = Partition(layout.groups.codes[layout.holders.one_of(np.ones_like(layout.seen))])
        counts = groups.sums(known.astype(float))
        means, blank, whole = between.targets.copy(), counts == 0, self._cases(between, sources)
        chosen = match(whole.take(~blank), means[~blank], whole.take(blank), rng, are_groups=True)
        means[blank] = means[~blank][chosen]

        takers, counts = blank[groups.codes], counts[groups.codes]
        donors = known & (counts > 1)
        # Differences from a mean of few values are too small, by this factor.
        stretch = np.sqrt(counts.clip(1) / (counts - 1).clip(1))[:, None]

        def deviations(values: Floats) -> Floats:
            centres = groups.means(values, cases.mass * (known | takers))
            return stretch * (values - centres[groups.codes])

        # The last predictors hold the group's other values, which would give a donor's own away.
        X = deviations(cases.X[:, : cases.X.shape[1] - within.of_groups.shape[1]])
        centres = within.targets - deviations(within.targets)
        cases = cases._replace(X=X, offset=np.where(takers[:, None], means[groups.codes], centres))
        targets = within.targets[donors]
        chosen = match(cases.take(donors), targets, cases.take(takers), rng, are_groups=False)
        return layout.donors[donors][chosen]

    def _cases(self, equation: Equation, sources: Ints) -> Cases:
        """Read an equation's predictors as they are now filled. A group has its rows' means."""
        values, owners = self.equations.values, self.equations.owners

        def read(inputs: Ints) -> Floats:
            inputs = inputs[sources[0, owners[inputs]] >= 0]
            found = values[:, inputs]
            for at in np.flatnonzero(owners[inputs] >= 0):
                found[:, at] = found[sources[:, owners[inputs[at]]], at]
            return found

        parts, mass, units = equation.parts, self._mass, self._units
        inputs = equation.partners, equation.strongest, equation.predictors
        outcome, (partners, strongest, predictors) = equation.outcome, map(read, inputs)
        slopes = np.empty((len(parts), 0))
        if parts.term is not None:
            # Under an interaction, a group's own slope of the outcome on the partner says much.
            varying = partners - parts.means(partners, mass)[parts.codes]
            slopes = parts.means(_products(np.hstack([outcome, varying]), varying), mass)
            outcome, partners, strongest, predictors = (
                parts.means(x, mass) for x in (outcome, partners, strongest, predictors)
            )
            # A group counts once, however many rows or copies it has.
            mass, units = parts.sums(mass) / parts.sums(units), np.ones(len(parts))
            mass /= mass.mean()
        # Under an interaction, what the others say of a column depends on its partner.
        products = _products(np.hstack([outcome, strongest]), partners)
        pieces = np.ones((len(parts), 1)), outcome, products, slopes, predictors, equation.of_groups
        X = np.vstack([piece.T for piece in pieces]).T
        return Cases(X, partners, np.zeros_like(equation.targets), mass, units)


def _products(left: Floats, right: Floats) -> Floats:
    """Multiply each column of `left` by each column of `right`."""
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)
