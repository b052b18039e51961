"""Sweeps, and the executors that they run on."""

from concurrent.futures import ThreadPoolExecutor

import gangpack
import pytest
from gangpack.analysis.simulation.combining import break_even

from .replays import even, job, table
from .test_on_paper import NETWORK, PINS

STUDY = {"cluster": even(8), "generator": {"jobs": 40}, "policies": ["fifo", "backfill"]}


def test_the_share_at_which_a_rack_pays():
    # Spread out, the gang takes 300 (1 + 2 s). Waiting for a rack it takes 80 + 300. A block is free at once.
    study = {"cluster": even(4), "network": NETWORK, "sweep": {"communication": [0.5, 0, 0.1]}}
    tables = gangpack.simulate(table([*PINS, job("gang", 20, 300, 16)]), study=study)
    found = dict(zip(*tables["break_even"].to_pydict().values(), strict=True))
    assert found == {"host": pytest.approx(80 / 600), "rack": pytest.approx(80 / 600), "block": None}
    assert len(tables["sweep"]) == 4 * 3


@pytest.mark.parametrize(("gains", "share"), [([1, 2, 3], 0), ([1, -1, 3], 0.625), ([1, 1, -1], None)])
def test_a_level_pays_from_where_it_keeps_paying(gains, share):
    assert break_even([0, 0.5, 1], gains) == share


@pytest.mark.parametrize("threads", [False, True])
def test_any_executor_gives_the_same_tables_and_tells_of_progress(threads):
    told = []
    with ThreadPoolExecutor(2) as pool:
        executor = pool if threads else None
        tables = gangpack.simulate(study=STUDY, executor=executor, progress=lambda *news: told.append(news))
    assert tables == gangpack.simulate(study=STUDY)
    assert (told[0], told[-1], told) == ((0, 80), (80, 80), sorted(told))
