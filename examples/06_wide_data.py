"""
Wide data
=========

Gene-expression studies have thousands of columns and a few dozen rows, and genes that work together
can stand in for each other. This tutorial asks three questions of such data: what predicts, what is
real, and what could be measured instead. The data are simulated, so we can check the answers.
"""

# %%
# The data and the fit
# --------------------
# There are 70 samples of 1,000 genes, in modules of five that are highly correlated. Three genes
# have effects.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV
from sklearn.metrics import root_mean_squared_error

import pmshrink as pms

rng = np.random.default_rng(1)
GENES = [f"g{module}{member}" for module in range(1, 201) for member in "abcde"]
EFFECTS = pd.Series({"g1a": 1.2, "g2a": -1.0, "g3a": 0.8})


def simulate(rows):
    modules = rng.normal(size=(rows, 200)).repeat(5, axis=1)
    X = pd.DataFrame(0.97 * modules + 0.25 * rng.normal(size=(rows, 1000)), columns=GENES)
    return X, X[EFFECTS.index] @ EFFECTS + rng.normal(size=rows)


X, y = simulate(70)
X_fresh, y_fresh = simulate(5000)

fit = pms.Model(X, y).fit(seed=1, progress=False)

# %%
# What predicts?
# --------------
# With more columns than rows, ``select`` uses a :doc:`search for new rows </wide>`, which passes
# over genes that fit these samples only by chance. It repeats that search without the held-out
# rows, and suggests the smallest panel that predicts as well as all the genes.

selection = pms.select(fit, seed=1, progress=False)
small = selection.submodel()
print(small)

pms.plot_performance(selection)
plt.show()

# %%
# On fresh samples, we compare the panel with the cross-validated lasso. There one penalty must both
# select and shrink, so it tends to keep many more genes.

lasso = LassoCV(cv=5, alphas=30, eps=0.02, tol=1e-3).fit(X, y)
models = {
    "All genes": (fit, len(GENES)),
    "Panel": (small, small.size),
    "Lasso": (lasso, np.count_nonzero(lasso.coef_)),
}
for name, (model, genes) in models.items():
    error = root_mean_squared_error(y_fresh, model.predict(X_fresh))
    print(f"{name:10}{genes:5} genes, RMSE {error:.2f}")
noise = root_mean_squared_error(y_fresh, X_fresh[EFFECTS.index] @ EFFECTS)
print(f"The noise alone gives {noise:.2f}.")

# %%
# What is real?
# -------------
# A gene in the panel predicts well, but need not be the one with the effect. Nor do the genes' own
# intervals tell: most reach 0, even in the modules that matter.

pms.plot_coefficients(fit, max_rows=12)
plt.show()

# %%
# The data say that one gene of a module has an effect, but not which. A *signal* is such a set of
# genes, which holds an effect with a probability of 95% or more. ``share`` is each gene's own
# probability. The true genes are ``g1a``, ``g2a`` and ``g3a``.

print(fit.signals().round(2))

pms.plot_signals(fit)
plt.show()

# %%
# What could be measured instead?
# -------------------------------
# Suppose that a gene of the panel has no good assay. ``kl_cost`` is how much of the fit is lost by
# measuring a stand-in, and ``kl_drop`` how much by going without.

print(selection.stand_ins().round(3))

# %%
# The repeated searches need not agree on a module's gene, either. The plot counts a gene's close
# stand-ins with it, so it shows how often each signal was found.

pms.plot_stability(selection, max_size=8)
plt.show()
