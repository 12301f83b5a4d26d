"""A submodel in forms that need no pmshrink: text, Python, a spreadsheet and a points score.

`description.py` turns it into one tree of `tree.py`'s nodes, which `text.py`, `python.py` and
`sheet.py` each render.
"""
