import pytest
from gangpack.adapters.volcano import marks
from gangpack.engine.errors import InputError
from gangpack.engine.model.rows import LOWEST_TIER, Locality, Preference, Requirement, Slice, Subgroups, Term

from .queue_rows import GPU, only, owned_by, problem, rows, template, warned

JOB = owned_by("batch.volcano.sh/v1alpha1", "Job", "x")
SOFT = Locality(None, LOWEST_TIER, "tiers")
SAME_MODEL = {"podGroupSelector": {"matchLabels": {"model": "m"}}}
PARTITIONS = {"totalPartitions": 2, "partitionSize": 2}


def group(metadata=None, **spec):
    return rows("scheduling.volcano.sh/v1beta1", "PodGroup", spec, metadata=metadata)


def job(*tasks, phase=None, **spec):
    tasks = [{"replicas": 4, "template": template(), **task} for task in tasks]
    return rows("batch.volcano.sh/v1alpha1", "Job", {"tasks": tasks, **spec}, status={"state": {"phase": phase}})


def minimums(gang):
    return gang.minimum, [pod_set.minimum for pod_set in gang.pod_sets]


def test_an_empty_pod_group_starts_pods_one_at_a_time_in_the_default_queue():
    gang = only(group())
    assert (gang.minimum, gang.queue, gang.locality) == (1, "Queue.scheduling.volcano.sh/default", None)
    assert gang.policy and gang.counts_succeeded


def test_queue_references():
    assert only(group(queue="namespace/")).queue == "Queue.scheduling.volcano.sh/namespace/"
    assert only(group(queue="namespace/t")).queue == "NamespaceQueue.scheduling.volcano.sh/t"
    assert group(queue="t", minMember=-1)[0].queue == "Queue.scheduling.volcano.sh/t"
    labels = {"labels": {"kueue.x-k8s.io/queue-name": "q"}}
    assert only(group(labels, queue="default")).queue == "LocalQueue.kueue.x-k8s.io/q"


def test_minimum_resources_leave_out_resource_quota_names():
    resources = {"count/pods": 2, "cpu": 2, "limits.cpu": 4, f"requests.{GPU}": 8, GPU: 8}
    assert only(group(minResources=resources)).minimum_resources == (("cpu", 2000), (GPU, 8))


def test_role_minimums_count_only_within_min_member():
    roles = {"worker": 2, "ps": 1, "idle": 0}
    assert only(group(minMember=3, minTaskMember=roles)).set_minimums == (("ps", 1), ("worker", 2))
    gang, message = warned(group(minMember=2, minTaskMember=roles))
    assert gang.set_minimums == () and "minTaskMember" in message


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        ({"highestTierAllowed": 0}, Locality("tier:0", LOWEST_TIER, "tiers")),
        ({"mode": "hard", "highestTierName": "spine"}, Locality("spine", LOWEST_TIER, "tiers")),
        ({"mode": "soft", "highestTierAllowed": 1}, SOFT),
    ],
)
def test_network_topology(topology, expected):
    assert only(group(networkTopology=topology)).locality == expected
    assert only(job({}, networkTopology=topology)).locality == expected


def test_a_hard_rule_without_a_tier_is_reported():
    gang, message = warned(group(networkTopology={"mode": "hard"}))
    assert gang.locality == SOFT and "names no tier" in message


def test_subgroups():
    policy = {"name": "p", "matchLabelKeys": ["k"], "subGroupSize": 2, "minSubGroups": 3}
    policy["networkTopology"] = {"mode": "soft"}
    assert only(group(subGroupPolicy=[policy])).subgroups == (Subgroups("p", (), ("k",), 2, 3, SOFT),)
    assert only(group(JOB, subGroupPolicy=[policy])).subgroups == (Subgroups("p", (), ("k",), 2, 0, SOFT),)


def test_anti_affinity_between_gangs():
    terms = {
        "required": [SAME_MODEL | {"topologyTier": 1}],
        "preferred": [{"podGroupSelector": {}, "namespaceSelector": {}, "topologyTierName": "spine", "weight": 30}],
    }
    gang = only(group({"namespace": "team"}, topologyAffinity={"podGroupAntiAffinity": terms}))
    assert gang.anti_affinity == (Term("tier:1", (Requirement("model", "In", ("m",)),), ("team",)),)
    assert gang.preferences == (Preference(-30, Term("spine", (), (), ())),)
    assert "only podGroupAntiAffinity" in problem(group(topologyAffinity={"subGroupAffinity": terms}), "Unsupported")


@pytest.mark.parametrize(
    "spec",
    [
        {"minMember": -1},
        {"minTaskMember": {"a": -1}},
        {"minResources": {"cpu": "x"}},
        {"networkTopology": {"mode": "firm"}},
        {"networkTopology": {"highestTierAllowed": -1}},
        {"networkTopology": {"highestTierAllowed": 1, "highestTierName": "a"}},
        {"subGroupPolicy": [{"name": "a"}, {"name": "a"}]},
        {"subGroupPolicy": [{"name": "a", "subGroupSize": 0}]},
        {"topologyAffinity": {"podGroupAntiAffinity": {"required": [SAME_MODEL]}}},
        {"topologyAffinity": {"podGroupAntiAffinity": {"required": [{"topologyTier": 1}]}}},
        {"topologyAffinity": {"podGroupAntiAffinity": {"preferred": [SAME_MODEL | {"topologyTier": 1}]}}},
    ],
)
def test_bad_pod_groups(spec):
    assert f"PodGroup default/x: spec.{next(iter(spec))}" in problem(group(**spec))


