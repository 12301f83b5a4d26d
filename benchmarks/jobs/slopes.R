# Fits a model with group slopes by lme4, and writes the estimates and standard errors as CSV.
# Arguments: the folder, which holds table.csv; the formula; and the family.
suppressPackageStartupMessages(library(lme4))
given <- commandArgs(TRUE)
table <- read.csv(file.path(given[1], "table.csv"))
formula <- as.formula(given[2])
fit <- if (given[3] == "gaussian") lmer(formula, table) else glmer(formula, table, given[3])
scales <- as.data.frame(VarCorr(fit))
scales <- scales$sdcor[scales$grp != "Residual"]
write.csv(data.frame(
  estimate = unname(c(fixef(fit), scales)),
  se = unname(c(sqrt(diag(as.matrix(vcov(fit)))), scales * NA))
), row.names = FALSE)
