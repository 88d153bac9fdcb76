"""Compare lasso with stepwise Cox regression, on simulated genes and the van 't Veer cohort.

The cohort needs SurvSet, which the `benchmark` extra installs. docs/study-cox.md reports the
results.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import penformula as pf

FIGURES = Path(__file__).parents[1] / "figures"
FORMULA, COLUMNS = "Surv(time, event) ~ .", ["terms", "rsquared", "concordance", "cvl"]


def simulated(seed):
    """Score both methods on one simulated data set, and count the null genes that they select."""
    fit = pf.cox(FORMULA, pf.datasets.make_genes(seed=seed)).fit()
    table = fit.compare().loc[["penalized", "stepwise"], COLUMNS]
    blocks = ([int(gene[1:]) for gene in own.selected] for own in (fit, fit.model.fit_stepwise()))
    return table.assign(idle=[sum(gene > 200 for gene in genes) for genes in blocks])


def cohort(figures):
    """Print the comparison on the van 't Veer cohort, and draw the lasso's tuning and path."""
    from SurvSet.data import SurvLoader

    vdv = SurvLoader().load_dataset("vdv")["df"].drop(columns="pid")
    vdv.columns = vdv.columns.str.removeprefix("num_")
    fit = pf.cox(FORMULA, vdv).fit(folds="loo")
    print(fit.compare().loc[["penalized", "stepwise"], COLUMNS].round(3))
    raw = pf.cox(FORMULA, vdv, standardize=False, ties="breslow").fit(folds="loo")
    print(f"unstandardized, Breslow: {len(raw.selected)} genes, R squared {raw.rsquared:.3f}")
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    fit.plot_tuning(ax=axes[0])
    fit.plot_path(ax=axes[1])
    figure.savefig(figures / "vdv.png", dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--figures", type=Path, default=FIGURES)
    options = parser.parse_args()
    tables = pd.concat(map(simulated, range(options.repeats))).groupby(level=0)
    print(tables.mean().drop(columns="cvl").join(tables["cvl"].median()).round(3), end="\n\n")
    if find_spec("SurvSet"):
        cohort(options.figures)
    else:
        print("SurvSet is not installed, so the cohort is left out.")
