# glmnet's lasso on a folder's rows. Arguments: the folder, the numbers of training and of new rows,
# the family, and the largest size to trace. Each line that it writes has a method, the terms kept
# and the new rows' predictions: means, chances class by class, or Cox's linear predictors.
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

set.seed(1)
seconds <- system.time(
  lasso <- suppressWarnings(cv.glmnet(X, y, family = family, type.multinomial = "grouped"))
)[["elapsed"]]
report <- function(method, at, terms = lasso$nzero[at]) {
  type <- if (family == "cox") "link" else "response"
  cat(method, terms, predict(lasso, new, s = lasso$lambda[at], type = type), "\n")
}
report("seconds", 1, seconds)
report("cv.glmnet", lasso$index["min", ])
# At each size, the last lasso on the path with no more terms.
for (size in seq_len(as.integer(given[5]))) report(paste0("lasso:", size), max(which(lasso$nzero <= size)))
