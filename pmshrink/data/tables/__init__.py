"""Reading users' tables, and refusing columns that would mislead."""
