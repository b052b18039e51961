"""Kinds that a config declares, kinds that nobody has, and the lifecycles of the built-in ones."""

import json

import gangpack
import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, nodes, racks_used, schedule, statuses

SITE = [b.node("n1"), b.node("n2")]
ROLES = "spec.roles.*."
SWEEP = {
    "group": "example.com",
    "kind": "Sweep",
    "plural": "sweeps",
    "pod_sets": [{"template": ROLES + "template", "count": ROLES + "replicas", "name_path": ROLES + "name"}],
    "minimum": "spec.minAvailable",
    "pod_set_label": "example.com/role",
    "finished": {"status.phase": ["Done"]},
}


def sweep(workers=2, status=None, **fields):
    roles = [
        {"name": "driver", "template": b.template(b.spec(0, 1))},
        {"name": "worker", "replicas": workers, "template": b.template(b.spec(8))},
    ]
    return b.manifest(
        "example.com/v1", "Sweep", "s", {"spec": {"roles": roles, **fields}, "status": status or {}}, "default"
    )


@pytest.mark.parametrize(
    ("made", "placed"),
    [(sweep(), 3), (sweep(3), 0), (sweep(3, minAvailable=2), 3), (sweep(status={"phase": "Done"}), 0)],
)
def test_a_declared_kind_is_a_gang(made, placed):
    assert len(schedule(SITE, made, workload_kinds=[SWEEP]).bindings) == placed


def test_the_pods_of_a_declared_kind_take_its_placeholders_and_it_can_be_deleted():
    pod = b.owned(b.pod("first", b.spec(8), labels={"example.com/role": "worker"}), sweep())
    scheduler = loaded(SITE, sweep(3), pod, workload_kinds=[SWEEP])
    assert gangs(scheduler.schedule())["s"]["desired"] == 4
    scheduler.delete(sweep(3), pod)
    assert not scheduler.schedule().gangs


def test_a_bad_field_of_a_declared_kind_is_named():
    assert "spec.roles[1].replicas" in gangs(schedule(SITE, sweep(-1), workload_kinds=[SWEEP]))["s"]["message"]


@pytest.mark.parametrize("change", [{"minimum": "spec.roles"}, {"group": "batch", "kind": "Job"}, {"pod_sets": [{}]}])
def test_a_bad_declaration_is_refused(change):
    with pytest.raises(gangpack.InputError, match="config"):
        schedule(SITE, workload_kinds=[SWEEP | change])


def test_a_succeeded_pod_of_a_declared_kind_is_not_planned_again():
    pods = [b.pod(f"s-worker-{at}", b.spec(8), on=f"n{at + 1}", labels={"example.com/role": "worker"}) for at in (0, 1)]
    pods[0]["status"]["phase"] = "Succeeded"
    plan = schedule(SITE, sweep(), [b.owned(each, sweep()) for each in pods], workload_kinds=[SWEEP])
    assert plan.bindings["pod"].to_pylist() == ["s-driver-0"]


def test_an_undeclared_kind_gives_a_warning_until_it_is_deleted():
    made = sweep()
    made["spec"]["roles"][0]["template"]["spec"]["containers"][0]["image"] = "x"
    scheduler = loaded(SITE, made)
    (warning,) = scheduler.schedule().warnings.to_pylist()
    assert (warning["kind"], "workload_kinds" in warning["message"]) == ("Sweep", True)
    scheduler.delete(made)
    assert not scheduler.schedule().warnings


@pytest.mark.parametrize(
    ("kind", "specs"), [("TFJob", "tf"), ("JAXJob", "jax"), ("XGBoostJob", "xgb"), ("PaddleJob", "paddle")]
)
@pytest.mark.parametrize(("network", "placed"), [(False, 3), (True, 0)])
def test_kubeflow_jobs_are_gangs_with_their_operators_port(kind, specs, network, placed):
    worker = {"replicas": 3, "template": b.template(b.spec(1, hostNetwork=network))}
    made = b.manifest("kubeflow.org/v1", kind, "j", {"spec": {f"{specs}ReplicaSpecs": {"Worker": worker}}}, "default")
    assert len(schedule(SITE, made).bindings) == placed


