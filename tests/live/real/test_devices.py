"""Dynamic resource allocation from hand-written slices, with Kubernetes' own claim controller."""

from ...reference import build
from ..api import CLAIMS, until
from ..manifests import DRIVER, claim_template, claiming_gang, device_class, dra_node, pod, spec, suspended
from .conftest import SHORT_LEASE

LARGE = f'device.capacity["{DRIVER}"].memory.compareTo(quantity("64Gi")) > 0'


def opaque(text):
    return {"opaque": {"driver": DRIVER, "parameters": {"from": text}}}


def test_claims_are_allocated_and_reserved_before_any_pod_is_bound(api, launch):
    same_root = [{"matchAttribute": f"{DRIVER}/pcieRoot"}]
    template = claim_template("pair", 2, LARGE, constraints=same_root, config=[opaque("claim")])
    claiming = spec(0, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "pair"}])
    api.create(*dra_node("n0"), *dra_node("n1"), device_class(config=[opaque("class")]), template)
    api.create(build.flavor(topology=None), *build.queue("main", 64))
    gangpack = launch()
    api.create(first := suspended(build.job("first", 2, claiming, queue="main")))
    bound = api.all_bound("first", 2)

    assert api.devices() == {name: [(node, "gpu-1"), (node, "gpu-3")] for name, node in bound.items()}
    members = {member["metadata"]["uid"]: member for member in api.pods()}
    for claim in api.items(CLAIMS):
        [consumer], allocation = claim["status"]["reservedFor"], claim["status"]["allocation"]
        member = members[consumer["uid"]]
        assert claim["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
        assert allocation["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"][0]["values"] == [
            bound[consumer["name"]]
        ]
        sources = [(each["source"], each["opaque"]["parameters"]["from"]) for each in allocation["devices"]["config"]]
        assert sources == [("FromClass", "class"), ("FromClaim", "claim")]
        assert member["metadata"]["annotations"]["gangpack.io/gpu-indexes"] == "1,3"
    order = [call.binds for call in gangpack.proxy.writes() if call.binds or "/resourceclaims/" in call.path]
    assert order == sorted(order)

    api.create(build.job("second", 2, claiming))
    api.waits(until(lambda: api.pods("second"))[0]["metadata"]["name"], ("Capacity", "Fragmentation", "Constraints"))
    api.delete(first)
    assert api.all_bound("second", 2).keys() == api.devices().keys()


def test_after_a_crash_pods_go_to_the_devices_of_their_claims(api, launch):
    api.create(*dra_node("n0"), *dra_node("n1"), device_class(), *claiming_gang("train", 4, 2))
    gangpack = launch(SHORT_LEASE, faults=lambda proxy: proxy.stall_bindings(after=1))
    api.all_bound("train", 1)
    gangpack.kill()
    allocated = api.devices()
    api.create(*claiming_gang("a-rival", 1, 1))
    launch()
    assert api.all_bound("train", 4) == {name: devices[0][0] for name, devices in allocated.items()}
    assert api.devices() == allocated and api.bound("a-rival") == {}


def test_a_class_answers_a_request_for_the_gpu_resource(api, launch):
    api.create(*dra_node("n0"), device_class(extendedResourceName=build.GPU), plain := pod("plain", 3))
    launch()
    api.all_bound("plain", 1)
    [claim], named = api.items(CLAIMS), api.get(plain)["status"]["extendedResourceClaimStatus"]
    [mapping], [request] = named["requestMappings"], claim["spec"]["devices"]["requests"]
    assert named["resourceClaimName"] == claim["metadata"]["name"] and len(api.devices()["plain"]) == 3
    assert mapping == {"containerName": "main", "resourceName": build.GPU, "requestName": request["name"]}
    api.create(pod("two", 2), pod("one", 1))
    api.all_bound("one", 1)
    assert api.devices().keys() == api.bound().keys() == {"plain", "one"}
