# glmnet's grouped multinomial lasso. Arguments: the folder, and the numbers of training and of new
# rows. Writes the terms kept, and then each new row's probabilities.
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
read <- function(name, rows) {
  path <- file.path(given[1], name)
  matrix(readBin(path, "double", file.size(path) / 8), as.integer(rows))
}
set.seed(1)
lasso <- suppressWarnings(cv.glmnet(
  read("X", given[2]), factor(read("y", given[2])),
  family = "multinomial", type.multinomial = "grouped"
))
chances <- predict(lasso, read("new", given[3]), s = "lambda.min", type = "response")
cat(lasso$nzero[lasso$index["min", ]], t(chances[, , 1]), "\n")