def test_a_ray_service_stands_in_for_its_cluster_until_it_has_one():
    cluster = {"headGroupSpec": {"template": b.template(b.spec(8))}}
    made = b.manifest("ray.io/v1", "RayService", "s", {"spec": {"rayClusterConfig": cluster}}, "default")
    assert statuses(schedule(SITE, made)) == {"s": "Scheduled"}
    made["status"] = {"activeServiceStatus": {"rayClusterName": "s-abc"}}
    real = b.owned(b.manifest("ray.io/v1", "RayCluster", "s-abc", {"spec": cluster}, "default"), made)
    assert statuses(schedule(SITE, made, real)) == {"s-abc": "Scheduled"}


@pytest.mark.parametrize(("second", "placed"), [(1, 2), (2, 0)])
def test_the_components_of_an_app_wrapper_start_together(second, placed):
    parts = [{"template": b.job(name, count, b.spec(8))} for name, count in (("a", 1), ("b", second))]
    made = b.manifest("workload.codeflare.dev/v1beta2", "AppWrapper", "w", {"spec": {"components": parts}}, "default")
    assert len(schedule(SITE, made).bindings) == placed


def trainer(kind, name, spec):
    return b.manifest("trainer.kubeflow.org/v1alpha1", kind, name, {"spec": spec}, "default")


def in_job(name, pod_spec):
    return {"name": name, "template": {"spec": {"template": {"spec": pod_spec}}}}


PATCH_FORMS = {
    "podSpecOverrides": lambda job, pod: {"targetJobs": [{"name": job}], **pod},
    "podTemplateOverrides": lambda job, pod: {"targetJobs": [{"name": job}], "spec": pod},
    "runtimePatches": lambda job, pod: {
        "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [in_job(job, pod)]}}}
    },
}


@pytest.mark.parametrize("form", PATCH_FORMS)
def test_a_train_jobs_patches_select_and_tolerate_nodes(form):
    zone, only_a = "topology.kubernetes.io/zone", {"topology.kubernetes.io/zone": "a"}
    site = [b.node(name, labels={zone: name}, taints=[b.taint("kept")] * (name == "c")) for name in "abc"]
    jobs = [in_job("init", b.spec(0, 1, nodeSelector=only_a)), in_job("node", b.spec(8, nodeSelector=only_a))]
    runtime = trainer("TrainingRuntime", "rt", {"template": {"spec": {"replicatedJobs": jobs}}})

    def plan(*patches):
        spec = {"runtimeRef": {"name": "rt", "kind": "TrainingRuntime"}, form: [PATCH_FORMS[form](*x) for x in patches]}
        return schedule(site, runtime, trainer("TrainJob", "t", spec))

    def where(*patches):
        return {row["pod_set"]: row["node"] for row in plan(*patches).bindings.to_pylist()}

    to_b, to_c = ({"nodeSelector": {zone: name}} for name in "bc")
    assert where() == {"init": "a", "node": "a"}
    assert where(("init", to_b)) == {"init": "b", "node": "a"}
    assert where(("node", to_b), ("node", to_c)) == {}
    tolerant = {"tolerations": [{"key": "kept", "operator": "Exists"}]}
    assert where(("node", tolerant), ("node", to_c)) == {"init": "a", "node": "c"}
    assert statuses(plan(("other", to_b))) == {"t": "Unsupported"}


def test_a_replica_set_is_planned_only_without_a_deployment():
    deployment = b.deployment("d", 2, b.spec(1))
    bare = b.manifest("apps/v1", "ReplicaSet", "d-abc", {"spec": deployment["spec"]}, "default")
    assert statuses(schedule(SITE, bare)) == {"d-abc": "Scheduled"}
    assert statuses(schedule(SITE, deployment, b.owned(bare, deployment))) == {"d": "Scheduled"}


def child_job(owner, index, status):
    labels = {"jobset.sigs.k8s.io/replicatedjob-name": "w", "jobset.sigs.k8s.io/job-index": str(index)}
    return b.owned(b.job(f"js-w-{index}", 2, b.spec(4), labels=labels) | {"status": status}, owner)


@pytest.mark.parametrize(
    ("status", "left"),
    [
        ({"succeeded": 2, "completedIndexes": "0-1"}, ["js-w-1-0", "js-w-1-1"]),
        ({"succeeded": 1, "completedIndexes": "0"}, ["js-w-0-1", "js-w-1-0", "js-w-1-1"]),
    ],
)
def test_what_a_job_of_a_job_set_has_completed_is_not_planned_again(status, left):
    owner = b.job_set("js", {"w": b.job_spec(2, b.spec(4))})
    owner["spec"]["replicatedJobs"][0]["replicas"] = 2
    assert sorted(schedule(SITE, owner, child_job(owner, 0, status)).bindings["pod"].to_pylist()) == left


