"""Configuration of the documentation site."""

from sphinx.application import Sphinx

from hepfit.version import __version__

project = "hepfit"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
smartquotes = False  # they would turn --option into a dash

default_role = "code"
autodoc_default_options = {"members": True, "inherited-members": "str, tuple, BaseException"}
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def skip_internal_method(
    app: Sphinx, scope: str, name: str, member: object, is_skipped: bool, options: object
) -> bool | None:
    """Omit the methods that have only a summary line: public ones document their results."""
    docstring = getattr(member, "__doc__", None) or ""
    if scope == "class" and callable(member) and "\n" not in docstring.strip():
        return True
    return None


def setup(app: Sphinx) -> None:
    """Register the hook with Sphinx."""
    app.connect("autodoc-skip-member", skip_internal_method)
