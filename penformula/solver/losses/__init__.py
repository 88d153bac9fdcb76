"""Each family's loss as a function of the linear predictor, with its derivatives."""
