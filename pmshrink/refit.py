"""A `Fit` as a reference model, with the means to refit it to some of its rows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pmshrink._base.arrays import Floats
from pmshrink._base.threads import one_blas_thread
from pmshrink.data import Dataset
from pmshrink.inference.convergence import sampling_trouble
from pmshrink.inference.problem import Settings
from pmshrink.selection.draws import Draws, LinearDraws
from pmshrink.selection.reference import Reference

if TYPE_CHECKING:
    from pmshrink.fit import Fit
    from pmshrink.model import Model


@dataclass(eq=False)
class ModelRefitter:
    """Refits by the fit's own method and options. It holds no draws and nothing compiled."""

    model: "Model"
    method: str
    settings: Settings
    options: dict[str, Any]
    by_user: bool = False

    def __call__(self, weights: Floats, seed: int, n_jobs: int) -> Reference:
        model = self.model.reweighted(weights)
        settings = replace(self.settings, seed=seed, progress=False, n_jobs=n_jobs, refit=True)
        posterior = model.sample(self.method, settings, self.options)
        draws = _draws(model.dataset, *model.to_user_units(posterior))
        return Reference._of(model.dataset, draws, trouble=sampling_trouble(posterior, refit=True))


def reference_of(fit: "Fit") -> Reference:
    model = fit.model
    return Reference._of(
        model.dataset,
        _draws(model.dataset, fit._coefficients, fit._dispersion),
        unpenalized=model.unpenalized,
        refitter=ModelRefitter(model, fit.method, fit.settings, fit.options),
        approximate=fit.posterior.approximate,
        trouble=sampling_trouble(fit.posterior),
    )


def _draws(dataset: Dataset, coefficients: Floats, dispersion: Floats | None) -> Draws:
    draws = LinearDraws(
        coefficients.reshape(-1, coefficients.shape[-1]),
        dataset.X,
        dataset.obs.offset,
        None if dispersion is None else dispersion.ravel(),
    )
    with one_blas_thread():
        return draws.stored_if_small()
