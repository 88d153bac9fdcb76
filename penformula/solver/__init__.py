"""The numerical core: proximal Newton on a working set, as numba kernels on arrays.

For each lam of a path, the solver minimizes mean loss(eta) + penalty(theta; lam), where eta =
offset + X theta. `solver.Solver` is the entry point, and `driver.descend` is the main loop. Each
round of that loop approximates the loss by a quadratic *model*, minimizes the model plus the
penalty, and checks the resulting step against the true objective.

The modules share these terms:

- A *row* is an observation. A *variable* is a stored column of the data.
- A *column* is a column of X, with its coordinate of theta. The *coded* columns come first: they
  are the indicators of the levels of collapsed factors. The others are called *dense*, even if
  their variables are stored as sparse.
- A row has one linear predictor unless the response has classes. `mixed.py` describes that case, in
  which each column of the design gives `depth` of the solver's columns.
- A *block* is a run of columns that the penalty treats together.
- A *fused set* is a set of levels of a collapsed factor that share one coefficient.
- The *working set* holds the blocks being solved for, which `members` lists. All others are zero.
- A *position* is a column's place in the working set, and `width` counts the working columns.
- `b` holds the model's coefficients, and `q` the model's gradient at b. Both go by position.
- The *residual* is the mean loss's gradient in eta: (eta - y) / n for least squares.
- A *violation* is a distance from the optimality (KKT) conditions, in units of the gradient.
- *Work* is an estimate of computing time, counted in multiply-adds (see `costs.py`).
"""
