"""Does ending cross-validation once it has clearly turned change the lam that is chosen?"""

from functools import partial

from workloads import simulate, survset

import penformula as pf

TABLES = [
    partial(survset, "vdv"),
    partial(survset, "DLBCL"),
    partial(simulate, 200, 1000, "binomial"),
]
TABLES += [partial(simulate, 100, 500, "gaussian"), pf.datasets.make_genes]
same = stopped = total = 0
for table in TABLES:
    frame = table()
    if "time" in frame:
        model = pf.cox("Surv(time, event) ~ .", frame)
    else:
        model = pf.glm("y ~ .", frame, family="binomial" if frame.y.nunique() == 2 else "gaussian")
    lams = model.fit_path().lam
    for seed in range(10):
        early, whole = model.fit(seed=seed), model.fit(lams, seed=seed)
        stopped += len(early.tuning) < len(lams)
        same += early.lam == whole.lam or early.lam < lams[-1]
        total += 1
print(f"{stopped} of {total} searches stopped early; {same} chose the whole grid's lam")
