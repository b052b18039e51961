"""Workloads whose controllers make some pods only once others run. The tests play the controllers."""

from copy import deepcopy

import pytest

from ...adapters import test_workloads as workloads
from ...reference import build
from ..api import path_of, until
from ..manifests import gang, nodes, pod


def ours(value):
    """The manifests, with every pod and template given to gangpack."""
    if isinstance(value, list):
        return [ours(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {key: ours(each) for key, each in value.items()} | (
        {"schedulerName": "gangpack"} if "containers" in value else {}
    )


def stages(cluster, parent, children, late, **fields):
    """The workload with its child objects, its first pods and its later pods."""
    cluster.serve(parent["apiVersion"], parent["kind"])
    parent = ours(parent | {"spec": parent["spec"] | fields})
    cluster.serve("apps/v1", "StatefulSet")
    made = ours(children(parent))
    later = [each for each in made if each["kind"] == "Pod" and each["metadata"]["name"].startswith(late)]
    first = [each for each in made if each["kind"] == "Pod" and each not in later]
    return [parent, *(each for each in made if each["kind"] != "Pod")], first, later


STAGED = {
    "MPIJob": (
        workloads.mpi(),
        workloads.mpi_children,
        "w-launcher",
        {"launcherCreationPolicy": "WaitForWorkersReady"},
    ),
    "LeaderWorkerSet": (workloads.lws(), workloads.lws_children, "w-0-", {"startupPolicy": "LeaderReady"}),
    "JobSet": (
        workloads.jobset(1),
        workloads.jobset_children,
        "w-node",
        {"startupPolicy": {"startupPolicyOrder": "InOrder"}},
    ),
}


@pytest.mark.parametrize("kind", STAGED)
def test_the_first_stage_starts_once_all_stages_fit_and_the_rest_keep_their_room(cluster, api, launch, kind):
    objects, first, later = stages(cluster, *STAGED[kind][:3], **STAGED[kind][3])
    api.create(*nodes(1), *objects, *first)
    running = launch()
    api.waits(first[0]["metadata"]["name"], "Capacity")
    api.create(build.node("second"))
    api.all_bound("w-", len(first))
    api.create(pod("rival"))
    api.waits("rival", "Capacity")
    until(lambda: running.metric("held_idle_gpus", cause="starting") == (0 if kind == "MPIJob" else 16))
    api.create(*later)
    api.all_bound("w-", 3)
    until(lambda: running.metric("held_idle_gpus", cause="starting") == 0)


def test_nothing_is_held_before_the_first_pod_is_free_to_start_or_long_after_it_is_gone(cluster, api, launch):
    objects, [leader], _ = stages(cluster, *STAGED["LeaderWorkerSet"][:3], startupPolicy="LeaderReady")
    gated = deepcopy(leader)
    gated["spec"]["schedulingGates"] = [{"name": "kueue.x-k8s.io/admission"}]
    api.create(*nodes(2), *objects)
    running = launch(replacement_timeout=1)
    running.settle()
    api.create(gated, *(rival := gang("rival", 2)))
    api.all_bound("rival", 2)
    for each in rival:
        api.delete(each)
    api.patch(path_of(gated), {"spec": {"schedulingGates": None}})
    api.all_bound("w-", 1)
    api.create(*rival)
    api.waits("rival-0", "Capacity")
    api.delete(leader)
    api.all_bound("rival", 2)
    until(lambda: running.metric("held_idle_gpus", cause="starting") == 0)


def test_a_new_leader_holds_the_room_again(cluster, api, launch):
    objects, [leader], later = stages(cluster, *STAGED["LeaderWorkerSet"][:3], startupPolicy="LeaderReady")
    api.create(*nodes(2), *gang("a-rival", 2), *objects, build.bound(leader, "n0"))
    launch({"repair_timeout": 0.05}).settle()
    assert api.bound() == {"w-0": "n0"}
    api.create(*later)
    api.all_bound("w-", 3)


def test_a_volcano_group_is_let_in_before_its_job_has_pods(cluster, api, launch):
    """Volcano's Job controller makes no pods until then."""
    job = build.volcano_job("train", [build.volcano_task("main", 2)], schedulerName="gangpack")
    cluster.serve(job["apiVersion"], "Job")
    group = build.owned(gang("train-uid", 2)[0], job)
    api.create(*nodes(2), job, group | {"status": {"phase": "Pending"}})
    launch()
    until(lambda: api.get(group)["status"]["phase"] == "Inqueue")
