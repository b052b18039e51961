"""gangpack pins gated pods, and the real kube-scheduler binds them."""

import time

import pytest

from ...reference import build
from .. import manifests
from ..api import PODS, condition, path_of, until
from ..manifests import GATE, gated, nodes, suspended
from .conftest import rendered
from .test_kubectl import MANAGED
from .test_repair import IN_A_RACK, has_not_failed, strict_job

LEVELS = [build.BLOCK, build.RACK]
NODE = "gangpack.io/node"


def pins(api, prefix):
    pods = [each for each in api.pods(prefix) if not each["metadata"].get("deletionTimestamp")]
    return {
        x["metadata"]["name"]: x["spec"]["nodeSelector"][build.HOST]
        for x in pods
        if not x["spec"].get("schedulingGates")
    }


def all_pinned(api, prefix, count):
    return until(lambda: len(found := pins(api, prefix)) == count and found)


def test_a_gang_is_pinned_whole_or_waits_with_a_reason(api, launch, kube_scheduler):
    cluster = build.racks([8, 8], [8, 8, 8])
    for node in cluster:
        node["metadata"]["labels"][build.HOST] += "-host"
    api.create(*cluster)
    gangpack = launch(release="gates", levels=LEVELS)
    api.create(build.job("train", 3, gated(), IN_A_RACK))
    assert sorted(api.all_bound("train", 3).values()) == ["b1", "b2", "b3"]
    api.create(build.job("wide", 3, gated()), build.pod("held", gated(1, GATE, "example.com/other")))
    first = until(lambda: api.pods("wide"))[0]["metadata"]["name"]
    assert api.waits(first, "Capacity")["reason"] == "SchedulingGated"
    assert not pins(api, "wide") and not pins(api, "held") and not gangpack.proxy.bindings()
    api.patch(f"{PODS}/held", {"spec": {"schedulingGates": [{"name": GATE}]}})
    api.all_bound("held", 1)


def test_a_gated_gang_that_names_gangpack_is_bound_by_it(api, launch):
    api.create(*nodes(1), build.job("train", 2, gated(schedulerName="gangpack")))
    launch(release="gates")
    api.waits(until(lambda: api.pods("train"))[0]["metadata"]["name"], "Capacity")
    api.create(build.node("second"))
    api.all_bound("train", 2)


def test_a_restart_halfway_through_a_gang_finishes_it(api, launch, plane):
    api.create(*build.racks([8] * 4, [8] * 4), build.job("train", 4, gated(), IN_A_RACK))
    for at, pod in enumerate(until(lambda: len(found := api.pods("train")) == 4 and found)[:2], 1):
        pinned = {"nodeSelector": {build.HOST: f"b{at}"}, "schedulingGates": []}
        api.patch(
            path_of(pod | {"apiVersion": "v1", "kind": "Pod"}),
            {"metadata": {"annotations": {NODE: f"b{at}"}}, "spec": pinned},
        )
    launch(release="gates", levels=LEVELS)
    assert sorted(all_pinned(api, "train", 4).values()) == ["b1", "b2", "b3", "b4"]
    api.create(build.job("late", 5, gated()))
    api.waits(until(lambda: api.pods("late"))[0]["metadata"]["name"], "Capacity")


@pytest.mark.parametrize("trouble", ["a stranger", "a lost node"])
def test_a_pin_that_cannot_be_bound_is_replaced(api, launch, request, trouble):
    api.create(*nodes(3), job := strict_job("train", 2, gated()))
    launch(release="gates")
    taken = min(all_pinned(api, "train", 2).values())
    if trouble == "a stranger":
        api.create(build.pod("stranger", build.spec(8), on=taken))
    else:
        api.delete(f"/api/v1/nodes/{taken}")
    request.getfixturevalue("kube_scheduler")
    assert taken not in api.all_bound("train", 2).values()
    assert has_not_failed(api, job)


def test_a_pin_that_a_user_has_written_holds_nothing(api, launch):
    api.create(*nodes(1))
    launch(release="gates")
    forged = build.spec(8, schedulerName="nobody", nodeSelector={build.HOST: "n0"})
    api.create(build.pod("forged", forged, annotations={NODE: "n0"}), build.job("train", 1, gated()))
    all_pinned(api, "train", 1)


def test_a_gang_preempts_and_its_nodes_are_not_refilled(api, launch, kube_scheduler):
    api.create(*nodes(2), *build.priority_classes(), low := strict_job("low", 2, gated(priorityClassName="low")))
    launch(release="gates")
    api.all_bound("low", 2)
    api.create(build.pod("refill", build.spec(8, priorityClassName="low")))
    api.create(high := build.job("high", 2, gated(priorityClassName="high")))
    api.all_bound("high", 2)
    assert not api.bound("refill")
    api.delete(f"{PODS}/refill")
    api.delete(high)
    api.all_bound("low", 2)
    assert has_not_failed(api, low)


def test_a_queue_admits_one_gang_after_another(api, launch, kube_scheduler):
    api.create(*nodes(4), build.flavor(topology=None), *build.queue("main", 16))
    launch(release="gates")
    api.create(first := suspended(build.job("first", 2, gated(), queue="main")))
    api.all_bound("first", 2)
    api.create(suspended(build.job("second", 2, gated(), queue="main")))
    until(lambda: api.events("second", "Quota"))
    api.delete(first)
    api.all_bound("second", 2)


