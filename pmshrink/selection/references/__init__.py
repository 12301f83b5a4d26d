"""Reference models as selection reads them: from a fit, from arrays, from PyMC or from Bambi."""
