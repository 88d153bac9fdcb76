"""What the solver is to minimize: coordinates for the design, and the penalty on them."""
