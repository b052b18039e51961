"""Gangs that lose members."""

import pytest

from ..reference import build as b
from ..reference.cluster import Cluster
from ..reference.outcome import evicted, loaded, nodes, racks_used, ranks, schedule, scheduled, statuses

WHOLE = b.spec(8)


def training(hosts, place=None):
    return b.running_job("train", hosts, WHOLE, place, queue="main", created=10)


@pytest.mark.parametrize("place", [{b.REQUIRED: b.RACK}, {b.PREFERRED: b.RACK}], ids=["required", "preferred"])
def test_several_lost_nodes_are_replaced_nearby_with_their_ranks(place):
    cluster = Cluster(b.racks([8, 8], [8] * 8), b.fabric(), training(["b1", "b2", "b3", "b4"], place))
    cluster.cycle()
    cluster.fail("b2", "b4")
    plan = cluster.cycle()
    assert (set(ranks(plan)), racks_used(plan), evicted(plan)) == ({1, 3}, {"b": 2}, set())


def test_a_replacement_stays_in_the_block_if_the_rack_is_full():
    site = [b.blocks([[8]], [[8, 8], [8, 8, 8]]), b.fabric()]
    cluster = Cluster(site, training(["b1", "b2"], {b.PREFERRED: b.RACK}))
    cluster.fail("b2")
    assert racks_used(cluster.cycle()) == {"c": 1}


def test_a_replacement_joins_its_own_slice():
    sliced = training(["a1", "a2", "b1", "b2"], {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "2"})
    cluster = Cluster(b.racks([8] * 4, [8] * 4, [8] * 2), b.fabric(), sliced)
    cluster.fail("a1", "b2")
    assert {rank: node[0] for rank, node in ranks(cluster.cycle()).items()} == {0: "a", 3: "b"}


@pytest.mark.parametrize(("priority", "winner"), [(None, "train"), ("low", "stranger")])
def test_repair_comes_before_new_work_of_its_priority_but_not_of_a_higher_one(priority, winner):
    cluster = Cluster(b.racks([8] * 3), b.fabric(), b.priority_classes(), training(["a1", "a2"]))
    cluster.fail("a2")
    cluster.apply(b.job("stranger", 1, b.spec(8, priorityClassName=priority), queue="main", created=1))
    assert scheduled(cluster.cycle()) == {winner}


def damaged(**config):
    cluster = Cluster(b.racks([8] * 3), b.fabric(), training(["a1", "a2", "a3"]), **config)
    cluster.cycle(1000)
    cluster.fail("a3")
    assert evicted(cluster.cycle(1001)) == set()
    return cluster


def test_a_gang_under_its_minimum_is_released_whole_and_once_after_the_timeout():
    cluster = damaged(repair_timeout=100, grace=10)
    assert evicted(cluster.cycle(1099)) == set()
    assert cluster.cycle(1102).evictions["reason"].to_pylist() == ["Released", "Released"]
    assert evicted(cluster.cycle(1103)) == set()
    cluster.apply(b.pod("next", WHOLE))
    assert scheduled(cluster.cycle(1112)) == {"next"}


def test_a_repair_resets_the_timeout():
    cluster = damaged(repair_timeout=100)
    cluster.apply(b.node("a4", block="block1", rack="a"))
    assert ranks(cluster.cycle(1090)) == {2: "a4"}
    cluster.fail("a4")
    assert [evicted(cluster.cycle(now)) for now in (1095, 1190)] == [set(), set()]


def test_without_a_timeout_or_a_clock_nothing_is_released():
    assert evicted(damaged(repair_timeout=None).cycle(10**6)) == set()
    assert evicted(damaged(repair_timeout=1).scheduler.schedule()) == set()


def test_an_elastic_gang_at_its_minimum_is_not_released():
    cluster = Cluster(b.racks([8] * 3), b.pod_group("train", ["a1", "a2", "a3"], WHOLE, minimum=2), repair_timeout=1)
    cluster.fail("a3")
    assert [evicted(cluster.cycle(now)) for now in (1, 1000)] == [set(), set()]


def test_members_that_have_finished_are_not_lost():
    job, *pods = training(["a1", "a2"])
    pods[0]["status"]["phase"] = "Succeeded"
    job["status"] = {"completedIndexes": "0", "succeeded": 1}
    cluster = Cluster(b.racks([8, 8]), b.fabric(), job, pods, repair_timeout=1)
    for now in (1, 1000):
        plan = cluster.cycle(now)
        assert (scheduled(plan), evicted(plan)) == (set(), set())


@pytest.mark.parametrize("policy", [{"queueingStrategy": "StrictFIFO"}, {"stopPolicy": "Hold"}], ids=["strict", "hold"])
def test_a_queue_that_admits_nothing_still_repairs(policy):
    stuck = b.job("stuck", 9, b.spec(8, priorityClassName="high"), queue="main")
    site = b.priority_classes(), b.racks([8] * 4), b.fabric(**policy)
    assert scheduled(schedule(site, training(["a1", None]), stuck, b.job("new", 1, queue="main"))) == {"train"}


def test_repair_comes_before_new_work_of_a_queue_that_has_used_less():
    queues = [b.volcano_queue(name, deserved=16) for name in "xy"]
    gangs = [b.volcano_group("old", ["a1", None], WHOLE, queue="x"), b.volcano_group("new", 1, WHOLE, queue="y")]
    assert scheduled(schedule(b.racks([8, 8]), queues, gangs)) == {"old"}


IN_PAIRS = {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "2"}


