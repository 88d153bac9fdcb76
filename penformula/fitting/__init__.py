"""Procedures: rows in, fit out. Each includes its tuning, so that resampling can repeat it all."""
