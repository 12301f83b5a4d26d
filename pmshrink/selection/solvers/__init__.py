"""The solvers that project draws onto a set of terms, one for each kind of likelihood."""
