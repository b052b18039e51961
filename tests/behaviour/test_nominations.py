"""Preemption over many cycles."""

import pytest

from ..reference import build as b
from ..reference.cluster import Cluster
from ..reference.outcome import evicted, nodes, scheduled, statuses, unordered


def low(name, on=None):
    return b.pod(name, b.spec(8, priorityClassName="low"), on=on)


def urgent(count):
    return b.pod_group("urgent", count, b.spec(8), priority="high")


def waiting_for_a_victim():
    """The gang has the idle a2, and a1 once its victim is gone."""
    cluster = Cluster(b.priority_classes(), b.racks([8, 8]), low("victim", "a1"), urgent(2), grace=60)
    plan = cluster.cycle(0)
    assert (evicted(plan), plan.nominations.num_rows) == ({"victim"}, 2)
    return cluster, plan


@pytest.mark.parametrize("grace", [5, 60])
def test_slow_victims_that_requeue_cause_no_second_eviction(grace):
    running = [low(f"victim{index}", f"a{index}") for index in (1, 2, 3, 4)]
    cluster = Cluster(b.priority_classes(), b.racks([8] * 4), running, urgent(2), grace=grace)
    first = cluster.cycle(0)
    for now in range(1, grace):
        plan = cluster.cycle(now)
        assert statuses(plan) == {"urgent": "Preempting"}
        assert unordered(plan.nominations) == unordered(first.nominations)
    assert unordered(cluster.cycle(grace).bindings) == unordered(first.nominations)
    for _ in range(20):
        cluster.cycle()
    assert [at for at, *_ in cluster.evictions] == [0, 0]
    assert cluster.starts == {"urgent": grace}


def test_the_room_of_a_fast_victim_is_held_until_the_slow_one_is_gone():
    running = [low(f"victim{index}", f"a{index}") for index in (1, 2)]
    cluster = Cluster(b.priority_classes(), b.racks([8, 8]), running, urgent(2), grace=60)
    cluster.cycle(0)
    cluster.gone_at[min(cluster.gone_at)] = 5
    for now in range(1, 80):
        cluster.cycle(now)
    assert (len(cluster.evictions), cluster.starts) == (2, {"urgent": 60})


def test_evictions_are_not_repeated_before_they_are_seen():
    cluster = Cluster(b.priority_classes(), b.racks([8, 8]), low("a", "a1"), low("b", "a2"), urgent(1))
    plans = [cluster.scheduler.schedule(now=b.EPOCH + now) for now in range(3)]
    assert [(plan.evictions.num_rows, plan.nominations.num_rows) for plan in plans] == [(1, 1), (0, 1), (0, 1)]


def test_a_restarted_scheduler_waits_for_victims_that_are_ending():
    running = [b.terminating(low("victim", "a2")), low("bystander", "a1")]
    assert evicted(Cluster(b.priority_classes(), b.racks([8, 8]), running, urgent(1)).cycle()) == set()


def test_the_idle_part_of_a_nomination_is_held():
    cluster, _ = waiting_for_a_victim()
    cluster.apply(b.pod("peer", b.spec(8, priorityClassName="high"), created=0), low("small"))
    assert scheduled(cluster.cycle()) == set()


def test_a_nomination_on_a_lost_node_is_planned_again():
    cluster, _ = waiting_for_a_victim()
    cluster.fail("a2")
    cluster.apply(b.node("a3"))
    assert set(cluster.cycle().nominations["node"].to_pylist()) == {"a1", "a3"}
    assert nodes(cluster.cycle(60), "urgent") == {"a1": 1, "a3": 1}
    assert len(cluster.evictions) == 1


@pytest.mark.parametrize(
    "change",
    [b.node("a2", unschedulable=True), b.node("a2", 4), b.pod("other", b.spec(8, priorityClassName="high"), on="a2")],
    ids=["cordoned", "shrunk", "taken"],
)
def test_a_nomination_that_can_no_longer_be_used_is_given_up(change):
    cluster, _ = waiting_for_a_victim()
    cluster.apply(change)
    assert cluster.cycle().nominations.num_rows == 0
    assert scheduled(cluster.cycle(60)) == {"victim"}


def test_deleting_the_preemptor_frees_its_room():
    cluster, _ = waiting_for_a_victim()
    cluster.finish("urgent")
    cluster.apply(low("small"))
    assert nodes(cluster.cycle(), "small") == {"a2": 1}


def test_a_forgotten_preemption_is_proposed_again():
    scheduler = Cluster(b.priority_classes(), b.racks([8]), low("victim", "a1"), urgent(1)).scheduler
    scheduler.forget(scheduler.schedule())
    assert evicted(scheduler.schedule()) == {"victim"}


def test_victims_stay_with_their_preemptor_through_a_rebuild():
    running = [low("victim", "a1"), low("bystander", "a2")]
    gone = b.job("gone", 1, b.spec(0, 1))
    scheduler = Cluster(b.priority_classes(), b.racks([8, 8]), gone, running, urgent(1)).scheduler
    first = scheduler.schedule()
    scheduler.delete(gone)
    scheduler._engine.rebuild()
    assert evicted(scheduler.schedule()) == set()
    scheduler.forget(first.nominations)
    assert evicted(scheduler.schedule()) == evicted(first) != set()


def settle(cluster):
    """When the last eviction happened in a hundred cycles."""
    for _ in range(100):
        cluster.cycle()
    return max((at for at, *_ in cluster.evictions), default=None)


@pytest.mark.parametrize("fair_sharing", [False, True])
@pytest.mark.parametrize(("quota", "size"), [(12, 8), (12, 12), (8, 8), (8, 16)])
def test_two_cluster_queues_never_preempt_each_other_in_a_loop(quota, size, fair_sharing):
    policy = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerOrNewerEqualPriority"}
    queues = [
        b.cohort("all", {"gpu": 24 - 2 * quota}),
        [b.queue(q, quota, cohort="all", preemption=policy) for q in "xy"],
    ]
    cluster = Cluster(b.node("n1", 24), b.flavor(topology=None), queues, grace=2, fair_sharing=fair_sharing)
    for age, queue in enumerate("xy"):
        cluster.apply([b.job(f"{queue}{index}", 1, b.spec(size), queue=queue, created=age) for index in range(3)])
        cluster.cycle()
    last = settle(cluster)
    assert last is None if size > quota else last < 10, cluster.evictions
    assert ("y0" in cluster.starts) == (size <= quota)


@pytest.mark.parametrize("deserved", [12, None], ids=["capacity", "proportion"])
@pytest.mark.parametrize("size", [5, 8, 12])
def test_two_volcano_queues_never_reclaim_from_each_other_in_a_loop(deserved, size):
    cluster = Cluster(b.node("n1", 24), [b.volcano_queue(name, deserved=deserved) for name in "xy"], grace=2)
    for queue in "xy":
        cluster.apply([b.volcano_group(f"{queue}{index}", 1, b.spec(size), queue=queue) for index in range(5)])
        cluster.cycle()
    assert settle(cluster) < 10, cluster.evictions
    assert "y0" in cluster.starts
