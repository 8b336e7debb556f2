"""Sphinx's settings. `make docs` builds the manual."""

import openreg

project = "openreg"
release = openreg.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
html_show_copyright = False
html_theme_options = {"page_width": "1320px", "body_max_width": "none"}  # Code has 100 columns.

default_role = "code"  # Docstrings put code between single backticks.
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
napoleon_use_param = False  # One entry may describe several parameters.
add_module_names = False
toc_object_entries = False
