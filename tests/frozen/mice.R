# Writes mice's pooled fits, from 500 imputations by its default methods.
# Run from the repository's root:
#   Rscript tests/frozen/mice.R   (needs mice, survival, MASS and jsonlite)
# It also writes pima.csv: MASS's Pima.tr2 (Smith and others 1988).
library(mice)
library(survival)
options(contrasts = c("contr.sum", "contr.poly"))
write.csv(MASS::Pima.tr2, "tests/frozen/pima.csv", row.names = FALSE, na = "", quote = FALSE)
pbc <- read.csv("penformula/datasets/pbc.csv", stringsAsFactors = TRUE)
pbc$hepato <- factor(pbc$hepato)
pbc$stage <- factor(pbc$stage)
pbc$died <- as.numeric(pbc$status == 2)
pbc$hazard <- nelsonaalen(pbc, time, died)

pooled <- function(data, fit) {
  predictors <- make.predictorMatrix(data)
  predictors[, colnames(predictors) == "time"] <- 0
  tables <- complete(mice(data, 500, predictorMatrix = predictors, seed = 1, print = FALSE), "all")
  result <- pool(as.mira(lapply(tables, fit)))$pooled
  list(estimate = result$estimate, error = sqrt(result$t), fmi = result$fmi)
}
cox <- Surv(time, died) ~ age + bili + copper + platelet + hepato + stage
linear <- albumin ~ age + bili + chol + ast + hepato
answers <- list(
  logistic = pooled(MASS::Pima.tr2, function(data) glm(type ~ ., binomial, data)),
  cox = pooled(pbc[c(all.vars(cox), "hazard")], function(data) coxph(cox, data)),
  linear = pooled(pbc[all.vars(linear)], function(data) lm(linear, data))
)
jsonlite::write_json(answers, "tests/frozen/mice.json", digits = I(5), pretty = TRUE)
