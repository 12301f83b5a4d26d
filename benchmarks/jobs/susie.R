# SuSiE's 95% credible sets under its defaults, a line of columns from 0 for each. Arguments: a
# folder, whose "table" has the outcome as its last column; and the number of rows.
suppressMessages(library(susieR))
given <- commandArgs(TRUE)
path <- file.path(given[1], "table")
table <- matrix(readBin(path, "double", file.size(path) / 8), as.integer(given[2]))
for (set in susie(table[, -ncol(table)], table[, ncol(table)])$sets$cs) cat(set - 1, "\n")
