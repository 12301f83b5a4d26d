import numpy as np
import pytest

from pmshrink import R2D2, Horseshoe, Model, RegularizedHorseshoe, Ridge

X, y = np.split(np.random.default_rng(0).normal(size=(20, 31)), [30], axis=1)
y = y.ravel()
REFUSAL = "improper.* 20 distinct rows.*weight_type"


@pytest.mark.parametrize(
    ("prior", "allowed"),
    [
        (Ridge(), 0),
        (Horseshoe(global_scale=0.1), 0),
        (RegularizedHorseshoe(), 1),
        (Horseshoe(global_df=3), 3),
        (R2D2(), 2),
    ],
)
def test_the_first_copy_too_many_is_refused(prior, allowed):
    rows = np.arange(21 + allowed) % 20
    Model(X[rows[:-1]], y[rows[:-1]], prior=prior)
    with pytest.raises(ValueError, match=REFUSAL):
        Model(X[rows], y[rows], prior=prior)


def test_weights_are_copies():
    with pytest.raises(ValueError, match=REFUSAL):
        Model(X, y, weights=np.full(20, 2), weight_type="frequency")
    with pytest.raises(ValueError, match=REFUSAL):
        Model(np.tile(X, (3, 1)), np.tile(y, 3))


def test_data_that_leave_some_noise_are_accepted():
    twice = np.full(20, 2)
    Model(X[:, :18], y, weights=twice, weight_type="frequency")
    Model(X[:, :5] @ X[:5], y, weights=twice, weight_type="frequency")
    Model(np.tile(X, (2, 1)), np.append(y, y[::-1]))
    Model(X, y > 0, weights=twice, weight_type="frequency")


def test_a_fold_may_get_the_heavier_rows():
    weights = np.repeat([1.5, 0.5], 10)
    assert (
        len(
            Model(X, y, weights=weights, weight_type="frequency")
            .reweighted(weights * (weights > 1))
            .problem.X
        )
        == 10
    )
