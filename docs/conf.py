"""The manual as a site. Build it with `sphinx-build docs build/site`."""

import penformula

project = "penformula"
release = penformula.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"penformula {release}"
html_show_copyright = False
smartquotes = False  # so that an option such as "mcp" can be copied

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "literal"  # a docstring's `name` is code
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types in a reader's words
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
