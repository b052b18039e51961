"""Jobs, groups, volumes and the registry."""

import json

import pytest
from gangpack.adapters.document import Document
from gangpack.adapters.kubernetes.selectors import NOTHING
from gangpack.adapters.reader import Reader, read
from gangpack.adapters.registry import BUILT_IN, KINDS
from gangpack.engine.config import Config
from gangpack.engine.errors import InputError
from gangpack.engine.model.rows import Key, Locality, Requirement, source_key

from tests.reference import build
from tests.reference.build import BLOCK, RACK


def rows(*manifests, **config):
    return read(*manifests, config=Config(**config)).rows()


def row(manifest, **config):
    (only,) = rows(manifest, **config)
    return only


def job(count=4, status=None, options=None, **spec):
    made = build.job("j", count, **options or {})
    made["spec"] = build.present(**made["spec"] | spec)
    return made | build.present(status=status)


@pytest.mark.parametrize(
    ("made", "version", "is_gang"),
    [
        (job(), "1.36", True),
        (job(), "1.35", False),
        (job(), "1.37", False),
        (job(completions=8), "1.36", False),
        (job(completionMode=None), "1.36", False),
        (job(completionMode=None, options={"queue": "q"}), "1.37", True),
        (job(scheduling={"schedulingPolicy": {"gang": {}}}), "1.37", True),
        (job(scheduling={"schedulingPolicy": {"basic": {}}}), "1.36", False),
    ],
)
def test_when_a_job_is_a_gang(made, version, is_gang):
    gang = row(made, kubernetes_version=version)
    (pods,) = gang.pod_sets
    assert gang.independent is not is_gang
    assert (pods.count, gang.minimum or pods.minimum or pods.count) == (4, 4 if is_gang else 1)


def test_a_job_that_asks_for_its_scheduling():
    scheduling = {
        "schedulingPolicy": {"gang": {"minCount": 3}},
        "schedulingConstraints": {"topology": [{"key": RACK}]},
        "disruptionMode": {"all": {}},
    }
    gang = row(job(scheduling=scheduling, activeDeadlineSeconds=60))
    assert (gang.pod_sets[0].minimum, gang.disruption, gang.run_time) == (3, "gang", 60)
    assert gang.locality == Locality(RACK, tree="label")


def test_ended_indexes_ask_for_nothing():
    (pods,) = row(job(8, {"completedIndexes": "0-2,6", "failedIndexes": "3", "succeeded": 4})).pod_sets
    assert (pods.count, pods.done) == (3, ((0, 3), (6, 6)))
    assert row(job(4, {"succeeded": 7}, completions=9, completionMode=None)).pod_sets[0].count == 2
    assert row(job(4, {"succeeded": 1, "active": 2}, completions=None, completionMode=None)).pod_sets[0].count == 2


def test_a_finished_job_asks_for_nothing_even_if_it_is_bad():
    status = {"conditions": [{"type": "Failed", "status": "True"}]}
    assert row(job(4, status)).finished
    assert row(job(4, status, parallelism=-1)).finished
    assert not row(job(4, {"conditions": [{"type": "Failed", "status": "False"}]})).finished


def test_suspension_holds_only_outside_a_queue():
    assert row(job(suspend=True)).problem.reason == "Held"
    assert row(job(suspend=True, options={"queue": "q"})).problem is None


def test_a_job_that_runs_elsewhere_gets_no_placeholders():
    gang, notice = rows(job(managedBy="kueue.x-k8s.io/multikueue"))
    assert not gang.placeholders
    assert "multikueue" in notice.message


def test_placeholders_carry_the_controllers_labels():
    term = {"topologyKey": RACK, "labelSelector": {}, "matchLabelKeys": ["job-name"]}
    (pods,) = row(build.job("j", 2, build.spec(affinity=build.apart(term)), pod_labels={"a": "b"})).pod_sets
    assert (pods.pod_name, pods.labels["a"], pods.labels["batch.kubernetes.io/job-name"]) == ("j-{index}", "b", "j")
    assert pods.shape.anti_affinity[0].selector == (Requirement("job-name", "In", ("j",)),)
    per_pod = build.spec(affinity=build.apart(term | {"matchLabelKeys": [build.INDEX]}))
    assert row(build.job("j", 2, per_pod)).problem.reason == "Unsupported"


def test_a_jobs_pod():
    pod = row(build.job_pod(job(), 3))
    assert (pod.owners, pod.pod_set, pod.index, pod.controlled) == (("Job.batch/j",), None, 3, True)


def test_a_template_that_names_a_node_is_pinned():
    (pods,) = row(build.job("j", 1, build.spec(nodeName="n1"))).pod_sets
    assert pods.shape.selector == (Requirement("metadata.name", "In", ("n1",)),)


