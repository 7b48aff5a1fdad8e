"""Sphinx's settings. Build the manual with ``make docs``."""

import inspect
import logging
import sys
from importlib import metadata
from pathlib import Path

from sphinx.util.inspect import stringify_signature

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "pymc-bnp"
release = metadata.version(project)

extensions = [
    "myst_parser",
    "outputs",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "sphinx.ext.napoleon",
    "sphinx-mathjax-offline",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_outputs", "_templates"]
templates_path = ["_templates"]

html_theme = "furo"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "py:obj"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"exclude-members": "rv_op, rv_type, set_rng, setup_chain"}
autodoc_inherit_docstrings = False
napoleon_custom_sections = [("Attributes", "params_style")]

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "capture_repr": (),
    "remove_config_comments": True,
    "write_computation_times": False,
    "show_signature": False,
}

# The notes of PyMC and Dask would bury the build's own messages.
logging.basicConfig(level=logging.WARNING)


def init_signature(app, what, name, obj, options, signature, _):
    """Show the parameters of a prior or a step, and not the ``*args`` of its ``__new__``."""
    if what == "class" and signature == "(*args, **kwargs)":
        parameters = list(inspect.signature(obj.__init__).parameters.values())[1:]
        return stringify_signature(inspect.Signature(parameters), show_annotation=False), None
    return None


def setup(app):
    app.connect("autodoc-process-signature", init_signature)
