"""A whole study as one self-contained page."""
