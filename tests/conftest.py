"""`@pytest.mark.seeds(n)` runs a test once per seed, with the seed in its id. GANGPACK_SEEDS multiplies every n."""

import os
import random

import pytest

pytest.register_assert_rewrite("tests.reference")


def pytest_configure(config):
    config.addinivalue_line("markers", "seeds(count): run once for each of this many values of `seed`")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("seeds"):
        count = max(1, round(marker.args[0] * float(os.environ.get("GANGPACK_SEEDS", "1"))))
        metafunc.parametrize("seed", range(count), ids="seed{}".format)


@pytest.fixture
def rng(seed):
    return random.Random(seed)
