"""Suspended Jobs, Kueue's controller, preemption and history. The tests play the Job controller."""

import base64
import json

import pytest
from gangpack.adapters.kubernetes.annotations import SUSPENDED

from ...reference import build
from .. import manifests
from ..api import PODS, path_of, until
from ..manifests import gang, nodes, pod, spec, suspended
from ..server import status

HISTORY = "/api/v1/namespaces/kube-system/configmaps/gangpack-history"


def queued_job(name="train", count=2, **options):
    return suspended(build.job(name, count, spec(), queue="main", **options))


def queue(gpus=64):
    return [build.flavor(topology=None), *build.queue("main", gpus)]


def resumed(api, job):
    return until(lambda: not (found := api.get(job))["spec"]["suspend"] and found)


def test_nodes_are_held_and_nothing_is_bound_until_all_pods_exist(api, launch):
    api.create(*nodes(2), *queue(), job := queued_job())
    running = launch()
    job = resumed(api, job)
    api.create(pod("rival"), build.job_pod(job, 1))
    api.waits("rival", "Capacity")
    running.settle()
    assert api.bound() == {} and running.metric("held_idle_gpus", cause="starting") == 16
    api.create(build.job_pod(job, 0))
    assert api.all_bound("", 2) == {"train-0-abcde": "n0", "train-1-abcde": "n1"}


def test_a_job_that_is_not_indexed(api, launch):
    job = queued_job()
    del job["spec"]["completionMode"]
    api.create(*nodes(2), *queue(), job)
    launch()
    job = resumed(api, job)
    api.create(*(build.owned(pod(name), job) for name in ("train-x", "train-y")))
    api.all_bound("train", 2)


def test_a_job_whose_pods_never_come_gives_its_nodes_back(api, launch):
    api.create(*nodes(2), *queue(), job := queued_job())
    launch(hold_timeout=1)
    api.create(build.job_pod(resumed(api, job), 0), pod("rival"))
    api.all_bound("rival", 1)
    assert until(lambda: api.events("train", "FailedStart") and api.get(job)["spec"]["suspend"])
    assert api.bound("train") == {}


def test_a_job_that_cannot_be_resumed_gives_its_nodes_back(api, proxy, launch):
    proxy.fault = lambda call: status(403, "denied") if call.method == "PATCH" and "/jobs/" in call.path else None
    api.create(*nodes(2), *queue(), queued_job())
    launch()
    assert "denied" in until(lambda: api.events("train", "FailedStart"))[0]["message"]
    api.create(*gang("rival", 2))
    api.all_bound("rival", 2)


def test_a_job_that_is_deleted_gives_its_nodes_back(api, launch):
    api.create(*nodes(2), *queue(), job := queued_job())
    launch()
    api.delete(resumed(api, job))
    api.create(*gang("rival", 2))
    api.all_bound("rival", 2)


def test_a_workload_without_pods_holds_no_nodes(api, launch):
    api.create(*nodes(2), build.job("empty", 2, spec()), *gang("rival", 2))
    launch()
    api.all_bound("rival", 2)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (suspended(build.job("train", 2, build.spec(8), queue="main")), "default-scheduler"),
        (queued_job() | {"spec": queued_job()["spec"] | {"managedBy": "example.com/other"}}, "example.com/other"),
        (build.owned(queued_job(), manifests.owner()), "ConfigMap"),
    ],
)
def test_a_job_that_cannot_be_managed_is_told_why(api, launch, job, cause):
    api.create(*nodes(2), *queue(), job, *gang("rival", 2))
    launch()
    api.all_bound("rival", 2)
    assert cause in until(lambda: api.events("train", "NotManaged"))[0]["message"]
    assert api.get(job)["spec"]["suspend"]


def test_where_kueue_runs_pods_wait_until_it_has_admitted_them(api, launch):
    controller, over_quota = manifests.kueue_controller(), api.create(build.job("admitted", 2, spec(), queue="main"))
    api.create(*nodes(3), *queue(8), controller, job := queued_job(count=1))
    api.create(pending := manifests.workload_of(over_quota, admitted=False))
    api.create(*(build.job_pod(over_quota, index) for index in range(2)))
    running = launch()
    assert "Kueue has not admitted" in api.waits("admitted-0-abcde", "Held")["message"]
    running.settle()
    assert api.get(job)["spec"]["suspend"] and not api.bound()
    api.patch(path_of(pending), {"status": manifests.workload_of(over_quota)["status"]})
    for name in api.all_bound("admitted", 2):
        api.delete(f"{PODS}/{name}")
    for each in (over_quota, pending, controller):
        api.delete(each)
    resumed(api, job)


