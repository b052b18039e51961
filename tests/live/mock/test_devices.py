"""Allocations that fail, and the annotations that go with a binding."""

import pytest
from gangpack.services.live.actions.claims import Unusable, container_requests

from ...reference import build
from ..api import CLAIMS, PODS, until
from ..manifests import DRA, claim, claim_template, claiming_gang, device_class, dra_node, nodes, pod
from ..proxy import LOSE_REPLY
from ..server import status

CLEARED = {"allocation": None, "reservedFor": None, "devices": None}


@pytest.fixture(autouse=True)
def dra(cluster):
    for kind in ("ResourceSlice", "DeviceClass", "ResourceClaim", "ResourceClaimTemplate"):
        cluster.serve(DRA, kind)


def allocates(call):
    return "/resourceclaims/" in call.path and bool((call.body or {}).get("status", {}).get("allocation"))


def test_one_refused_allocation_undoes_the_others(api, proxy, launch):
    proxy.fault = lambda call: status(403, "denied") if allocates(call) and "train-1" in call.path else None
    api.create(*dra_node("n0"), device_class(), *claiming_gang("train", 2, 2))
    launch(refusal_timeout=0.5)
    assert "denied" in api.waits("train-1", "Held")["message"]
    until(lambda: any(call.body.get("status") == CLEARED for call in proxy.writes() if "train-0" in call.path))
    assert proxy.bindings() == []
    proxy.fault = lambda call: None
    assert api.all_bound("train", 2).keys() == api.devices().keys()


def test_a_refused_binding_moves_the_claim_with_the_pod(api, proxy, launch):
    proxy.fault = lambda call: status(403, "denied") if call.binds and call.body["target"]["name"] == "n0" else None
    api.create(*dra_node("n0"), *dra_node("n1"), device_class(), *claiming_gang("train", 1, 4))
    launch()
    assert api.all_bound("train", 1) == {"train-0": "n1"}
    assert {pool for pool, _ in api.devices()["train-0"]} == {"n1"}


def test_lost_replies_and_a_silent_watch_give_no_device_twice(cluster, api, proxy, launch):
    api.create(*dra_node("n0"), device_class(), *claiming_gang("train", 2, 2), *claiming_gang("waits", 1, 1))

    def lose(call):
        cluster.silent |= allocates(call)
        sent = [each for each in proxy.calls if (each.method, each.path) == ("PATCH", call.path)]
        return LOSE_REPLY if "/resourceclaims/" in call.path and call.method == "PATCH" and len(sent) % 2 else None

    proxy.fault = lose
    running = launch()
    api.all_bound("train", 2)
    running.settle()
    cluster.silent = False
    running.settle()
    assert api.devices().keys() == api.bound().keys() == {"train-0", "train-1"}


def test_a_pod_waits_for_the_claim_of_its_template(api, launch):
    api.create(*dra_node("n0"), device_class(), claim_template("all", 4))
    api.create(pod("a", 0, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "all"}]), pod("b", 0))
    running = launch()
    api.all_bound("b", 1)
    running.settle()
    assert api.bound("a") == {}
    api.create(claim("a-gpus", 4))
    api.patch(f"{PODS}/a", {"status": {"resourceClaimStatuses": [{"name": "gpus", "resourceClaimName": "a-gpus"}]}})
    api.all_bound("a", 1)
    assert len(api.devices()["a"]) == 4


def test_devices_that_a_crash_left_with_a_pod_that_cannot_start_are_freed(api, proxy, launch):
    api.create(*dra_node("n0"), *dra_node("n1"), device_class(), *claiming_gang("train", 1, 4))
    results = [{"request": "gpus", "driver": "gpu.example.com", "pool": "n0", "device": f"gpu-{i}"} for i in range(4)]
    consumer = {"resource": "pods", "name": "train-0", "uid": api.get(f"{PODS}/train-0")["metadata"]["uid"]}
    left = {"allocation": {"devices": {"results": results}}, "reservedFor": [consumer]}
    api.patch(f"{CLAIMS}/train-0", {"status": left})
    api.patch("/api/v1/nodes/n0", {"spec": {"unschedulable": True}})
    launch(refusal_timeout=0.2)
    assert api.all_bound("train", 1) == {"train-0": "n1"}
    assert {pool for pool, _ in api.devices()["train-0"]} == {"n1"}


