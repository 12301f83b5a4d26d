"""What the files in format_1/ don't show of that format: their manifests, edited in memory."""

import json
import pickle
from contextlib import contextmanager
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pmshrink as pms
from pmshrink.storage.container import Reader
from pmshrink.storage.designs import DESIGN
from pmshrink.storage.format_1 import upgraded_from_format_1
from pmshrink.storage.format_2 import upgraded_from_format_2
from pmshrink.storage.selections import read_selection
from tests.selection.test_sizes import falling_short
from tests.storage.make_fixtures import folder_of
from tests.storage.round_trips import round_trip
from tests.storage.studies import QUIET


@contextmanager
def opened(name):
    with h5py.File(folder_of(1) / name) as file:
        reader = Reader(file)
        yield reader.manifest()["result"], reader


def edited_design(old, new):
    """That of fit.nc, as it is after loading and saving again."""
    with opened("fit.nc") as (stored, reader):
        text = json.dumps(stored)
        assert old in text
        stored = upgraded_from_format_1("Fit", json.loads(text.replace(old, new)), reader)
        return round_trip(DESIGN.read(stored["model"]["dataset"]["design"], reader), DESIGN)


def test_levels_keep_their_seven_digits():
    levels = '["0.3333333", "2.02401e+07", "20240102"]'
    design = edited_design('["low", "mid", "top"]', levels).restrict([3])
    new = {"group": [1 / 3, 20240101.1, 20240101.2, 20240102]}
    assert_array_equal(design.matrix(new), [[0, 0], [1, 0], [1, 0], [0, 1]])


def test_a_fit_keeps_its_priors_on_the_contrasts_in_refits_and_when_saved_again(reloaded):
    fit = pms.load(folder_of(1) / "whole_weights" / "fit.nc")
    for model in (fit.model, reloaded(fit).model, pickle.loads(pickle.dumps(fit)).model):
        fold = model.reweighted(model.dataset.obs.weights * (np.arange(48) > 5))
        assert fold.prior_columns.names.tolist() == ["x", "z", "g[T.mid]", "g[T.top]"]
    # A new model has a prior column for each of the three levels.
    assert len(pms.Model.from_dataset(fit.model.dataset).prior_columns.names) == 5


def test_the_second_argument_of_standardize_is_still_ddof():
    part = edited_design("scale(v0)", "standardize(v0, 1)").parts[1]
    (state,), new = part.state.values(), pd.DataFrame({"c": [1.0, 2.0, 6.0]})
    assert_allclose(part.columns(new, False, False), (new - state["center"]) / state["scale"])
    relearnt = part.relearn(new, np.ones(3))
    assert_allclose(relearnt.columns(new, False, False), (new - 3) / new.std(ddof=1))


@pytest.mark.parametrize("loo_rows", [None, 50])
def test_a_selection_with_no_size_now_has_one(loo_rows):
    selection = pms.select(falling_short().reference(), loo_rows=loo_rows, **QUIET)
    tables = ("performance", "pointwise", "frequencies", "pareto_k")
    with opened("selection.nc") as (stored, reader):
        stored["validation"] |= {name: getattr(selection.validated, name) for name in tables}
        stored = upgraded_from_format_1("Selection", stored, reader)
        stored = upgraded_from_format_2("Selection", stored, reader)
        rule = read_selection(stored, reader).validated.rule
    loaded = pms.Selection(
        [selection.submodel(size) for size in selection.table.index],
        replace(selection.validated, rule=rule),
        selection.notes,
        selection.complete,
    )
    with pytest.warns(UserWarning, match="No size up to 4"):
        assert loaded.submodel().size == 2
    ours, theirs = rule.against_best.table, selection.validated.rule.against_best.table
    assert_allclose(ours["diff"], theirs["diff"], atol=1e-9)
    assert_allclose(ours["se"], 0 if loo_rows else theirs["se"], atol=1e-9)
