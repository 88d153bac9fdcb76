# Writes what R answers on the package's own data sets. Run from the repository's root:
#   Rscript tests/frozen/make.R glmnet   (needs glmnet, survival and MASS)
#   Rscript tests/frozen/make.R grpreg
read <- function(name) read.csv(file.path("penformula/datasets", paste0(name, ".csv")))
births <- read("birthwt")
pbc <- read("pbc")[1:312, ]
mother <- c("age", "lwt", "smoke", "ptl", "ht", "ui")
liver <- c("age", "bili", "albumin", "protime", "edema", "trt")
x <- as.matrix(births[mother])
z <- scale(as.matrix(pbc[liver]), scale = FALSE)
last <- function(beta, names) as.list(beta[names, ncol(beta)])
down <- function(lam) lam * 1.05^(80:0)

from_glmnet <- function() {
  library(glmnet)
  library(survival)
  net <- function(x, y, lam, ...) {
    last(as.matrix(coef(glmnet(x, y, lambda = down(lam), control = list(thresh = 1e-22), ...))), colnames(x))
  }
  dead <- Surv(pbc$time, pbc$status == 2)
  pbc$month <- pbc$time %/% 30
  tied <- coxph(Surv(month, status == 2) ~ age + bili + strata(sex), pbc, weights = stage)
  curves <- survfit(coxph(Surv(month, status == 2) ~ age + bili, pbc), pbc[1:2, ])
  step <- function(k) {
    full <- low ~ age + lwt + race + smoke + ptl + ht + ui + ftv + smoke:ui + age:ftv
    labels(terms(MASS::stepAIC(glm(low ~ 1, binomial, births), full, k = k, trace = 0)))
  }
  list(
    versions = sapply(c("glmnet", "survival", "MASS"), function(p) format(packageVersion(p))),
    lasso = net(x, births$bwt, 60),
    weighted_net = net(x, births$bwt, 60, alpha = 0.4, weights = births$ftv + 1),
    ridge = net(x, births$bwt, 300, alpha = 0),
    unstandardized = net(x, births$low, 0.02, family = "binomial", standardize = FALSE),
    poisson = net(x, births$ftv, 0.04, family = "poisson", offset = log(births$bwt)),
    cox = net(z, dead, 0.05, family = "cox", cox.ties = "efron"),
    coxph = as.list(coef(tied)),
    coxph_llf = tied$loglik[2],
    survival = summary(curves, times = c(12, 60, 120))$surv,
    step_aic = step(2),
    step_bic = step(log(189))
  )
}

from_grpreg <- function() {
  library(grpreg)
  fit <- function(y, lam, ...) last(grpreg(x, y, c(1, 1, 2, 3, 3, 3), lambda = down(lam), eps = 1e-13, max.iter = 1e7, ...)$beta, mother)
  spread <- sqrt(mean((births$bwt - mean(births$bwt))^2))
  list(
    versions = format(packageVersion("grpreg")),
    group_lasso = fit(births$bwt, 80, penalty = "grLasso"),
    group_mcp = fit(births$bwt, 80, penalty = "grMCP", gamma = 3),
    group_scad = fit(births$bwt, 60, penalty = "grSCAD", gamma = 3.7),
    logistic_group_mcp = fit(births$low, 0.045, penalty = "grMCP", gamma = 3, family = "binomial"),
    composite = fit(births$bwt / spread, 0.06, penalty = "cMCP", gamma = 3)
  )
}

peer <- commandArgs(TRUE)[1]
jsonlite::write_json(get(paste0("from_", peer))(), sprintf("tests/frozen/%s.json", peer), digits = 12, auto_unbox = TRUE)
