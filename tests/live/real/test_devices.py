"""Dynamic resource allocation from hand-written slices, with Kubernetes' own claim controller."""

from ...devices import build as d
from ...devices.test_allocation import CLASSES, NIC, channel, nics, of
from ...reference import build
from ...reference.outcome import flatten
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


def test_a_gang_gets_a_channel_and_an_aligned_nic_for_each_pod(api, launch):
    hosts = [
        [*d.dra_node(x, [d.device(at, root=f"pci{at}") for at in (0, 1)]), nics(x, "pci1"), channel(x)] for x in "mn"
    ]
    either = {"name": "gpu", "firstAvailable": [{"name": x, "deviceClassName": x} for x in ("mig", "gpu")]}
    imex = d.request(name="channel", deviceClassName=CLASSES[-1]["metadata"]["name"])
    templates = [d.claim_template("pair", either, of("nic"), match=d.ROOT), d.claim_template("imex", imex)]
    claiming = d.using(templates=["pair", "imex"], schedulerName="gangpack")
    api.create(*flatten(hosts), *CLASSES, *templates, build.job("train", 2, claiming))
    launch()
    bound = api.all_bound("train", 2)
    assert {name: sorted(each) for name, each in api.devices().items()} == {
        name: [(node, "channel-0"), (node, "gpu-1"), (node, "nic-0")] for name, node in bound.items()
    }


def test_a_shared_claim_is_reserved_for_all_its_pods(api, launch):
    job = build.job("train", 6, d.using("shared", schedulerName="gangpack"))
    api.create(*d.dra_node("m", 1), *d.dra_node("n", 1), *CLASSES, d.claim("shared"), job)
    launch()
    bound = api.all_bound("train", 6)
    [status] = [each["status"] for each in api.items(CLAIMS)]
    assert {each["name"] for each in status["reservedFor"]} == bound.keys()
    assert {each["pool"] for each in status["allocation"]["devices"]["results"]} == set(bound.values())


def test_a_class_answers_another_extended_resource(api, launch):
    answering = d.device_class("nic", f"device.driver == '{NIC}'", extendedResourceName="example.com/nic")
    asking = build.pod("plain", d.limited({"example.com/nic": 2}, schedulerName="gangpack"))
    api.create(build.node("n"), nics("n", "a", "b", "c"), answering, asking)
    launch()
    api.all_bound("plain", 1)
    [mapping] = api.get(asking)["status"]["extendedResourceClaimStatus"]["requestMappings"]
    assert mapping["resourceName"] == "example.com/nic" and len(api.devices()["plain"]) == 2
