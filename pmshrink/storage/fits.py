"""A `Fit`'s entry in the manifest."""

import numpy as np

from pmshrink.fit import Fit
from pmshrink.inference.methods import METHODS
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.inference.report.idata import scale_name
from pmshrink.model import Model
from pmshrink.results.draws import INTERCEPT, ParameterDraws
from pmshrink.results.inference_data import SAMPLE_DIMS, parameter_coordinates, row_coordinates
from pmshrink.storage.codecs import (
    ARRAY,
    PLAIN,
    TUPLE,
    VALUE,
    choice,
    dict_of,
    record,
    stored_as,
    unless,
)
from pmshrink.storage.container import Json, Reader, Writer
from pmshrink.storage.draws import read_draws, require_shape, write_draws
from pmshrink.storage.models import MODEL

# The fields that are not draws: of the fit, and of its posterior.
_FIT = record(
    dict,
    method=choice("method", METHODS),
    model=MODEL,
    settings=record(Settings, draws=PLAIN, chains=PLAIN, seed=PLAIN, progress=PLAIN, n_jobs=PLAIN),
    options=dict_of(VALUE),
)
_FINDINGS = record(
    dict,
    approximate=VALUE,
    diagnostics=dict_of(VALUE),
    facts=PLAIN,
    notes=TUPLE,
    trouble=TUPLE,
    mixing_advice=PLAIN,
    elbo=VALUE,
    donors=stored_as("lenders", unless(None, ARRAY)),
)


def write_fit(fit: Fit, writer: Writer) -> Json:
    """Store a fit's model and draws, with the draws where ArviZ finds them."""
    posterior, dataset = fit.posterior, fit.model.dataset
    chains, scales = len(posterior.variances), posterior.scales

    def show(group: str, name: str, values: np.ndarray) -> Json:
        return writer.show(group, name, SAMPLE_DIMS, values)

    # These draws are few, and can't be recovered to the last digit from the user's units.
    draws = posterior.parameters
    small = ParameterDraws(
        draws.slopes[:, _mixed(fit.model)], {INTERCEPT: draws.intercept, **draws.of_family}
    )
    stored = _FIT.write(fit, writer)
    stored["posterior"] = _FINDINGS.write(posterior, writer) | {
        "draws": write_draws(fit.parameters, chains, writer, shown=True),
        "standardized": write_draws(small, chains, writer, shown=False),
        "prior_variances": writer.keep(posterior.variances),
        "scales": {k: show("posterior", scale_name(fit.model, k), x) for k, x in scales.items()},
        "stats": {name: show("sample_stats", name, x) for name, x in posterior.stats.items()},
    }
    writer.show("observed_data", "y", ("row",), dataset.obs.as_given["y"])
    coords = parameter_coordinates(fit.design, fit.family)
    coords |= row_coordinates(dataset, np.arange(len(dataset.obs)))
    for name, (dim, labels) in coords.items():
        writer.label(name, dim, labels)
    return stored


def read_fit(stored: Json, reader: Reader) -> Fit:
    """Rebuild a fit, and recover its standardized draws from those in the user's units."""
    fields, stored = _FIT.read(stored, reader), stored["posterior"]
    model, shape = fields["model"], tuple(stored["draws"][INTERCEPT]["shape"][:2])

    def read(name: str, pointer: Json, *columns: int) -> np.ndarray:
        return require_shape(name, reader.array(pointer), *shape, *columns)

    units, mixed, blocks = model.units, _mixed(model), model.dataset.design.blocks
    saved = read_draws(stored["draws"], model.family, blocks, shape, len(model.penalized), reader)
    small = read_draws(stored["standardized"], model.family, (), shape, int(mixed.sum()), reader)
    # Most standardized slopes follow from one saved slope, which spares the file a second copy
    # of its largest array.
    recipes = units.recipes.tocsc()
    first = recipes.indptr[:-1]
    sources, factors = recipes.indices[first], units.outcome * recipes.data[first]
    slopes = (saved.slopes.mT.take(sources, axis=2) / factors).mT
    slopes[:, mixed] = small.slopes
    of_blocks = units.block_draws(blocks, saved.named, to_user=False)
    penalized = int(model.problem.penalized.sum())
    posterior = Posterior(
        parameters=ParameterDraws(slopes, {**small.named, **of_blocks}),
        variances=read("prior variances", stored["prior_variances"], penalized),
        scales={name: read("scales", pointer) for name, pointer in stored["scales"].items()},
        stats={name: read("statistics", pointer) for name, pointer in stored["stats"].items()},
        contrasts=model.problem.contrasts,
        **_FINDINGS.read(stored, reader),
    )
    if model.gaps is not None:
        counts = model.dataset.design.imputations, int(model.gaps.missing.sum())
        require_shape("imputations", np.asarray(posterior.donors), *counts)
    return Fit(posterior=posterior, saved=saved, **fields)


def _mixed(model: Model) -> np.ndarray:
    """Mark the prior's columns that share a design column with another."""
    recipes = model.units.recipes
    return recipes[np.diff(recipes.indptr) > 1].astype(bool).sum(axis=0) > 0
