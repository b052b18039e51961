"""A scheduler that is saved and loaded decides what the original does."""

import pickle
import random

import gangpack
import pytest

from ..reference.histories import KueueHistory, VolcanoHistory
from ..reference.outcome import decisions


@pytest.mark.parametrize("seed", range(30))
def test_a_loaded_scheduler_goes_on_alike(seed):
    rng = random.Random(seed)
    history = VolcanoHistory(rng, flat=seed % 2) if seed % 3 == 0 else KueueHistory(rng, fair_sharing=bool(seed % 2))
    for _ in range(6):
        history.run(3)
        history.submit()
        original = history.cluster.scheduler
        loaded = pickle.loads(pickle.dumps(original))
        assert loaded.allocations() == original.allocations()
        assert decisions(loaded.schedule()) == decisions(original.fork().schedule())


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b"", lambda data: b"nodes: []"])
def test_a_damaged_file_is_named(tmp_path, damage):
    path = tmp_path / "state"
    gangpack.Scheduler().save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(gangpack.InputError, match="state: it is not a saved scheduler"):
        gangpack.Scheduler.load(path)
