"""A `Fit`'s entry in the manifest."""

import numpy as np

from pmshrink._base.options import one_of
from pmshrink.data import Dataset
from pmshrink.fit import Fit
from pmshrink.inference.methods import METHODS
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.inference.report.idata import is_standardized
from pmshrink.model import Model
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from pmshrink.results.inference_data import SAMPLE_DIMS
from pmshrink.results.training_rows import row_coordinates
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.draws import require_shape, store_draws
from pmshrink.storage.models import model_from_json, model_to_json
from pmshrink.storage.values import from_json, to_json


def fit_to_json(fit: Fit, writer: Writer) -> Json:
    settings = fit.settings
    stored = {
        "model": model_to_json(fit.model, writer),
        "method": fit.method,
        "settings": {
            "draws": settings.draws,
            "chains": settings.chains,
            "seed": settings.seed,
            "progress": settings.progress,
            "n_jobs": settings.n_jobs,
        },
        "options": {name: to_json(value, writer) for name, value in fit.options.items()},
        "posterior": _posterior_to_json(fit, writer),
    }
    _show_outcome(fit.model.dataset, writer)
    return stored


def fit_from_json(stored: Json, reader: Reader) -> Fit:
    method = one_of("Its method", stored["method"], METHODS)
    model, settings = model_from_json(stored["model"], reader), stored["settings"]
    draws = stored["posterior"]["draws"]
    intercept = reader.array(draws["intercept"])
    slopes = require_shape(
        "coefficients", reader.array(draws["coefficients"]), *intercept.shape, len(model.penalized)
    )
    return Fit(
        model,
        _posterior_from_json(stored["posterior"], model, slopes, reader),
        saved=ParameterDraws.of(
            np.concatenate(np.dstack([intercept, slopes])),
            {
                each.name: reader.array(draws["dispersion"]).ravel()
                for each in model.family.parameters
            },
        ),
        method=method,
        settings=Settings(
            draws=settings["draws"],
            chains=settings["chains"],
            seed=settings["seed"],
            progress=settings["progress"],
            n_jobs=settings["n_jobs"],
        ),
        options={name: from_json(value, reader) for name, value in stored["options"].items()},
    )


def _posterior_to_json(fit: Fit, writer: Writer) -> Json:
    posterior = fit.posterior

    def show_scale(name: str) -> Json:
        shown = f"{name}_standardized" if is_standardized(fit.model, name) else name
        return writer.show("posterior", shown, SAMPLE_DIMS, posterior.scales[name])

    draws = posterior.parameters.mapped(posterior.by_chain)
    dispersion = next(iter(draws.of_family.values()), None)
    return {
        "draws": store_draws(fit, len(draws.intercept), writer),
        # These two are small, and can't be recovered to the last digit from the user's units.
        "standardized_intercept": writer.keep(draws.intercept),
        "standardized_dispersion": None if dispersion is None else writer.keep(dispersion),
        "standardized_mixed": writer.keep(draws.slopes[..., _mixed(fit.model)]),
        "prior_variances": writer.keep(posterior.variances),
        "scales": {name: show_scale(name) for name in posterior.scales},
        "stats": {
            name: writer.show("sample_stats", name, SAMPLE_DIMS, values)
            for name, values in posterior.stats.items()
        },
        "approximate": bool(posterior.approximate),
        "diagnostics": {name: to_json(x, writer) for name, x in posterior.diagnostics.items()},
        "facts": dict(posterior.facts),
        "notes": list(posterior.notes),
        "trouble": list(posterior.trouble),
        "mixing_advice": posterior.mixing_advice,
        "elbo": to_json(posterior.elbo, writer),
    }


def _posterior_from_json(
    stored: Json, model: Model, slopes: np.ndarray, reader: Reader
) -> Posterior:
    chains, draws, _ = slopes.shape

    def read(name: str, pointer: Json, *columns: int) -> np.ndarray:
        return require_shape(name, reader.array(pointer), chains, draws, *columns)

    # Most follow from the slopes, which spares the file a second copy of its largest array.
    units, mixed = model.units, _mixed(model)
    recipes = units.recipes.tocsc()
    first = recipes.indptr[:-1]
    coefficients = slopes[..., recipes.indices[first]] / (units.outcome * recipes.data[first])
    if mixed.any():
        coefficients[..., mixed] = read(
            "coefficients", stored["standardized_mixed"], int(mixed.sum())
        )
    named = {INTERCEPT: read("intercepts", stored["standardized_intercept"])}
    for each in model.family.parameters:
        named[each.name] = read("dispersions", stored["standardized_dispersion"])
    penalized = int(model.problem.penalized.sum())
    return Posterior(
        parameters=ParameterDraws(coefficients, named).mapped(np.concatenate),
        variances=read("prior variances", stored["prior_variances"], penalized),
        scales={name: read("scales", pointer) for name, pointer in stored["scales"].items()},
        stats={name: read("statistics", pointer) for name, pointer in stored["stats"].items()},
        approximate=stored["approximate"],
        diagnostics={name: from_json(x, reader) for name, x in stored["diagnostics"].items()},
        facts=stored["facts"],
        notes=tuple(stored["notes"]),
        trouble=tuple(stored["trouble"]),
        mixing_advice=stored["mixing_advice"],
        elbo=from_json(stored["elbo"], reader),
        contrasts=model.problem.contrasts,
    )


def _mixed(model: Model) -> np.ndarray:
    """Which of the prior's columns share a design column with another."""
    recipes = model.units.recipes
    return recipes[np.diff(recipes.indptr) > 1].astype(bool).sum(axis=0) > 0


def _show_outcome(dataset: Dataset, writer: Writer) -> None:
    writer.show("observed_data", "y", ("row",), dataset.obs.y)
    for name, (dim, labels) in row_coordinates(dataset, np.arange(len(dataset.obs))).items():
        writer.label(name, dim, labels)
