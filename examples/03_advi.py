"""
ADVI beside NUTS
================

Variational inference fits a normal distribution to the posterior, by maximizing a lower bound on
the model's log evidence: the ELBO. We check that it converged, see where it differs from NUTS, and
use the ELBO to compare models.
"""

# %%
# The data
# --------
# The outcome is how far the disease of 442 diabetes patients progressed in a year. The blood tests
# ``tc``, ``ldl``, ``hdl`` and ``tch`` are strongly correlated, which will matter.

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_diabetes

import pmshrink as pms

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X.columns = ["age", "sex", "bmi", "bp", "tc", "ldl", "hdl", "tch", "ltg", "glu"]
X = (X - X.mean()) / X.std()  # coefficients per SD can be compared across columns

model = pms.Model(X, y, family="gaussian")
mean_field = model.fit("advi", seed=1, progress=False)
print(mean_field.summary())

# %%
# Did it converge?
# ----------------
# There were four runs, from dispersed starts, and the draws come from the one with the best ELBO.
# Each point averages 200 samples, and the band is two standard errors. The runs should level off
# at the same height.

pms.plot_elbo(mean_field)
plt.show()

# %%
# They should also agree on the coefficients. These are the correlations between their means.

diagnostics = mean_field.diagnostics
print(pd.DataFrame({key: diagnostics[key] for key in ["final_elbo", "final_elbo_se", "status"]}))
print(diagnostics["run_correlations"].round(3))

# %%
# Is it close to the posterior?
# -----------------------------
# Runs that agree have found the best approximation of their kind, which may still be a poor one.
# Mean field treats the variables as independent, and full rank fits their correlations too. Both
# bound the same evidence, so the one with the higher ELBO is the closer to the posterior.
# A full-rank run starts as mean field, and steps up when its correlations are set free.

full_rank = model.fit("fullrank_advi", seed=1, progress=False)
approximations = {"Mean field": mean_field, "Full rank": full_rank}
pms.plot_elbo(approximations)
plt.show()

# %%
# NUTS shows what each one misses.

nuts = model.fit("nuts", seed=1, progress=False)
pms.plot_coefficients({"NUTS": nuts, **approximations})
plt.show()

# %%
# The means are near NUTS', but mean field's intervals are much too narrow for the correlated blood
# tests. Full rank's are better, and still too narrow. Without NUTS, the warning sign is a Pareto k
# above 0.7.

for name, fit in approximations.items():
    ratios = fit.bse / nuts.bse
    print(
        f"{name}: means correlate with NUTS' at {fit.params[1:].corr(nuts.params[1:]):.3f}; "
        f"the SD of {ratios.idxmin()} is {ratios.min():.0%} of NUTS'; "
        f"Pareto k is {fit.diagnostics['pareto_k']:.2f}"
    )

# %%
# Comparing models
# ----------------
# The ELBO has all its constants, so it compares models of the same outcome and rows. ``Flat()`` is
# the exception: an improper prior has no evidence.

models = {
    "horseshoe, all columns": model,
    "horseshoe, no blood tests": pms.Model(X[["age", "sex", "bmi", "bp"]], y, family="gaussian"),
    "horseshoe, age and sex": pms.Model(X[["age", "sex"]], y, family="gaussian"),
    "ridge, all columns": pms.Model(X, y, family="gaussian", prior=pms.Ridge()),
}
found = {
    name: candidate.fit("fullrank_advi", seed=1, progress=False).diagnostics
    for name, candidate in models.items()
}
print(pd.Series({name: each["elbo"] for name, each in found.items()}, name="ELBO").round(1))

# %%
# The blood tests are worth tens of nats, which settles that question. The two priors are within a
# few nats, which settles nothing: each ELBO falls short of its evidence by an unknown amount, and
# by more for the horseshoe, whose posterior is further from a normal. For close calls, fit by NUTS
# and compare ``fit.loo()``.