def test_kueues_labels_come_before_the_template():
    labels = {build.KUEUE + "priority-class": "high", build.KUEUE + "max-exec-time-seconds": "30"}
    made = build.job("j", 4, build.spec(priorityClassName="low"), queue="q", labels=labels)
    made["spec"]["activeDeadlineSeconds"] = 90
    gang = row(made)
    assert (gang.priority_class, gang.run_time) == ("WorkloadPriorityClass.kueue.x-k8s.io/high", 30)
    assert (gang.queue, gang.disruption) == ("LocalQueue.kueue.x-k8s.io/q", "gang")


def test_own_annotations_add_to_kueues():
    place = {build.REQUIRED: BLOCK, build.GANG_PREFERRED: RACK, build.BALANCED: "true"}
    marks = {build.MIN_COUNT: "4", build.STEP: "2", "gangpack.io/preemptable": "false", build.GANG_REQUIRED: "zone"}
    gang = row(build.job("j", 8, place=place, annotations=marks))
    (pods,) = gang.pod_sets
    assert (pods.locality, pods.minimum, pods.step) == (Locality(BLOCK, RACK, balanced=True), 4, 2)
    assert (gang.locality, gang.preemptable) == (Locality("zone"), False)


def test_a_minimum_makes_any_job_a_gang():
    for options in ({"annotations": {build.MIN_COUNT: "3"}}, {"place": {build.MIN_COUNT: "3"}}):
        gang = row(job(completionMode=None, options=options))
        assert (gang.independent, gang.minimum, gang.pod_sets[0].minimum) == (False, None, 3)


@pytest.mark.parametrize(
    ("made", "text"),
    [
        (job(10**9), "limit of 1000000"),
        (job(parallelism="many"), "spec.parallelism"),
        (job(completionMode="Sorted"), "spec.completionMode"),
        (job(status={"completedIndexes": "3-1"}), "status.completedIndexes"),
        (job(scheduling={"schedulingPolicy": {"gang": {"minCount": 9}}}), "minCount"),
        (job(options={"place": {build.REQUIRED: RACK, build.GANG_REQUIRED: BLOCK}}), "conflicts"),
        (job(options={"place": {build.STEP: "3"}}), "does not divide"),
        (job(options={"annotations": {build.BALANCED: "true"}}), "needs a preferred level"),
    ],
)
def test_a_bad_job_keeps_its_name_and_owner(made, text):
    gang = row(build.owned(made, build.manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "set", {})))
    assert (gang.name, gang.owner, gang.problem.reason) == ("j", "JobSet.jobset.x-k8s.io/set", "Invalid")
    assert text in gang.problem.message


def group(version="v1beta1", kind="PodGroup", **spec):
    return build.manifest(f"scheduling.k8s.io/{version}", kind, "g", {"spec": spec}, "default")


GANG = {"gang": {"minCount": 3}}


@pytest.mark.parametrize(
    ("version", "mode", "expected"),
    [
        ("v1alpha2", "PodGroup", "gang"),
        ("v1alpha2", "Pod", "pod"),
        ("v1beta1", {"all": {}}, "gang"),
        ("v1alpha3", None, None),
    ],
)
def test_pod_group(version, mode, expected):
    gang = row(group(version, schedulingPolicy=GANG, disruptionMode=mode, priority=7, preemptionPolicy="Never"))
    assert (gang.minimum, gang.disruption, gang.priority, gang.may_preempt, gang.policy) == (
        3,
        expected,
        7,
        False,
        True,
    )


def test_a_basic_group_is_independent_pods():
    assert row(group(schedulingPolicy={"basic": {}})).independent


def test_composites():
    parent = row(group("v1alpha3", "CompositePodGroup", schedulingPolicy={"gang": {"minGroupCount": 2}}))
    assert parent.minimum_groups == 2
    for policy in (GANG, {}):
        child = row(group(schedulingPolicy=policy, parentCompositePodGroupName="g"))
        assert child.group == f"{parent.kind}/g"
        assert (child.problem is None) == bool(policy)


def test_a_group_of_a_job_is_owned_by_the_job_not_its_workload():
    made = group(schedulingPolicy=GANG)
    made["metadata"]["ownerReferences"] = [
        {"apiVersion": "scheduling.k8s.io/v1alpha2", "kind": "Workload", "name": "w"},
        {"apiVersion": "batch/v1", "kind": "Job", "name": "j"},
    ]
    assert row(made).owner == "Job.batch/j"


