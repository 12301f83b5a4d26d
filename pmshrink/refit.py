"""A fit as a reference model, with the means to refit it to some of its rows."""

from dataclasses import dataclass, replace
from typing import Any

from pmshrink._base.arrays import Floats
from pmshrink._base.threads import one_blas_thread
from pmshrink.data import Dataset
from pmshrink.inference.convergence import sampling_trouble
from pmshrink.inference.methods import refit_work
from pmshrink.inference.problem import Posterior, Settings
from pmshrink.inference.specification import Specification
from pmshrink.results.draws import ParameterDraws
from pmshrink.selection.draws import LinearDraws, ReferenceDraws
from pmshrink.selection.reference import Reference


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
        draws = _draws(model.dataset, model.to_user_units(posterior))
        return Reference.from_parts(model.dataset, draws, trouble=trouble)

    def work(self) -> float:
        return refit_work(self.method, self.model.problem, self.settings, self.options)

    def reference(self, parameters: ParameterDraws, posterior: Posterior) -> Reference:
        """The fit to all rows, which this refits."""
        return Reference.from_parts(
            self.model.dataset,
            _draws(self.model.dataset, parameters),
            unpenalized=self.model.unpenalized,
            refitter=self,
            approximate=posterior.approximate,
            trouble=sampling_trouble(posterior),
        )


def _draws(dataset: Dataset, parameters: ParameterDraws) -> ReferenceDraws:
    with one_blas_thread():
        return LinearDraws(
            parameters.anchored(dataset.family), dataset.X, dataset.obs
        ).stored_if_small()
