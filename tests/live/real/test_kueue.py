"""Beside Kueue's real controller. KUEUE_MANAGER names its program, and KUEUE_CRDS a folder with its definitions."""

import json
import os
import subprocess

import pytest

from ...reference import build
from .. import manifests
from ..api import condition, until
from ..control_plane import HOST, free_ports
from ..manifests import GATE, gated, nodes, spec, suspended
from .conftest import define
from .test_kubectl import WORKLOADS
from .test_repair import has_not_failed, strict_job

KUEUE = "kueue.x-k8s.io/v1beta2"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
MORE_KINDS = ("Cohort", "WorkloadPriorityClass", "MultiKueueConfig", "MultiKueueCluster", "ProvisioningRequestConfig")


def has_no_objects(api):
    return not any(api.items(f"/apis/{KUEUE}/{plural}") for plural in ("workloads", "clusterqueues", "resourceflavors"))


@pytest.fixture(scope="module")
def manager(plane, tmp_path_factory):
    """It runs without its webhooks, so Jobs are created suspended. All that it serves is on loopback."""
    if not (os.environ.get("KUEUE_MANAGER") and os.environ.get("KUEUE_CRDS")):
        pytest.skip("needs KUEUE_MANAGER and KUEUE_CRDS")
    api, folder = plane.api, tmp_path_factory.mktemp("kueue")
    for kind in MORE_KINDS:
        define(api, KUEUE, kind)
    api.create(build.manifest("v1", "Secret", "kueue-webhook-server-cert", {}, "kueue-system"))
    api.created.clear()
    [port] = free_ports(1)
    # It starts only once it has put its certificate here. With one version, nothing is ever converted.
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://{HOST}:{port}/convert"}}
    for each in api.items(DEFINITIONS):
        if KUEUE.startswith(each["spec"]["group"]):
            conversion = {"strategy": "Webhook", "webhook": webhook}
            api.patch(f"{DEFINITIONS}/{each['metadata']['name']}", {"spec": {"conversion": conversion}})
    config = {"apiVersion": f"config.{KUEUE}", "kind": "Configuration", "namespace": "kueue-system"}
    config["webhook"] = {"host": HOST, "port": port, "certDir": str(plane.root)}
    config |= {"health": {"healthProbeBindAddress": "0"}, "metrics": {"bindAddress": "0"}}
    config |= {"leaderElection": {"leaderElect": False}, "integrations": {"frameworks": ["batch/job", "pod"]}}
    config["managedJobsNamespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": "default"}}
    config["featureGates"] = {"VisibilityOnDemand": False}
    (folder / "config.json").write_text(json.dumps(config))
    command = [os.environ["KUEUE_MANAGER"], f"--config={folder}/config.json", f"--kubeconfig={plane.kubeconfig}"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield process
            until(lambda: has_no_objects(api))  # Only it takes their finalizers off.
        finally:
            process.kill()
            print((folder / "log").read_text()[-5000:])


@pytest.fixture
def queue(manager, api):
    def make(gpus, **fields):
        made = build.queue("main", gpus, **fields)
        api.create(manifests.kueue_controller(), build.flavor(topology=None), *made)
        return made

    until(lambda: has_no_objects(api))
    return make


def workload(api, job):
    return next((each for each in api.items(WORKLOADS) if each["metadata"]["name"].startswith(f"job-{job}-")), {})


def test_kueue_admits_and_gangpack_binds(queue, api, launch):
    queue(16)
    api.create(*nodes(4))
    gangpack = launch()
    first, second = (suspended(build.job(name, 2, spec(), queue="main")) for name in ("first", "second"))
    api.create(first)
    api.all_bound("first", 2)
    api.create(second)
    until(lambda: condition(workload(api, "second"), "QuotaReserved")["status"] == "False")
    assert not api.pods("second")
    api.delete(first)
    api.all_bound("second", 2)
    assert not [call for call in gangpack.proxy.writes() if "kueue" in call.path or "/jobs/" in call.path]


def test_an_admitted_job_is_evicted_through_kueue_and_requeued(queue, api, launch):
    queue(16)
    api.create(*nodes(2), *build.priority_classes())
    gangpack = launch()
    api.create(low := suspended(strict_job("low", 2, spec(priorityClassName="low"), queue="main")))
    before = api.all_bound("low", 2)
    api.create(high := build.job("high", 1, spec(priorityClassName="high")))
    api.all_bound("high", 1)
    assert not before.keys() & api.bound().keys() and not api.bound("low")
    assert until(lambda: condition(workload(api, "low"), "Requeued")["status"] == "True")
    assert not [call for call in gangpack.proxy.writes() if call.path.endswith("/eviction")]
    api.delete(high)
    api.all_bound("low", 2)
    assert has_not_failed(api, low)


def test_an_admitted_job_that_cannot_be_repaired_is_moved_through_kueue(queue, api, launch, kubelet):
    kubelet.collects_orphans = False
    queue(16)
    api.create(*build.racks([8] * 2))
    launch(levels=[build.BLOCK, build.RACK])
    place = {"gangpack.io/required-topology": build.RACK}
    api.create(job := suspended(strict_job("train", 2, place=place, queue="main")))
    api.all_bound("train", 2)
    api.create(*(build.node(f"b{index}", block="block1", rack="b") for index in range(2)))
    api.delete("/api/v1/nodes/a1")
    until(lambda: sorted(api.bound("train").values()) == ["b0", "b1"], 60)
    assert has_not_failed(api, job)


CHECKED = {"admissionChecksStrategy": {"admissionChecks": [{"name": "placement"}]}}


def check_of(workload):
    return (workload.get("status", {}).get("admissionChecks") or [{"state": "", "message": ""}])[0]


def test_a_job_is_admitted_only_once_its_nodes_are_held(queue, api, launch, kube_scheduler):
    queue(64, **CHECKED)
    api.create(*nodes(2))
    launch(release="checks")
    api.create(job := suspended(build.job("train", 3, gated(), queue="main")))
    until(lambda: check_of(workload(api, "train"))["message"].startswith("Capacity"))
    assert condition(workload(api, "train"), "QuotaReserved")["status"] == "True" and api.get(job)["spec"]["suspend"]
    api.create(build.node("more"))
    api.all_bound("train", 3)
    assert check_of(workload(api, "train"))["state"] == "Ready"


def test_a_pod_group_passes_the_check_too(queue, api, launch, kube_scheduler):
    """The pods are as Kueue's webhook leaves them."""
    queue(64, **CHECKED)
    api.create(*nodes(1))
    launch(release="checks")
    labels = {
        build.KUEUE + key: x for key, x in {"queue-name": "main", "pod-group-name": "g", "managed": "true"}.items()
    }
    for at in range(2):
        pod = build.pod(f"g-{at}", gated(8, GATE, build.KUEUE + "admission"), labels=labels)
        pod["metadata"]["annotations"] = {build.KUEUE + "pod-group-total-count": "2", build.KUEUE + "role-hash": "1"}
        api.create(pod)
    until(lambda: check_of(api.find(f"{WORKLOADS}/g") or {})["message"].startswith("Capacity"))
    api.create(build.node("more"))
    api.all_bound("g-", 2)
    api.delete(f"{WORKLOADS}/g")


def test_a_workload_of_an_unknown_kind_passes_the_check_once_it_has_room(queue, api, launch):
    queue(64, **CHECKED)
    launch(release="checks")
    owner = api.create(manifests.owner())
    made = manifests.workload_of(build.job("odd", 2, gated()), admitted=False)
    made["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"], "controller": True}
    ]
    api.create(made)
    until(lambda: check_of(api.get(made))["message"].startswith(("Capacity", "Constraints")))
    api.create(*nodes(2))
    until(lambda: condition(api.get(made), "Admitted")["status"] == "True")