def test_only_the_first_workload_version_holds_groups():
    assert rows(group(kind="Workload", podGroupTemplates=[{"name": "a", "schedulingPolicy": GANG}])) == []
    gang = row(group("v1alpha1", "Workload", podGroups=[{"name": "a", "policy": GANG}]))
    reference = {"name": "g", "podGroup": "a"}
    assert (row(build.pod("p", build.spec(workloadRef=reference))).group, gang.minimum) == (
        f"{gang.kind}/{gang.name}",
        3,
    )
    keyed = build.spec(workloadRef=reference | {"podGroupReplicaKey": "0"})
    assert row(build.pod("p", keyed)).problem.reason == "Unsupported"


def test_a_job_whose_template_names_a_group_leaves_the_minimum_to_it():
    gang = row(build.job("j", 4, build.spec(schedulingGroup={"podGroupName": "g"})))
    assert (gang.group, gang.pod_sets[0].minimum) == ("PodGroup.scheduling.k8s.io/g", 0)


def test_priority_class():
    body = {"value": 5, "globalDefault": True, "preemptionPolicy": "Never"}
    made = row(build.manifest("scheduling.k8s.io/v1", "PriorityClass", "c", body))
    assert (made.value, made.default, made.may_preempt) == (5, True, False)


def test_namespace():
    made = row(build.manifest("v1", "Namespace", "ml", {}, annotations={"scheduling.volcano.sh/queue-name": "q"}))
    assert made.labels == {"kubernetes.io/metadata.name": "ml"}
    assert made.redirects == (("Queue.scheduling.volcano.sh/default", "Queue.scheduling.volcano.sh/q"),)


def test_budget():
    def budget(**body):
        return rows(build.manifest("policy/v1", "PodDisruptionBudget", "b", body))

    (made,) = budget(spec={"selector": {}}, status={"disruptionsAllowed": 2, "disruptedPods": {"p": build.stamp(0)}})
    assert (made.selector, made.allowed, made.disrupted) == ((), 2, ("p",))
    (made,) = budget(spec={"maxUnavailable": 1})
    assert (made.selector, made.allowed) == (NOTHING, 1)
    made, notice = budget(spec={"minAvailable": "50%"})
    assert made.allowed == 0
    assert "disruptionsAllowed" in notice.message


@pytest.mark.parametrize(
    ("spec", "phase", "reason"),
    [({"volumeName": "v"}, "Bound", None), ({"volumeName": "v"}, "Lost", "Held"), ({}, "Pending", None)],
)
def test_claim(spec, phase, reason):
    body = {"spec": spec | {"accessModes": ["ReadWriteOncePod"]}, "status": {"phase": phase}}
    claim = row(build.manifest("v1", "PersistentVolumeClaim", "c", body))
    assert (claim.problem and claim.problem.reason, claim.exclusive) == (reason, True)
    assert claim.uses == ("PersistentVolume/v" if spec else None)
    pod = row(build.pod("p", build.spec(volumes=[{"persistentVolumeClaim": {"claimName": "c"}}, {"emptyDir": {}}])))
    assert pod.shape.volumes == (f"{claim.kind}/c",)


def test_a_volume_joins_its_affinity_and_its_zones():
    zone = "topology.kubernetes.io/zone"
    body = {"spec": {"nodeAffinity": {"required": build.node_terms(RACK, "In", "a")}}}
    in_zone, zoneless = row(build.manifest("v1", "PersistentVolume", "v", body, labels={zone: "x__y"})).any_of
    assert in_zone == (Requirement(RACK, "In", ("a",)), Requirement(zone, "In", ("x", "y")))
    assert {Requirement(RACK, "In", ("a",)), Requirement(zone, "DoesNotExist")} <= set(zoneless)


def document(api_version, kind, **body):
    return Document(api_version, kind, json.dumps(body).encode(), "file")


def test_unrelated_kinds_are_skipped():
    other = document("example.com/v1", "Job")
    assert (list(Reader(Config()).rows_of(other)), BUILT_IN.key_of(other)) == ([], None)


def test_an_unknown_version_is_read_with_a_notice():
    gang, notice = rows(group("v9", schedulingPolicy=GANG))
    assert gang.minimum == 3
    assert "v9" in notice.message


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_every_kind_keys_its_rows_by_its_object(kind):
    api_version = f"{kind.group}/{kind.versions[0]}".lstrip("/")
    key = Key(kind.name, "ml" if kind.namespaced else "", "x")
    for spec in ({}, "nonsense"):
        made = document(api_version, kind.kind, metadata={"name": "x", "namespace": "ml"}, spec=spec)
        assert BUILT_IN.key_of(made) == key
        if kind.salvage is not None or not spec:
            assert {source_key(each) for each in Reader(Config()).rows_of(made)} <= {key}
    with pytest.raises(InputError, match=r"file: .*metadata\.name"):
        BUILT_IN.key_of(document(api_version, kind.kind))
