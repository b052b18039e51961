"""Workloads whose pods come through other objects: AppWrappers, Ray's kinds, and other schedulers' groups."""

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, gangs, loaded, nodes, schedule, statuses
from .test_kueue_workloads import workload

SITE = [b.node("n1"), b.node("n2")]
IN_GROUP = {"scheduling.x-k8s.io/pod-group": "g"}


def coscheduling(minimum):
    return b.manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", {"spec": {"minMember": minimum}}, "default")


def kai_group(**spec):
    return b.manifest("scheduling.run.ai/v2alpha2", "PodGroup", "g", {"spec": spec}, "default")


def queue(gpus):
    return [b.flavor(topology=None), *b.queue("main", gpus)]


def queued(made):
    return made | {"metadata": made["metadata"] | {"labels": b.queued("main")}}


def succeeded(pod):
    return pod | {"status": pod["status"] | {"phase": "Succeeded"}}


def app_wrapper(*parts):
    spec = {"components": [{"template": each} for each in parts]}
    return b.manifest("workload.codeflare.dev/v1beta2", "AppWrapper", "w", {"spec": spec}, "default")


def one_by_one(count):
    job = b.job("j", count, b.spec(8))
    del job["spec"]["completionMode"]
    return job


@pytest.mark.parametrize("make", [one_by_one, lambda count: b.deployment("d", count, b.spec(8))])
@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(("count", "placed"), [(2, 2), (3, 0)])
def test_pods_that_would_start_one_by_one_start_together_in_an_app_wrapper(make, exists, count, placed):
    assert len(schedule(SITE, make(count)).bindings) == 2
    wrapper = app_wrapper(make(count))
    assert len(schedule(SITE, wrapper, [b.owned(make(count), wrapper)] * exists).bindings) == placed


@pytest.mark.parametrize("pods", [0, 1, 2])
def test_a_component_that_lacks_pods_does_not_start_in_part(pods):
    wrapper = app_wrapper(job := b.job("j", 3, b.spec(8)))
    job = b.owned(job, wrapper)
    assert statuses(schedule(SITE, wrapper, job, [b.job_pod(job, at) for at in range(pods)])) == {"w": "Capacity"}


@pytest.mark.parametrize(
    ("status", "left"),
    [
        ({"succeeded": 2, "conditions": [{"type": "Complete", "status": "True"}]}, ["late-0"]),
        ({"conditions": [{"type": "Failed", "status": "True"}]}, ["late-0"]),
        ({"succeeded": 1, "completedIndexes": "0"}, ["early-1", "late-0"]),
    ],
)
def test_what_a_component_has_completed_is_not_planned_again(status, left):
    wrapper = app_wrapper(early := b.job("early", 2, b.spec(8)), b.job("late", 1, b.spec(8)))
    assert (
        sorted(schedule(SITE, wrapper, b.owned(early | {"status": status}, wrapper)).bindings["pod"].to_pylist())
        == left
    )


def ray_cluster(**fields):
    workers = {"groupName": "w", "replicas": 1, "template": b.template(b.spec(8, 1))}
    spec = {"headGroupSpec": {"template": b.template(b.spec(0, 1))}, "workerGroupSpecs": [workers], **fields}
    return b.manifest("ray.io/v1", "RayCluster", "r", {"spec": spec}, "default")


@pytest.mark.parametrize(
    ("options", "cpu", "placed"),
    [({}, "2100m", 2), ({}, "2099m", 0), ({"resources": {"limits": {"cpu": 1}}}, "3999m", 0)],
)
def test_every_ray_pod_gets_the_collector(options, cpu, placed):
    cluster = ray_cluster(historyServerOptions={"collectorOptions": options})
    assert len(schedule(b.node("n", cpu=cpu), cluster).bindings) == placed


