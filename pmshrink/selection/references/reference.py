"""The model that submodels try to match."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from pmshrink._base.arrays import Floats, Ints
from pmshrink.data import Dataset
from pmshrink.data.design import Design
from pmshrink.data.groups.products import Products, design_with, product_values
from pmshrink.data.imputation.conditional import ConditionalModel
from pmshrink.data.imputation.donors import SimulatedDonors
from pmshrink.data.imputation.gap_model import GapModel
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.data.lazy_columns import LazyColumns, is_large
from pmshrink.data.options import data_options
from pmshrink.data.outcome import require_option
from pmshrink.families import Family, family_named
from pmshrink.families.survival import Survival
from pmshrink.results.draws import ParameterDraws
from pmshrink.selection.references.bambi_draws import BambiFit
from pmshrink.selection.references.draws import DrawsOverGaps, LinearDraws, ReferenceDraws
from pmshrink.selection.references.given_draws import by_parameter, checked_draws
from pmshrink.selection.references.given_groups import GivenGroups
from pmshrink.selection.references.pymc_draws import draws_from_posterior
from pmshrink.selection.references.structure import STRUCTURE_DRAWS, is_linear
from pmshrink.selection.space import TermSpace

type UserRefit = Callable[[np.ndarray, int], tuple[Any, ...]]


class Refitter(Protocol):
    """Fits the reference again, to the same rows under other weights; 0 holds a row out."""

    #: A user's function holds out whole rows only, and may not work in another process.
    by_user: bool

    def __call__(self, weights: Floats, seed: int, n_jobs: int) -> "Reference": ...

    @property
    def is_quick(self) -> bool:
        """Whether five refits may take less time than LOO."""


class Projecting(NamedTuple):
    """The rows on which submodels are to match a reference, and its draws there."""

    dataset: Dataset
    draws: ReferenceDraws
    #: How many independent observations each row counts for.
    units: Floats

    def space(self, forced: Sequence[int]) -> TermSpace:
        return TermSpace(self.dataset, forced, self.units)


class Reference:
    """Any fitted model, given as draws of its linear predictor.

    Parameters
    ----------
    X : data frame or array
        The candidate predictors, without an intercept column. They need not be the columns
        that the model was fitted to.
    y : array or column name
        The outcome.
    eta : array
        Draws x rows, on the link scale and with the offset included. A multinomial model's has a
        last axis with a linear predictor for each class, in their sorted or categorical order.
    family : str
        The likelihood and its link: one of the :ref:`families <families>`.
    cuts : sequence of float, optional
        For survival, the times at which the baseline hazard changes, as in ``fit.family.cuts``.
        `family_draws` then holds ``log_baseline_hazard``, as draws x (cuts + 1).
    dispersion : array, optional
        The draws of the family's first parameter, such as ``sigma``.
    family_draws : mapping or data frame, optional
        The draws of each of the family's parameters by its name, as ``Fit.family_draws`` gives
        them. A family with several parameters needs it, and an ordinal model gives its
        ``cutpoints`` here, as draws x (grades - 1).
    formula : str, optional
        The candidate terms, such as ``"~ sex + cr(age, df=3)"``. By default, each column of `X`.
    group_effects : mapping or data frame, optional
        For each group column of `X`, by its name: what each group adds to `eta`, as draws x levels.
        The levels are a data frame's columns, or else in sorted or categorical order. A term such
        as ``"school:class"`` has a level for each combination. With slopes, `formula` holds the
        group terms, and ``"dose | site"`` names what each group adds to the mean slope.
    group_sd : mapping or data frame, optional
        Likewise, the draws of each group term's SD.
    group_correlation : mapping or data frame, optional
        The draws of each correlation that `formula` has, such as ``"Intercept, dose | site"``.
    unpenalized : sequence of str
        Terms that every submodel holds, unless ``forced`` says otherwise.
    status, weights, weight_type, offset, trials, event, censored, blocks
        As in :class:`pmshrink.Model`, so `weight_type` is needed unless all weights are 1.
        Under sampling weights `w`, fit the model with the weights ``w * sum(w) / sum(w**2)``.
    refit : callable, optional
        ``refit(train_rows, seed)`` fits the model to the rows at these positions, and returns
        ``(eta, dispersion)`` for all rows, or ``(eta, family_draws)``. K-fold validation needs it.
        With groups it returns ``group_effects``, ``group_sd`` and any ``group_correlation`` after
        those. A held-out group's effect may be in both `eta` and `group_effects`, or in neither.
    """

    dataset: Dataset
    draws: ReferenceDraws
    unpenalized: tuple[str, ...]
    refitter: Refitter | None
    #: Whether the draws come from an approximation, too rough for importance sampling.
    approximate: bool = False
    #: What went wrong in sampling, a sentence each.
    trouble: tuple[str, ...] = ()
    #: After multiple imputation, the imputed training rows.
    imputed: Projecting | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        eta: Any,
        *,
        family: str,
        status: Any = None,
        cuts: Any = None,
        dispersion: Any = None,
        family_draws: Any = None,
        formula: str | None = None,
        group_effects: Any = None,
        group_sd: Any = None,
        group_correlation: Any = None,
        unpenalized: Any = (),
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
        event: object = None,
        censored: Any = None,
        blocks: Any = None,
        refit: UserRefit | None = None,
    ) -> None:
        groups = GivenGroups.of(group_effects, group_sd, group_correlation)
        self.dataset = dataset = _dataset(
            X, y, status, cuts, formula, groups, **data_options(locals())
        )
        self.refitter = _user_refitter(dataset, refit)
        self.unpenalized = _term_names(dataset, unpenalized)
        given = by_parameter(dataset.family, dispersion, family_draws)
        self.draws = checked_draws(dataset, eta, given, groups, dataset)

    @classmethod
    def from_pymc(
        cls,
        idata: Any,
        X: Any,
        y: Any,
        *,
        eta: str | None = None,
        mean: str | None = None,
        family: str,
        status: Any = None,
        cuts: Any = None,
        dispersion: str | None = None,
        family_draws: Mapping[str, str] | None = None,
        formula: str | None = None,
        group_effects: Mapping[str, str] | None = None,
        group_sd: Mapping[str, str] | None = None,
        group_correlation: Mapping[str, str] | None = None,
        unpenalized: Any = (),
        weights: Any = None,
        weight_type: str | None = None,
        offset: Any = None,
        trials: Any = None,
        event: object = None,
        censored: Any = None,
        blocks: Any = None,
        refit: UserRefit | None = None,
    ) -> Self:
        """Read the draws from a fitted PyMC model.

        Rows are found by dimension, in any order of the dimensions, and by label where the
        dimension's labels are those of the index of `X` in another order. Draws that can't be
        a fit to `y` on the stated scale are refused. Other options are those of the class.

        Parameters
        ----------
        idata : xarray.DataTree
            The sampler's result.
        X, y
            The candidate predictors and the outcome.
        eta : str
            The posterior variable that holds each row's linear predictor, offset included.
        mean : str
            In place of `eta`: the variable that holds each row's mean per trial.
        dispersion : str, optional
            The variable that holds the family's first parameter, such as ``sigma``.
        family_draws : mapping, optional
            The variable that holds each of the family's parameters, by the parameter's name.
            By default, each is in the variable of its own name.
        group_effects, group_sd, group_correlation : mapping, optional
            Under the same keys as in the class: the variable that holds each term's effects, each
            term's SD, and each correlation.
        """
        groups = GivenGroups.of(group_effects, group_sd, group_correlation)
        dataset = _dataset(X, y, status, cuts, formula, groups, **data_options(locals()))
        refitter = _user_refitter(dataset, refit)
        unpenalized = _term_names(dataset, unpenalized)
        variables = by_parameter(dataset.family, dispersion, family_draws)
        draws = draws_from_posterior(idata, dataset, eta, mean, variables, groups)
        return cls.from_parts(dataset, draws, unpenalized=unpenalized, refitter=refitter)

    @classmethod
    def from_bambi(
        cls, model: Any, idata: Any, *, formula: str | None = None, unpenalized: Any = ()
    ) -> Self:
        """Read a fitted Bambi model: its family, terms, offset, weights and group effects.

        K-fold validation refits it with the same priors. Neither argument is changed.

        Parameters
        ----------
        model : bambi.Model
            Its family is gaussian, t, bernoulli, binomial, poisson, negativebinomial, cumulative
            or categorical, with the default link; or gamma, with ``link="log"``.
        idata : xarray.DataTree
            What ``model.fit()`` returned.
        formula : str, optional
            The candidate terms, such as ``"~ sex + cr(age, df=4)"``. By default, the model's own.
            A model with ``hsgp`` or a function of your own needs it.
        unpenalized : sequence of str
            Terms that every submodel holds, unless ``forced`` says otherwise. Bambi's names and
            aliases will do.
        """
        fit = BambiFit(model, idata, formula)
        return cls.from_parts(
            fit.dataset,
            fit.draws,
            unpenalized=_term_names(fit.dataset, fit.term_names(unpenalized)),
            refitter=_RowRefitter(fit.dataset, fit.refit),
            approximate=fit.approximate,
            trouble=fit.trouble,
        )

    @classmethod
    def from_parts(
        cls,
        dataset: Dataset,
        draws: ReferenceDraws,
        *,
        unpenalized: tuple[str, ...] = (),
        refitter: Refitter | None = None,
        approximate: bool = False,
        trouble: tuple[str, ...] = (),
        imputed: Projecting | None = None,
    ) -> Self:
        """Make a reference from a dataset and draws that are already checked."""
        reference = cls.__new__(cls)
        reference.dataset, reference.draws = dataset, draws
        reference.unpenalized, reference.refitter = unpenalized, refitter
        reference.approximate, reference.trouble = approximate, trouble
        reference.imputed = imputed
        return reference

    @property
    def projecting(self) -> Projecting:
        return self.imputed or Projecting(self.dataset, self.draws, self.dataset.independent_units)

    def thinned_to(self, draws: Ints) -> "Reference":
        """Copy the reference with only these draws, and no way to refit."""
        imputed = self.imputed and self.imputed._replace(draws=self.imputed.draws.take(draws))
        taken = self.draws.take(draws)
        return Reference.from_parts(self.dataset, taken, trouble=self.trouble, imputed=imputed)

    def draws_of(
        self, parameters: ParameterDraws, columns: Ints, products: Products = ()
    ) -> ReferenceDraws:
        """Predict the reference's rows by a regression on these columns, as a `Submodel` would.

        The slopes of any `products` follow those of the columns.
        """
        dataset, design = self.dataset, self.dataset.design
        further = product_values(design, products, dataset.X)
        if not isinstance(self.draws, DrawsOverGaps) or not len(columns):
            if is_large(*dataset.X.shape) and not products:  # a fold reads only its own rows
                return LinearDraws(parameters, LazyColumns.picked(dataset.X, columns), dataset.obs)
            return LinearDraws(parameters, np.hstack([dataset.X[:, columns], further]), dataset.obs)
        terms = design.terms_holding(columns)
        every = design.columns_of(terms)
        parameters = parameters.spread(columns, every)
        own = design_with(design.restrict(terms), products)
        inputs, whole = Inputs.of(own), self.draws.rows
        rows = whole._replace(
            X=np.hstack([dataset.X[:, every], further]),
            inputs=inputs,
            values=whole.values[:, inputs.positions_in(whole.inputs)],
            gap_model=self._conditional_model(inputs, parameters.slopes),
        )
        return DrawsOverGaps(parameters, rows)

    def gap_model(self, design: Design, slopes: Floats) -> GapModel | None:
        # Learn the gap model of a submodel of this design, with these draws of its slopes.
        if design.imputations:
            return self._conditional_model(Inputs.of(design), slopes)
        return None if design.fills is None else SimulatedDonors.of(design, self.dataset)

    def _conditional_model(self, inputs: Inputs, slopes: Floats) -> ConditionalModel:
        rows, slopes = self.projecting, slopes.mean(axis=0)
        if not isinstance(self.draws, DrawsOverGaps):
            return ConditionalModel.of(inputs, rows.dataset, rows.units, slopes)
        own, whole = inputs.positions_in(self.draws.rows.inputs), self.draws.rows.gap_model
        blank = whole.blank_groups and whole.blank_groups.restricted(own)
        return whole.restricted(own) or ConditionalModel.of(
            inputs, rows.dataset, rows.units, slopes, blank, self._imputed_inputs[:, own]
        )

    @cached_property
    def _imputed_inputs(self) -> Floats:
        """Read the imputed rows once, as every size of a path needs some of their inputs."""
        return Inputs.of(self.dataset.design).read(self.projecting.dataset.table)

    @cached_property
    def has_unknown_structure(self) -> bool:
        # Whether all candidates together can't reproduce it, and no group effects say why.
        if self.draws.slopes is not None or self.dataset.design.blocks:
            return False
        eta = self.draws.by_draw(self.draws.thinned(STRUCTURE_DRAWS))
        return not is_linear(self.dataset, eta)

    def timed_like(self, family: Family) -> Self:
        """Copy the reference so that it predicts for another family's time, if that has one."""
        moved = copy(self)
        moved.dataset = self.dataset.with_family(self.dataset.family.timed_like(family))
        if self.imputed:
            stacked = self.imputed.dataset.with_family(moved.dataset.family)
            moved.imputed = self.imputed._replace(dataset=stacked)
        return moved

    def __repr__(self) -> str:
        return (
            f"<Reference for {self.dataset.outcome.name!r}: {self.dataset.family.name}, "
            f"{len(self.dataset.obs):,} rows, {len(self.dataset.design.terms):,} terms, "
            f"{len(self.draws):,} draws>"
        )


