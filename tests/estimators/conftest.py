import warnings

import pytest

from pmshrink.inference.convergence import SamplingWarning


@pytest.fixture(autouse=True)
def short_chains_may_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SamplingWarning)
        yield
