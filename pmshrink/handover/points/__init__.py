"""The parts of a points score: its rows, bands and items, and the measures of its accuracy."""