def test_a_pod_gets_the_tolerations_of_its_flavor(api, launch):
    tolerations = [{"key": key, "operator": "Exists", "effect": "NoExecute"} for key in ("gpu", "other")]
    flavor = build.flavor(topology=None, tolerations=tolerations)
    api.create(build.node("n", taints=[build.taint("gpu", "NoExecute")]), flavor, *build.queue("main", 64))
    api.create(job := queued_job(count=1))
    launch()
    api.create(member := build.job_pod(resumed(api, job), 0))
    api.all_bound("train", 1)
    assert api.get(member)["spec"]["tolerations"] == tolerations[:1]


def pytorch_job(**policy):
    specs = {"Worker": {"replicas": 2, "template": build.template(spec())}}
    body = {"spec": {"pytorchReplicaSpecs": specs, "runPolicy": policy}}
    return build.manifest("kubeflow.org/v1", "PyTorchJob", "train", body, "default", {build.QUEUE: "main"})


def job_set(**fields):
    parts = [{"name": "w", "template": {"spec": {"parallelism": 2, "template": build.template(spec())}}}]
    body = {"spec": {"replicatedJobs": parts, **fields}}
    return build.manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "train", body, "default", {build.QUEUE: "main"})


def train_job():
    part = job_set()["spec"]["replicatedJobs"][0] | {"name": "node"}
    body = {"spec": {"mlPolicy": {"numNodes": 2}, "template": {"spec": {"replicatedJobs": [part]}}}}
    runtime = build.manifest("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "torch", body, "default")
    body = {"spec": {"suspend": True, "runtimeRef": {"name": "torch", "kind": "TrainingRuntime"}}}
    return runtime, build.manifest(runtime["apiVersion"], "TrainJob", "train", body, "default", {build.QUEUE: "main"})


def app_wrapper(suspend=True):
    body = {"spec": {"suspend": suspend, "components": [{"template": build.job(name, 1, spec())} for name in "ab"]}}
    return build.manifest(
        "workload.codeflare.dev/v1beta2", "AppWrapper", "train", body, "default", {build.QUEUE: "main"}
    )


@pytest.mark.parametrize("suspend", [True, False])
def test_a_wrapped_stateful_set_is_bound_as_its_pods_come(cluster, api, launch, suspend):
    wrapper = app_wrapper(suspend)
    part = build.manifest(
        "apps/v1", "StatefulSet", "s", {"spec": {"replicas": 2, "template": build.template(spec())}}, "default"
    )
    wrapper["spec"]["components"] = [{"template": part}]
    for each in (wrapper, part):
        cluster.serve(each["apiVersion"], each["kind"])
    api.create(*nodes(2), *queue(), wrapper)
    launch()
    until(lambda: not api.get(wrapper)["spec"]["suspend"])
    api.create(build.owned(part, api.get(wrapper)))
    for name in ("s-0", "s-1"):
        api.create(build.owned(pod(name), api.get(part)))
        until(lambda name=name: name in api.bound())


@pytest.mark.parametrize("suspend", [True, False])
def test_the_components_of_an_app_wrapper_are_bound_together(cluster, api, launch, suspend):
    wrapper = app_wrapper(suspend)
    cluster.serve(wrapper["apiVersion"], wrapper["kind"])
    api.create(*nodes(2), *queue(), wrapper)
    launch()
    until(lambda: not api.get(wrapper)["spec"]["suspend"])
    first, second = (build.owned(each["template"], api.get(wrapper)) for each in wrapper["spec"]["components"])
    api.create(first)
    api.create(build.job_pod(api.get(first), 0), pod("small", 0))
    until(lambda: "small" in api.bound())
    assert list(api.bound()) == ["small"]
    api.create(second)
    api.create(build.job_pod(api.get(second), 0))
    until(lambda: len(api.bound()) == 3)


@pytest.mark.parametrize(
    "objects", [[pytorch_job(suspend=True)], [job_set(suspend=True)], train_job(), [app_wrapper()]]
)
def test_any_kind_that_can_be_suspended_is_admitted(cluster, api, launch, objects):
    def is_suspended():
        found = api.get(objects[-1])["spec"]
        return found.get("runPolicy", found)["suspend"]

    for each in objects:
        cluster.serve(each["apiVersion"], each["kind"])
    api.create(*nodes(1), *queue(), *objects)
    launch(hold_timeout=2)
    assert until(lambda: api.events("train", "Capacity")) and is_suspended()
    api.create(build.node("second"))
    until(lambda: not is_suspended())
    until(lambda: api.events("train", "FailedStart") and is_suspended())


def test_a_ray_service_is_admitted_through_its_cluster(cluster, api, launch):
    pods = {"template": build.template(spec())}
    config = {"headGroupSpec": pods, "workerGroupSpecs": [pods | {"groupName": "w", "replicas": 1}], "suspend": True}
    labels = {build.QUEUE: "main"}
    service = build.manifest("ray.io/v1", "RayService", "s", {"spec": {"rayClusterConfig": config}}, "default", labels)
    made = build.manifest("ray.io/v1", "RayCluster", "s-abcde", {"spec": config}, "default", labels)
    for each in (service, made):
        cluster.serve(each["apiVersion"], each["kind"])
    api.create(*nodes(1), *queue(), service)
    launch().settle()
    api.patch(path_of(service), {"status": {"pendingServiceStatus": {"rayClusterName": "s-abcde"}}})
    api.create(build.owned(made, api.get(service)))
    assert until(lambda: api.events("s-abcde", "Capacity")) and api.get(made)["spec"]["suspend"]
    api.create(build.node("second"))
    made = resumed(api, made)
    for role in ("head", "worker"):
        labels = {"ray.io/cluster": "s-abcde", "ray.io/node-type": role, "ray.io/group": "w"}
        api.create(build.owned(build.pod(f"s-abcde-{role}", spec(), labels=labels), made))
    api.all_bound("s-abcde", 2)
    assert not api.events("s", "NotManaged")


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_the_queued_jobs_of_a_group_are_resumed_and_bound_together(cluster, api, launch, names):
    group = build.manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", {"spec": {"minMember": 2}}, "default")
    size, labels = 2 // len(names), {"scheduling.x-k8s.io/pod-group": "g"}
    jobs = [build.job(name, size, spec(), queue="main", pod_labels=labels) for name in names]
    for job in jobs:
        job["spec"]["suspend"] = True
    cluster.serve(group["apiVersion"], group["kind"])
    api.create(*nodes(2), *queue(), group, *jobs)
    running = launch()
    first, second = (build.job_pod(resumed(api, job), index) for job in jobs for index in range(size))
    api.create(first)
    running.settle()
    assert not api.bound()
    api.create(second)
    api.all_bound("", 2)


def test_only_the_jobs_of_a_group_that_got_room_are_resumed(cluster, api, launch):
    group = build.manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", {"spec": {"minMember": 1}}, "default")
    jobs = [
        build.job(name, 1, spec(), queue="main", pod_labels={"scheduling.x-k8s.io/pod-group": "g"}) for name in "ab"
    ]
    for job in jobs:
        job["spec"]["suspend"] = True
    cluster.serve(group["apiVersion"], group["kind"])
    api.create(*nodes(1), *queue(), group, *jobs)
    running = launch()
    api.create(build.job_pod(resumed(api, jobs[0]), 0))
    api.all_bound("a", 1)
    running.settle()
    assert api.get(jobs[1])["spec"]["suspend"]
    api.create(build.node("second"))
    api.create(build.job_pod(resumed(api, jobs[1]), 0))
    api.all_bound("b", 1)


def test_a_train_job_whose_pods_get_their_gate_later_is_resumed(cluster, api, launch):
    runtime, job = train_job()
    del runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"][
        "schedulerName"
    ]
    job["metadata"] |= {"labels": {}, "annotations": {SUSPENDED: "true"}}
    for each in (runtime, job):
        cluster.serve(each["apiVersion"], each["kind"])
    api.create(*nodes(2), runtime, job)
    launch(gates=True)
    until(lambda: not api.get(job)["spec"]["suspend"])