def test_a_job_names_and_labels_pods_as_its_controller_does():
    gang = only(job({}, {"name": "ps"}, queue="q", priorityClassName="high"))
    first, second = gang.pod_sets
    assert (first.pod_name, second.pod_name, second.scheduler) == ("x-default0-{index}", "x-ps-{index}", "volcano")
    assert second.labels["volcano.sh/task-spec"] == "ps" and second.labels["volcano.sh/job-name"] == "x"
    assert (gang.queue, gang.priority_class) == (
        "Queue.scheduling.volcano.sh/q",
        "PriorityClass.scheduling.k8s.io/high",
    )


def test_a_real_pod_finds_its_place_in_the_job():
    annotations = {"scheduling.k8s.io/group-name": "x-uid", "volcano.sh/task-spec": "ps", "volcano.sh/task-index": "3"}
    pod = only(rows("v1", "Pod", template()["spec"], metadata=JOB | {"annotations": annotations}))
    assert (pod.group, pod.pod_set, pod.index) == ("PodGroup.scheduling.volcano.sh/x-uid", "ps", 3)
    assert pod.owners == ("Job.batch.volcano.sh/x",)


def test_job_minimums():
    assert minimums(only(job({}, {"minAvailable": 1}))) == (5, [4, 1])
    assert minimums(only(job({}, {"minAvailable": 1}, minAvailable=7))) == (7, [4, 1])
    assert minimums(only(job({}, {}, minAvailable=3))) == (3, [0, 0])
    assert minimums(only(job({"minAvailable": 0}))) == (1, [0])
    assert minimums(only(job({"partitionPolicy": PARTITIONS | {"minPartitions": 1}}, {}, minAvailable=3))) == (
        3,
        [2, 0],
    )
    assert minimums(only(job({"partitionPolicy": PARTITIONS, "minAvailable": 3}))) == (3, [4])


@pytest.mark.parametrize(
    ("topology", "expected"),
    [({"highestTierAllowed": 1}, Slice("tier:1", 2)), ({"mode": "soft"}, Slice(LOWEST_TIER, 2, False))],
)
def test_partitions_are_slices(topology, expected):
    (pod_set,) = only(job({"partitionPolicy": PARTITIONS | {"networkTopology": topology}})).pod_sets
    assert (pod_set.step, pod_set.locality) == (2, Locality(tree="tiers", slices=(expected,)))


def after(name, other):
    return {"name": name, "dependsOn": {"name": [other]}}


@pytest.mark.parametrize(
    ("tasks", "spec", "cause"),
    [
        ([], {}, "tasks: is missing"),
        ([{"name": "a"}, {"name": "a"}], {}, "used twice"),
        ([{"minAvailable": 5}], {}, "tasks[0].minAvailable"),
        ([{}], {"minAvailable": 5}, "spec.minAvailable"),
        ([{"replicas": 10**9}], {}, "tasks[0].replicas"),
        ([{"replicas": 5, "partitionPolicy": PARTITIONS}], {}, "are not its 5 replicas"),
        ([{"partitionPolicy": PARTITIONS | {"minPartitions": 3}}], {}, "minPartitions: 3"),
        ([{"minAvailable": 3, "partitionPolicy": PARTITIONS | {"minPartitions": 1}}], {}, "not the 2 pods"),
        ([after("a", "b"), after("b", "a")], {}, "cycle"),
        ([after("a", "b")], {}, "no task b"),
        ([{}], {"runningEstimate": "1d"}, "runningEstimate"),
        ([{}], {"runningEstimate": "-1h"}, "runningEstimate"),
    ],
)
def test_jobs_that_volcano_rejects(tasks, spec, cause):
    assert cause in problem(job(*tasks, **spec))


def test_dependent_tasks_are_planned_together():
    gang, message = warned(job(after("launcher", "worker"), {"name": "worker"}))
    assert gang.minimum == 8 and "dependsOn" in message


@pytest.mark.parametrize(("text", "seconds"), [("1h30m", 5400), ("1.5s500ms", 2), ("0s", None)])
def test_running_estimate(text, seconds):
    assert only(job({}, runningEstimate=text)).run_time == seconds


def test_a_jobs_volumes_and_numa_policy_are_not_dropped():
    (pod_set,) = only(job({}, volumes=[{"volumeClaimName": "data"}])).pod_sets
    assert pod_set.shape.volumes == ("PersistentVolumeClaim/data",)
    assert only(job({}, volumes=[{"volumeClaim": {}}])).pod_sets[0].shape.volume_templates
    assert "NUMA" in problem(job({"topologyPolicy": "single-numa-node"}), "Unsupported")


def test_phases():
    assert only(job({}, phase="Completed")).finished and job({"replicas": -1}, phase="Failed")[0].finished
    assert not only(job({}, phase="Running")).finished
    assert "Aborted" in problem(job({}, phase="Aborted"), "Held")


def test_marks_of_a_pod_without_a_group():
    annotations = {"scheduling.volcano.sh/queue-name": "q", "volcano.sh/network-topology-highest-tier": "2"}
    gang = marks.lone_gang("ns", "p", annotations, "volcano")
    assert (gang.queue, gang.locality.required) == ("Queue.scheduling.volcano.sh/q", "tier:2")
    assert marks.lone_gang("ns", "p", {}, "volcano").queue == "Queue.scheduling.volcano.sh/default"
    assert marks.lone_gang("ns", "p", annotations, "default-scheduler") is None
    assert marks.preemptable({}, {}) and not marks.preemptable({"volcano.sh/preemptable": "false"}, {})
    with pytest.raises(InputError, match="network-topology-mode"):
        marks.locality({"volcano.sh/network-topology-mode": "firm"})
