# Projections by MASS::polr or nnet::multinom, on the table with a weighted row for each level.
# Arguments: the folder, the number of rows, the family, and the optimizer's tolerance (or 0 for its
# own). Each line of the file "sets" lists the columns of one fit. For each it writes the seconds,
# the expected log loss, and the coefficients.
given <- commandArgs(TRUE)
read <- function(name) {
  path <- file.path(given[1], name)
  matrix(readBin(path, "double", file.size(path) / 8), as.integer(given[2]))
}
X <- read("X")
weights <- read("weights")
level <- factor(rep(seq_len(ncol(weights)), each = nrow(X)))
w <- c(weights)
tolerance <- as.numeric(given[4])
control <- if (tolerance > 0) list(reltol = tolerance, maxit = 10000) else list()
for (line in readLines(file.path(given[1], "sets"))) {
  Z <- X[rep(seq_len(nrow(X)), ncol(weights)), scan(text = line, quiet = TRUE), drop = FALSE]
  start <- Sys.time()
  if (given[3] == "ordinal") {
    fit <- suppressWarnings(MASS::polr(level ~ Z, weights = w, control = control))
    found <- c(coef(fit), fit$zeta)
  } else {
    fit <- do.call(nnet::multinom, c(list(level ~ Z, weights = w, trace = FALSE), control))
    found <- c(coef(fit))
  }
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  cat(format(c(seconds, fit$deviance / 2 / sum(w), found), digits = 15), "\n")
}
