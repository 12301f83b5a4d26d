# mgcv's seconds, and then its linear predictor for new rows.
# Arguments: a folder with table.csv and new.csv, a formula and a family.
suppressMessages(library(mgcv))
given <- commandArgs(TRUE)
read <- function(name) read.csv(file.path(given[1], name))
table <- read("table.csv")
if (is.null(table$status)) table$status <- 1
family <- switch(given[3], survival = cox.ph(), given[3])
seconds <- system.time(
  fit <- gam(as.formula(given[2]), family, table, weights = status, select = TRUE, method = "REML")
)[["elapsed"]]
cat(seconds, predict(fit, read("new.csv")))
