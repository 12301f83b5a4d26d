"""Bayesian shrinkage regression with validated projection predictive selection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pmshrink._base.interrupts import whole_imports
from pmshrink._base.version import VERSION

if TYPE_CHECKING:
    from pmshrink.estimators import (
        ProjectionSelector,
        ShrinkageClassifier,
        ShrinkageRegressor,
        ShrinkageSurvival,
    )
    from pmshrink.evaluation import Evaluation, evaluate
    from pmshrink.fit import Fit
    from pmshrink.handover.points_score import PointsScore
    from pmshrink.inference.convergence import SamplingWarning
    from pmshrink.model import Model
    from pmshrink.plots import (
        plot_calibration,
        plot_coefficients,
        plot_decision_curve,
        plot_effect,
        plot_elbo,
        plot_group_effects,
        plot_path,
        plot_performance,
        plot_residuals,
        plot_roc,
        plot_shrinkage,
        plot_signals,
        plot_stability,
        plot_survival,
        save_plot,
    )
    from pmshrink.priors import R2D2, Flat, Horseshoe, Lasso, RegularizedHorseshoe, Ridge
    from pmshrink.selection import ProjectionError, Reference, Selection, project, select
    from pmshrink.storage import load, save
    from pmshrink.submodel import Submodel
    from pmshrink.validation.kfold import FoldError

__version__ = VERSION

# Imported on first use: PyMC, Matplotlib and scikit-learn take seconds to load.
_HOMES = {
    "estimators": [
        "ProjectionSelector",
        "ShrinkageClassifier",
        "ShrinkageRegressor",
        "ShrinkageSurvival",
    ],
    "evaluation": ["Evaluation", "evaluate"],
    "fit": ["Fit"],
    "handover.points_score": ["PointsScore"],
    "inference.convergence": ["SamplingWarning"],
    "model": ["Model"],
    "plots": [
        "plot_calibration",
        "plot_coefficients",
        "plot_decision_curve",
        "plot_effect",
        "plot_elbo",
        "plot_group_effects",
        "plot_path",
        "plot_performance",
        "plot_residuals",
        "plot_roc",
        "plot_shrinkage",
        "plot_signals",
        "plot_stability",
        "plot_survival",
        "save_plot",
    ],
    "priors": ["R2D2", "Flat", "Horseshoe", "Lasso", "RegularizedHorseshoe", "Ridge"],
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
