"""The choice of lam. `procedure.Penalized` is the whole procedure, from rows to a fit."""
