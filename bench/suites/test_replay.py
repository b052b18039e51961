"""`gangpack.simulate` on the Philly trace, from the file to its tables. GANGPACK_PHILLY is the file's path."""

import os
import time

import gangpack
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import csv

TRACE = os.environ.get("GANGPACK_PHILLY")
JOBS = 82_247

pytestmark = pytest.mark.skipif(not TRACE, reason="GANGPACK_PHILLY is not set")


def repeated(copies, path):
    """Each copy starts when the one before has had its last arrival."""
    once = csv.read_csv(TRACE)
    times = once["timestamp"]
    period = pc.subtract(pc.max(times), pc.min(times))
    shifted = [pc.add(times, pc.multiply(period, copy)) for copy in range(copies)]
    csv.write_csv(pa.concat_tables(once.set_column(0, "timestamp", each) for each in shifted), path)
    return path


@pytest.mark.parametrize(
    ("nodes", "policy", "copies"),
    [
        pytest.param(80, "best-effort", 1, id="once"),
        pytest.param(80, "best-effort", 10, id="tenfold"),
        pytest.param(64, "best-effort", 1, id="crowded"),
        pytest.param(80, "backfill", 1, id="backfill"),
    ],
)
def test_replay(benchmark, notes, tmp_path, nodes, policy, copies):
    trace = TRACE if copies == 1 else repeated(copies, tmp_path / "trace.csv")
    study = {"cluster": {"nodes": nodes}, "policies": [policy]}
    started = time.process_time()
    tables = benchmark.pedantic(gangpack.simulate, (trace,), {"study": study}, rounds=1)
    notes["cpu_seconds"] = time.process_time() - started
    [summary] = tables["summary"].to_pylist()
    notes["wait_mean_hours"] = summary["wait_mean"] / 3600
    notes["most_waiting"] = pc.max(tables["timeline"]["waiting"]).as_py()
    assert summary["finished"] == JOBS * copies
    assert summary["wait_p50"] > 0
