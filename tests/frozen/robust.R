# Writes R's sandwich errors, negative binomial and Tweedie fits, and tests of proportional hazards.
# Run from the repository's root:
#   Rscript tests/frozen/robust.R   (needs survival, sandwich, MASS, statmod and jsonlite)
# It also writes cgd.csv: survival's trial of interferon gamma (Fleming and Harrington 1991).
library(survival)
options(contrasts = c("contr.sum", "contr.poly"))
births <- read.csv("penformula/datasets/birthwt.csv")
births$ward <- births$lwt %% 60
births$w <- births$age / 7
pbc <- read.csv("penformula/datasets/pbc.csv")[1:312, ]
pbc$month <- pbc$time %/% 30 + 1
pbc$w <- pbc$albumin / mean(pbc$albumin)
cgd <- survival::cgd[c("id", "tstart", "tstop", "status", "treat", "age", "steroids", "hos.cat")]
write.csv(cgd, "tests/frozen/cgd.csv", row.names = FALSE)
cgd <- read.csv("tests/frozen/cgd.csv")
tight <- list(epsilon = 1e-13, maxit = 100)

glm_case <- function(formula, family, cluster = NULL, weights = NULL) {
  births$prior <- if (is.null(weights)) 1 else births[[weights]]
  link <- switch(family, gamma = Gamma("log"), tweedie = statmod::tweedie(1.5, 0), family)
  fit <- switch(family,
    gaussian = lm(as.formula(formula), births, weights = prior),
    negbin = MASS::glm.nb(as.formula(formula), births, weights = prior, control = glm.control(1e-12, 200)),
    suppressWarnings(glm(as.formula(formula), link, births, weights = prior, control = tight))
  )
  by <- if (is.null(cluster)) seq_len(nrow(births)) else births[[cluster]]
  list(
    formula = formula, family = family, cluster = cluster, weights = weights,
    coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))),
    robust = unname(sqrt(diag(sandwich::vcovCL(fit, cluster = by)))),
    theta = fit$theta, aic = if (family == "negbin") AIC(fit),
    pearson = sum(residuals(fit, "pearson")^2) / df.residual(fit),
    explained = if (family != "gaussian") 1 - fit$deviance / fit$null.deviance
  )
}

cox_case <- function(formula, data, ties = "efron", weights = NULL) {
  rows <- get(data)
  rows$prior <- if (is.null(weights)) 1 else as.numeric(rows[[weights]])
  fit <- coxph(as.formula(formula), rows, weights = prior, ties = ties, robust = TRUE, id = seq_len(nrow(rows)), x = TRUE, eps = 1e-11)
  zph <- cox.zph(fit)$table
  list(
    formula = formula, data = data, ties = ties, weights = weights,
    coef = I(unname(coef(fit))), robust = I(unname(sqrt(diag(vcov(fit))))),
    terms = rownames(zph), chisq = zph[, "chisq"], df = zph[, "df"], p = zph[, "p"]
  )
}

frozen <- list(
  versions = sapply(c("survival", "sandwich", "MASS", "statmod"), function(p) format(packageVersion(p))),
  glm = list(
    glm_case("bwt ~ race + lwt", "gaussian", "ward"),
    glm_case("bwt ~ race + lwt", "gaussian", weights = "w"),
    glm_case("low ~ race + lwt + smoke", "binomial", "ward"),
    glm_case("low ~ race + lwt + smoke", "binomial", weights = "w"),
    glm_case("ftv ~ race + age + offset(log(lwt))", "poisson", "ward"),
    glm_case("bwt ~ race + lwt", "gamma", "ward", "w"),
    glm_case("ftv ~ race + age + offset(log(lwt))", "negbin", "ward"),
    glm_case("ftv ~ race + smoke", "negbin", weights = "w"),
    glm_case("I(ftv * lwt) ~ race + age + offset(log(bwt))", "tweedie", "ward", "w")
  ),
  cox = list(
    cox_case("Surv(tstart, tstop, status) ~ treat + cluster(id)", "cgd"),
    cox_case("Surv(tstart, tstop, status) ~ treat + age + steroids + strata(hos.cat) + cluster(id)", "cgd"),
    cox_case("Surv(month, status == 2) ~ age + log(bili) + factor(stage) + strata(sex)", "pbc"),
    cox_case("Surv(month, status == 2) ~ age + log(bili) + factor(stage)", "pbc", "breslow", "trt"),
    cox_case("Surv(month, status == 2) ~ age + log(bili) + edema", "pbc", weights = "w"),
    cox_case("Surv(time, status == 2) ~ age + sex + ascites + hepato + edema + bili + albumin + protime + stage", "pbc")
  )
)
jsonlite::write_json(frozen, "tests/frozen/robust.json", digits = 10, auto_unbox = TRUE, null = "null")
