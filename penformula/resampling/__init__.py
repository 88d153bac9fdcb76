"""Judging a procedure by running it many times, each through `parallel.resample`."""
