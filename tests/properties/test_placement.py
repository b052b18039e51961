"""Gangs of one shape against counting by hand."""

from collections import Counter
from itertools import combinations

import pytest

from ..reference import build as b
from ..reference import generate
from ..reference.checker import broken_runs, check
from ..reference.matching import copies
from ..reference.outcome import decisions, gangs, loaded, nodes, schedule
from ..reference.world import World

every_dialect = pytest.mark.parametrize("dialect", generate.DIALECTS)


def turns(world, plan):
    """Each waiting gang, with what was free at its turn."""
    placed, before = world.placement(plan.bindings), dict(world.running)
    for gang in world.in_order():
        if gang.waiting:
            yield gang, world.free(before)
            before |= {member: placed[member] for member in gang.members if member in placed}


def most_that_fit(world, gang, room):
    domains = world.domains(gang.rules[0].level).values() if gang.rules else [world.nodes]
    return max((sum(room.get(node, 0) for node in domain) for domain in domains), default=0)


@pytest.mark.seeds(80)
@every_dialect
def test_plans_are_valid_and_refuse_only_what_cannot_fit(rng, dialect):
    objects = generate.scenario(rng, dialect)
    world, plan = World(objects), schedule(objects, preemption=False)
    check(world, plan)
    for gang, free in turns(world, plan):
        room = world.room(gang.members[0], free)
        if dialect == "kueue":
            # Only nodes that have every level are sure to be in a flavor's topology.
            room = {node: pods for node, pods in room.items() if world.label(node, b.RACK)}
        row = gangs(plan)[gang.name]
        if most_that_fit(world, gang, room) >= gang.minimum:
            assert (row["state"], row["placed"]) == ("Scheduled", len(gang.members)), row


def expected_reason(world, gang, free):
    member, size = gang.members[0], gang.minimum
    room = world.room(member, free)
    if sum(world.room(member, world.allocatable).values()) < size:
        anywhere = sum(copies(member.request, allocatable) for allocatable in world.allocatable.values())
        return "Constraints" if anywhere >= size else "Capacity"
    if any(sum(max(0, free[node][name]) for node in room) < each * size for name, each in member.request.items()):
        return "Capacity"
    if sum(room.values()) < size:
        return "Fragmentation"
    return "Topology" if most_that_fit(world, gang, room) < size else None


@pytest.mark.seeds(60)
@every_dialect
def test_the_reason_is_the_first_that_holds(rng, dialect):
    objects = generate.scenario(rng, dialect, tidy=True)
    world, plan = World(objects), schedule(objects, preemption=False)
    for gang, free in turns(world, plan):
        assert (gangs(plan)[gang.name]["reason"] or None) == expected_reason(world, gang, free), gangs(plan)[gang.name]


@pytest.mark.seeds(60)
def test_ranks_form_unbroken_runs_over_labels(rng):
    objects = generate.scenario(rng, "kueue", tidy=True)
    world = World(objects)
    placed = world.placement(schedule(objects).bindings)
    for gang in world.gangs.values():
        assert list(broken_runs(world, gang, placed, [("path", level) for level in b.LEVELS])) == []


@pytest.mark.seeds(40)
def test_ranks_form_unbroken_runs_over_hyper_nodes(rng):
    machines = [b.node(f"n{index}", rng.randint(1, 4)) for index in range(rng.randint(8, 20))]
    task = b.volcano_task("worker", rng.randint(2, 8))
    job = b.volcano_job("train", [task], networkTopology={"mode": "soft", "highestTierAllowed": 1})
    objects = [machines, generate.hyper_nodes(rng, generate.names(machines)), job]
    world = World(objects)
    placed = world.placement(schedule(objects).bindings)
    assert len(placed) == task["replicas"]
    levels = [("tier", 1), ("tier", 2), ("tier", 3), ("label", b.HOST)]
    assert list(broken_runs(world, world.gang("train"), placed, levels)) == []


