"""adelie's side of tuned.py: 10-fold cross-validation and the final fit, on a finished matrix."""

import sys
import warnings

import adelie as ad
import numpy as np
from measure import measure
from scipy import sparse

job = np.load(sys.argv[1])
if "row" in job:
    ones = np.ones(len(job["row"]))
    x = ad.matrix.sparse(sparse.csc_matrix((ones, (job["row"], job["column"])), job["shape"]))
    groups = np.arange(x.shape[1])
elif "codes" in job:
    columns = np.asfortranarray(np.column_stack([job["x"], job["codes"]]))
    levels = np.append(np.zeros(job["x"].shape[1], int), job["codes"].max() + 1)
    x = ad.matrix.one_hot(columns, levels)
    groups = x.groups
else:
    x = np.asfortranarray(job["x"])
    groups = np.arange(0, x.shape[1], job["size"])
glm = getattr(ad.glm, str(job["family"]))(job["y"].astype(float))


def tune():
    options = {"groups": groups, "progress_bar": False}
    ad.cv_grpnet(x, glm, n_folds=10, min_ratio=0.01, seed=0, **options).fit(x, glm, **options)


warnings.simplefilter("ignore")
print(*measure(tune)[1:])
