"""What a Workload holds, and what its status allows."""

import random

import pytest

from ..reference import build as b
from ..reference.outcome import decisions, evicted, flatten, loaded, nodes, schedule, statuses

NODES = [b.node("n1"), b.node("n2", labels={"booking": "b7"})]
PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
NOWHERE = {"nodeSelector": {"pool": "none"}}
PENDING_CHECK = {"admissionChecks": [{"name": "capacity", "state": "Pending"}]}


def cluster(gpus=8, **fields):
    return [NODES, b.priority_classes(), b.flavor(topology=None), b.queue("main", gpus, **fields)]


def condition(kind, status="True", reason=""):
    return {"type": kind, "status": status, "reason": reason}


def workload(name, count=1, pod_spec=None, *, admitted=None, owner=None, spec=(), status=(), hosts=(), **metadata):
    """`admitted` is the GPUs that it holds."""
    pod_sets = [{"name": "main", "count": count, "template": b.template(pod_spec or b.spec(4))}]
    body = {"spec": {"queueName": "main", "podSets": pod_sets, **dict(spec)}, "status": dict(status)}
    if admitted is not None:
        given = {"name": "main", "count": count, "flavors": {b.GPU: "gpu"}, "resourceUsage": {b.GPU: admitted}}
        if hosts:
            given["topologyAssignment"] = {"levels": [b.HOST], "domains": [{"values": [each]} for each in hosts]}
        body["status"]["admission"] = {"clusterQueue": "main", "podSetAssignments": [given]}
    made = b.manifest("kueue.x-k8s.io/v1beta2", "Workload", name, body, "default", **metadata)
    return b.owned(made, owner) if owner else made


def job(name, count=1, gpus=4, priority=None, **fields):
    return b.job(name, count, b.spec(gpus, priorityClassName=priority, **fields), queue="main")


def used(scheduler):
    return sum(row["used"] for row in scheduler.queues().to_pylist() if row["name"] == "main")


def in_another_cluster():
    owner = job("first", 2)
    owner["spec"]["managedBy"] = "kueue.x-k8s.io/multikueue"
    return [owner, workload("w", 2, admitted=8, owner=owner)]


def half_running():
    owner = job("first", 2, **NOWHERE)
    return [owner, b.job_pod(owner, 0, on="n1"), workload("w", 2, admitted=8, owner=owner)]


@pytest.mark.parametrize(
    "holder",
    [
        [workload("first", 2, admitted=8, status=PENDING_CHECK)],
        [workload("first", 2, b.spec(4, **NOWHERE), admitted=8)],
        [workload("first", 2, admitted=8, status={"clusterName": "worker"})],
        [workload("first", 2, admitted=8, spec={"queueName": "deleted"}, status=PENDING_CHECK)],
        in_another_cluster(),
        half_running(),
    ],
)
def test_quota_is_held_without_pods_on_nodes(holder):
    scheduler = loaded(cluster(), holder, job("late", gpus=1))
    plan = scheduler.schedule()
    assert (statuses(plan)["late"], plan.bindings.num_rows, used(scheduler)) == ("Quota", 0, 8)
    scheduler.delete(holder)
    assert (statuses(scheduler.schedule()), used(scheduler)) == ({"late": "Scheduled"}, 1)


@pytest.mark.parametrize(
    ("fields", "held"),
    [
        ({"status": PENDING_CHECK | {"reclaimablePods": [{"name": "main", "count": 1}]}}, 4),
        ({"status": {"conditions": [condition("Finished")]}}, 0),
        ({"status": {"conditions": [condition("Evicted")]}}, 0),
        ({"spec": {"active": False}}, 0),
    ],
)
def test_quota_is_given_back(fields, held):
    assert used(loaded(cluster(), workload("w", 2, admitted=8, **fields))) == held


def test_pods_use_the_quota_that_their_workload_holds():
    owner = job("first", 2)
    scheduler = loaded(cluster(12), owner, workload("w", 2, admitted=8, owner=owner), job("late"))
    assert used(scheduler) == 8
    plan = scheduler.schedule()
    assert (statuses(plan), used(scheduler)) == ({"first": "Scheduled", "late": "Scheduled"}, 12)
    scheduler.apply([b.job_pod(owner, 0, on="n1"), b.terminating(b.job_pod(owner, 1, on="n1"))])
    assert used(scheduler) == 12


