"""A condition in a file of format 1 or 2 refuses another coding, as far as its file allows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pmshrink as pms
from pmshrink.data import Dataset
from pmshrink.storage.format_2 import with_codes_of_outcome, with_codes_of_rows
from tests.data.tables.test_labels import read, table
from tests.storage.make_fixtures import folder_of


def as_in_an_old_file(formula, rows):
    def bare(expression):
        return replace(expression, known={}, closed=())

    dataset = Dataset.from_formula(formula, rows)
    parts = {k: replace(x, expression=bare(x.expression)) for k, x in dataset.design.parts.items()}
    sources = {role: bare(source) for role, source in dataset.outcome.sources.items()}
    outcome = replace(dataset.outcome, sources=sources)
    return replace(dataset, design=replace(dataset.design, parts=parts), outcome=outcome)


@pytest.mark.parametrize("name", ["fit", "submodel"])
@pytest.mark.parametrize("study", ["binary_groups", "survival_groups"])
def test_a_loaded_outcome_refuses_another_spelling(study, name):
    fit, loaded = (pms.load(folder_of(2) / study / f"{each}.nc") for each in ("fit", name))
    dataset = fit.model.dataset
    assert_array_equal(loaded.outcome.read(dataset.table, need_y=True).y, dataset.obs.y)
    with pytest.raises(ValueError, match="'Died', which the model spells 'died'"):
        loaded.log_density(dataset.table.assign(fate="Died"))


@pytest.mark.parametrize("formula", ["Surv(t, s > 0) ~ x", "I(s == 1) ~ x", "y ~ I(s == 1)"])
def test_a_fit_learns_its_codes_from_its_rows(formula):
    old, recoded = as_in_an_old_file(formula, table(s=[0, 1])), table(s=[1, 2])
    read(old, recoded)
    with pytest.raises(ValueError, match="'s' has the value 2"):
        read(with_codes_of_rows(old), recoded)


def test_a_fit_still_reads_its_own_rows_as_it_did():
    old = as_in_an_old_file("y ~ I(s == 'a')", table(s=["a", "b", "a "]))
    assert_array_equal(read(with_codes_of_rows(old), old.table)[:3, 0], [1, 0, 0])


@pytest.mark.parametrize("codes", [[0, 1], [False, True]])
@pytest.mark.parametrize("status", ["s == 1", "isin(s, [1])"])
def test_a_submodel_knows_the_codes_of_a_status_that_names_its_events(status, codes):
    old = as_in_an_old_file(f"Surv(t, {status}) ~ x", table(s=codes))
    outcome = with_codes_of_outcome(old.outcome)
    assert_array_equal(outcome.read(table(s=[0, 1]), need_y=True).y, old.obs.y)
    with pytest.raises(ValueError, match="'s' has the value 2"):
        outcome.read(table(s=[1, 2]), need_y=True)


@pytest.mark.parametrize("status", ["s != 0", "s > 0", "(s == 1) | (s > 1)", "~isin(s, [0])", "s"])
def test_a_submodel_takes_the_events_whose_codes_its_file_lacks(status):
    rows = table(s=[0, 1, 1 if status == "s" else 2])
    outcome = with_codes_of_outcome(as_in_an_old_file(f"Surv(t, {status}) ~ x", rows).outcome)
    assert_array_equal(outcome.read(rows, need_y=True).y, np.resize([0, 1, 1], len(rows)))
