# Runs one R solver on the job in a folder. See run.py and measure.py.
arguments <- commandArgs(TRUE)
here <- function(name) file.path(arguments[1], name)
solver <- arguments[2]
suppressMessages(library(solver, character.only = TRUE))
job <- jsonlite::fromJSON(here("job.json"))
z <- matrix(readBin(here("z.bin"), "double", job$n * job$p), job$n)
y <- matrix(readBin(here("y.bin"), "double", job$n * 2), job$n)
y <- if (job$family == "cox") survival::Surv(y[, 1] + 1, y[, 2]) else y[, 1]

calls <- list(
  glmnet = function() {
    options <- list(z, y, family = job$family, lambda = job$lams)
    if (job$family == "cox") options$cox.ties <- "breslow"
    if (job$task == "path") return(as.matrix(do.call(glmnet, options)$beta))
    do.call(cv.glmnet, c(options, list(foldid = job$folds + 1)))
    NULL
  },
  grpreg = function() {
    penalty <- if (job$penalty == "mcp") "grMCP" else "grLasso"
    groups <- rep(seq_len(job$p / job$size), each = job$size)
    grpreg(z, y, groups, penalty, job$family, lambda = job$lams, gamma = 3)$beta[-1, ]
  },
  smurf = function() {
    frame <- data.frame(y = y, lapply(as.data.frame(z), factor))
    formula <- reformulate(sprintf("p(%s, pen = 'gflasso')", names(frame)[-1]), "y")
    glmsmurf(formula, get(job$family)(), frame, lambda = "is.bic", pen.weights = "glm.stand",
             control = list(ncores = 1))
    NULL
  }
)

megabytes <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}
once <- function() {
  start <- Sys.time()
  result <<- suppressWarnings(calls[[solver]]())
  as.numeric(Sys.time() - start, units = "secs")
}
invisible(loadNamespace("Matrix"))
cat("5", file = "/proc/self/clear_refs")
before <- megabytes("VmRSS")
first <- once()
memory <- megabytes("VmHWM") - before
times <- vapply(seq_len(min(20 %/% first, 7)), function(i) once(), 0)
writeBin(c(median(if (length(times)) times else first), memory, result), here("result.bin"))
