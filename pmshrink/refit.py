"""A fit as a reference model, with the means to refit it to some of its rows."""

from dataclasses import dataclass, replace
from typing import Any

from pmshrink._base.arrays import Floats
from pmshrink._base.threads import one_blas_thread
from pmshrink.data import Dataset
from pmshrink.data.imputation.conditional import ConditionalModel
from pmshrink.data.imputation.inputs import Inputs
from pmshrink.data.tables.columns import gap_matrix
from pmshrink.inference.convergence import sampling_trouble
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.inference.specification import Specification
from pmshrink.results.draws import ParameterDraws
from pmshrink.selection.references.draws import (
    DrawsOverGaps,
    GappyRows,
    LinearDraws,
    ReferenceDraws,
)
from pmshrink.selection.references.reference import Projecting, Reference


@dataclass(eq=False)
class ModelRefitter:
    """Refits by the fit's own method and options. It holds no draws and nothing compiled."""

    model: Specification
    method: str
    settings: Settings
    options: dict[str, Any]
    by_user: bool = False

    def __call__(self, weights: Floats, seed: int, n_jobs: int) -> Reference:
        model = self.model.reweighted(weights)
        settings = replace(self.settings, seed=seed, progress=False, n_jobs=n_jobs, refit=True)
        posterior = model.sample(self.method, settings, self.options)
        trouble = sampling_trouble(posterior, refit=True, n_jobs=n_jobs)
        return reference_of(model, model.to_user_units(posterior), posterior, trouble=trouble)

    @property
    def is_quick(self) -> bool:
        """Whether refits compile nothing, and stop as soon as they converge."""
        return self.method == "gibbs" and self.options.get("thin") is None


def reference_of(
    model: Specification, parameters: ParameterDraws, posterior: Posterior, **parts: Any
) -> Reference:
    """Make a reference of a model's draws. `parts` are further options of `from_parts`."""
    dataset, parameters = model.dataset, parameters.anchored(model.family)

    def draws_in(rows: Dataset) -> ReferenceDraws:
        with one_blas_thread():
            return LinearDraws(parameters, rows.X, rows.obs).stored_if_small()

    design = dataset.design
    if not design.imputations or not gap_matrix(dataset.table, design.variables).any():
        return Reference.from_parts(dataset, draws_in(dataset), **parts)
    (stacked, units), inputs = model.stacked(posterior), Inputs.of(design)
    imputed = Projecting(stacked, draws_in(stacked), units)
    slopes, obs = parameters.slopes.mean(axis=0), dataset.obs
    with one_blas_thread():
        gap_model = ConditionalModel.of(
            inputs, stacked, units, slopes, model.blank_groups(posterior)
        )
    rows = GappyRows(dataset.X, obs, inputs, inputs.read(dataset.table), gap_model, obs.blocks)
    return Reference.from_parts(dataset, DrawsOverGaps(parameters, rows), imputed=imputed, **parts)
