"""Sphinx settings. The build needs no network; readers' browsers fetch MathJax."""

import pmshrink

project = "pmshrink"
release = pmshrink.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
default_role = "code"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # the docstrings give the types
autosummary_generate = False
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "tutorials",
    "filename_pattern": r"\d\d_\w+\.py$",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),  # only what a script prints, so a page shows what a terminal does
    "remove_config_comments": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": 3600,  # running times describe the machine that built the manual
}

html_theme = "furo"
html_title = f"pmshrink {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]


def skip_scikit_learn_members(app, what, name, member, skip, options):
    """Their docstrings link into scikit-learn's own manual, which is not at hand."""
    return True if (getattr(member, "__module__", None) or "").startswith("sklearn.") else None


def keep_colons(app, what, name, member, options, lines):
    """Napoleon takes what precedes a property's first colon for its type. Give it an empty one."""
    if what == "property" and lines and lines[0]:
        lines[0] = f": {lines[0]}"


def setup(app):
    app.connect("autodoc-process-docstring", keep_colons, priority=100)
    app.connect("autodoc-skip-member", skip_scikit_learn_members)
