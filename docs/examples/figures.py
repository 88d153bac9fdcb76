"""Draw the figures of the manual's guides. The study scripts draw their own figures."""

import argparse
from pathlib import Path

import penformula as pf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--figures", type=Path, default=Path(__file__).parents[1] / "figures")
folder = parser.parse_args().figures

formula = (
    "low ~ free(age) + group(lwt, race, name='mother') + group(ptl, "
    "ht, ui, name='history') + smoke + ftv"
)
groups = pf.glm(formula, pf.datasets.birthwt(), family="binomial", penalty="mcp").fit()
genes = pf.cox("Surv(time, event) ~ .", pf.datasets.make_genes()).fit()
chicks = pf.anova("weight ~ feed", pf.datasets.chickwts()).fit()
pbc = pf.datasets.pbc()
terms = "age + sex + ns(bili, df=3) + albumin + C(edema) + protime + log(platelet)"
liver = f"Surv(time, status == 2) ~ {terms}"
prognosis = pf.cox(liver, pbc[:312], missing="impute").fit_unpenalized()
plots = {
    "birthwt_path": groups.plot_path,
    "genes_tuning": genes.plot_tuning,
    "chickwts_effects": chicks.plot_effects,
    "pbc_curve": lambda: prognosis.plot_effects("bili"),
    "pbc_calibration": lambda: prognosis.plot_calibration(pbc[312:], time=1826),
    "pbc_decision": lambda: prognosis.plot_decision_curve(pbc[312:], time=1826),
    "pbc_groups": lambda: prognosis.plot_risk_groups(pbc[312:]),
}
for name, plot in plots.items():
    plot().figure.savefig(folder / f"{name}.png", dpi=90)
    print(folder / f"{name}.png")
