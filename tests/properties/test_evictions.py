"""Every eviction is allowed, needed and enough, in histories that mix everything."""

import pytest

from ..reference.histories import KueueHistory, VolcanoHistory


@pytest.mark.seeds(40)
@pytest.mark.parametrize("fair_sharing", [False, True], ids=["classic", "fair"])
def test_kueue(rng, fair_sharing):
    history = KueueHistory(rng, fair_sharing=fair_sharing)
    history.run(25)
    history.come_to_rest()


@pytest.mark.seeds(40)
@pytest.mark.parametrize("flat", [False, True], ids=["capacity", "proportion"])
def test_volcano(rng, flat):
    history = VolcanoHistory(rng, flat=flat)
    history.run(25)
    history.come_to_rest()
