"""The penalized procedure: a path of fits over lam, and the choice of one of them."""
