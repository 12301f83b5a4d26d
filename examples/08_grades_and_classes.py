"""
Grades and classes
==================

One panel of 40 markers, and two questions. How advanced is a patient's fibrosis, on a scale of four
grades? And which of three causes is behind it? The data are simulated, so we can check the answers.
"""

# %%
# The data
# --------
# ``m1`` and ``m2`` follow the grade. ``m3`` marks the viral cause and ``m4`` the autoimmune one.
# The grade is an *ordered* categorical, which is how a model learns that "mild" is below "marked".

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pmshrink as pms

rng = np.random.default_rng(1)
GRADES, CAUSES = ["none", "mild", "marked", "severe"], ["metabolic", "viral", "autoimmune"]


def simulate(rows):
    markers = rng.normal(size=(rows, 40)) + 0.6 * rng.normal(size=(rows, 1))
    table = pd.DataFrame(markers, columns=[f"m{number}" for number in range(1, 41)])
    severity = 1.3 * table.m1 - 0.9 * table.m2 + rng.logistic(size=rows)
    scores = np.column_stack([np.zeros(rows), 1.5 * table.m3, 1.5 * table.m4 - 0.7])
    causes = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return table.assign(
        grade=pd.cut(severity, [-np.inf, -1, 0.7, 2.3, np.inf], labels=GRADES),
        cause=pd.Categorical.from_codes(causes, CAUSES),
    )


patients, other_patients = simulate(250), simulate(1000)

# %%
# Grades
# ------
# The summary gives a cutpoint between each pair of grades. It also checks the model's one
# assumption: that a marker's odds ratio is the same at every cutpoint.

fit = pms.Model.from_formula("grade ~ . - cause", patients).fit(seed=1, progress=False)
print(fit.summary(max_rows=5))

# %%
# The two real markers come first. The panel also keeps a few weak ones, as the full model does.
# Being chosen is no proof of an effect. An odds ratio is that of a higher grade.

selection = pms.select(fit, max_size=8, seed=1, progress=False)
pms.plot_performance(selection)
plt.show()

panel = selection.submodel()
print(panel.effects(exponentiate=True).round(2))

# %%
# A prediction is each grade's probability, and each has its interval.

print(panel.predict(other_patients.head(3)).round(2))
print(panel.predict_interval(other_patients.head(1)).round(2))

# %%
# Classes
# -------
# Causes have no order, so we name the family. A marker enters the panel for all causes at once.

model = pms.Model.from_formula("cause ~ . - grade", patients, family="multinomial")
panel = pms.select(model.fit(seed=1, progress=False), max_size=8, seed=1, progress=False).submodel()
print(panel)

# %%
# Odds ratios compare each cause with one of them.

pms.plot_coefficients(panel, exponentiate=True, against="metabolic")
plt.show()

# %%
# On other patients, each cause's probability is checked against how often it was the cause.

evaluation = pms.evaluate(panel, other_patients)
print(evaluation.summary())
pms.plot_calibration(evaluation)
plt.show()
