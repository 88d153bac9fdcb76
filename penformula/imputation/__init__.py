"""The imputations that selection and prediction use, which never see the outcome.

The draws behind intervals and tests do see the outcome, and are in `fitting/draws/`.
"""