def test_a_pod_of_a_deployment_is_not_charged_again_for_its_own_workload():
    owner = b.deployment("serve", 1, b.spec(4), queue="main")
    replicas = b.owned(b.manifest("apps/v1", "ReplicaSet", "serve-h", {}, "default"), owner)
    pod = b.owned(b.pod("serve-h-x", b.spec(4), on="n1", labels=b.queued("main", {"pod-template-hash": "h"})), replicas)
    assert used(loaded(cluster(), owner, pod, workload("w", admitted=4, owner=pod))) == 4


@pytest.mark.parametrize("bystanders", [1, 10])
def test_evicting_a_workload_frees_all_that_it_holds(bystanders):
    others = [
        b.running_job(f"other{i}", [f"m{i}"], b.spec(1, priorityClassName="mid"), queue="main")
        for i in range(bystanders)
    ]
    spare = [b.node(f"m{i}", 1) for i in range(bystanders)]
    holder, urgent = half_running(), job("urgent", gpus=8, priority="high")
    scheduler = loaded(cluster(8 + bystanders, **PREEMPTING), spare, others, holder, urgent)
    assert evicted(scheduler.schedule()) == {"first-0-abcde"}
    assert evicted(plan := scheduler.schedule()) == set() and statuses(plan)["urgent"] == "Preempting"
    scheduler.delete(holder)
    assert statuses(scheduler.schedule()) == {"urgent": "Scheduled"}


def slices(owner, new_status=None, **new):
    replaces = {b.KUEUE + "workload-slice-replacement-for": "default/v1"}
    return [
        workload("v1", 2, b.spec(2), admitted=4, owner=owner, created=1, status=new_status or ()),
        workload("v2", 4, b.spec(2), owner=owner, created=2, annotations=replaces, **new),
    ]


@pytest.mark.parametrize("has_owner", [True, False])
@pytest.mark.parametrize(
    ("quota", "old", "new", "placed"),
    [
        (8, None, {}, 2),
        (7, None, {}, 0),
        (8, None, {"admitted": 8}, 2),
        (8, {"conditions": [condition("Finished"), condition("Evicted")]}, {"admitted": 8}, 2),
    ],
)
def test_the_slices_of_an_elastic_job_count_once(has_owner, quota, old, new, placed):
    owner = b.job("train", 4, b.spec(2), {b.KUEUE + "workload": "v1"}, queue="main")
    pods = [b.job_pod(owner, index, on="n1") for index in range(2)]
    scheduler = loaded(cluster(quota), [owner] * has_owner, pods, slices(owner, old, **new))
    assert (scheduler.schedule(b.EPOCH).bindings.num_rows, used(scheduler)) == (placed, 4 + 2 * placed)
    # One that may not grow has lost nothing, so it is not released.
    assert evicted(scheduler.schedule(b.EPOCH + 10_000)) == set()


def test_a_job_grows_into_the_quota_that_it_holds():
    owner = job("train", 4, gpus=2)
    assert nodes(schedule(cluster(), owner, slices(owner))).total() == 4


@pytest.mark.parametrize(
    "status",
    [
        {"conditions": [condition("Requeued", "False", "PodsReadyTimeout")]},
        {"conditions": [condition("QuotaReserved", "False", "OnHold")]},
        {"conditions": [condition("WaitingForReplacementPods")]},
        {"requeueState": {"requeueAt": b.stamp(60)}},
    ],
)
def test_a_workload_that_kueue_holds_back_waits(status):
    owner = job("train")
    assert statuses(schedule(cluster(), owner, workload("w", owner=owner, status=status))) == {"train": "Held"}
    requeued = {"conditions": [condition("Requeued"), condition("QuotaReserved", "False", "Pending")]}
    assert statuses(schedule(cluster(), workload("w", status=requeued))) == {"w": "Scheduled"}


@pytest.mark.parametrize("with_pod", [True, False])
def test_an_admission_check_adds_selectors_and_tolerations(with_pod):
    booked = b.node("n2", labels={"booking": "b7"}, taints=[b.taint("booked")])
    update = {"name": "main", "nodeSelector": {"booking": "b7"}, "tolerations": [b.taint("booked")]}
    status = {"admissionChecks": [{"name": "capacity", "state": "Ready", "podSetUpdates": [update]}]}
    owner = job("train")
    given = workload("w", admitted=4, owner=owner, status=status)
    assert nodes(schedule(cluster()[1:], NODES[0], booked, owner, given, [b.job_pod(owner, 0)] * with_pod)) == {"n2": 1}


