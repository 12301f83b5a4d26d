"""Draws from a Bambi model's posterior, and from its refits."""

from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink.data import Dataset
from pmshrink.families.ordinal import CUTPOINTS
from pmshrink.selection.references.bambi_dataset import (
    FAMILIES,
    columns_of,
    group_values,
    predictor_of,
    read_data,
)
from pmshrink.selection.references.bambi_sampler import Sampler, trouble_in
from pmshrink.selection.references.classes import with_baseline
from pmshrink.selection.references.draws import ReferenceDraws
from pmshrink.selection.references.given_draws import checked_draws
from pmshrink.selection.references.given_groups import GivenGroups
from pmshrink.selection.references.pymc_draws import refuse_misfit

_OTHER_FIT = "idata must be what fit() returned for this model, with the same rows and aliases."


class BambiFit:
    """A fitted Bambi model's dataset and draws, with the means to refit it.

    It copies what it needs, so that later changes to the model don't reach a refit.
    """

    def __init__(self, model: Any, idata: Any, formula: str | None) -> None:
        self.dataset, self._rows, self._names, group_terms = read_data(model, formula)
        predictor = predictor_of(model)
        intercept = predictor.intercept_term
        self._fitted_rows = model.response_term.shape[0]
        # Bambi keeps an ordered level that no row has. These are the places of the others.
        self._level_count = len(model.response_term.levels) if self.dataset.family.classes else 0
        self._levels = np.unique(model.response_term.data) if self._level_count else np.arange(0)
        self._intercept = None if intercept is None else _label(intercept)
        self._columns = {_label(t): columns_of(t).copy() for t in predictor.common_terms.values()}
        self._is_centred = bool(self._intercept and self._columns and model.center_predictors)
        self._processes = [_label(term) for term in predictor.hsgp_terms.values()]
        self._groups = [_Group(*each) for each in group_terms]
        # Each is a variable's name, or the number that the model fixes it at.
        self._parameters = {
            ours: part.prior if isinstance(part.prior, int | float) else _label(part)
            for theirs, ours in FAMILIES[model.family.name].parameters.items()
            for part in [model.parameters[theirs]]
        }
        posterior = self._posterior_of(idata)
        self.draws = self._draws(posterior, self.dataset, centred=False)
        self._refuse_other_fit()
        self.approximate = "diverging" not in getattr(idata, "sample_stats", ())
        self.trouble = () if self.approximate else trouble_in(idata, self._variables)
        self._sampler = Sampler(model, self._variables, posterior.sizes)

    def term_names(self, names: Any) -> Any:
        """Translate any of these names that are Bambi's names or aliases of terms into ours."""
        names = [names] if isinstance(names, str) or not np.iterable(names) else names
        return [self._names.get(name, name) for name in names]

    def refit(
        self, dataset: Dataset, seed: int, n_jobs: int
    ) -> tuple[ReferenceDraws, tuple[str, ...]]:
        """Fit the rows that have weight in `dataset`, and give the draws and any trouble."""
        training = np.zeros(self._fitted_rows)
        training[self._rows] = dataset.obs.weights > 0
        idata = self._sampler.sample(training, seed, n_jobs)
        draws = self._draws(idata.posterior, dataset, self._is_centred)
        return draws, trouble_in(idata, self._variables)

    @property
    def _variables(self) -> list[str]:
        names = [self._intercept, *self._columns, *self._processes, *self._parameters.values()]
        names += [name for group in self._groups for name in (group.effects, group.sd)]
        return [name for name in dict.fromkeys(names) if isinstance(name, str)]

    def _posterior_of(self, idata: Any) -> Any:
        if not hasattr(idata, "posterior"):
            raise TypeError(
                f"idata must be the draws that model.fit() returns, not {type(idata).__name__}. "
                "For a variational fit, sample the model by MCMC."
            )
        if self._is_centred and idata.posterior.attrs.get("modeling_interface") != "bambi":
            raise ValueError(
                "idata doesn't come from Bambi's fit(), so its intercept may be that of centred "
                "predictors. Pass what model.fit() returns, by MCMC."
            )
        return idata.posterior

    def _draws(self, posterior: Any, dataset: Dataset, centred: bool) -> ReferenceDraws:
        """Compute the linear predictor's draws from a posterior.

        Bambi samples with `centred` predictors, and only its fit() moves the intercept back.
        """
        rows, whole, family = self._rows, self.dataset, self.dataset.family
        # A categorical model has no coefficients for its first class.
        classes = [self._level_count - 1 for _ in family.axis.dims]
        eta = np.zeros((posterior.sizes["chain"] * posterior.sizes["draw"], len(rows), *classes))
        if self._intercept:
            eta += _read(posterior, self._intercept, 1, *classes)
        for name, columns in self._columns.items():
            slopes = _read(posterior, name, columns.shape[1], *classes)
            X = columns[rows] - centred * columns.mean(axis=0)
            eta += np.einsum("rc,dc...->dr...", X, slopes, optimize=True)
        for name in self._processes:
            eta += _read(posterior, name, self._fitted_rows, *classes)[:, rows]
        groups = GivenGroups({}, {}, {}, trusted=True)
        for at, theirs in enumerate(self._groups):
            (block,) = whole.obs.blocks
            effects = _read(posterior, theirs.effects, theirs.count, theirs.width, *classes)
            effects, values = effects[:, :, theirs.place], block.values[:, at]
            eta += np.einsum("r,dr...->dr...", values, effects[:, theirs.codes[rows]])
            places, name = np.empty(block.sizes[at], np.intp), block.names[at]
            places[block.codes[:, at] - block.starts[at]] = theirs.codes[rows]
            groups.effects[name] = with_baseline(effects[:, places], family, self._levels)
            # Bambi has an SD for each class but the first. One of the same spread replaces them.
            sds = _read(posterior, theirs.sd, theirs.width, *classes)[:, theirs.place]
            sds = with_baseline(sds, family, self._levels)
            groups.sds[name] = np.sqrt(np.square(sds).reshape(len(sds), -1).mean(axis=1))
        eta += whole.obs.offset.reshape(-1, *[1] * len(classes))
        given = np.zeros((len(eta), whole.n_given, *family.axis.shape))
        given[:, whole.kept] = with_baseline(eta, family, self._levels)
        named = {name: self._parameter(posterior, name) for name in self._parameters}
        return checked_draws(dataset, given, named, groups, whole)

    def _parameter(self, posterior: Any, name: str) -> Floats | float:
        if not isinstance(source := self._parameters[name], str):
            return source
        if name != CUTPOINTS:
            return _read(posterior, source)
        # The small chance of a grade that no row has goes to a neighbour.
        return _read(posterior, source, self._level_count - 1)[:, self._levels[:-1]]

    def _refuse_other_fit(self) -> None:
        if not all(isinstance(source, str) for source in self._parameters.values()):
            return  # a fixed dispersion need not match the residuals
        try:
            refuse_misfit(self.dataset, self.draws, "idata")
        except ValueError as error:
            outcome = self.dataset.outcome.name
            raise ValueError(f"The draws don't fit {outcome!r}. {_OTHER_FIT}") from error


