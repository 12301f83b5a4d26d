"""How a result looks in a notebook: as its summary."""

# The style sets no colour, so that it suits light and dark themes. An untrusted notebook drops
# it, and the tables are then plain.
_STYLE = """<style>
.pmshrink { max-width: 64em; overflow-x: auto; }
div.pmshrink table { margin: 0 0 0.9em; table-layout: auto; font-variant-numeric: tabular-nums; }
div.pmshrink table th, div.pmshrink table td { padding: 0.2em 0.7em; text-align: right; }
div.pmshrink table tr > :first-child, div.pmshrink > :first-child td { text-align: left; }
div.pmshrink caption { caption-side: top; text-align: left; font: bold 1.2em/2 sans-serif; }
div.pmshrink > :first-child tbody { display: flex; flex-wrap: wrap; gap: 0.3em 0; }
div.pmshrink > :first-child tbody tr { display: block; background: none; }
div.pmshrink > :first-child tr > * { display: block; padding: 0 2em 0 0.7em; }
div.pmshrink > :first-child th { font-weight: normal; opacity: 0.7; }
div.pmshrink p { margin: 0.3em 0.7em; font-size: 0.9em; }
</style>"""


def notebook_html(tables_and_notes: str) -> str:
    """Style a summary's HTML for a notebook. The facts of its first table flow side by side."""
    return f'{_STYLE}\n<div class="pmshrink">\n{tables_and_notes}\n</div>'
