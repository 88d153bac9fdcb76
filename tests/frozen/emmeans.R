# Writes emmeans' adjusted means on the package's birthwt. Run from the repository's root:
#   Rscript tests/frozen/emmeans.R   (needs emmeans and jsonlite)
library(emmeans)
d <- read.csv("penformula/datasets/birthwt.csv")
d$visits <- c("none", "one", "more")[pmin(d$ftv, 2) + 1]
d$ward <- paste0(d$race, d$lwt %% ifelse(d$race == "white", 3, 2)) # nested in race
d$bed <- letters[1 + d$lwt %% ifelse(d$race == "white", 3, 2)] # the same, with labels used again
d$band <- ifelse(d$age > 30 & d$race != "black", "old", "young") # no black mother is old

case <- function(formula, factor, by = NULL, family = "gaussian", weights = NULL) {
  d$w <- if (is.null(weights)) 1 else d[[weights]]
  link <- if (family == "gamma") Gamma("log") else family
  epsilon <- if (family == "gaussian") 1e-8 else 1e-13 # it also sets the tolerance for aliasing
  fit <- glm(as.formula(formula), link, d, weights = w, control = list(epsilon = epsilon))
  found <- as.data.frame(emmeans(fit, factor, by = by, type = "response", data = d))
  at <- match("SE", names(found))
  list(
    formula = formula, factor = factor, by = by, family = family, weights = weights,
    levels = found[c(factor, by)], mean = found[[at - 1]], lower = found[[at + 2]], upper = found[[at + 3]]
  )
}

cases <- list(
  case("bwt ~ race + visits + lwt + smoke", "race"),
  case("bwt ~ race * visits + log(lwt) + age + I(age^2)", "visits", weights = "age"),
  case("bwt ~ race * visits + race * lwt", "race", by = "visits"),
  case("bwt ~ race * smoke + ui", "race", by = "smoke"),
  case("bwt ~ race + factor(ht) + poly(age, 2)", "ht"),
  case("bwt ~ race + ward + age", "race"),
  case("bwt ~ race + ward + age", "ward"),
  case("bwt ~ race / ward + visits", "race"),
  case("bwt ~ race / bed + visits", "visits"),
  case("bwt ~ race / bed", "bed", by = "race"),
  case("bwt ~ race * band", "race"),
  case("low ~ race * smoke + lwt", "race", family = "binomial"),
  case("ftv ~ race + lwt + offset(log(age))", "race", family = "poisson"),
  case("bwt ~ race + visits + lwt", "visits", family = "gamma")
)
frozen <- list(version = format(packageVersion("emmeans")), cases = cases)
jsonlite::write_json(frozen, "tests/frozen/emmeans.json", digits = 10, auto_unbox = TRUE, null = "null", na = "null", dataframe = "values")
