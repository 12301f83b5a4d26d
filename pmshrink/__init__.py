"""Bayesian shrinkage regression with validated projection predictive selection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pmshrink._base.interrupts import whole_imports
from pmshrink._base.version import VERSION

if TYPE_CHECKING:
    from pmshrink.estimators.classifier import ShrinkageClassifier
    from pmshrink.estimators.regressor import ShrinkageRegressor
    from pmshrink.estimators.selector import ProjectionSelector
    from pmshrink.estimators.survival import ShrinkageSurvival
    from pmshrink.evaluation import Evaluation, compare_blocks, evaluate
    from pmshrink.fit import Fit
    from pmshrink.handover.points_score import PointsScore
    from pmshrink.inference.convergence import SamplingWarning
    from pmshrink.model import Model
    from pmshrink.plots.calibration import plot_calibration
    from pmshrink.plots.coefficients import plot_coefficients
    from pmshrink.plots.decision import plot_decision_curve
    from pmshrink.plots.effect import plot_effect
    from pmshrink.plots.elbo import plot_elbo
    from pmshrink.plots.groups import plot_group_effects
    from pmshrink.plots.path import plot_path
    from pmshrink.plots.performance import plot_performance
    from pmshrink.plots.residuals import plot_residuals
    from pmshrink.plots.roc import plot_roc
    from pmshrink.plots.saving import save_plot
    from pmshrink.plots.shrinkage import plot_shrinkage
    from pmshrink.plots.signals import plot_signals
    from pmshrink.plots.stability import plot_stability
    from pmshrink.plots.survival import plot_survival
    from pmshrink.priors import R2D2, Flat, Horseshoe, Lasso, RegularizedHorseshoe, Ridge
    from pmshrink.reporting.writing import report
    from pmshrink.selection import ProjectionError, Reference, Selection, project, select
    from pmshrink.storage import load, save
    from pmshrink.submodel import Submodel
    from pmshrink.validation.kfold import FoldError

__version__ = VERSION

# Imported on first use: PyMC, Matplotlib and scikit-learn take seconds to load.
_HOMES = {
    "estimators.classifier": ["ShrinkageClassifier"],
    "estimators.regressor": ["ShrinkageRegressor"],
    "estimators.selector": ["ProjectionSelector"],
    "estimators.survival": ["ShrinkageSurvival"],
    "evaluation": ["Evaluation", "compare_blocks", "evaluate"],
    "fit": ["Fit"],
    "handover.points_score": ["PointsScore"],
    "inference.convergence": ["SamplingWarning"],
    "model": ["Model"],
    "plots.calibration": ["plot_calibration"],
    "plots.coefficients": ["plot_coefficients"],
    "plots.decision": ["plot_decision_curve"],
    "plots.effect": ["plot_effect"],
    "plots.elbo": ["plot_elbo"],
    "plots.groups": ["plot_group_effects"],
    "plots.path": ["plot_path"],
    "plots.performance": ["plot_performance"],
    "plots.residuals": ["plot_residuals"],
    "plots.roc": ["plot_roc"],
    "plots.saving": ["save_plot"],
    "plots.shrinkage": ["plot_shrinkage"],
    "plots.signals": ["plot_signals"],
    "plots.stability": ["plot_stability"],
    "plots.survival": ["plot_survival"],
    "priors": ["R2D2", "Flat", "Horseshoe", "Lasso", "RegularizedHorseshoe", "Ridge"],
    "reporting.writing": ["report"],
    "selection": ["ProjectionError", "Reference", "Selection", "project", "select"],
    "storage": ["load", "save"],
    "submodel": ["Submodel"],
    "validation.kfold": ["FoldError"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            with whole_imports():
                globals()[name] = getattr(import_module(f"pmshrink.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'pmshrink' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
