"""Checks of what a family assumes, which a fit's summary reports."""
