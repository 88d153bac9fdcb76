"""The kinds of block. `kinds.py` is the one face through which the solver meets them."""
