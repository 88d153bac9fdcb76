"""Checks that refuse ambiguous data before a model is built. `audit.audit` runs most of them."""
