"""
Logistic regression with covariates
===================================

What do clinical measurements add to age and sex, and which few of them are enough? We fit a
baseline model and a horseshoe model, check the second, compare the two, and select.

The script uses scikit-learn's diabetes data. Given the path of ``processed.cleveland.data``, the
heart disease data of Janosi, Steinbrunn, Pfisterer and Detrano from the UCI Machine Learning
Repository, it analyses that instead:

.. code-block:: text

    python examples/02_logistic_horseshoe.py processed.cleveland.data
"""

# %%
# The data
# --------
# There are 442 patients with diabetes. Beside age and sex we have body mass index, blood pressure
# and six blood tests. To have a binary outcome, we call it a case when the disease progressed more
# than the median in a year.

import sys

import arviz as az
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_diabetes

import pmshrink as pms


def diabetes():
    X, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X.columns = ["age", "sex", "bmi", "bp", "tc", "ldl", "hdl", "tch", "ltg", "glu"]
    return X.assign(case=progression > progression.median())


def cleveland(path):
    names = ["age", "sex", "cp", "trestbps", "chol", "fbs", "restecg"]
    names += ["thalach", "exang", "oldpeak", "slope", "ca", "thal", "num"]
    table = pd.read_csv(path, names=names, na_values="?").dropna()
    table["case"] = table.pop("num") > 0
    # These numbers are codes. As categories, each enters or stays out as one term.
    codes = ["cp", "restecg", "slope", "thal"]
    table[codes] = table[codes].astype(int).astype("category")
    return table


patients = cleveland(sys.argv[1]) if len(sys.argv) > 1 else diabetes()
print(patients.head())

# %%
# The baseline and the full model
# -------------------------------
# Age and sex belong in the model whatever the data say, so they are *unpenalized*: they get a wide
# normal prior. The baseline has nothing else. In the full model, all other columns share a
# regularized horseshoe prior, with a guess that about three of them matter. The outcome has two
# values, so both are logistic regressions.

covariates = ["age", "sex"]

baseline = pms.Model.from_formula("case ~ age + sex", patients, unpenalized=covariates)
baseline = baseline.fit(seed=1, progress=False)

prior = pms.RegularizedHorseshoe(expected_nonzero=3)
model = pms.Model.from_formula("case ~ .", patients, prior=prior, unpenalized=covariates)
fit = model.fit(seed=1, progress=False)
print(fit.summary())

# %%
# Diagnostics
# -----------
# The summary shows every R-hat near 1, and effective sample sizes (ESS) above 400.
# ``fit`` warns when one of these fails, and says what to change. ``fit.idata`` goes to ArviZ's
# plots. Here are the two least shrunk coefficients, whose four chains overlap as they should.

strongest = {"coefficient": list(fit.kappa.nsmallest(2).index)}
az.plot_trace_dist(fit.idata, var_names=["coefficients"], coords=strongest, compact=False)
plt.gcf().set_layout_engine("constrained")
plt.show()

# %%
# Shrinkage factors
# -----------------
# ``kappa`` is 0 for a coefficient that the prior leaves alone, and 1 for one that it shrinks to 0.
# With many rows and few columns, as here, the prior shrinks little, and dropping columns is left to
# selection.

print(
    f"Effective coefficients: {fit.diagnostics['effective_coefficients']:.1f} of {len(fit.kappa)}"
)

pms.plot_shrinkage(fit)
plt.show()

# %%
# What the measurements add
# -------------------------
# ``evaluate`` cross-validates both models on the same folds. The first table is the full model's,
# and the second its paired differences from the baseline. The gains in log predictive density
# (elpd) and AUC are several times their standard errors. A calibration slope near 1 says that the
# probabilities are neither too bold nor too timid.

print(pms.evaluate(fit, baseline=baseline, seed=1, progress=False).summary())

# %%
# Which few are enough
# --------------------
# ``select`` starts from the unpenalized terms, and adds whichever term brings the predictions
# closest to the full model's. ``kl`` is the distance that is left. ``elpd_diff`` is the held-out
# elpd less the full model's, with the search repeated without each patient.

selection = pms.select(fit, seed=1, progress=False)
print(selection.summary())

# sphinx_gallery_thumbnail_number = 3
pms.plot_path(selection)
plt.show()

# %%
# There are two ways to choose a size. The first asks how much of the KL is removed, and so
# describes the full model. The second asks which size predicts new patients as well as it does.
# Here 80% is not enough for that.

size = selection.suggest_size(explained=0.8)
print("Removes 80% of the KL:", selection.ranking[:size])
print("Predicts as well:     ", selection.ranking[: selection.suggest_size()])

# %%
# The submodel carries the full model's uncertainty. Here are its odds ratios per SD, with 95%
# intervals; ``step`` is the SD.

small = selection.submodel()
print(small.effects(per="sd", exponentiate=True).round(2))
