import numpy as np
import pytest

import convref


@pytest.fixture
def naive():
    return convref.get_backend("naive")


@pytest.fixture
def kernel_calls(naive):
    """Record `(name, arguments)` for each call of one of `naive`'s kernels."""
    calls = []

    def record(name):
        kernel = getattr(naive, name)

        def recorded(*arguments):
            calls.append((name, arguments))
            return kernel(*arguments)

        setattr(naive, name, recorded)

    for name in [*convref.Backend.__abstractmethods__, "_prepare"]:
        record(name)
    return calls


@pytest.fixture
def draw():
    """Return seeded arrays of small whole numbers, on which every sum is exact."""
    random = np.random.default_rng(0)
    return lambda *shape: random.choice([-3.0, -2.0, -1.0, 1.0, 2.0, 3.0], shape)
