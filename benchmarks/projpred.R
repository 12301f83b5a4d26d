# Times projpred on given reference draws. Called by benchmarks/projpred.py:
#   Rscript projpred.R FOLDER FAMILY TERMS ROWS
# ROWS = 0 times varsel; otherwise cv_varsel, with the search repeated for that many rows.
suppressPackageStartupMessages(library(projpred))
args <- commandArgs(trailingOnly = TRUE)
data <- read.csv(file.path(args[1], "data.csv"))
draws <- as.matrix(read.csv(file.path(args[1], "draws.csv")))
terms <- as.integer(args[3])
rows <- as.integer(args[4])
predictors <- setdiff(names(data), "y")

reference <- init_refmodel(
  object = list(draws = draws),
  data = data,
  formula = reformulate(predictors, "y"),
  family = get(args[2])(),
  ref_predfun = function(fit, newdata = NULL) {
    if (is.null(newdata)) newdata <- data
    cbind(1, as.matrix(newdata[, predictors])) %*% t(fit$draws)
  },
  extract_model_data = function(object, newdata = NULL, wrhs = NULL, orhs = NULL,
                                extract_y = TRUE) {
    if (is.null(newdata)) newdata <- data
    list(
      y = if (extract_y) newdata$y, weights = rep(1, nrow(newdata)), offset = rep(0, nrow(newdata))
    )
  },
  cvrefbuilder = function(cvfit) stop("K-fold is not timed")
)

settings <- list(
  reference, method = "forward", nclusters = 20, ndraws_pred = 400, nterms_max = terms,
  verbose = FALSE, seed = 1
)
time <- system.time(suppressWarnings(
  result <- if (rows == 0) {
    do.call(varsel, settings)
  } else {
    do.call(cv_varsel, c(settings, cv_method = "LOO", validate_search = TRUE, nloo = rows))
  }
))
cat(time[["elapsed"]], solution_terms(result), "\n")
