"""What fits and submodels share: coefficients, effects, predictions and summaries.

`Estimates` has the public methods, and names the part that does the work of each.
"""

from pmshrink.results.estimates import Estimates
from pmshrink.results.report.summary import make_summary

__all__ = ["Estimates", "make_summary"]
