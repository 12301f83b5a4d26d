"""
Time to an event
================

A cohort is followed for up to ten years, and many people are still alive when they are last seen.
Which of 40 markers add to age and stage, and what is a patient's five-year risk? The data are
simulated, so we can check the answer.
"""

# %%
# The data
# --------
# Three markers have effects. ``years`` is the time of death where ``died`` is 1, and otherwise the
# last visit.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pmshrink as pms

rng = np.random.default_rng(1)


def simulate(rows):
    markers = rng.normal(size=(rows, 40)) + 0.6 * rng.normal(size=(rows, 1))
    table = pd.DataFrame(markers, columns=[f"m{number}" for number in range(1, 41)])
    table["age"] = rng.normal(62, 9, rows).round()
    table["stage"] = rng.choice(["I", "II", "III"], rows)
    eta = 0.04 * (table.age - 62) + table.stage.map({"I": -0.5, "II": 0, "III": 0.6})
    eta += 0.6 * table.m1 - 0.5 * table.m2 + 0.4 * table.m3
    death = 9 * rng.weibull(1.4, rows) * np.exp(-eta / 1.4)
    last_visit = rng.uniform(2, 10, rows)
    return table.assign(years=np.minimum(death, last_visit), died=death <= last_visit)


cohort, other_cohort = simulate(350), simulate(1000)

# %%
# The fit
# -------
# ``Surv`` names the time and the status. Age and stage are known to matter, so they aren't shrunk,
# and every submodel keeps them. The summary counts the events, and checks that no term's hazard
# ratio changes over time.

model = pms.Model.from_formula("Surv(years, died) ~ .", cohort, unpenalized=["age", "stage"])
fit = model.fit(seed=1, progress=False)
print(fit.summary(max_rows=8))

# %%
# A small panel
# -------------
# ``c_index`` is the share of pairs of patients whose deaths the model puts in the right order.

selection = pms.select(fit, max_size=8, seed=1, progress=False)
print(selection.summary())

pms.plot_performance(selection)
plt.show()

# %%
# The submodel's effects are hazard ratios. The true ones for the markers are 1.82, 0.61 and 1.49.
# It prints with its baseline survival, ``S0``, so that anyone can compute a risk by hand.

small = selection.submodel()
print(small.effects(exponentiate=True).round(2), end="\n\n")
print(small)

# %%
# A patient's outlook
# -------------------

patients = other_cohort.iloc[1:4].set_axis(["Patient A", "Patient B", "Patient C"])
risks = small.predict_interval(patients, time=5)
risks.insert(0, "five-year risk", small.predict(patients, time=5))
print(risks.round(2))

pms.plot_survival(small, patients)
plt.show()

# %%
# In another cohort
# -----------------
# We score the five-year risks beside a model of age and stage alone. People who were last seen
# before five years still count, for as long as they were followed.

clinical = pms.Model.from_formula(
    "Surv(years, died) ~ age + stage", cohort, unpenalized=["age", "stage"]
)
evaluation = pms.evaluate(small, other_cohort, time=5, baseline=clinical, seed=1, progress=False)
print(evaluation.summary())

# %%
# Risks can be trusted where the points lie on the diagonal, and where each group's predicted curve
# stays in the band of its Kaplan-Meier curve.

pms.plot_calibration(evaluation)
plt.show()

pms.plot_survival(small, other_cohort, risk_groups=3)
plt.show()
