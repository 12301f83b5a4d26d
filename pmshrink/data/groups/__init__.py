"""Group effects, from a formula's `(1 + dose | site)` to their block in `block.py`."""
