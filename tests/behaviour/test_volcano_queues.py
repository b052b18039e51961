"""Admission through Volcano's Queues and NamespaceQueues."""

from collections import Counter

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, gangs, loaded, nodes, schedule, scheduled, statuses

NODE = b.node("n1", 24)


def flood(queue, count=24, **options):
    return [b.volcano_group(f"{queue[-1]}{index}", 1, queue=queue, **options) for index in range(count)]


def split(plan):
    return Counter(name[0] for name in scheduled(plan))


def test_weights_divide_the_cluster_and_what_one_does_not_want_goes_to_the_others():
    queues = [b.volcano_queue("x", weight=1), b.volcano_queue("y", weight=3), b.volcano_queue("z", weight=8)]
    assert split(schedule(NODE, queues, flood("x"), flood("y"))) == {"x": 6, "y": 18}
    assert split(schedule(NODE, queues, flood("x"), flood("y"), flood("z", 4))) == {"x": 5, "y": 15, "z": 4}


def test_a_guarantee_is_kept_even_while_idle():
    assert split(schedule(NODE, b.volcano_queue("x"), b.volcano_queue("y", guarantee=10), flood("x"))) == {"x": 14}


def test_a_queue_borrows_above_what_it_deserves_up_to_its_capability():
    queues = [b.volcano_queue("x", deserved=4, capability=20), b.volcano_queue("y", deserved=20)]
    assert split(schedule(NODE, queues, flood("x"))) == {"x": 20}
    assert split(schedule(NODE, queues, flood("x"), flood("y"))) == {"x": 4, "y": 20}


def test_a_queues_priority_comes_before_its_share():
    queues = [b.volcano_queue("x", deserved=12), b.volcano_queue("y", deserved=12, priority=1)]
    assert split(schedule(NODE, queues, flood("x"), flood("y"), preemption=False)) == {"y": 24}


def test_raising_a_capability_admits_the_whole_gang_in_the_next_cycle():
    scheduler = loaded(NODE, b.volcano_queue("x", capability=7), b.volcano_group("train", 8, queue="x"))
    assert statuses(scheduler.schedule()) == {"train": "Quota"}
    scheduler.apply([b.volcano_queue("x", capability=8)])
    assert scheduler.schedule().bindings.num_rows == 8


def test_default_and_root_always_exist():
    groups = [b.volcano_group("a", 2), b.volcano_group("b", 2, queue="x")]
    assert scheduled(loaded(NODE, b.volcano_queue("x", parent="root"), groups).schedule()) == {"a", "b"}


@pytest.mark.parametrize(("strategy", "behind"), [("fifo", "Queued"), ("traverse", "Scheduled")])
def test_only_fifo_waits_for_its_head(strategy, behind):
    groups = [b.volcano_group("head", 25, queue="x", created=1), b.volcano_group("behind", 1, queue="x", created=2)]
    plan = schedule(NODE, b.volcano_queue("x", dequeueStrategy=strategy), groups)
    assert statuses(plan) == {"head": "Capacity", "behind": behind}


@pytest.mark.parametrize(("plugins", "winner"), [(["drf"], "small"), ([], "large")])
def test_drf_serves_the_gang_with_the_least_first(plugins, winner):
    large = b.volcano_group("large", ["n1"] * 4 + [None], minimum=1, created=1)
    small = b.volcano_group("small", ["n1", None], minimum=1, created=2)
    config = b.volcano_config("enqueue, allocate", "priority", "gang", "proportion", *plugins)
    assert scheduled(schedule(b.node("n1", 6), config, large, small)) == {winner}


def test_a_plugin_without_effect_is_listed_in_a_warning():
    plan = schedule(NODE, b.volcano_config("allocate", "gang", "numa-aware"), b.volcano_group("train", 1))
    assert any("numa-aware" in message for message in plan.warnings["message"].to_pylist())


def test_a_queue_keeps_to_its_node_groups():
    machines = [b.node(name, labels={"volcano.sh/nodegroup-name": name}) for name in ("ours", "others")]
    queue = b.volcano_queue("x", affinity={"nodeGroupAffinity": {b.HARD: ["ours"]}})
    assert nodes(schedule(machines, queue, flood("x", 12))) == {"ours": 8}


def test_minimum_resources_must_be_within_the_quota():
    group = b.volcano_group("train", 1, queue="x", fields={"minResources": {b.GPU: 8}})
    assert statuses(schedule(NODE, b.volcano_queue("x", capability=4), group)) == {"train": "Quota"}


