"""The penalized procedure, which computes a path of fits over lam and chooses one fit."""
