"""The operators' questions, on a loaded scheduler."""

from time import process_time

import gangpack
import pytest


@pytest.fixture(scope="module")
def fleet(scenario_file):
    scheduler = gangpack.Scheduler()
    scheduler.apply(scenario_file("fleet"))
    return scheduler


@pytest.mark.benchmark(timer=process_time)
@pytest.mark.parametrize("reason", ["Topology", "Fragmentation"])
def test_explain_the_largest_waiting_gang(benchmark, notes, fleet, reason):
    waiting = [row for row in fleet.fork().schedule().gangs.to_pylist() if row["reason"] == reason]
    gang = max(waiting, key=lambda row: row["minimum"])
    found = benchmark.pedantic(fleet.explain, (gang["name"],), rounds=3)
    notes.update(pods=gang["minimum"], changes=found.changes.num_rows)
    assert found.obstacles["reason"][0].as_py() == reason and found.changes.num_rows


@pytest.mark.benchmark(timer=process_time)
def test_audit(benchmark, fleet):
    found = benchmark.pedantic(fleet.audit, rounds=3)
    assert not found.findings.num_rows and not found.warnings.num_rows
