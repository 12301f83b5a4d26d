"""
Selecting from your own multilevel model
========================================

Any PyMC model can be the reference. Here patients are grouped in clinics, and we want the few
markers that predict a patient's outcome **at a new clinic**.
"""

# %%
# The data
# --------
# There are 30 clinics of 8 patients. Each clinic has its own level, and three of 12 markers have
# an effect. The markers have unit SD, which the prior's default scales assume.

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import nutpie
import pandas as pd
import pymc as pm

import pmshrink as pms

rng = np.random.default_rng(1)
CLINICS = 30
clinic = np.repeat(np.arange(CLINICS), 8)
X = pd.DataFrame(rng.normal(size=(len(clinic), 12)), columns=[f"m{j:02}" for j in range(1, 13)])
level = rng.normal(0, 0.8, CLINICS)
y = level[clinic] + 0.8 * X["m01"] - 0.6 * X["m02"] + 0.4 * X["m03"] + rng.normal(size=len(X))

# %%
# The model
# ---------
# ``prior.build`` adds the coefficients and returns them. Two more things prepare for selection:
#
# - Each row's linear predictor is kept, as the ``Deterministic`` called ``eta``.
# - Each row's log-likelihood is multiplied by a weight held in ``pm.Data``. Weight 0 holds a row
#   out without changing any shape, so one compiled model serves every fold, and ``eta`` still
#   covers all rows.

prior = pms.RegularizedHorseshoe(expected_nonzero=3)

with pm.Model(coords={"row": X.index, "marker": X.columns, "clinic": range(CLINICS)}) as model:
    sigma = pm.HalfNormal("sigma", 2)
    beta = prior.build("beta", dims="marker", n=len(X), noise_scale=sigma)

    clinic_sd = pm.HalfNormal("clinic_sd", 1)
    effect = pm.Normal("clinic_effect", 0, clinic_sd, dims="clinic")

    intercept = pm.Normal("intercept", 0, 5)
    eta = pm.Deterministic("eta", intercept + effect[clinic] + X.to_numpy() @ beta, dims="row")

    weights = pm.Data("weights", np.ones(len(X)), dims="row")
    pm.Potential("likelihood", weights * pm.logp(pm.Normal.dist(eta, sigma), y.to_numpy()))

compiled = nutpie.compile_pymc_model(model)

# %%
# pmshrink can't see how your sampler fared, so check each fit yourself. We print a line for each.


def sample(train_rows, seed):
    weights = np.zeros(len(X))
    weights[train_rows] = 1
    idata = nutpie.sample(
        compiled.with_data(weights=weights),
        chains=2,
        target_accept=0.99,
        seed=seed,
        progress_bar=False,
    )
    rhat = az.rhat(idata, var_names=["eta"])["eta"].max()
    divergences = idata.sample_stats["diverging"].sum()
    print(f"{len(train_rows)} rows: {int(divergences)} divergences, R-hat up to {float(rhat):.2f}")
    return idata


idata = sample(np.arange(len(X)), seed=1)
print(az.summary(idata, var_names=["sigma", "clinic_sd"], kind="stats"))

# %%
# Refitting without some clinics
# ------------------------------
# K-fold validation calls ``refit`` with the positions of the training rows. It returns draws of
# ``eta`` for *all* rows, and of ``sigma``.


def refit(train_rows, seed):
    draws = az.extract(sample(train_rows, seed), var_names=["eta", "sigma"])
    return draws["eta"].transpose("sample", "row").to_numpy(), draws["sigma"].to_numpy()


# %%
# A held-out clinic must be as unknown as a new one. Reusing its fitted effect would leak its
# outcomes, and setting the effect to 0 would make the reference too sure. Weight 0 gets this
# right: with no data, the effect is drawn from ``Normal(0, clinic_sd)``. To see that, we hold out
# the clinic with the most extreme level. Its effect falls back to 0, and grows uncertain.

extreme = np.abs(level).argmax()
without = sample(np.flatnonzero(clinic != extreme), seed=1)
for name, result in {"With its rows": idata, "Held out": without}.items():
    draws = result.posterior["clinic_effect"].sel(clinic=extreme).to_numpy()
    print(f"{name}: effect {draws.mean():.2f}, SD {draws.std():.2f}")

# %%
# Selection with grouped folds
# ----------------------------
# ``Reference.from_pymc`` reads ``eta`` and ``sigma`` from the posterior. ``X`` holds the
# candidates. It has no clinic column, because a new clinic's level can't be looked up. ``groups``
# keeps each clinic's patients in one fold.

reference = pms.Reference.from_pymc(idata, X, y, eta="eta", family="gaussian", refit=refit)
selection = pms.select(reference, groups=clinic, max_size=6, seed=1, progress=False)
print(selection.summary())

pms.plot_performance(selection)
plt.show()

# %%
# The three real markers predict at a new clinic as well as the multilevel model does. Yet
# ``explained`` stays far below 1: the KL is measured on the training rows, where the reference
# knows each clinic's level and no marker can stand in for it. So choose the size by elpd here.
#
# The submodel is a plain regression. Its ``sigma`` takes in the variation between clinics, so its
# intervals are wide enough for a new one.

small = selection.submodel()
print(small.equation(digits=2))

total_sd = np.hypot(idata.posterior["sigma"], idata.posterior["clinic_sd"]).mean()
print(f"The submodel's sigma: {small.dispersion.mean():.2f}")
print(f"The reference's noise and clinics together: {float(total_sd):.2f}")

# %%
# Without ``groups``, the question changes
# ----------------------------------------
# Leaving out one patient at a time asks about a new patient at a *known* clinic. The reference
# then has the other seven patients to learn the clinic's level from, and no set of markers can
# match it.

by_patient = pms.select(reference, validate="loo", max_size=6, seed=1, progress=False)
gaps = {"new clinic": selection.table["elpd_diff"], "known clinic": by_patient.table["elpd_diff"]}
print(pd.DataFrame(gaps).round(1))

# %%
# If known clinics are what you will predict for, add the clinic to ``X`` as a categorical column.
# It is then a candidate like any other.
