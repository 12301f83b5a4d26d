"""Matplotlib plots of fits, selections and evaluations. Each returns its axes."""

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

__all__ = [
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
]
