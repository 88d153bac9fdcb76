"""Runs one Python solver on the job in a folder, in a process of its own. See run.py."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from measure import measure

folder, solver = Path(sys.argv[1]), sys.argv[2]
job = json.loads((folder / "job.json").read_text())
z = np.fromfile(folder / "z.bin").reshape(job["p"], job["n"]).T
y = np.fromfile(folder / "y.bin").reshape(-1, job["n"]).T
lams, folds = np.array(job["lams"]), np.array(job["folds"])


def penformula():
    from workloads import WORKLOADS

    import penformula as pf

    workload = WORKLOADS[job["name"]]
    frame = workload.data()
    pf.anova("weight ~ feed", pf.datasets.chickwts()).fit(select="cv")  # loads the compiled code
    built = workload.model(frame) if workload.prebuilt else None

    def call():
        model = built or workload.model(frame)
        if job["task"] == "path":
            return model.fit_path(lams).params[frame.columns[-job["p"] :]].to_numpy()
        if job["task"] == "fusion":
            model.fit(select="bic")
        else:
            model.fit(lams if job["task"] == "loo" else None, folds=folds)

    return call


def adelie():
    import adelie as ad

    x, response = np.asfortranarray(z), np.ascontiguousarray(y[:, 0])

    def call():
        if job["family"] == "cox":
            glm = ad.glm.cox(np.zeros(len(x)), response, y[:, 1].copy(), tie_method="breslow")
        else:
            glm = getattr(ad.glm, job["family"])(response)
        groups = np.arange(0, job["p"], job["size"])
        fit = ad.grpnet(
            x, glm, groups=groups, lmda_path=lams, early_exit=False, progress_bar=False,
            intercept=job["family"] != "cox",
        )  # fmt: skip
        return fit.betas.toarray()

    return call


def coxnet():
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    outcome = Surv.from_arrays(y[:, 1] > 0, y[:, 0])

    def path(rows):
        return CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=lams).fit(z[rows], outcome[rows]).coef_.T

    def tune():  # the fits alone: scoring them would add to its time
        for fold in [-1, *np.unique(folds)]:
            path(folds != fold)

    return tune if job["task"] == "cv" else lambda: path(slice(None))


warnings.simplefilter("ignore")
result, seconds, memory = measure(
    {"penformula": penformula, "adelie": adelie, "coxnet": coxnet}[solver]()
)
np.append([seconds, memory], [] if result is None else result).tofile(folder / "result.bin")
