"""Each family's loss as a function of the linear predictor, with its derivatives.

The rest of the solver reaches the losses through `evaluate.py`.
"""
