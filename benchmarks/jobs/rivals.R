# glmnet's lasso on a folder's rows. Arguments: the folder, the numbers of training and of new rows,
# the family, and the largest size to trace. Writes, for each method, the terms kept and the new
# rows' linear predictors.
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

# At each size, the last lasso on the path with no more terms. The relaxed lasso blends that with a
# refit of its terms, in the proportion that cross-validation favours there.
sizes <- as.integer(given[5])
if (sizes > 0) {
  lambda <- suppressWarnings(glmnet(X, y, family = family, nlambda = 200, dfmax = sizes + 1))$lambda
  path <- suppressWarnings(cv.glmnet(X, y, family = family, lambda = lambda, relax = TRUE, nfolds = 5))
  for (size in seq_len(sizes)) {
    at <- max(which(path$nzero <= size))
    errors <- sapply(path$relaxed$statlist, function(blend) blend$cvm[at])
    blends <- c(lasso = 1, relaxed = path$relaxed$gamma[c(which.min(errors), length(errors))[1]])
    for (method in names(blends)) {
      eta <- predict(path$glmnet.fit, new, s = path$lambda[at], gamma = blends[[method]])
      report(paste0(method, ":", size), path$nzero[at], eta)
    }
  }
}
