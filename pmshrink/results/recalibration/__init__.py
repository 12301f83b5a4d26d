"""Refitting a submodel's level, and on request one common slope, to a new cohort."""
