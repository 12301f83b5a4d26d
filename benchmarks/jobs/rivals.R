# glmnet's lasso on a folder's rows. Arguments: the folder, the numbers of training and of new rows,
# and the family. Writes, for each method, the terms kept and the new rows' linear predictors.
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
read <- function(name, rows) {
  path <- file.path(given[1], name)
  matrix(readBin(path, "double", file.size(path) / 8), as.integer(rows))
}
X <- read("X", given[2])
y <- read("y", given[2])
new <- read("new", given[3])
family <- given[4]
# It refuses times of 0.
y <- if (family == "cox") survival::Surv(pmax(y[, 1], min(y[y[, 1] > 0, 1]) / 2), y[, 2]) else y[, 1]
report <- function(method, terms, eta) cat(method, terms, eta, "\n")

set.seed(1)
seconds <- system.time(lasso <- suppressWarnings(cv.glmnet(X, y, family = family)))[["elapsed"]]
report("seconds", seconds, numeric(nrow(new)))
report("cv.glmnet", lasso$nzero[lasso$index["min", ]], predict(lasso, new, s = "lambda.min"))
