"""`Cluster`, from flat tables."""

import random
from statistics import quantiles

import gangpack
import pyarrow as pa
from gangpack.bench.scenarios import DEFAULT_NODES

LEVELS = ["block", "rack"]


def node_table():
    at = range(DEFAULT_NODES)
    places = {"block": [f"b{each // 256}" for each in at], "rack": [f"r{each // 16}" for each in at]}
    sizes = {name: [size] * len(at) for name, size in {"gpus": 8, "cpus": 192, "memory_gib": 1536}.items()}
    return pa.table({"name": [f"n{each}" for each in at]} | sizes | places)


def jobs(count):
    rng = random.Random(1)
    for at in range(count):
        pods, gpus = rng.choice([1, 1, 2, 4, 8, 16]), rng.choice([1, 2, 4, 8])
        size = {"pods": pods, "gpus": gpus, "cpus": 8 * gpus, "memory_gib": 64 * gpus}
        yield {"name": f"job{at}", "required": rng.choice(LEVELS), "queue": rng.choice("abcd")} | size


def first_plan(nodes, waiting):
    cluster = gangpack.Cluster(nodes, LEVELS, dict.fromkeys("abcd", 20_000))
    cluster.submit(waiting)
    return cluster, cluster.schedule().bindings


def test_frames_to_plan(benchmark):
    waiting = pa.Table.from_pylist(list(jobs(2000)))
    _, bindings = benchmark.pedantic(first_plan, (node_table(), waiting), rounds=9)
    assert bindings.num_rows == sum(waiting["pods"].to_pylist())


def test_submit_and_schedule(benchmark, notes):
    rows = list(jobs(3000))
    (cluster, _), later, placed = first_plan(node_table(), rows[:2000]), iter(rows[2000:]), []

    def submit():
        cluster.submit([next(later)])
        placed.append(cluster.schedule().bindings.num_rows)

    benchmark.pedantic(submit, rounds=1000)
    notes["p99_ms"] = 1000 * quantiles(benchmark.stats.stats.data, n=100)[-1]
    assert placed == [row["pods"] for row in rows[2000:]]