def test_devices_that_another_scheduler_has_just_allocated_are_not_used(api, proxy, launch):
    api.create(*dra_node("n0", 2), device_class(), claim_template("one", 1))
    api.create(pod("a", 0, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "one"}]))
    running = launch()
    running.settle()
    results = [{"request": "gpus", "driver": "gpu.example.com", "pool": "n0", "device": "gpu-0"}]
    taken = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"name": "other", "uid": "other"}]}
    api.create(claim("other", 1) | {"status": taken})
    running.settle()
    api.create(claim("a-gpus", 1))
    api.patch(f"{PODS}/a", {"status": {"resourceClaimStatuses": [{"name": "gpus", "resourceClaimName": "a-gpus"}]}})
    api.all_bound("a", 1)
    assert api.devices()["a"] == [("n0", "gpu-1")]


def test_a_vgpu_pod_is_told_its_card(api, launch):
    node = build.node("n0", 0)
    cards = "GPU-a,10,16000,NVIDIA-T4,true,hami-core:GPU-b,10,16000,NVIDIA-T4,true,hami-core:"
    node["metadata"]["annotations"] = {"volcano.sh/node-vgpu-register": cards}
    amounts = {"number": "20", "memory": "32000", "cores": "200"}
    node["status"]["allocatable"] |= {f"volcano.sh/vgpu-{key}": text for key, text in amounts.items()}

    def sharing(name):
        made, amounts = pod(name, 0), {"number": "1", "memory": "10000", "cores": "30"}
        made["spec"]["containers"][0]["resources"] = {"limits": {f"volcano.sh/vgpu-{k}": v for k, v in amounts.items()}}
        return made

    api.create(node, sharing("a"))
    running = launch()
    api.all_bound("a", 1)
    running.stop()
    api.create(sharing("b"), sharing("c"))
    launch().settle()
    api.all_bound("b", 1)
    first, second = (api.get(f"{PODS}/{name}")["metadata"]["annotations"] for name in "ab")
    assert first["volcano.sh/vgpu-ids-new"] == first["volcano.sh/devices-to-allocate"] == "GPU-a,NVIDIA,10000,30:"
    assert (second["volcano.sh/vgpu-ids-new"], second["gangpack.io/gpu-indexes"]) == ("GPU-b,NVIDIA,10000,30:", "1")
    assert (first["volcano.sh/vgpu-node"], first["volcano.sh/bind-phase"]) == ("n0", "allocating")
    assert api.bound("c") == {}


def test_only_pods_that_tell_cards_apart_get_their_indexes(api, launch):
    half = build.pod("half", pod("half", 0)["spec"], annotations={"gpu-fraction": "0.5"})
    api.create(*nodes(1), half, pod("whole", 2))
    launch()
    api.all_bound("", 2)
    marks = {each["metadata"]["name"]: each["metadata"]["annotations"] for each in api.pods()}
    assert marks["half"]["gangpack.io/gpu-indexes"].isdecimal() and marks["whole"] == {}


def test_an_init_container_borrows_the_gpus_of_a_later_one():
    def container(name, count, **fields):
        return {"name": name, "resources": {"requests": {build.GPU: str(count)}}, **fields}

    inits = [container("sidecar", 1, restartPolicy="Always"), container("setup", 2), container("none", 0)]
    counts, uses = container_requests({"containers": [container("main", 2)], "initContainers": inits}, build.GPU)
    assert sorted(counts.values()) == [1, 2] and uses.keys() == {"main", "sidecar", "setup"}
    assert uses["setup"] == uses["main"] != uses["sidecar"]
    with pytest.raises(Unusable, match="setup"):
        container_requests({"containers": [container("main", 4)], "initContainers": inits}, build.GPU)