def reference_from(source: Any) -> Reference:
    """Read a user's `source`, which is a reference or a fit, as a reference."""
    if isinstance(source, Reference):
        return source
    if not hasattr(source, "as_reference"):
        raise TypeError(
            f"source must be a Fit, from Model.fit(), or a Reference, not {type(source).__name__}."
        )
    return source.as_reference()


def _dataset(
    X: Any, y: Any, status: Any, cuts: Any, formula: str | None, groups: GivenGroups, **options: Any
) -> Dataset:
    # A family of None would be inferred, but only the user knows what the draws are of.
    family_named(options["family"])
    terms = groups.terms_beside(formula, getattr(X, "columns", ()))
    dataset = Dataset.from_arrays(
        X, y, status=status, formula=formula, group_effects=terms, **options
    )
    if cuts is not None:
        require_option(dataset.family, "cuts")
    if isinstance(dataset.family, Survival):
        if not dataset.family.is_plain:
            raise ValueError(
                "A Reference has one baseline hazard, and so no strata or competing causes. Fit a "
                "Model for those, or name every status but the event in censored=."
            )
        return dataset.with_family(dataset.family.with_cuts(cuts))
    return dataset


def _term_names(dataset: Dataset, unpenalized: Any) -> tuple[str, ...]:
    design = dataset.design
    return tuple(design.terms[t].name for t in design.find(unpenalized, "unpenalized"))