def test_each_failed_start_waits_longer(api, launch, said):
    api.create(*nodes(2), *queue(), queued_job())
    launch(hold_timeout=0.1, refusal_timeout=0.2)
    until(lambda: len(said("a Job did not start")) >= 3)
    assert [line["backoff"] for line in said("a Job did not start")[:3]] == [0.2, 0.4, 0.8]


def victim(name, node, owner, **options):
    return build.owned(build.pod(name, spec(priorityClassName="low"), on=node, **options), owner)


def test_the_preemptor_is_nominated_and_bound_when_its_victim_is_gone(api, proxy, launch):
    api.create(*nodes(1), *build.priority_classes(), victim("low", "n0", manifests.owner()))
    api.create(high := pod("high", priorityClassName="high"))
    running = launch()
    until(lambda: api.get(high)["status"].get("nominatedNodeName") == "n0" and api.bound() == {})
    running.stop()
    running = launch()
    running.settle()
    assert api.bound() == {} and running.metric("held_idle_gpus", cause="nominated") == 8
    assert len([call for call in proxy.calls if call.path.endswith("/eviction")]) == 1
    api.delete(f"{PODS}/low")
    api.all_bound("high", 1)


def test_a_victim_that_cannot_be_evicted_is_replaced_by_another(api, proxy, launch):
    owner, tried = manifests.owner(), []

    def refuse_the_first(call):
        if call.path.endswith("/eviction"):
            tried.append(call.body["metadata"]["name"])
            return status(429, "would violate the pod's disruption budget") if tried[-1] == tried[0] else None
        return None

    proxy.fault = refuse_the_first
    api.create(*nodes(2), *build.priority_classes(), victim("a", "n0", owner), victim("b", "n1", owner))
    api.create(high := pod("high", priorityClassName="high"))
    launch()
    until(lambda: len(api.bound()) == 1)
    assert sorted(tried) == ["a", "b"] and list(api.bound()) == tried[:1]
    until(lambda: api.get(high)["status"].get("nominatedNodeName") == {"a": "n0", "b": "n1"}[tried[1]])


