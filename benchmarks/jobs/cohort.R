# The time of a logistic cv.glmnet under its defaults, and its slopes at lambda.min. Arguments: a
# folder with the doubles of X and y, the number of rows, and the most terms along the path.
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
doubles <- function(name) {
  path <- file.path(given[1], name)
  readBin(path, "double", file.size(path) / 8)
}
X <- matrix(doubles("X"), as.integer(given[2]))
set.seed(1)
job <- system.time(fit <- cv.glmnet(X, doubles("y"), family = "binomial", dfmax = as.integer(given[3])))
cat(job[["elapsed"]], as.numeric(coef(fit, s = "lambda.min"))[-1])
