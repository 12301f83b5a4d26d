"""
Comparing priors
================

Flat, ridge, lasso and horseshoe priors on simulated data: first with plenty of rows, where the
choice matters little, and then with more columns than rows, where it matters a lot.
"""

# %%
# A problem with plenty of rows
# -----------------------------
# Four of 20 columns have an effect, and the noise has SD 1. We fit to 200 rows and test on 5,000.

import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import pmshrink as pms


def simulate(train_rows, columns, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(train_rows + 5000, columns))).add_prefix("x")
    y = 2 * X["x0"] - 1.5 * X["x1"] + X["x2"] + 0.5 * X["x3"] + rng.normal(size=len(X))
    return train_test_split(X, y, train_size=train_rows, random_state=seed)


X, X_test, y, y_test = simulate(train_rows=200, columns=20, seed=1)

# %%
# The prior is an argument of the model.

priors = {"ridge": pms.Ridge(), "lasso": pms.Lasso(), "horseshoe": pms.Horseshoe()}

fits = {"flat": pms.Model(X, y, prior=pms.Flat()).fit(seed=1, progress=False)}
for name, prior in priors.items():
    fits[name] = pms.Model(X, y, prior=prior).fit(seed=1, progress=False)


def test_scores(fits, X_test, y_test):
    scores = {
        name: {
            "test RMSE": root_mean_squared_error(y_test, fit.predict(X_test)),
            "log density per row": fit.log_density(X_test, y_test).mean(),
        }
        for name, fit in fits.items()
    }
    return pd.DataFrame(scores).T.round(2)


print(test_scores(fits, X_test, y_test))

# %%
# All four come near the best possible RMSE, which is 1. They differ in how they treat the columns
# without an effect, ``x4`` onwards. Ridge has one scale for all coefficients, and the large ones
# keep it wide. The horseshoe gives each its own scale, so it can pull the noise towards 0 and
# leave the signals alone.

pms.plot_coefficients(fits, per="unit", terms=X.columns[:8])
plt.show()

# %%
# A fixed ``tau`` is a penalty
# ----------------------------
# Those fits learnt their global scale ``tau`` from the data. Fixing it gives the penalties of
# scikit-learn, with :math:`\sigma` the noise's SD and :math:`n` the number of rows:
#
# ==================  ===========================================  ==============================
# Prior               scikit-learn's ``alpha``                     Its estimate is the posterior
# ==================  ===========================================  ==============================
# ``Ridge(tau=...)``  :math:`\sigma^2 / \tau^2`                    mean and mode
# ``Lasso(tau=...)``  :math:`\sigma^2 / (n \tau)`                  mode
# ==================  ===========================================  ==============================
#
# ``standardize=False`` puts ``tau`` in the data's own units, which is where scikit-learn's
# penalty is. We take scales small enough to shrink visibly, and each fit's own :math:`\sigma`.

ridge = pms.Model(X, y, prior=pms.Ridge(tau=0.2), standardize=False)
lasso = pms.Model(X, y, prior=pms.Lasso(tau=0.05), standardize=False)
ridge, lasso = (model.fit(seed=1, progress=False) for model in (ridge, lasso))

ridge_alpha = np.mean(ridge.dispersion**2) / 0.2**2
lasso_alpha = np.mean(lasso.dispersion**2) / (len(X) * 0.05)
coefficients = pd.DataFrame(
    {
        "Ridge(tau=0.2)": ridge.params[X.columns],
        "sklearn Ridge": linear_model.Ridge(alpha=ridge_alpha).fit(X, y).coef_,
        "Lasso(tau=0.05)": lasso.params[X.columns],
        "sklearn Lasso": linear_model.Lasso(alpha=lasso_alpha).fit(X, y).coef_,
    }
)
print(coefficients.head(8).round(3))

# %%
# The two ridges agree. The lassos agree on the large coefficients, but the mode sets the
# smallest to exactly 0, which a posterior mean never does. To drop columns, use
# :doc:`selection <04_choosing_the_size>`.
#
# More columns than rows
# ----------------------
# Now the same four effects hide among 200 columns, and there are 60 rows. A flat prior has no
# posterior here, and is refused.

X, X_test, y, y_test = simulate(train_rows=60, columns=200, seed=2)

try:
    pms.Model(X, y, prior=pms.Flat())
except ValueError as error:
    print(textwrap.fill(str(error), 90))

# %%
# The other three priors have no such trouble.

fits = {
    name: pms.Model(X, y, prior=prior).fit(seed=1, progress=False) for name, prior in priors.items()
}
print(test_scores(fits, X_test, y_test))

# sphinx_gallery_thumbnail_number = 2
pms.plot_coefficients(fits, per="unit", terms=X.columns[:8])
plt.show()

# %%
# To hold 196 useless coefficients down, ridge and lasso must shrink the real ones too. The
# horseshoe recovers the three large effects, and its test error stays near the noise. The fourth
# is too faint for 60 rows.
#
# This truth is sparse, which suits the horseshoe. Where many columns each have a small effect,
# ridge can do as well or better. :doc:`/priors` says how to choose.
