"""
Wide data
=========

Gene-expression studies have thousands of columns and a few dozen rows, and genes that work together
can stand in for each other. This tutorial fits such data, reads the posterior, and picks a small
model. The data are simulated, so we can check the answer.
"""

# %%
# The data
# --------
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

# %%
# The fit
# -------
# ``fit`` uses the :doc:`Gibbs sampler </gibbs>`, which suits wide data. It makes more sweeps
# for each kept draw (``thin``) until every R-hat is at most 1.02 and every effective sample size
# at least 400, and warns if it can't get there.

prior = pms.RegularizedHorseshoe(expected_nonzero=5)
fit = pms.Model(X, y, prior=prior).fit(seed=1, progress=False)

print(fit.method)
for name in "thin", "max_rhat", "min_ess_bulk", "min_ess_tail":
    print(f"{name:13}{fit.diagnostics[name]:.4g}")

# %%
# Genes that stand in for each other
# ----------------------------------
# Most intervals reach 0, even in the modules that matter.

pms.plot_coefficients(fit)
plt.show()

# %%
# That doesn't mean that these genes have no effect. The data say that one gene of a module has it,
# but not which. In the draws, two genes' coefficients trade off, and the module's total is clearly
# not 0. A sampler that stayed with the gene it found first would hide this doubt.

module = fit.draws[[f"g2{member}" for member in "abcde"]]
first, second = module.abs().mean().nlargest(2).index

_, (left, right) = plt.subplots(1, 2, figsize=(8, 3.5), layout="constrained")
left.plot(module[first], module[second], ".", markersize=2, alpha=0.4)
left.set(xlabel=first, ylabel=second, title="Draws of two genes")
right.hist(module.sum(axis=1), bins=50)
right.axvline(EFFECTS["g2a"], color="black", label="Truth")
right.set(xlabel="Sum of the five coefficients", ylabel="Draws", title="Their module")
right.legend()
plt.show()

# %%
# A small model
# -------------
# Projection gives a whole module's effect to the one gene that it picks. On wide data single rows
# are influential, so the leave-one-out approximation is often unreliable. ``select`` then refits
# the model, without those rows or in folds; the notes say which.

selection = pms.select(fit, seed=1, progress=False)
print(selection.summary())

pms.plot_performance(selection)
plt.show()

# %%
# The repeated searches need not agree on a module's gene. Read a chosen gene as one that predicts
# well, and not as the cause.

pms.plot_stability(selection)
plt.show()

# %%
# On fresh rows
# -------------
# The reference averages over each module, and a submodel must bet on one gene. With so few rows
# it can happen that no size catches up. ``select`` then suggests the smallest that predicts as well
# as the best size, and warns of the shortfall. We compare the submodel with the cross-validated
# lasso. There one penalty must both select and shrink, so it tends to keep many more genes.

small = selection.submodel()
lasso = LassoCV(cv=5, alphas=30, eps=0.02, tol=1e-3).fit(X, y)
print(small.equation(digits=2))

models = {
    "Reference": (fit, len(GENES)),
    "Submodel": (small, len(small.terms)),
    "Lasso": (lasso, np.count_nonzero(lasso.coef_)),
}
for name, (model, genes) in models.items():
    error = root_mean_squared_error(y_fresh, model.predict(X_fresh))
    print(f"{name:10}{genes:5} genes, RMSE {error:.2f}")
noise = root_mean_squared_error(y_fresh, X_fresh[EFFECTS.index] @ EFFECTS)
print(f"The noise alone gives {noise:.2f}.")
