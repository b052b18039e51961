"""Gangs that Kueue's greedy placement refuses, misplaces or cannot express."""

import pytest

from ..reference import build as b
from ..reference.outcome import nodes, racks_used, ranks, schedule, scheduled, statuses

IN_RACK, NEAR_RACK = {b.REQUIRED: b.RACK}, {b.PREFERRED: b.RACK}


def job(name, count, spec=None, place=IN_RACK, **options):
    return b.job(name, count, spec, place, queue="main", **options)


@pytest.mark.parametrize("order", [(3, 4), (4, 3)])
def test_the_order_of_pod_sets_does_not_matter(order):
    roles = {f"gpus{gpus}": b.job_spec(1, b.spec(gpus), IN_RACK) for gpus in order}
    plan = schedule(b.racks([4, 3]), b.fabric(), b.job_set("mixed", roles, queue="main"))
    assert (nodes(plan, pod_set="gpus4"), nodes(plan, pod_set="gpus3")) == ({"a1": 1}, {"a2": 1})


def test_a_small_pod_leaves_the_big_hole():
    plan = schedule(b.racks([7, 4]), b.fabric(), job("four", 1, b.spec(4), created=1), job("seven", 1, b.spec(7)))
    assert (nodes(plan, "four"), nodes(plan, "seven")) == ({"a2": 1}, {"a1": 1})


def test_a_cpu_pod_stays_off_an_idle_gpu_node():
    machines = [b.node("a1", 8, cpu=8, block="b", rack="a"), b.node("a2", 0, cpu=64, block="b", rack="a")]
    plan = schedule(machines, b.fabric(), job("helper", 1, b.spec(0, 1), created=1), job("train", 1, b.spec(8, 8)))
    assert (nodes(plan, "helper"), nodes(plan, "train")) == ({"a2": 1}, {"a1": 1})


def test_the_whole_set_of_nodes_is_fitted_and_not_only_the_last():
    jobs = [job("nine", 9, created=1), job("six", 6, place={b.REQUIRED: b.HOST})]
    plan = schedule(b.racks([6, 5, 4]), b.fabric(), jobs)
    assert (nodes(plan, "nine"), nodes(plan, "six")) == ({"a2": 5, "a3": 4}, {"a1": 6})


@pytest.mark.parametrize("cpu", [8, 64], ids=["workers fill their node", "the leader would fit beside them"])
def test_a_leader_keeps_its_own_selector(cpu):
    machines = [
        b.node("a1", 0, block="b", rack="a", labels={"kind": "cpu"}),
        b.node("b1", 8, cpu, block="b", rack="b", labels={"kind": "gpu"}),
        b.node("b2", 0, block="b", rack="b", labels={"kind": "cpu"}),
    ]
    place = IN_RACK | {b.KUEUE + "podset-group-name": "team"}
    roles = {
        "leader": b.job_spec(1, b.spec(0, 1, nodeSelector={"kind": "cpu"}), place),
        "worker": b.job_spec(8, b.spec(1, 1, nodeSelector={"kind": "gpu"}), place),
    }
    plan = schedule(machines, b.fabric(), b.job_set("team", roles, queue="main"))
    assert (nodes(plan, pod_set="leader"), nodes(plan, pod_set="worker")) == ({"b2": 1}, {"b1": 8})


def test_a_preference_that_cannot_be_met_still_uses_the_fewest_racks():
    plan = schedule(b.blocks([[2], [2], [2], [2]], [[5], [5]]), b.fabric(), job("train", 8, place=NEAR_RACK))
    assert set(racks_used(plan)) == {"e", "f"}


def test_an_unconstrained_gang_uses_up_fragments_on_purpose():
    plan = schedule(b.racks([1], [1], [1], [1], [3, 3]), b.fabric(), job("train", 6, place={b.UNCONSTRAINED: "true"}))
    assert racks_used(plan) == {"a": 1, "b": 1, "c": 1, "d": 1, "e": 2}
    assert len(nodes(plan)) == 5


@pytest.mark.parametrize(("asked", "split"), [({}, [2, 10]), ({b.BALANCED: "true"}, [6, 6])])
def test_a_split_is_balanced_on_request(asked, split):
    plan = schedule(b.racks([10], [10]), b.fabric(), job("train", 12, place=NEAR_RACK | asked))
    assert sorted(racks_used(plan).values()) == split


def test_a_short_last_slice_is_placed_too():
    sliced = job("train", 10, place={b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "4"})
    placed = ranks(schedule(b.racks([8], [8]), b.fabric(), sliced))
    assert set(placed) == set(range(10))
    assert all(placed[rank] == placed[rank - rank % 4] for rank in placed)
    assert statuses(schedule(b.racks([4], [5], [1]), b.fabric(), sliced)) == {"train": "Topology"}


def test_nodes_stay_distinct_without_a_hostname_level():
    no_hosts = b.fabric([b.BLOCK, b.RACK])
    assert statuses(schedule(b.racks([4, 4]), no_hosts, job("train", 1, b.spec(8)))) == {"train": "Capacity"}
    machines = [*b.racks([4, 4], taints=[b.taint("broken")]), b.node("b1", block="block1", rack="b")]
    assert nodes(schedule(machines, no_hosts, job("train", 2, b.spec(4)))) == {"b1": 2}


@pytest.mark.parametrize(
    "rule",
    [
        {"affinity": b.apart(b.term(b.HOST, {"app": "train"}))},
        {"topologySpreadConstraints": [b.spread(b.HOST, {"app": "train"})]},
        {"port": 29500},
    ],
    ids=["anti-affinity", "spread", "host port"],
)
def test_rules_between_pods_hold_inside_a_domain(rule):
    plan = schedule(b.racks([2, 2]), b.fabric(), job("train", 2, b.spec(**rule), pod_labels={"app": "train"}))
    assert nodes(plan) == {"a1": 1, "a2": 1}


def test_a_volume_decides_the_domain():
    data = b.volume("data", b.node_terms(b.RACK, "In", "b"))
    plan = schedule(b.racks([2], [8]), b.fabric(), data, job("train", 2, b.spec(volumes=b.mount("data"))))
    assert nodes(plan) == {"b1": 2}


def test_prefill_and_decode_share_a_block():
    roles = {role: b.job_spec(4, b.spec(), IN_RACK) for role in ("prefill", "decode")}
    serve = b.job_set("serve", roles, queue="main", annotations={b.GANG_REQUIRED: b.BLOCK})
    assert racks_used(schedule(b.blocks([[4], [3]], [[5], [5]]), b.fabric(), serve)) == {"c": 4, "d": 4}
    assert statuses(schedule(b.blocks([[4]], [[4]]), b.fabric(), serve)) == {"serve": "Topology"}
    assert scheduled(schedule(b.blocks([[4]], [[4]]), b.fabric(), b.job_set("serve", roles, queue="main"))) == {"serve"}
