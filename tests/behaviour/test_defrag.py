"""Proposed moves really free what they promise, and change nothing by themselves."""

import pytest

from ..reference import build as b
from ..reference.outcome import loaded, schedule, scheduled, statuses
from ..reference.world import World

CONTROLLER = b.manifest("apps/v1", "ReplicaSet", "web", {}, "default")


def movable(name, gpus, on, labels=None, **spec):
    return b.owned(b.pod(name, b.spec(gpus, **spec), on=on, labels=labels), CONTROLLER)


def moves(*objects, **goal):
    return loaded(objects, levels=b.LEVELS).defrag(**goal).to_pylist()


def after(pods, proposed):
    targets = {move["pod"]: move["target"] for move in proposed}
    return [b.bound(pod, targets.get(pod["metadata"]["name"], pod["spec"]["nodeName"])) for pod in pods]


def test_the_cheapest_move_lets_a_gang_start_and_is_only_proposed():
    scheduler = loaded(b.racks([8, 8]), movable("five", 5, "a1"), movable("two", 2, "a2"), b.pod("big", b.spec(8)))
    (move,) = scheduler.defrag(gang="big").to_pylist()
    assert (move["pod"], move["source"], move["target"], move["gpus"]) == ("two", "a2", "a1", 2)
    assert "big" in move["gain"] + move["goal"]
    assert statuses(scheduler.schedule()) == {"big": "Fragmentation"}


@pytest.mark.parametrize(
    "fixed",
    [
        b.pod("two", b.spec(2), on="a2"),
        movable("two", 2, "a2", nodeSelector={b.HOST: "a2"}),
        [movable("two", 2, "a2", {"app": "db"}), b.budget("db", {"app": "db"}, 0)],
    ],
    ids=["no controller", "selector", "budget"],
)
def test_a_pod_that_cannot_move_stays(fixed):
    proposed = moves(b.racks([8, 8]), movable("five", 5, "a1"), fixed, b.pod("big", b.spec(8)), gang="big")
    assert [move["pod"] for move in proposed] == ["five"]


def test_a_pod_moves_whatever_its_priority():
    pods = [movable(name, 4, on, priorityClassName="high") for name, on in (("one", "a1"), ("two", "a2"))]
    assert len(moves(b.racks([8, 8]), b.priority_classes(), pods, b.pod("big", b.spec(8)), gang="big")) == 1


def test_nothing_is_proposed_in_vain():
    big = b.pod("big", b.spec(8))
    assert moves(b.racks([8, 8]), movable("a", 5, "a1"), movable("b", 5, "a2"), big, gang="big") == []
    assert moves(b.racks([8, 8]), movable("a", 5, "a1"), big, gang="big") == []
    clashing = [movable("a", 2, "a1", port=80), movable("b", 2, "a2", port=80)]
    assert moves(b.racks([8, 8]), clashing, big, gang="big") == []


def test_a_whole_rack_is_freed():
    pods = [movable("a", 6, "a1"), movable("b", 6, "a2"), movable("c", 2, "b1"), movable("d", 2, "b2")]
    proposed = moves(b.racks([8, 8], [8, 8]), pods, level=b.RACK)
    assert sorted(move["pod"] for move in proposed) == ["c", "d"]
    assert sorted(move["target"] for move in proposed) == ["a1", "a2"]


def scattered(rng):
    machines = b.racks([8] * rng.randint(2, 4), [8] * rng.randint(2, 4))
    hosts = [node["metadata"]["name"] for node in machines]
    return machines, [movable(f"{host}-{index}", rng.randint(1, 3), host) for host in hosts for index in range(2)]


def free_gpus(machines, pods):
    world = World(machines, pods)
    return [free[b.GPU] for free in world.free(world.running).values()]


@pytest.mark.seeds(20)
def test_after_the_moves_the_gang_starts(rng):
    machines, pods = scattered(rng)
    count = rng.randint(1, 2)
    gang = b.pod_group("big", count, b.spec(8), key=b.RACK)
    proposed = moves(machines, pods, gang, gang="big")
    # With this much to spare, pods of at most 3 GPUs always find a place.
    if sum(free_gpus(machines, pods)) >= 8 * count + 2 * (len(machines) - count):
        assert proposed
    assert min(free_gpus(machines, after(pods, proposed))) >= 0
    assert scheduled(schedule(machines, after(pods, proposed), gang)) == ({"big"} if proposed else set())


@pytest.mark.seeds(20)
def test_every_move_helps_to_free_a_node(rng):
    machines, pods = scattered(rng)
    proposed = moves(machines, pods)
    moved = after(pods, proposed)
    assert min(free_gpus(machines, moved)) >= 0
    assert not {move["source"] for move in proposed} & {pod["spec"]["nodeName"] for pod in moved}
    assert proposed or sum(free_gpus(machines, pods)) < 8 + 2 * (len(machines) - 1)


def test_needing_no_moves_is_not_finding_none():
    cluster = [
        b.racks([8, 8]),
        b.pod("bare", b.spec(4), on="a1"),
        b.job("one", 1, b.spec(8)),
        b.job("two", 2, b.spec(8)),
    ]
    outcomes = [loaded(cluster).defrag(gang).schema.metadata[b"outcome"] for gang in ("one", "two", None)]
    assert outcomes == [b"needs no moves", b"found none", b"found none"]
    assert loaded(b.racks([8, 8])).defrag().schema.metadata[b"outcome"] == b"needs no moves"
