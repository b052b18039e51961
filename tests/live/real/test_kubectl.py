"""What users see and write where gangpack admits in Kueue's place."""

import pytest

from ...reference import build
from .. import manifests
from ..api import MERGE, condition, until
from ..manifests import nodes, spec, suspended

WORKLOADS = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads"
MANAGED = "gangpack.io/managed"


def shown(api):
    """By the name of its owner, each Workload's queue and the conditions that hold."""
    return {
        each["metadata"]["ownerReferences"][0]["name"]: (
            each.get("status", {}).get("admission", {}).get("clusterQueue"),
            {kind for kind in ("Admitted", "Finished") if condition(each, kind)["status"] == "True"},
        )
        for each in api.items(WORKLOADS)
    }


def counts(api, queue):
    status = api.get(queue).get("status", {})
    return status.get("pendingWorkloads"), status.get("admittedWorkloads")


def test_workloads_and_queues_show_what_is_admitted_and_pending(api, launch):
    queues = build.queue("main", 16, preemption={"withinClusterQueue": "LowerPriority"})
    api.create(*nodes(4), *build.priority_classes(), build.flavor(topology=None), *queues)
    gangpack = launch()
    low, high = (suspended(build.job(name, 2, spec(priorityClassName=name), queue="main")) for name in ("low", "high"))
    api.create(low)
    until(lambda: shown(api) == {"low": ("main", {"Admitted"})})
    api.create(high)
    until(lambda: shown(api) == {"low": (None, set()), "high": ("main", {"Admitted"})})
    until(lambda: [counts(api, each) for each in queues] == [(1, 1)] * 2)
    [usage] = api.get(queues[0])["status"]["flavorsUsage"]
    assert {each["name"]: each["total"] for each in usage["resources"]}[build.GPU] == "16"
    until(lambda: gangpack.metric('gangpack_queue_waiting_gangs{queue="main",reason="Quota"}') == 1)
    assert gangpack.metric(f'gangpack_queue_usage{{flavor="gpu",queue="main",resource="{build.GPU}"}}') == 16

    bound = api.all_bound("high", 2)
    assert all(until(lambda name=name: api.events(name, "Scheduled")) for name in bound)
    assert gangpack.terminate() == 0
    gangpack = launch()
    for member in api.pods("high"):
        api.patch(
            f"/api/v1/namespaces/default/pods/{member['metadata']['name']}/status", {"status": {"phase": "Succeeded"}}
        )
    until(lambda: shown(api) == {"low": ("main", {"Admitted"}), "high": ("main", {"Admitted", "Finished"})})
    until(lambda: [counts(api, each) for each in queues] == [(0, 1)] * 2)
    assert not gangpack.said("could not report")
    warnings = {each["reason"] for each in api.items("/api/v1/namespaces/default/events") if each["type"] == "Warning"}
    assert warnings <= {"Preempted", "Quota"}


def test_a_partial_admission_and_a_flavors_tolerations_are_applied(api, launch):
    toleration = {"key": "gpu", "operator": "Exists", "effect": "NoExecute"}
    api.create(*nodes(4, taints=[build.taint("gpu", "NoExecute")]), *build.priority_classes())
    api.create(build.flavor(topology=None, tolerations=[toleration]))
    api.create(*build.queue("main", 24, preemption={"withinClusterQueue": "LowerPriority"}))
    launch()
    marks = {"kueue.x-k8s.io/job-min-parallelism": "2"}
    api.create(job := suspended(build.job("low", 4, spec(priorityClassName="low"), queue="main", annotations=marks)))
    api.all_bound("low", 3)
    assert api.get(job)["spec"]["parallelism"] == 3
    assert [toleration in member["spec"]["tolerations"] for member in api.pods("low")] == [True] * 3
    api.create(suspended(build.job("high", 3, spec(priorityClassName="high"), queue="main")))
    api.all_bound("high", 3)
    assert api.get(job)["spec"]["parallelism"] == 4


@pytest.fixture
def opted_in(api):
    def label(value):
        api.call("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {MANAGED: value}}}, MERGE)

    def is_mutated():
        made = api.call("POST", "/apis/batch/v1/namespaces/default/jobs?dryRun=All", build.job("j", 1, queue="main"))
        return made["spec"]["suspend"]

    assert not is_mutated()
    label("true")
    until(is_mutated)
    yield
    label(None)
    until(lambda: not is_mutated())


def test_manifests_run_as_they_are_written_for_kueue(api, launch, opted_in):
    api.create(*nodes(4), build.flavor(topology=None), *build.queue("main", 16))
    launch()
    api.create(job := build.job("train", 2, build.spec(8), queue="main"))
    api.all_bound("train", 2)
    marks = {"kueue.x-k8s.io/pod-group-total-count": "2"}
    labels = {build.QUEUE: "main", "kueue.x-k8s.io/pod-group-name": "group"}
    api.create(*(build.pod(f"group-{index}", build.spec(8), labels=labels, annotations=marks) for index in range(2)))
    api.waits("group-0", "Quota")
    until(lambda: shown(api).get("group-0") == (None, set()))
    api.delete(job)
    api.all_bound("group", 2)
    until(lambda: shown(api) == {"group-0": ("main", {"Admitted"})})
    assert api.create(build.pod("plain", build.spec(0)))["spec"]["schedulerName"] == "default-scheduler"


def test_a_waiting_pod_is_told_when_it_will_start(api, launch):
    api.create(*nodes(1), manifests.pod("first", activeDeadlineSeconds=3600))
    launch()
    api.all_bound("first", 1)
    api.create(manifests.pod("second"))
    until(lambda: "; it is expected to start by 20" in api.waits("second", "Capacity")["message"])