def test_kube_scheduler_allocates_the_claims_of_pinned_pods(api, launch, kube_scheduler):
    api.create(manifests.device_class(), *manifests.dra_node("n0"), *manifests.dra_node("n1"))
    api.create(manifests.claim_template("three", 3))
    gangpack = launch(release="gates")
    claims = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "three"}]}
    api.create(build.job("train", 2, gated(0, **claims)))
    assert sorted(api.all_bound("train", 2).values()) == ["n0", "n1"]
    api.create(build.pod("late", gated(0, **claims)))
    until(lambda: ":" in condition(api.get(f"{PODS}/late"))["message"])
    assert len(api.devices()) == 2 and not pins(api, "late")
    assert not [call for call in gangpack.proxy.writes() if "resourceclaims" in call.path]


def test_gkes_gate_makes_a_job_a_gang_that_stays_close(api, launch, kube_scheduler):
    level = "cloud.google.com/gce-topology-subblock"
    api.create(
        *(build.node(f"{rack}{at}", labels={level: rack}) for rack, size in ("a1", "b2") for at in range(int(size)))
    )
    launch(release="gates")
    for name, count in (("wide", 4), ("train", 2)):
        job = build.job(name, count, gated(8, f"gke.io/topology-aware-auto-{name}"))
        job["spec"].pop("completionMode")
        job["metadata"].pop("annotations", None)
        api.create(job)
    assert sorted(api.all_bound("train", 2).values()) == ["b0", "b1"]
    assert not api.bound("wide")


def test_the_chart_gates_the_pods_of_namespaces_that_opt_in(api, launch, kube_scheduler):
    policies = [each for each in rendered("gates", "mode=gates", "defaults=true") if "Mutating" in each["kind"]]
    api.create(*nodes(3), *build.priority_classes(), *policies)
    api.patch("/api/v1/namespaces/default", {"metadata": {"labels": {MANAGED: "true"}}})
    try:
        trial = build.pod("trial", build.spec(8))
        until(lambda: api.call("POST", f"{PODS}?dryRun=All", trial)["spec"].get("schedulingGates"))
        launch(release="gates")
        api.create(low := strict_job("low", 3, build.spec(8, priorityClassName="low")))
        api.all_bound("low", 3)
        api.create(high := build.job("high", 1, build.spec(8, priorityClassName="high")))
        api.all_bound("high", 1)
        until(lambda: api.get(low)["spec"]["suspend"] and not api.bound("low"))
        api.delete(high)
        api.all_bound("low", 3)
        assert has_not_failed(api, low)
    finally:
        api.patch("/api/v1/namespaces/default", {"metadata": {"labels": {MANAGED: None}}})


REQUESTS = "/apis/autoscaling.x-k8s.io/v1/namespaces/default/provisioningrequests"
TEMPLATES = "/api/v1/namespaces/default/podtemplates"


def report(api, request, *kinds):
    conditions = [{"type": kind, "status": "True", "message": "no stock"} for kind in kinds]
    api.patch(f"{REQUESTS}/{request['metadata']['name']}", {"status": {"conditions": conditions}})


def test_arriving_nodes_are_held_for_the_gang_that_asked_also_after_a_restart(api, launch, kube_scheduler):
    api.create(build.job("train", 3, gated(nodeSelector={"pool": "new"})))
    gangpack = launch(release="scaling")
    [request] = until(lambda: api.items(REQUESTS))
    [template] = api.items(TEMPLATES)
    assert request["spec"]["podSets"] == [{"podTemplateRef": {"name": template["metadata"]["name"]}, "count": 3}]
    assert template["template"]["spec"]["containers"][0]["resources"]["limits"][build.GPU] == "8"
    report(api, request, "Accepted")
    first, *others = nodes(4, labels={"pool": "new"})
    api.create(build.pod("small", gated(1)))
    time.sleep(0.5)
    api.create(first)
    until(lambda: "gangpack.io/nominated" in str(api.get(first)["spec"]))
    gangpack.terminate()
    api.create(others[0])
    launch(release="scaling")
    until(lambda: "gangpack.io/nominated" in str(api.get(others[0])["spec"]))
    assert not pins(api, "small")
    api.create(others[1])
    api.all_bound("train", 3)
    api.create(others[2])
    api.all_bound("small", 1)
    until(lambda: not api.items(REQUESTS) and not api.items(TEMPLATES))


def test_a_failed_request_is_withdrawn(api, launch):
    api.create(build.job("train", 3, gated()))
    launch(release="scaling")
    report(api, until(lambda: api.items(REQUESTS))[0], "Accepted", "Failed")
    assert "no stock" in until(lambda: api.events("train", "FailedProvisioning"))[0]["message"]
    until(lambda: not api.items(REQUESTS))


def test_a_dry_run_compares_with_what_kube_scheduler_does(api, launch, kube_scheduler):
    api.create(*build.racks([8] * 2, [8] * 2, [8] * 2))
    gangpack = launch(release="shadow", levels=LEVELS)
    apart = {"affinity": build.apart(build.term(build.RACK, {"app": "split"}))}
    api.create(build.job("split", 2, build.spec(8, **apart), IN_A_RACK, pod_labels={"app": "split"}))
    [line] = until(lambda: gangpack.said("compared"))
    assert (line["name"], line["domains"]["rack"], line["broken_levels"]) == ("split", 2, 1)
    api.create(build.job("wide", 5, build.spec(8)))
    until(lambda: (gangpack.metric('gangpack_shadow_partial_gpu_seconds{placed_by="actual"}') or 0) > 32)
    assert gangpack.metric('gangpack_shadow_broken_levels{placed_by="actual"}') == 1
    gangpack.terminate()
    assert gangpack.said("shadow summary")[-1]["actual"]["partial_gangs"] >= 1
    assert not gangpack.proxy.writes()
