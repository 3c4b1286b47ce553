"""Builds the manual, with the API reference from the docstrings: sphinx-build -W docs build/docs"""

project = "rotrbm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": True}
napoleon_use_ivar = True
default_role = "literal"


def skip_foreign(app, what, name, member, skip, options):
    """Leave out what classes inherit from scikit-learn, torch and Python, and fields, which have entries."""
    module = getattr(getattr(member, "fget", None) or getattr(member, "func", member), "__module__", None)
    return skip or not (module or "").startswith("rotrbm")


def setup(app):
    app.connect("autodoc-skip-member", skip_foreign)
