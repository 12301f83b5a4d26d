"""What fits and submodels share: coefficients, predictions and summaries. Nothing needs PyMC."""

from pmshrink.results.estimates import Estimates
from pmshrink.results.report.summary import make_summary

__all__ = ["Estimates", "make_summary"]
