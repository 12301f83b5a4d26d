# Times the steps of projpred's forward search beside a group intercept, which fits by lme4.
# Arguments: the folder, the number of rows and of clusters, and then the sizes to time. The columns
# of X are in the order of entry. For each size it writes the seconds that one candidate takes.
suppressPackageStartupMessages(library(projpred))
given <- commandArgs(TRUE)
read <- function(name, rows = as.integer(given[2])) {
  path <- file.path(given[1], name)
  matrix(readBin(path, "double", file.size(path) / 8), rows)
}
data <- data.frame(read("X"), y = c(read("y")), g = factor(read("groups")))
terms <- setdiff(names(data), c("y", "g"))
eta <- read("eta")
reference <- init_refmodel(
  object = list(), data = data, formula = reformulate(c(terms, "(1 | g)"), "y"), family = gaussian(),
  ref_predfun = function(fit, newdata = NULL) eta,
  extract_model_data = function(object, newdata = NULL, wrhs = NULL, orhs = NULL, extract_y = TRUE) {
    list(y = data$y, weights = rep(1, nrow(data)), offset = rep(0, nrow(data)))
  },
  cvrefbuilder = function(cvfit) stop("K-fold is not timed"), dis = c(read("sigma", ncol(eta)))
)
clusters <- projpred:::.get_refdist(reference, nclusters = as.integer(given[3]))
for (size in as.integer(given[-(1:3)])) {
  seconds <- sapply(tail(terms[(size + 1):length(terms)], 3), function(candidate) {
    chosen <- c("(1 | g)", terms[seq_len(size)], candidate)
    system.time(suppressMessages(suppressWarnings(
      projpred:::project_submodel(chosen, p_ref = clusters, refmodel = reference, regul = 1e-4)
    )))[["elapsed"]]
  })
  cat(median(seconds), "\n")
}
