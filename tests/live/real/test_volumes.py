"""Claims that wait for their first consumer, with Kubernetes' volume controllers. The tests play the provisioner."""

import pytest

from ...reference import build
from ...volumes import build as v
from .. import manifests
from ..api import path_of, until

CLAIMS, VOLUMES = "/api/v1/namespaces/default/persistentvolumeclaims", "/api/v1/persistentvolumes"


@pytest.fixture(autouse=True)
def no_claim_is_left(api):
    yield
    for path in (CLAIMS, VOLUMES):
        api.delete(path)


def gang(*claims):
    group, *pods = manifests.gang("train", len(claims))
    mounting = zip(pods, claims, strict=True)
    return [group, *(pod | {"spec": pod["spec"] | {"volumes": build.mount(claim)}} for pod, claim in mounting)]


def selected(api):
    marks = {each["metadata"]["name"]: each["metadata"].get("annotations", {}) for each in api.items(CLAIMS)}
    return {name: found[v.SELECTED] for name, found in marks.items() if v.SELECTED in found}


def provision(api, name):
    reference = {key: api.get(f"{CLAIMS}/{name}")["metadata"][key] for key in ("namespace", "name", "uid")}
    api.create(v.volume(f"pv-{name}", zone=selected(api)[name][0], claimRef=reference))


def test_a_gang_is_bound_only_once_all_its_volumes_are_provisioned(api, launch):
    api.create(*v.zoned(a=2, b=2), v.storage_class(zones="b"), v.claim("x"), v.claim("y"), *gang("x", "y"))
    running = launch()
    nodes = until(lambda: len(found := selected(api)) == 2 and found)
    assert sorted(nodes.values()) == ["b1", "b2"]
    provision(api, "x")
    until(lambda: api.get(f"{CLAIMS}/x")["status"]["phase"] == "Bound")
    assert running.proxy.bindings() == []
    provision(api, "y")
    assert api.all_bound("train", 2) == {"train-0": nodes["x"], "train-1": nodes["y"]}


def test_a_node_that_the_provisioner_gives_up_on_is_avoided(api, launch):
    api.create(*v.zoned(a=1, b=1), v.storage_class(), v.claim("x"), *gang("x"))
    launch()
    first = until(lambda: selected(api))["x"]
    api.patch(path_of(v.claim("x")), {"metadata": {"annotations": {v.SELECTED: None}}})
    second = until(lambda: selected(api))["x"]
    provision(api, "x")
    assert api.all_bound("train", 1) == {"train-0": second} and second != first


def test_ephemeral_claims_get_free_local_volumes(api, launch):
    free = [v.volume(host, of="local", host=host) for host in ("a2", "a3")]
    job = build.job("train", 2, v.scratch(8, of="local") | {"schedulerName": "gangpack"})
    api.create(*v.zoned(a=3), v.storage_class("local", driver=None), *free, job)
    launch()
    bound = api.all_bound("train", 2)
    assert {pod: api.get(f"{CLAIMS}/{pod}-scratch")["spec"]["volumeName"] for pod in bound} == bound


def test_a_stateful_set_gets_its_volumes_one_pod_after_another(api, launch):
    made = v.stateful_set("web", 2, of="local")
    made["spec"] |= {"selector": {"matchLabels": {"app": "web"}}}
    made["spec"]["template"] = build.template(manifests.spec(restartPolicy="Always"), labels={"app": "web"})
    free = [v.volume(host, of="local", host=host) for host in ("a1", "a3")]
    api.create(*v.zoned(a=3), v.storage_class("local", driver=None), *free, made)
    launch()
    bound = api.all_bound("web", 2)
    assert {pod: api.get(f"{CLAIMS}/data-{pod}")["spec"]["volumeName"] for pod in bound} == bound
