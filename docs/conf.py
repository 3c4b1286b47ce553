"""Builds the manual: sphinx-build -W docs build/docs"""

project = "rotrbm"
extensions = ["myst_parser"]
myst_heading_anchors = 3