@pytest.mark.parametrize("sick", ["n1", "n2"])
def test_an_unhealthy_node_is_replaced(sick):
    given = workload("w", admitted=4, hosts=[sick], status={"unhealthyNodes": [{"name": sick}]})
    assert set(nodes(schedule(cluster(), given))) == {"n1", "n2"} - {sick}
    assert set(nodes(schedule(cluster(), workload("w", admitted=4, hosts=[sick])))) == {sick}


def test_a_queue_that_is_being_deleted_admits_nothing_new():
    nodes_, classes, flavor, (queue, route) = cluster()
    queue["metadata"]["deletionTimestamp"] = b.stamp(0)
    plan = schedule(nodes_, classes, flavor, queue, route, job("new"), workload("old", admitted=4))
    assert statuses(plan) == {"new": "Held", "old": "Scheduled"}


def test_the_default_class_ranks_queued_jobs_that_name_none():
    def kueue_class(name, value):
        return b.manifest("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", name, {"value": value})

    def first(*objects):
        return [name for name, status in statuses(schedule(cluster(4), *objects)).items() if status == "Scheduled"]

    classes = [kueue_class("default", 30), kueue_class("twenty", 20), kueue_class("forty", 40)]
    marked = {
        name: b.job(name, 1, b.spec(4), queue="main", labels={b.KUEUE + "priority-class": name})
        for name in ("twenty", "forty")
    }
    assert first(classes[1:], marked["twenty"], job("plain")) == ["twenty"]
    assert first(classes, marked["twenty"], job("plain")) == ["plain"]
    assert first(classes, marked["forty"], job("plain", priority="high")) == ["forty"]
    assert first(classes, marked["twenty"], job("plain"), workload("w", owner=job("plain"), spec={"priority": 0})) == [
        "twenty"
    ]
    scheduler = loaded(cluster(4), classes[1:], marked["twenty"], job("plain"))
    scheduler.apply(classes[:1])
    assert statuses(scheduler.schedule())["plain"] == "Scheduled"


def test_pods_are_queued_by_their_own_label():
    labelled = b.job("train", 3, b.spec(4), pod_labels=b.queued("main"))
    assert statuses(schedule(cluster(), labelled)) == {"train": "Quota"}
    owner = b.job("train", 3, b.spec(4))
    scheduler = loaded(cluster(), owner)
    scheduler.apply([b.job_pod(labelled, 0)])
    assert statuses(scheduler.schedule()) == {"train": "Quota"}
    roles = {name: b.job_spec(1, pod_labels=b.queued(name)) for name in ("main", "other")}
    assert statuses(schedule(cluster(), b.job_set("two", roles))) == {"two": "Unsupported"}


@pytest.mark.parametrize("seed", range(12))
def test_use_is_the_larger_of_what_is_held_and_what_runs(seed):
    """Nothing can be placed, so the objects alone decide, however they came to be."""
    rng, scheduler, state = random.Random(seed), loaded(cluster(64), cache=True), {}
    for _ in range(25):
        name, count = rng.choice("abc"), rng.randint(1, 3)
        owner, running, held = job(name, count, 1, **NOWHERE), rng.randint(0, count), rng.choice([None, 0, 2, 3])
        objects = [owner, *(b.job_pod(owner, index, on="n1") for index in range(running))]
        objects += [] if held is None else [workload(f"w-{name}", count, admitted=held, owner=owner)]
        scheduler.delete([each for each in state.get(name, ((),))[0] if each not in objects])
        scheduler.apply(objects)
        state[name] = (objects, max(running, held or 0))
        fresh = loaded(cluster(64), flatten(*(each for each, _ in state.values())))
        assert decisions(scheduler.schedule()) == decisions(fresh.schedule())
        assert used(scheduler) == sum(amount for _, amount in state.values())


@pytest.mark.parametrize("has_pods", [True, False])
def test_an_evicted_workload_does_not_take_its_quota_back(has_pods):
    owner = job("old", 2, priority="low")
    pods = [b.job_pod(owner, index, on="n1") for index in range(2 * has_pods)]
    admitted = workload("w", 2, b.spec(4, priorityClassName="low"), admitted=8, owner=owner)
    scheduler = loaded(cluster(**PREEMPTING), owner, admitted, pods)
    scheduler.schedule()
    scheduler.apply(job("new", 2, priority="high"))
    assert len(scheduler.schedule().evictions) == 2
    scheduler.delete(pods)
    assert statuses(scheduler.schedule()) == {"new": "Scheduled", "old": "Quota"}
    assert used(scheduler) == 8
