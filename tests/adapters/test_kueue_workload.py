import pytest
from gangpack.engine.model.rows import Assignment, Locality, Slice

from .queue_rows import GPU, only, owned_by, problem, rows, template

JOB = owned_by("batch/v1", "Job", "train")
REPLICAS = owned_by("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", controller=False)
PODS = owned_by("v1", "Pod", "a", "b", controller=False)
GROUP = {"annotations": {"kueue.x-k8s.io/is-group-workload": "true"}}
ADMISSION = {"clusterQueue": "cq", "podSetAssignments": [{"name": "main", "count": 3, "flavors": {GPU: "h100"}}]}


def read(pod_set=(), spec=(), **more):
    pod_sets = [{"count": 4, "template": template(), **dict(pod_set)}]
    return rows("kueue.x-k8s.io/v1beta2", "Workload", {"queueName": "q", "podSets": pod_sets, **dict(spec)}, **more)


def conditions(*types):
    return {"conditions": [{"type": each, "status": "True"} for each in types]}


def checks(*states):
    return {"admissionChecks": [{"name": f"c{index}", "state": state} for index, state in enumerate(states)]}


def test_a_workload_stands_for_its_pods():
    gang = only(read({"minCount": 2}, {"maximumExecutionTimeSeconds": 60}))
    (pod_set,) = gang.pod_sets
    assert (pod_set.name, pod_set.count, pod_set.minimum, pod_set.shape.requests) == ("main", 4, 2, ((GPU, 8),))
    assert (gang.policy, gang.disruption, gang.run_time, gang.queue) == (
        True,
        "gang",
        60,
        "LocalQueue.kueue.x-k8s.io/q",
    )
    assert not (gang.admitted or gang.checks_passed or gang.finished)


@pytest.mark.parametrize(
    ("name", "metadata", "owner", "placeholders"),
    [
        ("w", {}, None, True),
        ("w", owned_by("batch/v1", "Job", ""), None, True),
        ("w", JOB, "Job.batch/train", True),
        ("team", PODS, "PodGroup.kueue.x-k8s.io/team", True),
        ("team", GROUP | owned_by("v1", "Pod", "a"), "PodGroup.kueue.x-k8s.io/team", True),
        ("pod-a-12345", owned_by("v1", "Pod", "a"), "Pod/a", False),
        ("w", GROUP | {"ownerReferences": PODS["ownerReferences"] + JOB["ownerReferences"]}, "Job.batch/train", True),
        ("leaderworkerset-llm-12-0a1b2", GROUP | REPLICAS, "LeaderWorkerSet.leaderworkerset.x-k8s.io/llm-12", True),
        (
            "w",
            REPLICAS | {"annotations": {"kueue.x-k8s.io/component-workload-index": "0"}},
            "LeaderWorkerSet.leaderworkerset.x-k8s.io/llm-0",
            True,
        ),
        ("w", REPLICAS, None, False),
    ],
)
def test_owners_are_found_even_for_a_bad_workload(name, metadata, owner, placeholders):
    for count in (4, -1):
        (gang,) = read({"count": count}, name=name, metadata=metadata)
        assert (gang.owner, gang.placeholders, gang.policy) == (owner, placeholders, True)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, (None, None)),
        ({"priority": 0}, (0, None)),
        ({"priority": 7, "priorityClassRef": {"kind": "WorkloadPriorityClass", "name": "p"}}, (7, "Workload")),
        ({"priorityClassRef": {"kind": "PriorityClass", "name": "p"}}, (None, "Priority")),
        ({"priorityClassName": "p", "priorityClassSource": "kueue.x-k8s.io/workloadpriorityclass"}, (None, "Workload")),
        ({"priorityClassName": "p", "priorityClassSource": "scheduling.k8s.io/priorityclass"}, (None, "Priority")),
    ],
)
def test_priority(spec, expected):
    gang = only(read(spec=spec))
    assert (gang.priority, gang.priority_class and gang.priority_class[:8]) == expected


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"podIndexLabel": "i"}, Locality("annotated")),
        ({"required": "rack", "podSetGroupName": "g"}, Locality("rack", group="g")),
        ({"unconstrained": True}, Locality(needs_topology=True)),
        (
            {"preferred": "b", "podSetSliceRequiredTopology": "r", "podSetSliceSize": 2},
            Locality(None, "b", slices=(Slice("r", 2),)),
        ),
        (
            {"podsetSliceRequiredTopologyConstraints": [{"topology": "r", "size": 4}, {"topology": "h", "size": 2}]},
            Locality(slices=(Slice("r", 4), Slice("h", 2)), needs_topology=True),
        ),
    ],
)
def test_the_topology_request_comes_before_annotations(asked, expected):
    pods = template({"kueue.x-k8s.io/podset-required-topology": "annotated"})
    assert only(read({"template": pods, "topologyRequest": asked})).pod_sets[0].locality == expected


def test_an_admission_fixes_flavors_and_count():
    gang = only(read({"minCount": 2}, status={"admission": ADMISSION, **conditions("Admitted")}))
    assert gang.admitted and gang.checks_passed and gang.pod_sets[0].count == 3
    assert gang.assignments == (Assignment("main", GPU, "ResourceFlavor.kueue.x-k8s.io/h100", 24),)


def test_reclaimable_pods_are_not_asked_for():
    asked = {"minCount": 2, "topologyRequest": {"podSetSliceRequiredTopology": "r", "podSetSliceSize": 2}}
    (pod_set,) = only(read(asked, status={"reclaimablePods": [{"name": "main", "count": 3}]})).pod_sets
    assert (pod_set.count, pod_set.minimum) == (1, 1)


def test_what_holds_a_workload():
    assert only(read(status=checks("Ready"))).checks_passed
    assert problem(read(status={"admission": ADMISSION, **checks("Ready", "Pending")}), "Held").endswith(
        "c1 is Pending"
    )
    assert "spec.active" in problem(read(spec={"active": False}), "Held")
    assert "evicted" in problem(read(status={"admission": ADMISSION, **conditions("Evicted")}), "Held")
    assert not only(read(status=conditions("Evicted"))).admitted


def test_a_closed_preemption_gate_forbids_preempting():
    spec = {"preemptionGates": [{"name": "g"}]}
    assert not only(read(spec=spec)).may_preempt
    assert only(read(spec=spec, status={"preemptionGates": [{"name": "g", "position": "Open"}]})).may_preempt


def test_a_copied_template_does_not_hold_its_owner():
    gated = {"template": template({"scheduling.k8s.io/group-name": "g"}, schedulingGates=[{"name": "long-gone"}])}
    gang = only(read(gated, metadata=JOB))
    assert gang.group is None and gang.pod_sets[0].minimum is None
    assert "long-gone" in problem(read(gated), "Held")


@pytest.mark.parametrize("count", [4, "many"])
def test_a_finished_workload_asks_for_nothing(count):
    assert read({"count": count}, status=conditions("Finished"))[0].finished


@pytest.mark.parametrize(
    ("pod_set", "cause"),
    [
        ({"minCount": 5}, "podSets[0].minCount"),
        ({"count": 10**7}, "podSets[0].count"),
        ({"template": {}}, "podSets[0].template.spec.containers"),
        ({"topologyRequest": {"podSetSliceSize": 2}}, "podSets[0].topologyRequest"),
    ],
)
def test_bad_pod_sets(pod_set, cause):
    assert f"Workload default/x: spec.{cause}" in problem(read(pod_set))
