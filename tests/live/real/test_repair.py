"""What happens after a gang has started, with the real controllers and beside the real kube-scheduler."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ...reference import build
from .. import manifests
from ..api import PODS, Refused, condition, path_of, until
from ..checker import overfull, partial_gangs
from ..manifests import gang, nodes, pod, spec, suspended
from .conftest import NAMESPACE

IN_A_RACK = {build.REQUIRED: build.RACK}


def strict_job(name, count, pod_spec=None, place=None, **options):
    """One failed pod ends it."""
    job = build.job(name, count, pod_spec or spec(), place, **options)
    job["spec"]["backoffLimit"] = 0
    return job


def has_not_failed(api, job):
    status = api.get(job)["status"]
    return not status.get("failed") and not status.get("uncountedTerminatedPods", {}).get("failed")


def replicas(kind, name, count, pod_spec, annotations=None, **fields):
    template = build.template(pod_spec | {"restartPolicy": "Always"}, labels={"app": name})
    body = {"replicas": count, "selector": {"matchLabels": {"app": name}}, "template": template, **fields}
    return build.manifest("apps/v1", kind, name, {"spec": body}, "default", annotations=annotations)


def running(api, prefix):
    return {
        each["metadata"]["name"]: each["spec"]["nodeName"]
        for each in api.pods(prefix)
        if each["status"]["phase"] == "Running"
    }


@pytest.mark.parametrize("restarts", [False, True])
def test_the_slot_of_a_failed_member_is_kept_through_the_backoff(api, launch, restarts):
    api.create(*nodes(4), build.job("train", 4, spec()))
    gangpack = launch()
    until(lambda: len(running(api, "train")) == 4)
    before = running(api, "train")
    api.create(build.job("small", 1, spec()))
    api.waits(until(lambda: api.pods("small"))[0]["metadata"]["name"], "Capacity")
    api.patch(f"{PODS}/{min(before)}/status", {"status": {"phase": "Failed"}})
    if restarts:
        gangpack.terminate()
        launch()
    until(lambda: api.bound("small") or (min(before) not in (now := running(api, "train")) and len(now) == 4))
    assert not api.bound("small") and set(running(api, "train").values()) == set(before.values())


def test_a_rolling_update_keeps_its_slots(api, launch):
    serving = replicas("StatefulSet", "serve", 3, spec(), {build.MIN_COUNT: "3"}, podManagementPolicy="Parallel")
    api.create(*nodes(3), serving)
    launch()
    before = api.all_bound("serve", 3)
    api.create(pod("small"))
    api.waits("small", "Capacity")
    api.patch(path_of(serving), {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    until(
        lambda: (
            api.bound("small")
            or sum(
                "version" in each["metadata"]["labels"] and each["status"]["phase"] == "Running"
                for each in api.pods("serve")
            )
            == 3
        )
    )
    assert api.bound() == before


def test_a_gang_that_cannot_be_repaired_moves_and_its_job_counts_no_failure(api, launch, kubelet):
    kubelet.collects_orphans = False
    api.create(*build.racks([8] * 3), job := strict_job("train", 3, place=IN_A_RACK))
    launch(levels=[build.BLOCK, build.RACK])
    api.all_bound("train", 3)
    api.create(*(build.node(f"b{index}", block="block1", rack="b") for index in range(3)))
    api.delete("/api/v1/nodes/a1")
    until(lambda: sorted(api.bound("train").values()) == ["b0", "b1", "b2"], 60)
    assert has_not_failed(api, job) and api.events("train", "NodeFailed")
    assert "gangpack.io/suspended" not in api.get(job)["metadata"].get("annotations", {})


@pytest.mark.parametrize("has_spare", [False, True])
def test_a_preempted_gang_is_stopped_whole_unless_it_has_room_elsewhere(api, launch, has_spare):
    api.create(*nodes(3), *build.priority_classes(), job := strict_job("low", 3, spec(priorityClassName="low")))
    launch(repair_timeout=600)
    before = api.all_bound("low", 3)
    if has_spare:
        api.create(build.node("spare"))
    api.create(build.job("high", 1, spec(priorityClassName="high", nodeSelector={build.HOST: "n1"})))
    api.all_bound("high", 1)
    if has_spare:
        until(lambda: "spare" in api.bound("low").values())
        assert len(api.bound("low").keys() & before.keys()) == 2
    else:
        until(lambda: not api.pods("low"), 15)
        api.delete("/apis/batch/v1/namespaces/default/jobs/high")
        api.all_bound("low", 3)
    assert has_not_failed(api, job)


def test_the_room_that_is_freed_is_kept_from_the_other_scheduler(api, launch, kube_scheduler, kubelet):
    api.create(*nodes(4), *build.priority_classes())
    api.create(replicas("ReplicaSet", "web", 8, build.spec(4, priorityClassName="low")))
    victims = api.all_bound("web", 8)
    gangpack, kubelet.lets_pods_end = launch(), False
    api.create(build.job("high", 4, spec(priorityClassName="high")))
    until(lambda: not api.bound("web") and len(api.pods("web")) == 16)
    for name in victims:  # Each node is free for a while before the gang has them all.
        api.delete(f"{PODS}/{name}")
        time.sleep(0.4)
    api.all_bound("high", 4)
    assert len(gangpack.said("evicted")) == 8
    until(lambda: not any(node["spec"].get("taints") for node in api.items("/api/v1/nodes")))


def test_a_nomination_of_the_other_scheduler_holds_room(api, launch, kube_scheduler, kubelet):
    api.create(*nodes(1), *build.priority_classes())
    api.create(*(build.pod(name, build.spec(4, priorityClassName="low"), on="n0") for name in "ab"))
    kubelet.lets_pods_end = False
    launch()
    api.create(urgent := build.pod("urgent", build.spec(8, priorityClassName="high")))
    until(lambda: api.get(urgent)["status"].get("nominatedNodeName"))
    api.create(pod("ours", 4, priorityClassName="low"))
    api.waits("ours", "Capacity")
    api.delete(f"{PODS}/a")
    time.sleep(1)
    api.delete(f"{PODS}/b")
    assert api.all_bound("", 1) == {"urgent": "n0"}


def test_nodes_that_both_schedulers_fill_are_repaired_in_seconds(api, launch, kube_scheduler, kubelet):
    api.create(*nodes(16))
    gangpack = launch(repair_timeout=600)
    release = gangpack.proxy.stall_bindings(after=0)  # Makes sure of the race that a burst only makes likely.
    jobs = [strict_job(f"train{index}", 4) for index in range(4)]
    api.create(*jobs)
    until(lambda: len(gangpack.proxy.bindings()) == 16)
    with ThreadPoolExecutor() as pool:
        list(pool.map(api.create, (build.pod(f"other{index}", build.spec(8)) for index in range(6))))
    api.all_bound("other", 6)
    release.set()
    until(lambda: kubelet.overfull)

    def is_mended():
        is_whole = not partial_gangs(api, {job["metadata"]["name"]: 4 for job in jobs})
        return is_whole and len(api.bound("train")) == 8 and not overfull(api.items("/api/v1/nodes"), api.pods())

    until(is_mended, 20)
    assert all(has_not_failed(api, job) for job in jobs)
    kubelet.forgive()


def test_a_job_whose_pods_cannot_all_be_made_evicts_nobody(api, launch):
    policy = {"withinClusterQueue": "LowerPriority"}
    api.create(*nodes(4), *build.priority_classes(), build.flavor(topology=None))
    api.create(*build.queue("main", 32, preemption=policy))
    api.create(quota := build.manifest("v1", "ResourceQuota", "pods", {"spec": {"hard": {"pods": "4"}}}, "default"))
    until(lambda: api.get(quota)["status"].get("used"))
    launch()
    api.create(suspended(build.job("low", 2, spec(priorityClassName="low"), queue="main")))
    before = api.all_bound("low", 2)
    api.create(suspended(build.job("high", 4, spec(priorityClassName="high"), queue="main")))
    assert "ResourceQuota" in until(lambda: api.events("high", "Quota"))[0]["message"]
    assert api.bound() == before


def test_a_gang_moves_off_a_node_whose_bindings_are_refused(api, launch):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "object.target.name != 'a2'"}],
    }
    version, binding = "admissionregistration.k8s.io/v1", {"policyName": "no-a2", "validationActions": ["Deny"]}
    api.create(build.manifest(version, "ValidatingAdmissionPolicy", "no-a2", {"spec": policy}))
    api.create(build.manifest(version, "ValidatingAdmissionPolicyBinding", "no-a2", {"spec": binding}))
    api.create(*build.racks([8] * 3, [8] * 4), probe := build.pod("probe", build.spec(0)))

    def is_refused():
        try:
            api.call(
                "POST",
                f"{path_of(probe)}/binding?dryRun=All",
                {"metadata": {"name": "probe"}, "target": {"name": "a2"}},
            )
        except Refused:
            return True

    until(is_refused)
    gangpack = launch(levels=[build.BLOCK, build.RACK], repair_timeout=600)
    api.create(job := strict_job("train", 3, place=IN_A_RACK))
    until(lambda: [node[0] for node in api.bound("train").values()] == ["b"] * 3, 30)
    assert has_not_failed(api, job)
    api.create(strict_job("next", 3, place=IN_A_RACK))
    until(lambda: len(gangpack.said("binding refused")) == 2)
    time.sleep(1)
    assert not api.bound("next")


def test_gangpack_never_evicts_its_own_replicas(api, launch):
    labels = {"app.kubernetes.io/name": "gangpack"}
    own = build.owned(build.pod("gangpack-1", build.spec(0, 2), on="n0", labels=labels), manifests.owner())
    own["metadata"] |= {"namespace": NAMESPACE, "finalizers": []}
    own["metadata"]["ownerReferences"][0] |= {"apiVersion": "example.com/v1"}  # which the garbage collector ignores
    api.create(*nodes(1, cpu=4), *build.priority_classes(), own)
    launch()
    api.create(pod("high", cpu=4, priorityClassName="high"))
    api.waits("high", "Capacity")
    assert not api.get(own)["metadata"].get("deletionTimestamp")


def test_a_tenant_cannot_switch_quotas_off(api, launch):
    api.create(*nodes(2), build.flavor(topology=None), *build.queue("main", 8), manifests.kueue_controller("default"))
    launch()
    api.create(build.job("greedy", 2, spec(), queue="main"))
    api.waits(until(lambda: api.pods("greedy"))[0]["metadata"]["name"], "Quota")
    api.create(manifests.kueue_controller())
    assert "Kueue has not admitted" in api.waits(api.pods("greedy")[0]["metadata"]["name"], "Held")["message"]
    assert not api.bound()


def test_a_budget_does_not_protect_a_pod_that_never_started(api, launch, kubelet):
    kubelet.starts_pods = False
    api.create(*nodes(1), *build.priority_classes(), owner := manifests.owner())
    api.create(*gang("stuck", 1, owner=api.get(owner)))
    api.patch(f"{PODS}/stuck-0", {"metadata": {"labels": {"app": "stuck"}}})
    budget = build.budget("none", {"app": "stuck"}, 0)
    budget["spec"]["minAvailable"] = 1
    launch()
    api.all_bound("stuck", 1)
    api.create(budget, high := pod("high", priorityClassName="high"))
    until(lambda: condition(api.get(high))["status"] == "True")


@pytest.mark.parametrize("size", ["999999999", "9" * 5000], ids=len)
def test_no_annotation_keeps_a_job_from_being_preempted(api, launch, size):
    low = strict_job("low", 2, spec(priorityClassName="low"), annotations={"gangpack.io/parallelism": size})
    api.create(*nodes(2), *build.priority_classes(), low)
    launch()
    api.all_bound("low", 2)
    api.create(build.job("high", 2, spec(priorityClassName="high")))
    api.all_bound("high", 2)
