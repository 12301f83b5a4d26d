"""Results in NetCDF files. docs/saving.md describes the format."""

from pmshrink.storage.saving import load, save

__all__ = ["load", "save"]