def test_a_slice_that_loses_a_placeholder_is_mended_in_its_own_rack():
    scheduler = loaded(b.priority_classes(), b.racks([8, 8]), b.job("train", 2, WHOLE, IN_PAIRS))
    scheduler.schedule()
    scheduler.apply(b.pod("urgent", b.spec(8, priorityClassName="high")))
    assert len(evicted(scheduler.schedule())) == 1
    scheduler.apply([b.node(name, block="block1", rack="b") for name in ("b1", "b2")])
    assert scheduled(scheduler.schedule()) == {"urgent"}
    scheduler.apply(b.node("a3", block="block1", rack="a"))
    assert racks_used(scheduler.schedule()) == {"a": 1}


def test_a_slice_that_loses_its_nomination_is_mended_in_its_own_rack():
    train = b.running_job("train", ["a1", None], b.spec(8, priorityClassName="mid"), IN_PAIRS)
    scheduler = loaded(b.priority_classes(), b.racks([8, 8]), train, b.pod("victim", WHOLE, on="a2"))
    assert evicted(scheduler.schedule()) == {"victim"}
    others = [b.node(name, block="block1", rack="b") for name in ("b1", "b2")]
    urgent = b.pod("urgent", b.spec(8, priorityClassName="high", nodeSelector={b.HOST: "a2"}))
    scheduler.apply(others, urgent, b.job_pod(train[0], 0, on="a1", started=1))
    assert statuses(scheduler.schedule()) == {"urgent": "Preempting", "train": "Topology"}


def test_pods_without_an_index_are_sorted_into_slices_by_their_nodes():
    owner, *pods = b.running_job("train", ["b1", "a1", "b2", None], WHOLE, IN_PAIRS)
    for pod in pods:
        del pod["metadata"]["labels"][b.INDEX], pod["metadata"]["annotations"][b.INDEX]
    assert racks_used(schedule(b.racks([8] * 3, [8] * 3), owner, pods)) == {"a": 1}


def test_a_gang_whose_finished_pods_are_cleared_away_is_not_released():
    group, done, running = b.pod_group("train", ["a1", "a2"], WHOLE)
    scheduler = loaded(b.racks([8, 8]), group, done | {"status": {"phase": "Succeeded"}}, running)
    scheduler.delete(done)
    assert [evicted(scheduler.schedule(b.EPOCH + now)) for now in (0, 1000)] == [set(), set()]


def warned(plan):
    return {row["name"]: row["message"] for row in plan.warnings.to_pylist()}


def test_a_plan_says_which_gangs_are_short_and_why():
    hosts = [b.node("a1"), b.node("a2"), b.node("a3", ready=False), b.node("a4"), b.node("a5")]
    lost = b.pod_group("lost", ["a1", "a1"], b.spec(1), minimum=3)
    gangs = [
        b.pod_group("sick", ["a2", "a3"], b.spec(2)),
        b.pod_group("spare", ["a4", "a5", "a3"], b.spec(2), minimum=2),
    ]
    scheduler = loaded(hosts, lost, gangs, b.running_job("stuck", ["a2", None], b.spec(6), {b.REQUIRED: b.HOST}))
    for _ in range(2):
        assert warned(scheduler.schedule()) == {
            "lost": "it runs 2 of the 3 pods that it needs: 2 of the 3 pods that it needs exist",
            "sick": "it runs 1 of the 2 pods that it needs: node a3 is not ready",
            "stuck": "it runs 1 of the 2 pods that it needs: the others have no room",
        }
    scheduler.apply(b.node("a3"))
    scheduler.delete(lost, b.node("a4"), b.node("a5"))
    assert set(warned(scheduler.schedule())) == {"spare", "stuck"}


@pytest.mark.parametrize("priority", [None, "high"])
def test_members_that_end_one_after_another_leave_their_room_to_their_replacements(priority):
    owner, *pods = b.running_job("j", ["n0", "n1", "n2"], b.spec(8, priorityClassName=priority))
    low = b.pod("low", b.spec(8), on="n3")
    scheduler = loaded([b.node(f"n{at}") for at in range(4)], b.priority_classes(), owner, pods, low)
    scheduler.apply(b.pod("small", b.spec(8), created=9), b.terminating(pods[1]), b.terminating(pods[2]))
    plan = scheduler.schedule()
    assert sorted(plan.nominations["node"].to_pylist()) == ["n1", "n2"] and not evicted(plan)
    scheduler.delete(pods[1])
    assert not scheduler.schedule().bindings
    scheduler.delete(pods[2])
    assert nodes(scheduler.schedule(), "j") == {"n1": 1, "n2": 1}


@pytest.mark.parametrize("priority", [None, "high"])
def test_a_member_that_never_ends_does_not_keep_its_gang_from_being_released(priority):
    owner, *pods = b.running_job("j", ["n0", "n1"], b.spec(8, priorityClassName=priority))
    site = [b.node(f"n{at}") for at in range(3)], b.priority_classes(), b.pod("low", WHOLE, on="n2")
    scheduler = loaded(site, owner, pods[0], b.terminating(pods[1]), repair_timeout=30)
    for seconds in (0, 20):
        plan = scheduler.schedule(b.EPOCH + seconds)
        assert plan.nominations["node"].to_pylist() == ["n1"] and not evicted(plan)
        assert plan.warnings["message"][0].as_py().startswith("it runs 1 of the 2 pods")
    plan = scheduler.schedule(b.EPOCH + 31)
    assert plan.evictions["reason"].to_pylist() == ["Released"] and not plan.nominations
