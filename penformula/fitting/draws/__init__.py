"""Multiple imputation: random completions of the training rows, for intervals and tests.

Unlike the imputations for prediction, these depend on the outcome. Each completed table comes from
a *chain* of its own, which draws each incomplete column in turn, given the current values of all
the others. One such pass over the columns is a *sweep*. Every drawn value is a value that some row,
its *donor*, was observed to have. The section "Missing predictors" of docs/methods.md has the
method.
"""