@dataclass(eq=False)
class _RowRefitter:
    """Refits another program's model, which holds out whole rows and stays in this process."""

    dataset: Dataset
    #: From a reweighted dataset, a seed and `n_jobs` to the draws and any trouble.
    refit: Callable[[Dataset, int, int], tuple[ReferenceDraws, tuple[str, ...]]]
    by_user: bool = True
    is_quick: bool = False

    def __call__(self, weights: Floats, seed: int, n_jobs: int) -> Reference:
        dataset = self.dataset.reweighted(weights)
        draws, trouble = self.refit(dataset, seed, n_jobs)
        return Reference.from_parts(dataset, draws, trouble=trouble)


def _user_refitter(dataset: Dataset, refit: UserRefit | None) -> Refitter | None:
    if refit is not None and not callable(refit):
        raise TypeError(f"refit must be a function of (train_rows, seed), not {refit!r}.")
    return None if refit is None else _RowRefitter(dataset, partial(_refitted, refit, dataset))


def _refitted(
    refit: UserRefit, whole: Dataset, dataset: Dataset, seed: int, n_jobs: int
) -> tuple[ReferenceDraws, tuple[str, ...]]:
    """Call a user's function on the rows that have weight in `dataset`, and check its draws."""
    result = refit(dataset.kept[dataset.obs.weights > 0], seed)
    lengths, wanted = [2], "(eta, dispersion) or (eta, family_draws), with None for no parameters"
    if whole.design.blocks:
        lengths, wanted = [4, 5], "(eta, dispersion, group_effects, group_sd[, group_correlation])"
    if not isinstance(result, tuple | list) or len(result) not in lengths:
        raise TypeError(f"refit must return {wanted}, not {type(result).__name__}.")
    eta, second, *of_groups = result
    # A Series has keys too, but holds the draws of one parameter.
    by_name = hasattr(second, "keys") and getattr(second, "ndim", 2) != 1
    given = by_parameter(dataset.family, *((None, second) if by_name else (second, None)))
    return checked_draws(dataset, eta, given, GivenGroups.of(*of_groups), whole), ()
