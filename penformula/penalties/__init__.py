"""The penalties of docs/methods.md, and the coordinates theta in which the solver applies them.

The modules here work out each penalty's weights from a design, and `solver/blocks/` evaluates the
penalties. Docstrings use the symbols of docs/methods.md, with lam for lambda and |b_j| for the norm
of block j. These files implement that page's sections on penalties:

    The objective               penalty.py, norm.py; for the norm, scaling.py and coordinates.py
    Lasso, MCP and SCAD         norm.py; for the default gamma, options.py
    Ridge and the elastic net   ridge.py
    Fusion                      fusion.py
    Adaptive weights            norm.py, fusion.py; for the ridge pilot, ridge.py
    Sparse groups               bilevel.py
    Composite MCP               bilevel.py
    Overlapping groups          coordinates.py (`penalized_coordinates`)
    Networks                    network.py; for the default kappa, options.py
    The weak prior              prior.py
"""
