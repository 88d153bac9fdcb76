"""Folds, half-samples, and the parallel map that runs a procedure on each."""
