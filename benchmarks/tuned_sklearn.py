"""scikit-learn's side of tuned.py: LassoCV with ten folds, on a finished matrix."""

import sys

import numpy as np
from measure import measure
from sklearn.linear_model import LassoCV

job = np.load(sys.argv[1])
x = np.asfortranarray(job["x"])
y = job["y"]
print(*measure(lambda: LassoCV(cv=10).fit(x, y))[1:])
