"""What a posterior says: its summary, its shrinkage and its draws for ArviZ."""