class _Group:
    """A group term's variables in the posterior, and each fitted row's level."""

    def __init__(self, term: Any, place: int) -> None:
        # One of Bambi's terms holds the slopes of all of a factor's columns.
        self.place, self.width = place, group_values(term).shape[1]
        self.effects = _label(term)
        self.sd = f"{self.effects}_{term.hyperprior_alias.get('sigma', 'sigma')}"
        self.codes, self.count = np.array(term.group_index).ravel(), len(term.groups)


def _label(part: Any) -> str:
    return part.alias or part.name


def _read(posterior: Any, name: str, *shape: int) -> Floats:
    """Read a posterior variable as draws x `shape`."""
    if name not in posterior.data_vars:
        raise ValueError(f"The posterior has no {name!r}. {_OTHER_FIT}")
    variable = posterior[name]
    # Bambi's dimensions come in any order. Ours are the groups, a term's columns and the classes.
    own = sorted(
        variable.dims[2:],
        key=lambda dim: dim.endswith("_reduced_dim") - dim.endswith("__factor_dim"),
    )
    values = np.asarray(variable.transpose("chain", "draw", *own), float)
    if values[0, 0].size != np.prod(shape):
        advice = "If predict() was given new rows, call model.predict(idata) once more."
        raise ValueError(
            f"{name!r} has {values[0, 0].size} values a draw, but the model has "
            f"{int(np.prod(shape))}. {advice if '__obs__' in own else _OTHER_FIT}"
        )
    return values.reshape(-1, *shape)
