# Writes R's figures for models of pbc's 312 trial patients, validated on the other 106.
# Run from the repository's root:
#   Rscript tests/frozen/validation.R   (needs survival, riskRegression and jsonlite)
library(survival)
library(riskRegression)
pbc <- read.csv("penformula/datasets/pbc.csv")
pbc$dead <- as.numeric(pbc$status == 2)
pbc$month <- pbc$time %/% 30 + 1 # with ties, also between deaths and censorings
trial <- pbc[1:312, ]
other <- pbc[313:418, ]
row <- function(estimate, se) c(estimate, se)

cox_case <- function(formula, response, times) {
  fit <- coxph(as.formula(formula), trial, x = TRUE)
  score <- Score(list(fit), as.formula(response), other, times = times, null.model = FALSE)
  other$lp <- predict(fit, other, reference = "zero")
  strata <- if (grepl("strata", formula)) " + strata(sex)" else ""
  on_lp <- as.formula(paste0(sub("~.*", "~ lp", formula), strata))
  slope <- coxph(on_lp, other, robust = TRUE)
  harrell <- concordance(on_lp, other, reverse = TRUE)
  metrics <- list(
    concordance = row(unname(harrell$concordance), sqrt(harrell$var)),
    calibration_slope = row(unname(coef(slope)), sqrt(vcov(slope)[1]))
  )
  for (k in seq_along(times)) {
    metrics[[sprintf("brier(%g)", times[k])]] <- row(score$Brier$score$Brier[k], score$Brier$score$se[k])
    metrics[[sprintf("auc(%g)", times[k])]] <- row(score$AUC$score$AUC[k], score$AUC$score$se[k])
  }
  list(formula = formula, times = I(times), metrics = metrics)
}

logistic_case <- function(formula) {
  fit <- glm(as.formula(formula), binomial, trial)
  score <- Score(list(fit), dead ~ 1, other, null.model = FALSE)
  other$lp <- predict(fit, other)
  slope <- glm(dead ~ lp, binomial, other)
  level <- glm(dead ~ offset(lp), binomial, other)
  list(formula = formula, metrics = list(
    auc = row(score$AUC$score$AUC, score$AUC$score$se),
    brier = row(score$Brier$score$Brier, score$Brier$score$se),
    calibration_slope = row(unname(coef(slope)[2]), sqrt(sandwich::sandwich(slope)[2, 2])),
    calibration_intercept = row(unname(coef(level)), sqrt(sandwich::sandwich(level)[1]))
  ))
}

frozen <- list(
  versions = sapply(c("survival", "riskRegression"), function(p) format(packageVersion(p))),
  cases = list(
    cox_case("Surv(time, dead) ~ age + log(bili) + albumin + edema", "Surv(time, dead) ~ 1", c(730, 1826)),
    cox_case("Surv(month, dead) ~ age + log(bili) + strata(sex)", "Surv(month, dead) ~ 1", 60),
    logistic_case("dead ~ age + log(bili) + albumin")
  )
)
jsonlite::write_json(frozen, "tests/frozen/validation.json", digits = 10, auto_unbox = TRUE)
