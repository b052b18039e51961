"""Small pods spare whole nodes, and `repack` places a cycle's gangs together."""

import random
from collections import defaultdict

import pytest

from ..reference import build as b
from ..reference import generate
from ..reference.checker import check
from ..reference.outcome import loaded, nodes, scheduled
from ..reference.world import World

IN_A_RACK = {b.REQUIRED: b.RACK}


def used(**gpus):
    return [b.pod(f"old-{node}", b.spec(count), on=node) for node, count in gpus.items()]


def test_small_pods_take_partly_used_nodes_though_a_whole_one_is_tighter():
    cluster = [b.racks([8], [8, 8, 8, 8]), used(b1=4, b2=4, b3=4)]
    plan = loaded(cluster, b.job("x", 4, b.spec(2), IN_A_RACK), levels=b.LEVELS).schedule()
    assert set(nodes(plan)) == {"b1", "b2"}


def test_a_gang_that_prefers_one_node_gets_it():
    job = b.job("x", 4, b.spec(2), {b.PREFERRED: b.HOST})
    plan = loaded(b.racks([8, 8, 8]), used(a1=4, a2=4), job, levels=b.LEVELS).schedule()
    assert set(nodes(plan)) == {"a3"}


def test_repacking_gives_the_node_that_it_frees_to_the_next_gang():
    sizes = {"first": (1, 2), "second": (1, 4), "next": (1, 8), "last": (1, 8)}
    jobs = [
        b.job(name, count, b.spec(gpus), IN_A_RACK, created=at)
        for at, (name, (count, gpus)) in enumerate(sizes.items())
    ]
    jobs[0] = b.job("first", 2, b.spec(1), IN_A_RACK, created=0)
    cluster = [b.racks([8], [8, 8, 8], [8]), used(a1=4, b1=7, b2=5, b3=5), jobs]
    assert set(scheduled(loaded(cluster, levels=b.LEVELS).schedule())) == {"first", "second"}
    assert set(scheduled(loaded(cluster, levels=b.LEVELS, repack=True).schedule())) == {"first", "second", "next"}


def spans(plan, world_nodes):
    labels = {each["metadata"]["name"]: each["metadata"]["labels"] for each in world_nodes if each["kind"] == "Node"}
    found = defaultdict(lambda: (set(), set(), []))
    for row in plan.bindings.to_pylist():
        blocks, racks, pods = found[row["namespace"], row["gang"]]
        block = labels[row["node"]].get(b.BLOCK, row["node"])
        blocks.add(block)
        racks.add((block, labels[row["node"]].get(b.RACK, row["node"])))
        pods.append(row["pod"])
    return {gang: tuple(map(len, each)) for gang, each in found.items()}


def crowd(rng):
    cluster = b.blocks(*([[8] * rng.randint(2, 5) for _ in range(3)] for _ in range(2)))
    old = used(**{each["metadata"]["name"]: rng.choice([1, 2, 4]) for each in cluster if rng.random() < 0.5})
    places = [IN_A_RACK, {b.PREFERRED: b.RACK}, {b.REQUIRED: b.BLOCK}, None]
    specs = [b.spec(gpus, port=port) for gpus in (1, 2, 4, 8) for port in (None, None, None, 80)]
    elastic = [None] * 5 + [{b.MIN_COUNT: "1"}]
    return [*cluster, *old] + [
        b.job(
            f"g{at}",
            rng.choice([1, 1, 2, 3, 4]),
            rng.choice(specs),
            rng.choice(places),
            created=at,
            annotations=rng.choice(elastic),
        )
        for at in range(30)
    ]


@pytest.mark.parametrize("seed", range(90))
def test_no_gang_loses_by_repacking(seed):
    rng = random.Random(seed)
    objects = crowd(rng) if seed % 3 else generate.scenario(rng, "kueue")
    plain, repacked = (loaded(objects, levels=b.LEVELS, repack=on).schedule() for on in (False, True))
    check(World(objects), repacked)
    before, after = spans(plain, objects), spans(repacked, objects)
    for gang, (blocks, racks, pods) in before.items():
        assert after[gang][2] >= pods
        assert after[gang][2] > pods or (after[gang][0] <= blocks and after[gang][1] <= racks)
