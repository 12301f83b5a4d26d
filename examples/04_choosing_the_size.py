"""
Choosing the size
=================

A search ranks the terms; validation says how many to keep. The data are simulated, so we can check
every claim against fresh rows.
"""

# %%
# The data and the reference
# --------------------------
# There are 120 rows and 200 markers. The first five have effects, from strong to faint. ``m6`` has
# none, but is a near copy of ``m3``. The *reference* is a fit to all of them, under the default
# regularized horseshoe prior.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import pmshrink as pms

rng = np.random.default_rng(1)
EFFECTS = pd.Series({"m1": 1.0, "m2": -0.7, "m3": 0.5, "m4": -0.4, "m5": 0.1})


def simulate(rows):
    X = pd.DataFrame(rng.normal(size=(rows, 200))).rename(columns=lambda j: f"m{j + 1}")
    X["m6"] = 0.97 * X["m3"] + 0.25 * X["m6"]
    return X, X[EFFECTS.index] @ EFFECTS + rng.normal(size=rows)


X, y = simulate(120)
X_fresh, y_fresh = simulate(10_000)

fit = pms.Model(X, y).fit(seed=1, progress=False)

# %%
# A validated selection
# ---------------------
# ``select`` searches once on all rows for the ranking. It then repeats the whole search without
# each row or fold, and scores every size on what was left out. The notes say which validation ran.

selection = pms.select(fit, max_size=12, seed=1, progress=False)
print(selection.summary())

# %%
# ``elpd_diff`` is each size's held-out log predictive density less the reference's. It climbs
# while the strong effects enter, and then wanders about 0. ``explained`` keeps rising, as it
# must: every further term brings the submodel closer to the reference, whether or not it helps to
# predict.

pms.plot_performance(selection)
plt.show()

# %%
# The rule
# --------
# By default a size must have an elpd near the reference's, and further terms must bring its
# held-out predictions little closer to the reference's. Don't take the size with the highest elpd:
# past the bend, that picks a bump of noise. ``tolerance`` goes by the elpd alone, within one
# standard error or so many nats. ``explained`` goes by the KL alone, without validation.

for options in [{}, {"tolerance": 4}, {"tolerance": 10}, {"explained": 0.8}]:
    print(f"{options!s:20} size {selection.suggest_size(**options)}")

# %%
# A size must also pass without any one row that swamps the comparison. Left to itself, ``select``
# searches as far as it needs to, and always suggests a size. A ``max_size`` that stops it before
# any size qualifies makes ``suggest_size`` raise an error.
#
# How stable is the choice?
# -------------------------
# Each repeated search makes its own ranking. The plot shows how often they had each term by each
# size; ``selection.frequencies`` has the numbers.

pms.plot_stability(selection)
plt.show()

# %%
# The searches agree on the first few terms, and then begin to differ. Disagreement is a warning,
# but agreement is no proof: no term from the fifth on has an effect, however often it is chosen.
# Any two folds share most of their training rows.
#
# Nor does absence mean that a marker is unrelated to the outcome. ``m6`` predicts it nearly as well
# as ``m3`` does, but adds nothing once ``m3`` is in.
#
# Why the search must be repeated
# -------------------------------
# A common shortcut is to choose the columns on all rows, and then cross-validate a regression on
# them. But each held-out row has already helped to choose. We compare what each approach claims
# with its error on the fresh rows.

errors = {}
for size in range(1, 13):
    chosen = selection.ranking[:size]
    held_out = cross_val_predict(LinearRegression(), X[chosen].to_numpy(), y, cv=LeaveOneOut())
    refitted = LinearRegression().fit(X[chosen], y).predict(X_fresh[chosen])
    projected = selection.submodel(size).predict(X_fresh)
    errors[size] = {
        ("Chosen first, then cross-validated", "claimed"): root_mean_squared_error(y, held_out),
        ("Chosen first, then cross-validated", "fresh"): root_mean_squared_error(y_fresh, refitted),
        ("Search repeated, by select", "claimed"): selection.table.loc[size, "rmse"],
        ("Search repeated, by select", "fresh"): root_mean_squared_error(y_fresh, projected),
    }
errors = pd.DataFrame(errors).T

_, axes = plt.subplots(1, 2, sharey=True, figsize=(8, 3.5), layout="constrained")
for ax, approach in zip(axes, errors.columns.unique(0), strict=True):
    ax.plot(errors[approach, "claimed"], "o-", label="Claimed")
    ax.plot(errors[approach, "fresh"], "s--", label="On 10,000 fresh rows")
    ax.set(title=approach, xlabel="Size")
axes[0].set_ylabel("RMSE")
axes[0].legend()
plt.show()

# %%
# The shortcut claims that every added term helps, and ends below 1, the noise's SD, which no model
# can beat. On fresh rows it gets worse with each term after the fourth. The validated error levels
# off, as the true one does. It is still an estimate from 120 rows, and can miss by 0.1 or so.
#
# Using the submodel
# ------------------
# ``submodel()`` takes the suggested size. It needs only the chosen columns to predict.

small = selection.submodel()
print(small.equation(digits=2))

new = X_fresh[small.terms]
interval = small.predict_interval(new, seed=1)
print(new.join(small.predict(new).rename("predicted")).join(interval).head(3).round(2))

covered = y_fresh.between(interval["lower"], interval["upper"]).mean()
print(f"95% intervals cover {covered:.1%} of the fresh outcomes.")
for name, result in {"Submodel": small, "Reference": fit}.items():
    print(f"{name} RMSE: {root_mean_squared_error(y_fresh, result.predict(X_fresh)):.2f}")

# %%
# The rule finds a small model that predicts like the reference, not every true effect. The real
# markers that it leaves out would have helped on fresh rows, but 120 rows could not show that
# clearly. ``selection.summary()`` says what the suggested size gives up.
#
# To keep the submodel, or to share it without the training rows, :doc:`save </saving>` it.
