"""Projections of a family's own parameters, once the coefficients are projected."""
