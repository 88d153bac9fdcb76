# Writes splines.json: least squares on R's spline bases. Run it in this folder.
library(splines)
births <- read.csv("../../penformula/datasets/birthwt.csv")
new <- c(60, 80, 121.5, 250, 300)
terms <- c("ns(lwt, df=4)", "ns(lwt, 2)", "ns(lwt, knots=c(150, 110))", "bs(lwt, df=5)")
answers <- lapply(setNames(terms, terms), function(term) {
  fit <- lm(reformulate(term, "bwt"), births)
  predicted <- suppressWarnings(predict(fit, data.frame(lwt = new)))
  list(params = unname(coef(fit)), predicted = unname(predicted))
})
jsonlite::write_json(list(new = new, terms = answers), "splines.json", digits = 12)
