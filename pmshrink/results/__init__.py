"""What fits and submodels share: coefficients, predictions and summaries. Nothing needs PyMC."""

from pmshrink.results.estimates import Estimates
from pmshrink.results.handover.points import PointsScore
from pmshrink.results.report.summary import make_summary
from pmshrink.results.submodel import Submodel

__all__ = ["Estimates", "PointsScore", "Submodel", "make_summary"]
