"""Results in NetCDF files. docs/file-format.md describes the format."""

from pmshrink.storage.saving import load, save

__all__ = ["load", "save"]
