"""Sphinx's settings. `make docs` builds the manual."""

project = "openreg"
extensions = ["myst_parser"]
myst_heading_anchors = 3
html_show_copyright = False
html_theme_options = {"page_width": "1320px", "body_max_width": "none"}  # Code has 100 columns.