def test_a_later_stage_takes_the_room_of_an_earlier_one():
    made = b.job_set("js", {"train": b.job_spec(2, b.spec(8)), "test": b.job_spec(1, b.spec(8))})
    made["spec"]["replicatedJobs"][1]["dependsOn"] = [{"name": "train", "status": "Complete"}]
    assert set(schedule(SITE, made).bindings["pod_set"].to_pylist()) == {"train"}
    made["status"] = {"replicatedJobsStatus": [{"name": "train", "succeeded": 1}]}
    assert set(schedule(SITE, made).bindings["pod_set"].to_pylist()) == {"test"}


KOORDINATOR = {"gang.scheduling.koordinator.sh/name": "g", "gang.scheduling.koordinator.sh/min-available": "3"}
YUNIKORN = {
    "yunikorn.apache.org/app-id": "g",
    "yunikorn.apache.org/task-group-name": "w",
    "yunikorn.apache.org/task-groups": json.dumps([{"name": "w", "minMember": 3}]),
}


@pytest.mark.parametrize("marks", [KOORDINATOR, YUNIKORN])
@pytest.mark.parametrize(("gpus", "placed"), [(4, 3), (8, 0)])
def test_other_schedulers_marks_make_one_gang_of_pods_or_of_workloads(marks, gpus, placed):
    workloads = [b.deployment("a", 1, b.spec(gpus)), b.deployment("b", 2, b.spec(gpus))]
    for each in workloads:
        each["spec"]["template"].setdefault("metadata", {})["annotations"] = marks
    for made in (workloads, b.members("p", 3, b.spec(gpus), annotations=marks)):
        assert len(schedule(SITE, made).bindings) == placed


@pytest.mark.parametrize(("count", "placed"), [(2, 2), (3, 0)])
def test_a_kai_group_keeps_to_its_required_level(count, placed):
    levels = {"spec": {"levels": [{"nodeLabel": b.RACK, "alias": "rack"}]}}
    body = {"spec": {"minMember": count, "topologyConstraint": {"requiredTopologyLevel": "rack"}}}
    objects = [
        b.manifest("kai.scheduler/v1alpha1", "Topology", "t", levels),
        b.manifest("scheduling.run.ai/v2alpha2", "PodGroup", "g", body, "default"),
        b.members("p", count, b.spec(8), annotations={"pod-group-name": "g"}),
    ]
    plan = schedule(b.racks([8], [8, 8]), objects)
    assert (len(plan.bindings), len(racks_used(plan))) == (placed, bool(placed))


def test_a_mark_that_is_not_understood_is_never_passed_over():
    soft = schedule(SITE, b.job("j", 1, annotations={"kai.scheduler/new-idea": "x"}))
    assert "kai.scheduler/new-idea" in soft.warnings["message"][0].as_py()
    assert statuses(schedule(SITE, b.pod("p", labels={"kai.scheduler/node-pool": "a"}))) == {"p": "Unsupported"}


def test_spreading_keeps_replicas_out_of_a_crowded_rack():
    rule = {
        "rules": [{"topologyKey": b.RACK, "maxShareAllowingPlacement": "50%"}],
        "workloadLabelSelectors": [{"key": "app", "operator": "Exists"}],
    }
    marks = {b.REQUIRED: b.RACK, b.KUEUE + "podset-topology-spreading": json.dumps(rule)}
    jobs = [b.job(f"j{index}", 2, b.spec(1), marks, labels={"app": "a"}, created=index) for index in range(4)]
    assert sorted(nodes(schedule(b.racks([8], [8]), jobs, levels=b.LEVELS)).values()) == [4, 4]


def test_schedule_anyway_spreads_where_it_costs_nothing():
    spread = [b.spread(b.HOST, {"app": "a"}, whenUnsatisfiable="ScheduleAnyway")]
    old = [b.pod("same", b.spec(1), on="n1", labels={"app": "a"}), b.pod("other", b.spec(1), on="n2")]
    new = b.pod("new", b.spec(1, topologySpreadConstraints=spread), labels={"app": "a"})
    assert nodes(schedule(SITE, old, new)) == {"n2": 1}
