"""Checks of how far to trust a fit: on held-out rows, on another cohort, and over resamples."""
