"""A submodel in forms that need no pmshrink: text, Python, a spreadsheet and a points score.

`equation.py` builds one tree, from the formula's nodes and those of `tree.py`. `text.py`,
`python.py` and `sheet.py` each write it out. Only `groups.py` reads group effects.
"""