def test_bare_pods_are_preempted_only_if_configured(api, launch):
    api.create(*nodes(1), *build.priority_classes(), pod("bare", on="n0"), pod("high", priorityClassName="high"))
    running = launch()
    api.waits("high", "Capacity")
    running.stop()
    assert api.bound() == {"bare": "n0"}
    launch(delete_bare_pods=True)
    until(lambda: api.bound() == {})


def test_a_job_is_not_resumed_while_its_old_pods_are_being_deleted(api, launch):
    api.create(*nodes(2), *queue(), job := queued_job() | {"status": {"active": 2}})
    launch().settle()
    assert api.get(job)["spec"]["suspend"]
    api.patch(path_of(job), {"status": {"active": 0}})
    resumed(api, job)


def usage(api):
    saved = api.find(HISTORY)
    return saved and sum(
        each["usage"] for each in json.loads(base64.b64decode(saved["binaryData"]["history"]))["accounts"]
    )


def test_history_outlives_a_leader(api, launch):
    job, member = build.running_job("train", ["n0"], spec(), queue="main")
    api.create(*nodes(1), *queue(), job, member)
    running = launch({"history": True}, history_interval=0.1)
    until(lambda: usage(api))
    running.stop()
    before, version = usage(api), api.get(HISTORY)["metadata"]["resourceVersion"]
    api.delete(member)
    running = launch({"history": True})
    running.settle()
    running.stop()
    assert api.get(HISTORY)["metadata"]["resourceVersion"] != version
    assert usage(api) == pytest.approx(before, rel=0.05)


def test_an_unreadable_history_is_kept(api, launch):
    garbage = {"binaryData": {"history": base64.b64encode(b"garbage").decode()}}
    api.create(build.manifest("v1", "ConfigMap", "gangpack-history", garbage, "kube-system"))
    launch({"history": True}, history_interval=0.1)
    assert until(lambda: api.get(HISTORY)["binaryData"].get("unreadable")) == garbage["binaryData"]["history"]
