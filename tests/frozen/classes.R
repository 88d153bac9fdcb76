# Writes R's answers for ordinal and multinomial models.
# Run from the repository's root:
#   Rscript tests/frozen/classes.R   (needs MASS, nnet, ordinal, glmnet, sandwich and jsonlite)
# It also writes the bundled housing.csv, from MASS (Madsen 1976).
library(MASS)
library(nnet)
library(glmnet)
write.csv(housing, "penformula/datasets/housing.csv", row.names = FALSE, quote = FALSE)
exactly <- list(reltol = 1e-15, maxit = 1000)

ordered <- polr(Sat ~ Infl + Type + Cont, housing, weights = Freq, Hess = TRUE, control = exactly)
unordered <- multinom(Sat ~ Infl + Type + Cont, housing, weights = Freq, reltol = 1e-15, trace = FALSE)

pbc <- read.csv("penformula/datasets/pbc.csv")
pbc <- pbc[complete.cases(pbc[c("stage", "age", "bili", "albumin", "protime", "platelet")]), ]
pbc <- transform(pbc, site = seq_along(age) %% 60, w = 1 + seq_along(age) %% 3 / 2)
with_offset <- polr(factor(stage) ~ age + bili + offset(-albumin), pbc, Hess = TRUE, control = exactly)
cumulative <- ordinal::clm(factor(stage) ~ age + bili + albumin, data = pbc)
clustered <- sandwich::vcovCL(cumulative, cluster = pbc$site, type = "HC0")

x <- as.matrix(pbc[c("age", "bili", "albumin", "protime", "platelet")])
lams <- c(0.1, 0.05, 0.01)
grouped <- function(alpha) {
  fit <- glmnet(x, pbc$stage, "multinomial",
    weights = pbc$w, alpha = alpha, lambda = lams, type.multinomial = "grouped", control = list(thresh = 1e-16)
  )
  lapply(seq_along(lams), function(k) sapply(coef(fit), function(own) own[, k]))
}

answers <- list(
  polr = list(
    llf = c(logLik(ordered)), aic = AIC(ordered), coef = c(coef(ordered), ordered$zeta),
    se = sqrt(diag(vcov(ordered))), fitted = fitted(ordered),
    lr = dropterm(ordered, test = "Chisq")$LRT[-1]
  ),
  multinom = list(
    llf = c(logLik(unordered)), aic = AIC(unordered), coef = coef(unordered),
    se = summary(unordered)$standard.errors, fitted = fitted(unordered)
  ),
  offset = list(coef = c(coef(with_offset), with_offset$zeta), llf = c(logLik(with_offset))),
  clustered = sqrt(diag(clustered))[c(4:6, 1:3)],
  glmnet = list(lam = lams, lasso = grouped(1), half = grouped(0.5))
)
jsonlite::write_json(answers, "tests/frozen/classes.json", digits = 12, auto_unbox = TRUE)
