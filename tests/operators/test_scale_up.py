"""How many more nodes the waiting gangs need."""

import random

import gangpack
import pytest

from ..reference import build as b
from ..reference.outcome import loaded

IN_A_RACK = {b.REQUIRED: b.RACK}


def answer(*parts, **options):
    found = loaded(*parts, levels=b.LEVELS).scale_up(**options)
    nodes = [(row["pool"], row["domain"], row["nodes"]) for row in found.nodes.to_pylist()]
    return nodes, {row["name"]: row["needs"] for row in found.gangs.to_pylist()}


def test_a_gap_in_a_rack_is_filled_before_a_new_rack_is_opened():
    busy = [b.pod(f"old-{at}", b.spec(8), on=f"a{at}") for at in range(1, 5)]
    jobs = [b.job(name, 4, b.spec(8), IN_A_RACK, created=at) for at, name in enumerate("xy")]
    nodes, gangs = answer(b.racks([8] * 4, [8] * 3), busy, jobs, b.job("cpu", 1, b.spec(0, 1)))
    assert nodes == [("gpu", "block1/b", 1), ("gpu", "block1/new-rack-1", 4)]
    assert gangs == {"x": "nodes", "y": "nodes", "cpu": "nothing"}


def test_no_node_helps_a_gang_that_is_larger_than_any_rack():
    assert answer(b.racks([8] * 2, [8] * 2), b.job("x", 3, b.spec(8), IN_A_RACK)) == ([], {"x": "something else"})


def test_a_pool_at_zero_comes_from_its_template():
    job = b.job("x", 3, b.spec(4, nodeSelector={"pool": "new"}), IN_A_RACK)
    template = b.node("template", 4, labels={"pool": "new"})
    assert answer(job, templates=template) == ([("new", "new-block-1/new-rack-1", 3)], {"x": "nodes"})
    assert answer(b.racks([8]), job) == ([], {"x": "something else"})


def test_one_queues_share_and_the_quota_that_it_needs():
    queues = [b.flavor(topology=None), b.queue("one", 16), b.queue("two", 800)]
    jobs = [b.job(f"{queue}-{at}", 2, b.spec(8), queue=queue, created=at) for queue in ("one", "two") for at in (1, 2)]
    found = loaded(b.racks([8]), queues, jobs, levels=b.LEVELS).scale_up("one")
    assert found.nodes.select(["nodes", "gpus", "within_quota"]).to_pylist() == [
        {"nodes": 3, "gpus": 24, "within_quota": 1}
    ]
    assert found.gangs["needs"].to_pylist() == ["nodes", "nodes and quota"]
    with pytest.raises(gangpack.InputError, match="there is no queue 'three'; there are"):
        loaded(queues).scale_up("three")


def test_the_command(cli, manifests):
    result = cli("scaleup", manifests(*b.racks([8]), b.job("x", 3, b.spec(8))))
    assert result.out.endswith("Add 2 nodes with 16 GPUs. Waiting gangs: 1 short of nodes.\n")


@pytest.mark.parametrize("seed", range(40))
def test_the_nodes_that_it_names_start_the_backlog(seed):
    rng = random.Random(seed)
    cluster = gangpack.Cluster([{"name": f"a{at}", "gpus": 8, "rack": f"a{at // 3}"} for at in range(6)], ["rack"])
    shapes = [(rng.randint(1, 3), rng.choice([4, 8, 8]), rng.choice([None, "rack"])) for _ in range(rng.randint(4, 9))]
    cluster.submit([{"name": at, "pods": x, "gpus": y, "required": z} for at, (x, y, z) in enumerate(shapes)])
    racks = [row["domain"] for row in cluster.scale_up().nodes.to_pylist() for _ in range(row["nodes"])]
    if racks:
        cluster.add_nodes([{"name": f"new{at:02}", "gpus": 8, "rack": rack} for at, rack in enumerate(racks)])
    assert set(cluster.schedule().gangs["state"].to_pylist()) == {"Scheduled"}


def test_nodes_raise_the_share_of_a_weighted_queue():
    queues = [b.volcano_config("enqueue, allocate", "gang", "proportion"), *map(b.volcano_queue, "xy")]
    tasks = [b.volcano_task("main", 1, b.spec(8))]
    jobs = [b.volcano_job(f"{queue}{at}", tasks, queue=queue) for queue in "xy" for at in range(2)]
    nodes, gangs = answer(b.racks([8, 8]), queues, jobs)
    assert (sum(row[2] for row in nodes), sorted(gangs.values())) == (2, ["nodes", "nodes", "nothing", "nothing"])
