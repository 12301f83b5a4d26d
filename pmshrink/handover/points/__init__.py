"""A submodel as an integer points score."""
