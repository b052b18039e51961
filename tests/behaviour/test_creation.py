"""What the API server will do to pods that do not exist yet."""

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, gangs, loaded, nodes, schedule, statuses

SITE = [b.node("n1", cpu=8), b.node("n2", cpu=8), b.priority_classes()]


def limit_range(**item):
    return b.manifest("v1", "LimitRange", "limits", {"spec": {"limits": [{"type": "Container", **item}]}}, "default")


def resource_quota(hard, used=None, **spec):
    body = {"spec": {"hard": hard, **spec}, "status": {"used": used or dict.fromkeys(hard, 0)}}
    return b.manifest("v1", "ResourceQuota", "quota", body, "default")


def runtime_class(**body):
    return b.manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", body)


def manifest_of_pod(name, spec):
    made = b.pod(name, spec)
    made["metadata"].pop("uid", None)
    return made


@pytest.mark.parametrize("item", [{"defaultRequest": {"cpu": 4}}, {"default": {"cpu": 4}}, {"max": {"cpu": 4}}])
def test_defaults_are_requests(item):
    assert nodes(schedule(SITE, limit_range(**item), b.job("j", 4, b.spec(1)))) == {"n1": 2, "n2": 2}
    pods = [manifest_of_pod(f"p{index}", b.spec(1)) for index in range(5)]
    assert nodes(schedule(SITE, limit_range(**item), pods)) == {"n1": 2, "n2": 2}


def test_a_pod_that_exists_has_been_through_admission():
    pods = [b.pod(f"p{index}", b.spec(1), uid=f"u{index}") for index in range(5)]
    assert len(schedule(SITE, limit_range(max={"cpu": 4}), pods).bindings) == 5


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (limit_range(max={"cpu": 1}), "has a cpu limit of 1 and a request of 2"),
        (limit_range(min={"cpu": 3}), "the minimum for cpu is 3"),
        (resource_quota({"limits.memory": "1Ti"}), "ResourceQuota quota counts limits.memory"),
    ],
)
def test_pods_that_would_be_refused_take_no_room_until_the_policy_goes(policy, cause):
    scheduler = loaded(SITE, policy, b.job("j", 2, b.spec(1, 2)))
    (row,) = scheduler.schedule().gangs.to_pylist()
    assert (row["reason"], cause in row["message"]) == ("Invalid", True)
    scheduler.delete(policy)
    assert statuses(scheduler.schedule()) == {"j": "Scheduled"}


def test_a_request_over_its_limit_is_invalid():
    spec = {"containers": [{"name": "c", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}]}
    assert "is more than its limit" in gangs(schedule(SITE, b.job("j", 1, spec)))["j"]["message"]


GPUS = f"requests.{b.GPU}"


def test_gangs_share_a_resource_quota_until_their_pods_are_counted_in_it():
    first, second = b.job("first", 2, b.spec(2), created=0), b.job("second", 2, b.spec(2), created=1)
    scheduler = loaded(SITE, resource_quota({GPUS: 6}), first, second)
    plan = scheduler.schedule()
    assert statuses(plan) == {"first": "Scheduled", "second": "Quota"}
    assert f"takes 4 {GPUS}, and ResourceQuota quota has 2 left" in gangs(plan)["second"]["message"]
    pods = [b.job_pod(first, index, on="n1") for index in range(2)]
    scheduler.apply(pods, resource_quota({GPUS: 6}, {GPUS: 4}))
    assert statuses(scheduler.schedule()) == {"second": "Quota"}
    scheduler.apply(resource_quota({GPUS: 8}, {GPUS: 4}))
    assert statuses(scheduler.schedule()) == {"second": "Scheduled"}


def test_replicas_start_up_to_a_resource_quota():
    plan = schedule(SITE, resource_quota({"pods": 3}), b.deployment("d", 5, b.spec(1)))
    assert (len(plan.bindings), "ResourceQuota" in gangs(plan)["d"]["message"]) == (3, True)


def test_nobody_is_evicted_for_pods_that_cannot_all_be_created():
    old = [b.pod(f"old-{node}", b.spec(8, priorityClassName="low"), on=node) for node in ("n1", "n2")]
    plan = schedule(
        SITE, old, resource_quota({"pods": 3}, {"pods": 2}), b.job("j", 2, b.spec(8, priorityClassName="high"))
    )
    assert (statuses(plan), evicted(plan)) == ({"j": "Quota"}, set())


@pytest.mark.parametrize(("priority", "state"), [("high", "Quota"), ("low", "Scheduled")])
def test_a_quota_counts_only_the_pods_in_its_scope(priority, state):
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}
    plan = schedule(
        SITE, resource_quota({"pods": 1}, scopeSelector=scope), b.job("j", 2, b.spec(1, priorityClassName=priority))
    )
    assert statuses(plan) == {"j": state}


def test_a_runtime_class_adds_overhead_selectors_and_tolerations():
    special = b.node("special", cpu=8, labels={"runtime": "vm"}, taints=[b.taint("vm")])
    scheduling = {"nodeSelector": {"runtime": "vm"}, "tolerations": [{"key": "vm", "operator": "Exists"}]}
    runtime = runtime_class(overhead={"podFixed": {"cpu": 3}}, scheduling=scheduling)
    plan = schedule(SITE, special, runtime, b.deployment("d", 3, b.spec(1, 1, runtimeClassName="sandbox")))
    assert nodes(plan) == {"special": 2}


def test_a_runtime_class_is_missing_only_if_others_are_known():
    job = b.job("j", 1, b.spec(1, runtimeClassName="other"))
    plan = schedule(SITE, job)
    assert (statuses(plan), plan.warnings["kind"].to_pylist()) == ({"j": "Scheduled"}, ["RuntimeClass"])
    assert statuses(schedule(SITE, job, runtime_class())) == {"j": "Invalid"}


@pytest.mark.parametrize(
    ("labels", "setting", "placed"),
    [
        ({}, None, 0),
        ({}, True, 1),
        ({"cloud.google.com/gke-nodepool": "p"}, None, 1),
        ({"cloud.google.com/gke-nodepool": "p"}, False, 0),
    ],
)
def test_a_request_for_an_accelerator_may_bring_its_toleration(labels, setting, placed):
    scheduler = loaded(b.job("j", 1, b.spec(1)), extended_resource_toleration=setting)
    scheduler.schedule()
    scheduler.apply(b.node("n", labels=labels, taints=[b.taint(b.GPU)]))
    assert len(scheduler.schedule().bindings) == placed


def test_a_pod_runs_only_on_nodes_that_declare_its_features():
    able = b.node("n3")
    able["status"]["declaredFeatures"] = ["UserNamespacesHostNetworkSupport"]
    assert nodes(schedule(SITE, able, b.job("j", 1, b.spec(1, hostNetwork=True, hostUsers=False)))) == {"n3": 1}
