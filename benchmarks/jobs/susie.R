# SuSiE's 95% credible sets under its defaults, a line of columns from 0 for each. Arguments: a file
# of doubles, column after column, whose last column is the outcome; and the number of rows.
suppressMessages(library(susieR))
given <- commandArgs(TRUE)
table <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), as.integer(given[2]))
for (set in susie(table[, -ncol(table)], table[, ncol(table)])$sets$cs) cat(set - 1, "\n")
