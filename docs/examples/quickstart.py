"""Fit group MCP, a lasso Cox model and collapsing ANOVA, each to a classic data set."""

import penformula as pf

births = pf.datasets.birthwt()
formula = (
    "low ~ free(age) + group(lwt, race, name='mother') + group(ptl, "
    "ht, ui, name='history') + smoke + ftv"
)
fit = pf.glm(formula, births, family="binomial", penalty="mcp").fit()
print(fit.summary(), end="\n\n")
print(fit.compare()[["terms", "df", "bic", "auc", "brier"]].round(3), end="\n\n")

trial = pf.datasets.pbc().dropna(subset="trt")
print(pf.cox("Surv(time, status == 2) ~ . - chol - trig", trial).fit().summary(), end="\n\n")

print(pf.anova("weight ~ feed", pf.datasets.chickwts()).fit().summary())
