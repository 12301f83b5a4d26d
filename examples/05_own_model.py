"""
Patients in clinics: a multilevel model
=======================================

Patients of one clinic are alike in ways that no column records. ``(1 | clinic)`` gives each clinic
its own intercept. We find the few markers that matter, and predict at known clinics and at new
ones.
"""

# %%
# The data
# --------
# There are 30 clinics of 10 patients. Three of 12 markers have an effect. ``urban`` describes the
# clinic, and has none.

import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pmshrink as pms

rng = np.random.default_rng(1)
clinic = np.repeat(np.arange(30), 10)
table = pd.DataFrame(rng.normal(size=(300, 12)), columns=[f"m{j:02}" for j in range(1, 13)])
table["urban"] = clinic % 2
table["clinic"] = [f"C{number + 1:02}" for number in clinic]
signal = 0.8 * table["m01"] - 0.6 * table["m02"] + 0.4 * table["m03"]
table["y"] = rng.normal(0, 1.2, 30)[clinic] + signal + rng.normal(size=300)

# %%
# The model
# ---------
# The dot stands for every other column. The summary shows the SD between clinics beside the noise.

fit = pms.Model.from_formula("y ~ . + (1 | clinic)", table).fit(seed=1, progress=False)
print(fit.summary())

pms.plot_group_effects(fit)
plt.show()

# %%
# Selection for known clinics, and for new ones
# ---------------------------------------------
# Every submodel keeps the clinics' intercepts, and they don't count towards its size. By default,
# validation holds out single patients. That asks about a new patient at a *known* clinic.

known = pms.select(fit, max_size=6, seed=1, progress=False)
print(known.summary())

# %%
# ``groups`` holds out whole clinics, and so asks about a patient at a *new* one.

new = pms.select(fit, groups="clinic", max_size=6, seed=1, progress=False)
print(new.summary())

pms.plot_performance(new)
plt.show()

# %%
# Both choose the three real markers. The same markers explain far less at a new clinic, whose own
# level is unknown: compare the two tables' ``r2``.
#
# How well does it predict at each clinic?
# ----------------------------------------
# ``evaluate`` repeats the fit and the search without each fold's clinics. ``by`` adds a line for
# each clinic. The error is largest where the calibration intercept is far from 0: those are the
# clinics at either end of the first plot.

submodel = new.submodel()
evaluation = pms.evaluate(submodel, groups="clinic", by="clinic", seed=1, progress=False)
print(evaluation.summary())

# %%
# Predictions
# -----------
# Here is one patient, at a known clinic and at a new one. The known clinic's effect moves the
# prediction. The new clinic's effect is integrated out, which widens the interval.

patients = pd.DataFrame({"m01": 1.0, "m02": 0.0, "m03": 0.5, "clinic": ["C07", "Elsewhere"]})
patients.index = patients["clinic"]
intervals = submodel.predict_interval(patients, seed=1)
print(intervals.assign(mean=submodel.predict(patients)).round(1))

# %%
# A submodel holds the clinics' labels and effects, and so does its file. ``for_new_groups`` makes
# a copy without them, to hand to others. It treats every patient as one from a new clinic.

shared = submodel.for_new_groups()
print(shared.predict(patients).round(1))

# %%
# A slope for each clinic
# -----------------------
# Suppose that ``m01`` matters more at some clinics than at others. ``(1 + m01 | clinic)`` gives
# each clinic its own slope too, and the plot shows how far each lies from the mean slope.

varied = table.assign(y=table["y"] + rng.normal(0, 0.6, 30)[clinic] * table["m01"])
sloped = pms.Model.from_formula("y ~ . + (1 + m01 | clinic)", varied).fit(seed=1, progress=False)
print(sloped.group_sd.mean().round(2))

pms.plot_group_effects(sloped, term="m01 | clinic")
plt.show()

# %%
# ``m01`` is now in every submodel, and the search is for the other markers. The equation is for a
# new clinic, so it has the mean slope.

print(pms.select(sloped, groups="clinic", max_size=6, seed=1, progress=False).submodel())

# %%
# Starting from Bambi
# -------------------
# ``Reference.from_bambi`` reads the terms, the family and the group effects of a fitted Bambi
# model. It can refit the model too, so ``groups="clinic"`` would work as above.

model = bmb.Model("y ~ m01 + m02 + m03 + m04 + m05 + urban + (1 | clinic)", table)
idata = model.fit(chains=2, random_seed=1, progressbar=False, inference_method="nutpie")

reference = pms.Reference.from_bambi(model, idata)
print(pms.select(reference, seed=1, progress=False).submodel())

# %%
# Projected onto all terms, ``urban`` keeps Bambi's own interval. That is wide, as it rests on 30
# clinics and not on 300 patients.

terms = ["m01", "m02", "m03", "m04", "m05", "urban"]
print(pms.project(reference, terms, max_draws=None).conf_int().loc["urban"].to_numpy().round(2))
print(np.quantile(idata.posterior["urban"], [0.025, 0.975]).round(2))
