"""Multiple imputation of the training rows' gaps. docs/missing.md has the method."""