def test_an_evicted_workload_has_to_pass_the_check_again(queue, api, launch, kube_scheduler):
    queue(16, **CHECKED)
    api.create(*nodes(2), *build.priority_classes())
    launch(release="checks")
    api.create(low := suspended(build.job("low", 2, gated(priorityClassName="low"), queue="main")))
    api.all_bound("low", 2)
    api.create(high := build.job("high", 2, gated(priorityClassName="high")))
    api.all_bound("high", 2)
    until(lambda: check_of(workload(api, "low"))["message"].startswith("Capacity"))
    assert api.get(low)["spec"]["suspend"]
    api.delete(high)
    api.all_bound("low", 2)


def test_an_elastic_job_needs_nodes_for_all_that_it_has_quota_for(queue, api, launch, kube_scheduler):
    queue(24, **CHECKED)
    api.create(*nodes(2))
    launch(release="checks")
    api.create(suspended(build.job("train", 4, gated(), queue="main", annotations={build.MIN_PARALLELISM: "1"})))
    until(lambda: check_of(workload(api, "train"))["message"].startswith("Capacity: it needs 3 pods"))
    api.create(build.node("more"))
    until(lambda: check_of(workload(api, "train"))["state"] == "Ready")


def test_nodes_stay_held_over_a_restart_before_the_pods_exist(queue, api, launch, plane):
    queue(64, **CHECKED)
    api.create(*nodes(2))
    gangpack = launch(release="checks")
    plane.kill("kube-controller-manager")
    try:
        api.create(suspended(build.job("first", 2, gated(), queue="main")))
        until(lambda: condition(workload(api, "first"), "Admitted")["status"] == "True")
        gangpack.terminate()
        api.create(suspended(build.job("second", 2, gated(), queue="main")))
        launch(release="checks")
        until(lambda: check_of(workload(api, "second"))["message"].startswith("Capacity"))
    finally:
        plane.start("kube-controller-manager")
