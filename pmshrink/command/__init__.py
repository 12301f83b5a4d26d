"""The `pmshrink` command: from a table in a file to a selection, a report and a calculator."""
