"""LOO and K-fold of a whole procedure: the search is repeated without the held-out rows."""