@pytest.mark.parametrize("storage", [{"storageClassName": "zonal"}, {"claimName": "data"}])
@pytest.mark.parametrize("node", ["n1", "n2"])
def test_a_ray_head_runs_where_its_store_can(storage, node):
    allowed = [{"matchLabelExpressions": [{"key": b.HOST, "values": [node]}]}]
    body = {"provisioner": "csi.example.com", "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": allowed}
    volumes = [
        b.manifest("storage.k8s.io/v1", "StorageClass", "zonal", body),
        b.volume("data", b.node_terms(b.HOST, "In", node)),
    ]
    plan = schedule(SITE, volumes, ray_cluster(gcsFaultToleranceOptions={"backend": "rocksdb", "storage": storage}))
    assert {row["node"] for row in plan.bindings.to_pylist() if row["pod"] == "r-head"} == {node}


def test_a_wrapped_group_does_not_let_its_pods_start_without_the_others():
    parts = [coscheduling(2), b.job("in", 2, b.spec(8), pod_labels=IN_GROUP), b.job("out", 1, b.spec(8))]
    wrapper = app_wrapper(*parts)
    made = [b.owned(each, wrapper) for each in parts]
    pods = [b.job_pod(made[1], 0), b.job_pod(made[1], 1), b.job_pod(made[2], 0)]
    assert statuses(schedule(SITE, wrapper, made, pods)) == {"w": "Capacity"}
    assert len(schedule(SITE, b.node("n3"), wrapper, made, pods).bindings) == 3


@pytest.mark.parametrize("exists", [False, True])
def test_a_wrapped_group_gives_its_level(exists):
    group = kai_group(minMember=3, topologyConstraint={"requiredTopologyLevel": b.RACK})
    wrapper = app_wrapper(group, b.job("j", 3, b.spec(8), {"pod-group-name": "g"}))
    assert statuses(schedule(b.racks([8, 8], [8, 8]), wrapper, [b.owned(group, wrapper)] * exists)) == {"w": "Topology"}


def test_a_wrapped_pod_that_has_succeeded_is_not_planned_again():
    wrapper = app_wrapper(*(b.pod(name, b.spec(8)) for name in "pq"))
    pods = [
        b.owned(each, wrapper) for each in (succeeded(b.pod("p", b.spec(8), on="n1")), b.pod("q", b.spec(8), on="n2"))
    ]
    assert not nodes(schedule(SITE, wrapper, pods))


@pytest.mark.parametrize("host", ["n1", "n2"])
def test_a_wrapper_follows_its_admission(host):
    wrapper = queued(app_wrapper(b.job("j", 1, b.spec(4))))
    admitted = workload("wl", admitted=4, owner=wrapper, hosts=[host])
    admitted["spec"]["podSets"][0]["name"] = admitted["status"]["admission"]["podSetAssignments"][0]["name"] = "w-0"
    assert nodes(schedule(SITE, queue(4), wrapper, admitted)) == {host: 1}
    [written] = schedule(SITE, queue(4), wrapper).admitted()
    assert [each.name for each in written.pod_sets] == ["w-0"]


def ray_owner(kind, status, **spec):
    field = "rayClusterConfig" if kind == "RayService" else "rayClusterSpec"
    body = {"spec": {field: ray_cluster()["spec"], **spec}, "status": status}
    return b.manifest("ray.io/v1", kind, "owner", body, "default")


def ray_pod(role, cluster, on=None):
    labels = {"ray.io/cluster": "r", "ray.io/node-type": role, "ray.io/group": "w"}
    return b.owned(b.pod(role, b.spec(8 * (role == "worker"), 1), on=on, labels=labels), cluster)


def test_a_ray_services_workload_covers_its_cluster():
    service = queued(ray_owner("RayService", {"activeServiceStatus": {"rayClusterName": "r"}}))
    admitted = workload("wl", 2, admitted=8, owner=service)
    plan = schedule(SITE, queue(8), service, admitted, b.owned(queued(ray_cluster()), service))
    assert statuses(plan) == {"r": "Scheduled"}


def test_a_suspended_ray_service_is_held():
    assert statuses(schedule(SITE, ray_owner("RayService", {}, suspend=True))) == {"owner": "Held"}


