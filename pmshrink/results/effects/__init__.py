"""The effects of variables: steps in columns, contrasts between values, and curves."""
