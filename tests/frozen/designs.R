# Writes R's answers for competing events and for matched sets.
# Run from the repository's root:
#   Rscript tests/frozen/designs.R   (needs survival, cmprsk, riskRegression and jsonlite)
# It also writes mgus2.csv: the complete rows of survival's mgus2 (Kyle and others 2002).
library(survival)
library(cmprsk)
library(prodlim)
library(riskRegression)
mgus <- transform(mgus2, t = ifelse(pstat == 1, ptime, futime), ev = ifelse(pstat == 1, 1, 2 * death))
mgus <- na.omit(mgus[c("t", "ev", "age", "sex", "hgb", "creat", "mspike")])
write.csv(mgus, "tests/frozen/mgus2.csv", row.names = FALSE, quote = FALSE)
mgus$id <- seq_len(nrow(mgus))
mgus$untied <- mgus$t + mgus$id / 2000
mgus$w <- 1 + mgus$id %% 3 / 2
right <- "age + sex + hgb + creat + mspike"
on <- function(left, more = "") as.formula(paste(left, "~", right, more))
times <- c(120, 240, 360)
few <- mgus[1:5, ]

cause_specific <- function(time, more = "") {
  fit <- CSC(on(sprintf("Hist(%s, ev)", time), more), data = mgus)
  risks <- predictRisk(fit, mgus, times = times, cause = 1)
  list(means = colMeans(risks), risks = t(risks[1:40, ]))
}

untied <- CSC(on("Hist(untied, ev)"), data = mgus[mgus$id %% 2 == 1, ])
score <- Score(list(untied), Hist(untied, ev) ~ 1, mgus[mgus$id %% 2 == 0, ],
  times = 120, cause = 1, null.model = FALSE
)
errors <- predict(CSC(on("Hist(untied, ev)"), data = mgus), few, times = 120, cause = 1, se = TRUE)
curves <- survfit(coxph(Surv(t, ev == 1) ~ age + mspike + strata(sex), mgus), few, conf.type = "log-log")
curves <- summary(curves, times = 120)

x <- model.matrix(on(""), mgus)[, -1]
by_crr <- function(time) {
  fit <- crr(mgus[[time]], mgus$ev, x, gtol = 1e-12)
  curves <- predict(fit, x[1:5, ])
  risks <- curves[findInterval(times, curves[, 1]), -1]
  list(coef = unname(fit$coef), se = sqrt(diag(fit$var)), llf = fit$loglik, risks = risks)
}
by_expansion <- function(more, ties) {
  formula <- as.formula(paste("Surv(t, factor(ev)) ~ age + sex + hgb + creat + mspike + old", more))
  long <- finegray(formula, transform(mgus, old = age > 70), etype = 1)
  fit <- coxph(on("Surv(fgstart, fgstop, fgstatus)", more), long, weights = fgwt, ties = ties)
  list(coef = unname(coef(fit)), llf = fit$loglik[2])
}

matched <- function(sets) {
  fit <- clogit(as.formula(sprintf("case ~ spontaneous + induced + strata(%s)", sets)), infert)
  list(coef = unname(coef(fit)), se = sqrt(unname(diag(vcov(fit)))), llf = fit$loglik)
}

packages <- c("survival", "cmprsk", "riskRegression")
frozen <- list(
  versions = sapply(packages, function(p) format(packageVersion(p))),
  csc = list(t = cause_specific("t"), untied = cause_specific("untied")),
  stratified = t(predictRisk(CSC(Hist(untied, ev) ~ age + mspike + strata(sex), data = mgus), few, times, cause = 1)),
  score = list(brier = score$Brier$score$Brier, auc = score$AUC$score$AUC),
  risk_errors = as.numeric(errors$absRisk.se),
  survfit = 1 - cbind(curves$surv, curves$upper, curves$lower),
  aalen_johansen = summary(survfit(Surv(t, factor(ev)) ~ 1, mgus, weights = w), times = times)$pstate[, 2],
  crr = list(t = by_crr("t"), untied = by_crr("untied")),
  finegray = list(efron = by_expansion("", "efron"), breslow = by_expansion("+ strata(old)", "breslow")),
  clogit = sapply(c("stratum", "pooled.stratum", "education"), matched, simplify = FALSE)
)
jsonlite::write_json(frozen, "tests/frozen/designs.json", digits = 10, auto_unbox = TRUE)