@pytest.mark.parametrize(("shuts_down", "placed"), [(False, ["worker"]), (True, [])])
def test_the_cluster_of_a_finished_ray_job_may_live_on(shuts_down, placed):
    job = ray_owner("RayJob", {"jobDeploymentStatus": "Complete"}, shutdownAfterJobFinishes=shuts_down)
    cluster = b.owned(ray_cluster(), job)
    plan = schedule(SITE, job, cluster, ray_pod("head", cluster, "n1"), ray_pod("worker", cluster))
    assert plan.bindings["pod"].to_pylist() == placed
    assert not gangs(schedule(SITE, job))


@pytest.mark.parametrize("owner", [ray_owner("RayJob", {}), app_wrapper(ray_cluster())])
@pytest.mark.parametrize("workers", [0, 1])
def test_an_owner_holds_no_room_for_workers_that_its_cluster_no_longer_wants(owner, workers):
    cluster = b.owned(ray_cluster(), owner)
    cluster["spec"]["workerGroupSpecs"][0]["replicas"] = workers
    assert len(schedule(SITE, owner, cluster, ray_pod("head", cluster, "n1")).bindings) == workers


def in_subgroups(owner, pods):
    """What KAI makes of a Job of two pods."""
    group = b.owned(kai_group(subGroups=[{"name": name, "minMember": 1} for name in "ab"]), owner)
    made = [b.job_pod(owner, at) for at in range(pods)]
    for pod, name in zip(made, "ab", strict=False):
        pod["metadata"]["labels"]["kai.scheduler/subgroup-name"] = name
        pod["metadata"]["annotations"]["pod-group-name"] = "g"
    return [owner, group, *made]


@pytest.mark.parametrize("pods", [0, 2])
def test_subgroups_keep_their_owners_queue_and_level(pods):
    owner = b.job("j", 2, b.spec(8), queue="main", annotations={b.GANG_REQUIRED: b.RACK})
    assert statuses(schedule(b.racks([8, 8]), queue(8), in_subgroups(owner, pods))) == {"j": "Quota"}
    assert statuses(schedule(b.racks([8], [8]), queue(16), in_subgroups(owner, pods))) == {"j": "Topology"}
    assert len(schedule(b.racks([8, 8, 8, 8]), queue(32), in_subgroups(owner, pods)).bindings) == 2


def test_subgroups_wait_for_all_their_pods_and_follow_their_owners_admission():
    owner = b.job("j", 2, b.spec(4), queue="main")
    assert statuses(schedule(SITE, queue(8), in_subgroups(owner, 1))) == {"j": "Incomplete"}
    for host in ("n1", "n2"):
        admitted = workload("wl", 2, admitted=8, owner=owner, hosts=[host])
        assert nodes(schedule(SITE, queue(8), admitted, in_subgroups(owner, 2))) == {host: 2}


@pytest.mark.parametrize("has_owner", [False, True])
def test_a_group_whose_member_has_succeeded_takes_a_replacement(has_owner):
    owner = b.job("j", 3, b.spec(8), pod_labels=IN_GROUP)
    pods = [succeeded(b.job_pod(owner, 0, on="n1")), b.job_pod(owner, 1, on="n2"), b.job_pod(owner, 2)]
    scheduler = loaded(SITE, coscheduling(3), [owner] * has_owner, pods)
    assert nodes(scheduler.schedule(b.EPOCH)) == {"n1": 1}
    assert not evicted(scheduler.schedule(b.EPOCH + 5000))


def test_the_pods_of_an_earlier_run_do_not_lower_a_groups_minimum():
    old = [succeeded(b.pod(f"old{at}", b.spec(8), on="n1", labels=IN_GROUP)) for at in range(3)]
    new = [b.pod(f"new{at}", b.spec(8), labels=IN_GROUP) for at in range(3)]
    assert statuses(schedule(SITE, coscheduling(3), old, new)) == {"g": "Capacity"}


