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
    "ignore_pattern": r"demo\.py$",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),  # only what a script prints, so a page shows what a terminal does
    "remove_config_comments": True,
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = f"pmshrink {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]


def skip_scikit_learn_members(app, what, name, member, skip, options):
    """Their docstrings link into scikit-learn's own manual, which is not at hand."""
    return True if (getattr(member, "__module__", None) or "").startswith("sklearn.") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_scikit_learn_members)
