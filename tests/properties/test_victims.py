"""The shortcuts of the victim search find what plain enumeration finds."""

from itertools import combinations

import pytest

from ..reference import build as b
from ..reference.cluster import Cluster

NODES = ("n0", "n1", "n2", "n3")


def running_pods(rng):
    """Name to (node, GPUs, cores). They take all 8 GPUs of each node, and at most its 16 cores."""
    layouts = [[8], [4, 4], [4, 2, 2], [3, 3, 2], [5, 2, 1]]
    sizes = [(node, gpus) for node in NODES for gpus in rng.choice(layouts[node != "n0" :])]
    return {f"p{index}": (node, gpus, rng.randint(1, 5)) for index, (node, gpus) in enumerate(sizes)}


def room_without(victims, running, gpus, cores):
    left = [each for name, each in running.items() if name not in victims]
    used = ([sum(each[column] for each in left if each[0] == node) for column in (1, 2)] for node in NODES)
    return sum(min((8 - used_gpus) // gpus, (16 - used_cores) // cores) for used_gpus, used_cores in used)


def cost(victims, running):
    return sum(running[name][1] for name in victims), len(victims)


@pytest.mark.seeds(20)
@pytest.mark.parametrize("quota", [None, 32, 27])
def test_backtracking_finds_the_cheapest_victims_on_shared_nodes(rng, quota):
    running, count, gpus, cores = running_pods(rng), rng.randint(2, 4), rng.choice([2, 3, 5]), rng.choice([1, 7])
    queue, policy = "main" if quota else None, {"withinClusterQueue": "LowerPriority"}
    objects = [b.node(name, 8, 16) for name in NODES] + [
        b.job("new", count, b.spec(gpus, cores, priorityClassName="high"), queue=queue)
    ]
    if quota:
        objects += [
            b.flavor(topology=None),
            b.local_queue("main"),
            b.cluster_queue("main", b.quota(quota), others=("cpu",), preemption=policy),
        ]
    for name, (node, *sizes) in running.items():
        objects.append(b.pod(name, b.spec(*sizes, priorityClassName="low"), on=node, labels=b.queued(queue)))
    cheapest = min(
        cost(victims, running)
        for size in range(len(running) + 1)
        for victims in combinations(running, size)
        if room_without(victims, running, gpus, cores) >= count
        and 32 - cost(victims, running)[0] + count * gpus <= (quota or 32)
    )
    plan = Cluster(objects, b.priority_classes()).cycle()
    assert cost(plan.evictions["pod"].to_pylist(), running) == cheapest


@pytest.mark.seeds(6)
def test_many_preemptors_in_one_cycle_take_the_lowest_priorities(rng):
    """They share one survey, which has to follow each eviction and nomination."""
    nodes = [b.node(f"n{index}") for index in range(12)]
    priorities = {f"p{index}": rng.randrange(4) for index in range(24)}
    running = [
        b.pod(name, b.spec(4, priority=priorities[name]), on=f"n{index // 2}") for index, name in enumerate(priorities)
    ]
    urgent = [b.pod(f"urgent-{index}", b.spec(4, index % 3 + 1, priority=9)) for index in range(rng.randint(5, 24))]
    plan = Cluster(nodes, running, urgent).cycle()
    assert plan.nominations.num_rows == len(urgent)
    assert (
        sorted(priorities[name] for name in plan.evictions["pod"].to_pylist())
        == sorted(priorities.values())[: len(urgent)]
    )