@pytest.mark.seeds(30)
def test_trees_of_any_depth(rng):
    levels = [f"example.com/level{depth}" for depth in range(rng.randint(1, 7))]
    machines = [
        b.node(f"n{index}", rng.randint(1, 8), labels={level: rng.choice("xxxy") for level in levels})
        for index in range(rng.randint(4, 30))
    ]
    place = {b.REQUIRED: rng.choice(levels)}
    objects = [machines, b.fabric(levels), b.job("train", rng.randint(2, 12), b.spec(2), place, queue="main")]
    world, plan = World(objects), schedule(objects)
    check(world, plan)
    gang = world.gang("train")
    fits = most_that_fit(world, gang, world.room(gang.members[0], world.allocatable)) >= gang.minimum
    assert (plan.bindings.num_rows > 0) == fits
    assert list(broken_runs(world, gang, world.placement(plan.bindings), [("path", each) for each in levels])) == []


@pytest.mark.seeds(100)
def test_the_tightest_rack_then_the_fewest_and_tightest_nodes(rng):
    layout = [[[rng.randint(1, 8) for _ in range(rng.randint(1, 6))] for _ in range(3)] for _ in range(2)]
    machines, gpus = b.blocks(*layout), rng.choice([1, 1, 2, 3])
    world = World(machines)
    free = {name: allocatable[b.GPU] for name, allocatable in world.allocatable.items()}
    racks = world.domains(("label", b.RACK))

    def pods(names):
        return sum(free[name] // gpus for name in names)

    count = rng.randint(1, max(map(pods, racks.values())))
    fitting = [rack for rack in racks if pods(racks[rack]) >= count]
    best = min(fitting, key=lambda rack: (pods(racks[rack]), sum(free[name] for name in racks[rack]), rack))
    subsets = [subset for size in range(1, 7) for subset in combinations(racks[best], size) if pods(subset) >= count]
    used = nodes(
        schedule(machines, b.fabric(), b.job("train", count, b.spec(gpus), {b.REQUIRED: b.RACK}, queue="main"))
    )
    assert {name[0] for name in used} == {best}
    assert (len(used), pods(used)) == min((len(subset), pods(subset)) for subset in subsets)


@pytest.mark.seeds(15)
def test_capacity_counts_the_pods_that_fit(rng):
    machines = generate.nodes(rng, rng.randint(2, 24), tidy=True)
    running, specs = generate.background(rng, generate.names(machines)), [generate.spec(rng) for _ in range(3)]
    scheduler = loaded(machines, running, levels=b.LEVELS)
    for spec in specs:
        world = World(machines, running, b.pod("probe", spec))
        room = world.room(world.gang("probe").members[0], world.free(world.running))
        expected = Counter({("cluster", ""): sum(room.values())})
        for level in b.LEVELS:
            for node, pods in room.items():
                expected[level, "/".join(world.domain(("path", level), node))] += pods
        table = scheduler.capacity([spec]).to_pylist()
        found = {(row["level"], "" if row["level"] == "cluster" else row["domain"]): row["pods"] for row in table}
        assert Counter(found) == expected


@pytest.mark.seeds(20)
@every_dialect
def test_input_order_and_batching_change_nothing(rng, dialect):
    objects = generate.scenario(rng, dialect)
    everything = ("namespace", "name", "state", "placed", "domain", "reason", "message")
    expected = decisions(loaded(objects).schedule(), everything)
    rng.shuffle(objects)
    assert decisions(loaded(objects).schedule(), everything) == expected
    rng.shuffle(objects)
    scheduler = loaded(objects.pop())
    while objects:
        size = rng.choice([1, 1, 5, 20])
        scheduler.apply(objects[:size])
        del objects[:size]
        if rng.random() < 0.1:
            # Reading makes the engine resolve what it has so far.
            scheduler.capacity([{b.GPU: 1}])
    assert decisions(scheduler.schedule(), everything) == expected
