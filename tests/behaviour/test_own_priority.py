"""Outside its queue, a pod has only its own priority."""

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, flatten, loaded, schedule, statuses

SITE = [b.node("n"), b.priority_classes(), b.priority_class("polite", 500, preemptionPolicy="Never")]
QUEUE = [b.flavor(topology=None), b.queue("q", 8, preemption={"withinClusterQueue": "LowerPriority"})]
RANKS = [
    b.manifest("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", name, {"value": value})
    for name, value in (("last", -100), ("first", 10**6))
]


def ranked(name):
    return {"queue": "q", "labels": {b.KUEUE + "priority-class": name}}


def spec(priority, gpus=8):
    return b.spec(gpus, priorityClassName=priority)


@pytest.mark.parametrize(("workers", "evicts"), [("low", False), (None, False), ("high", True)])
def test_a_gang_preempts_by_the_lowest_pod_that_it_needs(workers, evicts):
    pods = [b.pod("head", spec("high", 0)), b.pod("worker", spec(workers))]
    for each in pods:
        each["metadata"]["annotations"] = {"gangpack.io/pod-group": "g", "gangpack.io/pod-group-size": "2"}
    job_set = b.job_set("g", {each["metadata"]["name"]: b.job_spec(1, each["spec"]) for each in pods})
    for gang in (pods, job_set):
        assert evicted(schedule(SITE, b.pod("old", spec("mid"), on="n"), gang)) == ({"old"} if evicts else set())


@pytest.mark.parametrize(
    ("own", "rank", "evicts"), [("high", "last", False), ("low", "first", True), (None, "first", True)]
)
def test_a_workload_priority_class_means_nothing_to_a_pod_in_no_queue(own, rank, evicts):
    old = b.running_job("old", ["n"], spec(own), **ranked(rank))
    assert len(evicted(schedule(SITE, QUEUE, RANKS, old, b.pod("new", spec("mid"))))) == evicts


def test_a_workload_priority_class_leaves_the_preemption_policy():
    old = b.running_job("old", ["n"], spec("low"), queue="q")
    assert evicted(schedule(SITE, QUEUE, RANKS, old, b.job("new", 1, spec("polite"), **ranked("first")))) == set()


def test_pods_whose_own_class_is_missing_could_not_be_created():
    assert statuses(schedule(SITE, QUEUE, RANKS, b.job("new", 1, spec("gone"), **ranked("first")))) == {
        "new": "Invalid"
    }


@pytest.mark.parametrize(("priority", "evicts"), [(-1, True), (0, False), (1, False)])
def test_a_queued_gang_evicts_only_fillers_outside_queues(priority, evicts):
    plan = schedule(
        SITE, QUEUE, b.pod("old", b.spec(8, priority=priority), on="n"), b.job("new", 1, spec("high"), queue="q")
    )
    assert plan.evictions["reason"].to_pylist() == ["Preempted"] * evicts


def test_no_filler_goes_for_a_gang_that_lacks_quota():
    filler, tree = b.pod("old", b.spec(8, priority=-1), on="n"), [b.flavor(topology=None), b.queue("q", 4)]
    plan = schedule(SITE, tree, filler, b.job("new", 1, spec("high"), queue="q"))
    assert (statuses(plan), evicted(plan)) == ({"new": "Quota"}, set())


def test_a_pod_keeps_its_own_priority_when_it_takes_over_a_placeholder():
    owner = b.job("old", 1, spec("high"), **ranked("last"))
    scheduler = loaded(SITE, QUEUE, RANKS, owner)
    scheduler.schedule()
    scheduler.apply(b.job_pod(owner, 0))
    scheduler.schedule()
    scheduler.apply(b.job_pod(owner, 0, on="n"), b.pod("new", spec("mid")))
    assert evicted(scheduler.schedule()) == set()


ONE_NODE = [
    {"nodeSelector": {b.HOST: "n"}},
    {"volumes": [{"persistentVolumeClaim": {"claimName": "local"}}]},
]


@pytest.mark.parametrize("tie", ONE_NODE)
@pytest.mark.parametrize("started", [0, 9])
def test_a_victim_that_can_restart_elsewhere_goes_first(tie, started):
    volume = b.volume("local", b.node_terms(b.HOST, "In", "n"))
    pods = [b.pod("tied", b.spec(2, **tie), on="n", started=started), b.pod("free", b.spec(4), on="n", started=5)]
    assert evicted(schedule(SITE, flatten(volume), pods, b.pod("new", spec("high", 4)))) == {"free"}
