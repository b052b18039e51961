"""Runs of indexes against a plain set of those that are taken."""

import numpy as np
import pytest
from gangpack.engine.storage.runs import Interned, Runs, Sweep


@pytest.mark.seeds(3)
def test_runs_never_overlap_and_ever_longer_ones_reuse_the_space(rng):
    runs, taken, held = Runs(), set(), []
    for step in range(3000):
        count = rng.randint(1, 1 + step // 10)
        run = range(first := runs.take(count), first + count)
        assert taken.isdisjoint(run)
        taken.update(run)
        held.append(run)
        if len(held) > 20:
            run = held.pop(rng.randrange(len(held)))
            runs.give_back(run.start, len(run))
            taken.difference_update(run)
        assert runs.size - runs.vacant == len(taken)
    assert runs.size < 3 * 20 * 300


def test_a_sweep_frees_only_what_is_unused_and_no_more_than_its_allowance():
    interned = Interned(Runs())
    firsts = {key: interned.add(key, 2) for key in "abcde"}
    used = np.array([firsts["b"], -1, -2, 99])
    assert [key for key, _ in interned.sweep(Sweep(3), used)] == ["a", "c", "d"]
    assert interned.indexes().tolist() == [2, 3, 8, 9]
    assert interned.add("f", 2) in (0, 4, 6)
