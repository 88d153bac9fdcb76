# Writes the answers of aov, lmerTest and emmeans for models with error strata, and cox.zph's scaled
# Schoenfeld residuals. Run from the repository's root:
#   Rscript tests/frozen/strata.R   (needs lmerTest, emmeans, survival and jsonlite)
library(lmerTest)
library(emmeans)
library(survival)
emm_options(lmer.df = "satterthwaite")

oats <- read.csv("penformula/datasets/oats.csv")
oats$x <- sin(seq_len(72))
oats$w <- 1 + seq_len(72) %% 3
holes <- oats[-c(3, 5:8, 21, 34, 35, 58), ] # one whole plot and five more sub-plots are lost

# Twelve people in two arms, each measured at every combination of a and b.
set.seed(1)
people <- expand.grid(a = c("p", "q"), b = c("u", "v", "w"), id = sprintf("s%02d", 1:12))
people$arm <- c("one", "two")[1 + as.integer(people$id) %% 2]
effect <- function(sd, ...) rnorm(72, sd = sd)[interaction(...)]
people$Y <- round(with(people, effect(2, id) + effect(1.5, id, a) + effect(1.5, id, b)) + rnorm(72), 3)

peas <- npk # in which N:P:K is confounded with the blocks
for (name in c("N", "P", "K")) levels(peas[[name]]) <- c("no", "yes")

mixed <- function(formula, data, factor, by = NULL, weights = NULL) {
  data$weight <- if (is.null(weights)) 1 else data[[weights]]
  control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
  fit <- lmer(as.formula(formula), data, weights = weight, control = control)
  means <- emmeans(fit, factor, by = by, data = data)
  pairs <- as.data.frame(summary(pairs(means), infer = TRUE))
  variances <- as.data.frame(VarCorr(fit))
  list(
    formula = formula, factor = factor, by = by, weights = weights, data = data,
    anova = as.data.frame(anova(fit, type = 2))[c("NumDF", "DenDF", "F value", "Pr(>F)")],
    terms = rownames(anova(fit)), variances = as.list(setNames(variances$vcov, variances$grp)),
    means = as.data.frame(means)[c("emmean", "lower.CL", "upper.CL")],
    pairs = pairs[c("estimate", "SE", "df", "lower.CL", "p.value")],
    residuals = unname(residuals(fit, "pearson")), loglike = as.numeric(logLik(refitML(fit)))
  )
}

balanced <- function(formula, data) {
  tables <- lapply(summary(aov(as.formula(formula), data)), function(stratum) {
    table <- stratum[[1]]
    last <- nrow(table)
    found <- data.frame(term = trimws(rownames(table)), df = table$Df, df_resid = table$Df[last])
    cbind(found, statistic = table[["F value"]], p = table[["Pr(>F)"]])[-last, ]
  })
  list(formula = formula, data = data, anova = do.call(rbind, unname(tables)))
}

pbc <- read.csv("penformula/datasets/pbc.csv")[1:120, ]
pbc$time <- pbc$time %/% 100 # which makes ties
cox <- coxph(Surv(time, status == 2) ~ age + factor(edema), pbc)

frozen <- list(
  versions = sapply(c("lme4", "lmerTest", "emmeans", "survival"), function(p) format(packageVersion(p))),
  aov = list(
    balanced("Y ~ V * N + Error(B/V)", oats),
    balanced("Y ~ V + Error(B/V)", oats),
    balanced("Y ~ arm * a * b + Error(id/(a * b))", people),
    # In the rest, REML estimates a variance as 0.
    balanced("Y ~ N + Error(B/N)", oats),
    balanced("Y ~ V * N + Error(B/V)", transform(oats, Y = Y - 0.9 * ave(Y, B))),
    balanced("Y ~ arm * a * b + Error(id/(a * b))", transform(people, Y = Y - 0.9 * ave(Y, id, a))),
    balanced("Y ~ N * P * K + Error(block)", transform(peas, Y = yield - 0.9 * ave(yield, block)))
  ),
  lmer = list(
    mixed("Y ~ V * N + (1 | B) + (1 | B:V)", oats, "V", by = "N"),
    mixed("Y ~ V * N + (1 | B) + (1 | B:V)", holes, "V"),
    mixed("Y ~ V + N + x + (1 | B) + (1 | B:V)", holes, "N", weights = "w"),
    mixed("Y ~ N + (1 | B) + (1 | B:N)", holes, "N"), # one variance is estimated as 0
    mixed("Y ~ arm + a * b + (1 | id) + (1 | id:a) + (1 | id:b)", people[-c(2, 9, 30:33), ], "b", by = "a")
  ),
  schoenfeld = unname(cox.zph(cox, terms = FALSE)$y)
)
jsonlite::write_json(frozen, "tests/frozen/strata.json", digits = 9, auto_unbox = TRUE, null = "null", dataframe = "columns")
