import pytest

from pmshrink import Model
from tests.fakes import fake_posterior


@pytest.fixture
def refits(monkeypatch):
    """Puts a normal approximation in the samplers' place, and lists each refit's row weights."""
    weights = []

    def sample(model, method, settings, options):
        weights.append(model.dataset.obs.weights)
        return fake_posterior(model.problem, (2, 300), settings.seed, 1.0, 0.05)

    monkeypatch.setattr(Model, "sample", sample)
    return weights
