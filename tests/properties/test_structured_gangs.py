"""Slices, subgroups, elastic gangs and anti-affinity between gangs."""

import json

import pytest

from ..reference import build as b
from ..reference import generate
from ..reference.checker import check
from ..reference.outcome import gangs, schedule
from ..reference.solver import fits
from ..reference.world import World


def machines(rng, fewest=4):
    return [
        b.node(f"n{index}", rng.randint(1, 8), block=f"b{rng.randrange(2)}", rack=f"r{rng.randrange(3)}")
        for index in range(rng.randint(fewest, 14))
    ]


def starts_exactly_if_it_fits(*objects):
    world, plan = World(objects), schedule(objects)
    check(world, plan)
    row = gangs(plan)["gang"]
    assert (row["state"] == "Scheduled") == fits(world, world.gang("gang")), row


@pytest.mark.seeds(60)
def test_slices_nested_or_not(rng):
    inner, outer = rng.choice([(2, 2), (2, 4), (3, 6), (1, 3), (2, 6)])
    layers = [{"topology": rng.choice([b.BLOCK, b.RACK]), "size": outer}, {"topology": b.HOST, "size": inner}]
    place = rng.choice([{b.SLICE_LAYERS: json.dumps(layers)}, {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: str(outer)}])
    place |= rng.choice([{}, {b.REQUIRED: b.BLOCK}, {b.PREFERRED: b.BLOCK}])
    job = b.job("gang", outer * rng.randint(1, 4), b.spec(rng.choice([1, 2, 3])), place, queue="main")
    starts_exactly_if_it_fits(machines(rng), b.fabric(), job)


@pytest.mark.seeds(50)
def test_partitions_of_a_volcano_job(rng):
    nodes, tasks = machines(rng), []
    for name in ("prefill", "decode")[: rng.randint(1, 2)]:
        size, total = rng.randint(1, 4), rng.randint(1, 3)
        policy = {
            "totalPartitions": total,
            "partitionSize": size,
            "networkTopology": b.hard_tier(rng.choice([1, 1, 2])),
        }
        tasks.append(b.volcano_task(name, size * total, b.spec(rng.randint(1, 4)), partitionPolicy=policy))
    job = b.volcano_job("gang", tasks, tier=rng.choice([None, 2, 3]))
    starts_exactly_if_it_fits(nodes, generate.hyper_nodes(rng, generate.names(nodes)), job)


@pytest.mark.seeds(50)
def test_subgroups_of_a_volcano_pod_group(rng):
    nodes, size, total = machines(rng), rng.randint(1, 4), rng.randint(1, 4)
    policy = {
        "name": "shard",
        "labelSelector": {"matchLabels": {"role": "worker"}},
        "matchLabelKeys": ["shard"],
        "subGroupSize": size,
        "minSubGroups": total,
        "networkTopology": b.hard_tier(1),
    }
    options = {"tier": rng.choice([None, 2, 3]), "fields": {"subGroupPolicy": [policy]}}
    group, *pods = b.volcano_group("gang", size * total, b.spec(rng.randint(1, 4)), **options)
    for index, pod in enumerate(pods):
        pod["metadata"]["labels"] = {"role": "worker", "shard": f"s{index % total}"}
    starts_exactly_if_it_fits(nodes, generate.hyper_nodes(rng, generate.names(nodes)), group, pods)


@pytest.mark.seeds(60)
def test_an_elastic_gang_starts_at_the_largest_size_that_fits(rng):
    step, level = rng.randint(1, 4), rng.choice(b.LEVELS)
    minimum = step * rng.randint(1, 3)
    desired = minimum + step * rng.randint(1, 5)
    notes = {b.MIN_COUNT: str(minimum), b.STEP: str(step), b.REQUIRED: level}
    objects = [machines(rng), b.fabric(), b.job("gang", desired, b.spec(rng.randint(1, 3)), notes, queue="main")]
    world, plan = World(objects), schedule(objects)
    check(world, plan)
    room = world.room(world.gang("gang").members[0], world.allocatable)
    most = max(sum(room[node] for node in domain) for domain in world.domains(("path", level)).values())
    assert plan.bindings.num_rows == (min(desired, most - most % step) if most >= minimum else 0)


@pytest.mark.seeds(30)
def test_growth_comes_after_the_minimums_of_its_priority(rng):
    nodes = machines(rng)
    left = sum(allocatable[b.GPU] for allocatable in World(nodes).allocatable.values())
    wishes = [(rng.choice(["high", "low"]), rng.randint(1, 8), rng.randint(0, 12)) for _ in range(6)]
    groups = [
        b.pod_group(f"g{index}", minimum + extra, minimum=minimum, priority=priority, created=index)
        for index, (priority, minimum, extra) in enumerate(wishes)
    ]
    found = gangs(schedule(nodes, b.priority_classes(), groups))
    for level in ("high", "low"):
        peers = {f"g{index}": wish[1:] for index, wish in enumerate(wishes) if wish[0] == level}
        wanted = grown = 0
        for name, (minimum, extra) in peers.items():
            assert (found[name]["placed"] >= minimum) == (minimum <= left), found[name]
            if minimum <= left:
                left, wanted, grown = left - minimum, wanted + extra, grown + found[name]["placed"] - minimum
        assert grown == min(wanted, left)
        left -= grown


@pytest.mark.seeds(40)
def test_gangs_that_avoid_each_other_share_no_domain(rng):
    nodes, tier = machines(rng, fewest=8), rng.choice([1, 1, 2])
    objects, models = [nodes, generate.hyper_nodes(rng, generate.names(nodes))], {}
    for index in range(6):
        models[f"g{index}"] = model = rng.choice(["x", "x", "y"])
        term = {"podGroupSelector": {"matchLabels": {"model": model}}, "topologyTier": tier}
        fields = {"topologyAffinity": {"podGroupAntiAffinity": {"required": [term]}}}
        options = {"tier": 1, "fields": fields, "labels": {"model": model}, "created": index}
        objects.append(b.volcano_group(f"g{index}", rng.randint(1, 4), b.spec(2), **options))
    world, plan = World(objects), schedule(objects)
    check(world, plan)
    placed, before, taken = world.placement(plan.bindings), {}, set()

    def zone(node):
        exact = [each for each in world.hyper_nodes_over("Node", node) if each["spec"]["tier"] == tier]
        return exact[0]["metadata"]["name"] if exact else None

    for gang in world.in_order():
        model, room = models[gang.name], world.room(gang.members[0], world.free(before))
        leaves = [leaf for leaf in world.domains(("tier", 1)).values() if zone(leaf[0])]
        could = any(sum(map(room.get, leaf)) >= gang.minimum and (model, zone(leaf[0])) not in taken for leaf in leaves)
        own = {member: placed[member] for member in gang.members if member in placed}
        assert bool(own) == could, gangs(plan)[gang.name]
        zones = {(model, zone(node)) for node in own.values()}
        assert not zones & taken
        before, taken = before | own, taken | zones