def test_tenants_have_their_own_names_and_never_more_than_the_parent_gives():
    parent = b.volcano_queue("shared", capability=10, allowedNamespaces=["red", "blue"])
    own = {"red": 3, "blue": None, "grey": None}
    queues = [b.volcano_queue("x", namespace=name, parent="cluster/shared", capability=own[name]) for name in own]
    groups = [
        b.volcano_group(f"{name}{index}", 1, queue="namespace/x", namespace=name) for name in own for index in range(12)
    ]
    plan = schedule(NODE, parent, queues, groups)
    assert (sum(split(plan).values()), split(plan)["g"]) == (10, 0)
    assert split(plan)["r"] <= 3
    assert (statuses(plan)["blue9"], statuses(plan)["grey0"]) == ("Quota", "Invalid")


def test_a_tenant_cannot_raise_its_own_ceiling():
    parent = b.volcano_queue("shared", capability=4, allowedNamespaces=["*"])
    greedy = b.volcano_queue("x", namespace="red", parent="cluster/shared", capability=20, deserved=20, guarantee=20)
    groups = [flood("namespace/x", namespace="red"), b.volcano_group("outsider", 20)]
    plan = schedule(NODE, parent, greedy, groups)
    assert split(plan)["x"] <= 4
    assert "outsider" in scheduled(plan)


def test_a_bare_name_never_means_a_tenants_queue():
    queues = [b.volcano_queue("shared", allowedNamespaces=["*"])]
    queues.append(b.volcano_queue("x", namespace="red", parent="cluster/shared"))
    plan = schedule(NODE, queues, b.volcano_group("train", 1, queue="x", namespace="red"))
    assert statuses(plan) == {"train": "Invalid"}


@pytest.mark.parametrize(
    ("broken", "named"),
    [
        ([b.volcano_queue("team", parent="up"), b.volcano_queue("up", parent="up")], "up"),
        (b.volcano_queue("team", parent="gone"), "gone"),
        (b.volcano_queue("team", capability=4, deserved=8, guarantee=8), "team"),
        ([b.volcano_queue("team"), b.volcano_queue("child", parent="team")], "team"),
        (b.volcano_queue("team") | {"status": {"state": "Closed"}}, "team"),
    ],
    ids=["cycle", "missing parent", "guarantee above capability", "not a leaf", "closed"],
)
def test_a_broken_queue_stops_only_its_own_gangs(broken, named):
    plan = schedule(NODE, broken, b.volcano_group("lost", 2, queue="team"), b.volcano_group("fine", 2))
    assert statuses(plan) == {"lost": "Invalid", "fine": "Scheduled"}
    assert named in gangs(plan)["lost"]["message"]


def test_huge_capabilities_do_not_overflow():
    queues = [b.volcano_queue(name, capability=2**63 - 1, deserved=2**63 - 1) for name in "xyz"]
    assert split(schedule(NODE, queues, flood("x"), flood("y"), flood("z"))) == {"x": 8, "y": 8, "z": 8}


def tenant(namespace, **figures):
    return b.volcano_queue("own", namespace=namespace, parent="cluster/shared", **figures)


def tenants_gang(namespace, gpus):
    return b.volcano_group(namespace, 1, b.spec(gpus), queue="namespace/own", namespace=namespace)


@pytest.mark.parametrize(("gpus", "evicts"), [(8, True), (16, False)])
def test_a_tenant_reclaims_no_more_than_its_parent_deserves(gpus, evicts):
    queues = [b.volcano_queue("shared", deserved=8, allowedNamespaces=["*"]), b.volcano_queue("other", deserved=0)]
    running = b.volcano_group("old", ["n1"] * 3, b.spec(8), minimum=1, queue="other")
    assert bool(evicted(schedule(NODE, queues, tenant("a", deserved=24), running, tenants_gang("a", gpus)))) == evicts


def test_a_tenant_with_an_impossible_guarantee_stops_no_other():
    queues = [b.volcano_queue("shared", capability=16, allowedNamespaces=["*"]), tenant("a", guarantee=17), tenant("b")]
    plan = schedule(NODE, queues, tenants_gang("a", 8), tenants_gang("b", 16))
    assert statuses(plan) == {"a": "Invalid", "b": "Scheduled"}


def test_the_message_names_the_queue_whose_ceiling_is_reached():
    queues = [b.volcano_queue("shared", capability=16, allowedNamespaces=["*"]), tenant("a"), tenant("b")]
    message = gangs(schedule(NODE, queues, tenants_gang("a", 12), tenants_gang("b", 8)))["b"]["message"]
    assert message == "it needs 8 nvidia.com/gpu, and Queue shared, which own is under, has 4 left"
