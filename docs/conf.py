"""Sphinx's settings. `make docs` builds the manual."""

project = "openreg"
extensions = ["myst_parser"]
myst_heading_anchors = 3
html_show_copyright = False
