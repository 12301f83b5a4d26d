"""The README's example, on the table whose path is given."""

import sys

import matplotlib
import pandas as pd

import pmshrink as pms

matplotlib.use("Agg")
patients = pd.read_csv(sys.argv[1])
fit = pms.Model.from_formula("y ~ .", patients, unpenalized=["age", "sex"]).fit(seed=1)
print(fit.summary())
selection = pms.select(fit, seed=1)
pms.plot_performance(selection)
print(selection.submodel().predict(patients))
