"""Sampling a Bambi model again on some of its rows. PyMC is imported only when that is done."""

import pickle
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from pmshrink._base.arrays import Floats
from pmshrink._base.interrupts import whole_imports
from pmshrink._base.text import counted
from pmshrink.selection.references.bambi_dataset import predictor_of

_TRAINING = "pmshrink_training"
# The user's own setting is not kept with the draws, and a fold is harder than the whole table.
_TARGET_ACCEPT = 0.95
_FEWEST_DRAWS = 1000  # in each chain; sampling is cheap beside compiling
_MAX_RHAT = 1.05
_DIVERGENT_SHARE = 0.01


class Sampler:
    """Bambi's own PyMC model, with each row's likelihood switched on or off.

    A new Bambi model of the training rows would scale its priors, centre its columns and place its
    knots anew, and would be compiled again.
    """

    def __init__(self, model: Any, variables: list[str], sizes: Mapping[str, int]) -> None:
        self.model, self.variables = _pymc_model(model), variables
        self.chains, self.draws = sizes["chain"], max(sizes["draw"], _FEWEST_DRAWS)

    def sample(self, training: Floats, seed: int, n_jobs: int) -> Any:
        compiled = self._compiled.with_data(**{_TRAINING: training})
        import nutpie

        return nutpie.sample(
            compiled,
            draws=self.draws,
            chains=self.chains,
            cores=n_jobs,
            seed=seed,
            target_accept=_TARGET_ACCEPT,
            save_warmup=False,
            progress_bar=False,
        )

    @cached_property
    def _compiled(self) -> Any:
        with whole_imports():
            import nutpie
            import pymc as pm

        with self.model.copy() as model:
            outcome = model.observed_RVs.pop()
            by_row = pm.logp(outcome, model.rvs_to_values[outcome])
            training = pm.Data(_TRAINING, np.ones(len(model.coords["__obs__"])))
            pm.Potential("pmshrink_likelihood", pm.math.switch(training > 0, by_row, 0).sum())
        # nutpie splits a dimension's name at its commas, such as that of "bs(x, df=4)_dim".
        plain = {dim: dim.replace(",", ";") for dim in model.coords}
        model.add_coords({new: model.coords[old] for old, new in plain.items() if new != old})
        for name, dims in model.named_vars_to_dims.items():
            model.named_vars_to_dims[name] = [plain[dim] for dim in dims]
        return nutpie.compile_pymc_model(model, var_names=self.variables)

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # PyMC's own way: pickle can't write a model

        state = {name: value for name, value in vars(self).items() if name != "_compiled"}
        return state | {"model": cloudpickle.dumps(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, model=pickle.loads(state["model"]))


def trouble_in(idata: Any, variables: list[str]) -> tuple[str, ...]:
    """Say what is plainly wrong with these variables' draws, in a sentence each."""
    with whole_imports():
        from arviz_stats import rhat

    findings, diverging = [], np.asarray(idata.sample_stats["diverging"])
    if diverging.mean() > _DIVERGENT_SHARE:
        findings.append(f"There were {counted(int(diverging.sum()), 'divergence')}.")
    if len(diverging) > 1:
        found = rhat(idata, var_names=variables)
        largest = {name: float(found[name].fillna(1).max()) for name in variables}
        if largest[worst := max(largest, key=largest.__getitem__)] > _MAX_RHAT:
            findings.append(f"The chains disagree: R-hat is {largest[worst]:.3f} for {worst}.")
    advice = ["Fit the Bambi model with more draws, or with tighter priors."]
    return tuple(findings + advice) if findings else ()


def _pymc_model(model: Any) -> Any:
    if model.built:
        return model.backend.model
    # As for draws from a file. Building reshapes a categorical model's priors in place.
    priors = [term.prior for term in predictor_of(model).common_terms.values()]
    before = [dict(prior.args) for prior in priors]
    try:
        (built := copy(model)).build()
    finally:
        for prior, args in zip(priors, before, strict=True):
            prior.args.update(args)
    return built.backend.model
