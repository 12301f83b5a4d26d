# Cox's slopes and then their standard errors. Arguments: a folder with table.csv, and a formula.
suppressMessages(library(survival))
given <- commandArgs(TRUE)
fit <- coxph(as.formula(given[2]), read.csv(file.path(given[1], "table.csv")))
cat(coef(fit), sqrt(diag(vcov(fit))))
