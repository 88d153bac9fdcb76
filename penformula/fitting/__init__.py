"""The fitting procedures, each of which turns a Design into an Estimate.

A procedure includes its own tuning and selection, so that resampling can repeat every step.
"""