def test_the_last_wave_of_a_job_in_a_group_starts():
    owner = b.job("j", 3, b.spec(8), pod_labels=IN_GROUP) | {"status": {"succeeded": 3, "completedIndexes": "0-2"}}
    owner["spec"]["completions"] = 4
    assert schedule(SITE, coscheduling(3), owner).bindings["pod"].to_pylist() == ["j-3"]


@pytest.mark.parametrize("indexed", [True, False])
def test_completions_lower_a_groups_minimum_by_no_more_than_they_lower_its_jobs(indexed):
    owner = b.job("j", 2, b.spec(4), pod_labels=IN_GROUP) | {"status": {"succeeded": 1}}
    if indexed:
        owner["status"]["completedIndexes"] = "0"
    else:
        del owner["spec"]["completionMode"]
    assert statuses(schedule(SITE, coscheduling(2), owner)) == {"g": "Scheduled"}
    assert statuses(schedule(SITE, coscheduling(3), owner)) == {"g": "Incomplete"}


def test_a_complete_job_of_an_earlier_run_does_not_count():
    old, new = (b.job(name, 2, b.spec(4), pod_labels=IN_GROUP) for name in ("old", "new"))
    old["status"] = {"succeeded": 2, "completedIndexes": "0-1", "conditions": [{"type": "Complete", "status": "True"}]}
    assert statuses(schedule(SITE, coscheduling(4), old, new)) == {"g": "Incomplete"}


def test_the_pods_of_an_earlier_run_do_not_make_a_short_group_whole():
    old = [succeeded(b.pod(f"old{at}", b.spec(8), on="n1", labels=IN_GROUP)) for at in range(3)]
    new = [
        b.pod(f"new{at}", b.spec(8), on=on, started=601, created=600, labels=IN_GROUP)
        for at, on in enumerate(["n1", None, None])
    ]
    scheduler = loaded(SITE, coscheduling(3), old, new)
    assert not nodes(scheduler.schedule(b.EPOCH))
    assert scheduler.schedule(b.EPOCH + 5000).evictions["pod"].to_pylist() == ["new0"]


@pytest.mark.parametrize(
    "policy",
    [{"minSubGroup": 2}, {"subGroups": [{"name": "a", "topologyConstraint": {"requiredTopologyLevel": b.HOST}}]}],
)
def test_a_workload_without_pods_is_planned_whatever_its_subgroups_say(policy):
    owner, group = in_subgroups(b.job("j", 2, b.spec(8)), 0)
    assert len(schedule(SITE, owner, group | {"spec": group["spec"] | policy}).bindings) == 2


def test_subgroups_do_not_lower_a_stated_minimum():
    owner, group, *pods = in_subgroups(b.job("j", 2, b.spec(8), annotations={"gangpack.io/min-count": "2"}), 2)
    assert not nodes(schedule(SITE[0], owner, group | {"spec": group["spec"] | {"minSubGroup": 1}}, pods))


def test_the_subgroups_of_a_wrapper_count_its_pods_once():
    wrapper = app_wrapper(job := b.job("j", 2, b.spec(4)))
    job, group, *pods = in_subgroups(b.owned(job, wrapper), 2)
    assert len(schedule(SITE, wrapper, job, b.owned(group, wrapper), pods).bindings) == 2


def test_a_wrapped_group_keeps_its_minimum_for_members_outside():
    wrapper = app_wrapper(group := coscheduling(3), b.job("j", 2, b.spec(8), pod_labels=IN_GROUP))
    assert not nodes(schedule(SITE, wrapper, b.owned(group, wrapper), b.pod("outside", b.spec(8), labels=IN_GROUP)))


def test_a_group_takes_no_job_past_its_own_queue():
    jobs = [b.job(name, 1, b.spec(8), queue=name, pod_labels=IN_GROUP) for name in ("main", "other")]
    assert statuses(schedule(SITE, queue(16), b.queue("other", 0), coscheduling(2), jobs)) == {"g": "Unsupported"}
