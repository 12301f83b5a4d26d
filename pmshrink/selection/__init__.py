"""Projection predictive selection. It works on arrays."""

from pmshrink.selection.references.reference import Reference
from pmshrink.selection.result import Selection
from pmshrink.selection.selecting import select
from pmshrink.selection.solvers.base import ProjectionError
from pmshrink.selection.submodels import project

__all__ = ["ProjectionError", "Reference", "Selection", "project", "select"]
