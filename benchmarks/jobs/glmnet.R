# The median time of cv.glmnet under its defaults. Arguments: a file of doubles, column after
# column, whose last two columns are the offset and the outcome; the number of rows; the family.
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
table <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), as.integer(given[2]))
last <- ncol(table)
X <- table[, -c(last - 1, last)]
offset <- if (any(table[, last - 1] != 0)) table[, last - 1]
set.seed(1)
once <- function() {
  job <- system.time(suppressWarnings(cv.glmnet(X, table[, last], family = given[3], offset = offset)))
  job[["elapsed"]]
}
cat(median(replicate(3, once())))
