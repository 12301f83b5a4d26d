"""What fits and submodels share: coefficients, effects, predictions and summaries.

`Estimates` has the public methods. Effects, predictions and survival curves are its parts.
"""

from pmshrink.results.estimates import Estimates
from pmshrink.results.report.summary import make_summary

__all__ = ["Estimates", "make_summary"]
