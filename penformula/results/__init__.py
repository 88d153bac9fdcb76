"""The records of a fitted model, and the numbers that users read from them.

A `Predictor` can predict new rows. A `FitWithoutRows` adds what a table of effects needs, and a
`Fit` adds the training rows.
"""
