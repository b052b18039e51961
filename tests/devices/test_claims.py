"""Dynamic resource allocation."""

import subprocess
import sys

import gangpack
import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, schedule, statuses
from .build import (
    DRIVER,
    ROOT,
    allocated,
    cards,
    claim,
    claim_template,
    claimant,
    device,
    device_class,
    dra_node,
    fraction,
    holder,
    node,
    request,
    resource_slice,
    seats,
    taint_rule,
    using,
    whole,
)

ATTRIBUTES, MEMORY = f"device.attributes['{DRIVER}']", f"device.capacity['{DRIVER}'].memory"
PAIRS = [device(index, root=f"pci{index % 2}") for index in range(4)]
TOLERANT = {"tolerations": [{"key": "broken", "operator": "Exists"}]}


def planned(devices, *objects):
    return schedule(dra_node("n", devices), device_class(), *objects)


def test_claims_get_their_count_of_distinct_devices():
    plan = planned(4, claimant("a", request(3)), claimant("b", request(2)), claimant("c"))
    assert cards(plan) == {"a": [0, 1, 2], "c": [3]}
    assert statuses(plan)["b"] == "Capacity"


def test_requests_and_claims_of_one_pod_add_up():
    claims = [claim("x", request(1), request(2, name="more")), claim_template("y")]
    assert cards(planned(8, claims, b.pod("p", using("x", templates=["y", "y"])))) == {"p": [0, 1, 2, 3, 4]}


def test_a_job_is_planned_from_its_template_and_its_pods_inherit_the_devices():
    job = b.job("j", 2, using(templates=["two"]))
    scheduler = loaded(dra_node("n", PAIRS), device_class(), claim_template("two", request(2), match=ROOT), job)
    assert list(cards(scheduler.schedule()).values()) == [[0, 2], [1, 3]]
    pod = b.job_pod(job, 1)
    pod["status"]["resourceClaimStatuses"] = [{"name": "t0", "resourceClaimName": "made"}]
    scheduler.apply(pod, claim("made", request(2), match=ROOT))
    assert list(cards(scheduler.schedule()).values()) == [[1, 3]]


def test_devices_are_indexed_in_natural_order():
    devices = [device(10, "A100"), device(2), device(1)]
    assert cards(planned(devices, claimant("p", request(1, f"{ATTRIBUTES}.productName == 'A100'")))) == {"p": [2]}


def test_match_attribute_keeps_to_one_value():
    assert cards(planned(PAIRS, holder("old", "n", [0]), claimant("p", request(2), match=ROOT))) == {"p": [1, 3]}
    split = planned(PAIRS, holder("old", "n", [0, 1]), claimant("p", request(2), match=ROOT))
    assert statuses(split) == {"p": "Fragmentation"}


def test_match_attribute_needs_the_attribute_and_one_type():
    values = [{}, {"lane": {"int": 1}}, {"lane": {"string": "1"}}, {"lane": {"int": 1}}]
    devices = [device(index, attributes=each) for index, each in enumerate(values)]
    pods = [claimant(name, request(count), match=f"{DRIVER}/lane") for name, count in {"a": 2, "b": 1, "c": 1}.items()]
    assert cards(planned(devices, pods)) == {"a": [1, 3], "b": [2]}


def test_devices_of_one_pcie_root_are_preferred_unasked():
    assert cards(planned(PAIRS, claimant("p", request(2)))) == {"p": [0, 2]}


@pytest.mark.parametrize(
    ("expression", "chosen"),
    [
        (f"{ATTRIBUTES}.productName == 'H100'", [1]),
        (f"{ATTRIBUTES}.productName.lowerAscii().startsWith('h1')", [1]),
        (f"{ATTRIBUTES}.productName.matches('^L[0-9]$')", [2]),
        (f"{ATTRIBUTES}.productName in ['L4', 'T4']", [2]),
        (f"{MEMORY}.compareTo(quantity('41Gi')) >= 0", [1]),
        (f"{MEMORY}.isLessThan(quantity('30G'))", [2]),
        (f"{MEMORY} == quantity('81920Mi')", [1]),
        (f"{ATTRIBUTES}.cuda.isGreaterThan(semver('8.9.0'))", [1]),
        (f"{ATTRIBUTES}.cores > 100 && !{ATTRIBUTES}.old", [1]),
        (f"cel.bind(gpu, {ATTRIBUTES}, gpu.cores == 132)", [1]),
        (f"has({ATTRIBUTES}.cores) && {ATTRIBUTES}.cores > 110", [1]),
        (f"!has({ATTRIBUTES}.cores)", [2]),
        (f"!('cores' in {ATTRIBUTES})", [2]),
        (f"['H', 'X'].exists(letter, {ATTRIBUTES}.productName.contains(letter))", [1]),
        (f"{ATTRIBUTES}.cores < 100", None),
        ("device.attributes['other.example.com'].cores > 0", None),
        (f"{ATTRIBUTES}.productName", None),
    ],
)
def test_selectors(expression, chosen):
    def more(cores, cuda, old):
        return {"cores": {"int": cores}, "cuda": {"version": cuda}, "old": {"bool": old}}

    devices = [
        device(0, "A100", "40Gi", attributes=more(108, "8.0.0", True)),
        device(1, "H100", "80Gi", attributes=more(132, "10.0.0", False)),
        device(2, "L4", "24Gi"),
    ]
    plan = planned(devices, claimant("p", request(1, expression)))
    assert cards(plan).get("p") == chosen
    assert chosen or "it can never fit" in gangs(plan)["p"]["message"]


def test_the_selectors_of_class_and_request_both_hold():
    devices = [device(0, "A100", "80Gi"), device(1, "H100", "40Gi"), device(2, "H100", "80Gi")]
    hopper = device_class(expression=f"{ATTRIBUTES}.productName == 'H100'")
    large = claimant("p", request(1, f"{MEMORY}.isGreaterThan(quantity('50Gi'))"))
    assert cards(schedule(dra_node("n", devices), hopper, large)) == {"p": [2]}


UNSUPPORTED = {
    "adminAccess": claimant("p", request(adminAccess=True)),
    "capacity": claimant("p", request(capacity={"requests": {"memory": "1Gi"}})),
    "other requests for GPUs": [b.pod("p", using("c", gpus=1)), claim("c")],
    "cannot be parsed": claimant("p", request(1, "device.driver ==")),
    "calls url": claimant("p", request(1, "url('a').getHost() == ''")),
    "not defined": claimant("p", request(1, "node.name == 'n'")),
    "too long": claimant("p", request(1, "".join(f"{list(range(30))}.all({x}, " for x in "xyz") + "true)))")),
}


@pytest.mark.parametrize(("words", "objects"), UNSUPPORTED.items(), ids=UNSUPPORTED)
def test_claims_that_are_not_covered(words, objects):
    row = gangs(planned(PAIRS, objects))["p"]
    assert row["reason"] == "Unsupported"
    assert words in row["message"]


@pytest.mark.parametrize(
    "offered",
    [
        resource_slice("n", [device(0, allowMultipleAllocations=True)]),
        resource_slice("n", [device(0, bindingConditions=["attached"])]),
    ],
)
def test_devices_that_are_not_covered(offered):
    scheduler = loaded(node("n", 0), offered, device_class(expression="true"), claimant("p"))
    assert statuses(scheduler.schedule()) == {"p": "Unsupported"}
    scheduler.apply(dra_node("m", 1))
    assert seats(scheduler.schedule()) == {"p": ("m", [0])}


@pytest.mark.parametrize("missing", range(2))
def test_a_pod_waits_for_its_claim_and_class(missing):
    needed = [claim("c"), device_class()]
    late = needed.pop(missing)
    scheduler = loaded(dra_node("n"), b.pod("p", using("c")), needed)
    row = gangs(scheduler.schedule())["p"]
    assert row["reason"] == "Invalid" and f"{late['kind']} {late['metadata']['name']} is missing" in row["message"]
    scheduler.apply(late)
    assert cards(scheduler.schedule()) == {"p": [0]}


@pytest.mark.parametrize(
    "bad",
    [
        claim("p", request(-1)),
        claim("p", request("many")),
        claim("p", request(), request()),
        claim("p", {"name": "empty"}),
        claim("p", request(1, "")),
        claim("p", match="pcieRoot"),
        claim("p", constraints=[{"matchAttribute": ROOT, "requests": ["absent"]}]),
    ],
)
def test_a_bad_claim_stops_only_its_pod(bad):
    plan = planned(2, b.pod("p", using("p")), bad, claimant("q"))
    assert statuses(plan) == {"p": "Invalid", "q": "Scheduled"}
    assert "ResourceClaim default/p" in gangs(plan)["p"]["message"] and "spec.devices" in gangs(plan)["p"]["message"]


def test_a_bad_slice_offers_nothing():
    plan = planned([device(0), device(1, memory="lots")], claimant("p"))
    assert cards(plan) == {}
    assert "spec.devices[1].capacity[memory]" in plan.warnings["message"][0].as_py()


def test_a_claim_whose_allocation_cannot_be_read_is_refused():
    with pytest.raises(gangpack.InputError, match="ResourceClaim default/c"):
        planned(1, claim("c") | {"status": {"allocation": {"devices": {"results": [{"device": 0}]}}}})


def test_an_allocated_claim_holds_its_devices_without_a_pod():
    orphan = allocated(claim("orphan"), "n", [0])
    scheduler = loaded(dra_node("n"), device_class(), orphan, claimant("a"), claimant("b"))
    assert cards(scheduler.schedule()) == {"a": [1]}
    scheduler.apply(claim("orphan"))
    assert cards(scheduler.schedule()) == {"b": [0]}


def test_a_waiting_pod_goes_to_the_devices_of_its_allocated_claim():
    pod, own = claimant("z", request(2))
    plan = planned(3, dra_node("m", 2), pod, allocated(own, "n", [0, 2]), [claimant(name) for name in "abcd"])
    assert seats(plan)["z"] == ("n", [0, 2])
    assert sorted(seats(plan).values()) == [("m", [0]), ("m", [1]), ("n", [0, 2]), ("n", [1])]


def test_an_assumed_pod_keeps_its_devices_while_its_claim_is_written():
    pod, own = claimant("a")
    scheduler = loaded(dra_node("n", 2), device_class(), pod, own)
    assert cards(scheduler.schedule()) == {"a": [0]}
    for step in (allocated(own, "n", [0], "a"), b.bound(pod, "n")):
        scheduler.apply(step)
        twin = scheduler.fork()
        twin.apply(claimant("b"), claimant("c"))
        assert cards(twin.schedule()) == {"b": [1]}


def test_an_assumed_pod_keeps_its_devices_while_its_class_is_missing():
    scheduler = loaded(dra_node("n", 1), device_class(), claimant("b"))
    assert cards(scheduler.schedule()) == {"b": [0]}
    scheduler.delete(device_class())
    scheduler.apply(device_class(), claimant("a"))
    assert statuses(scheduler.schedule()) == {"a": "Capacity"}


def test_a_running_pod_whose_claim_is_missing_is_reported():
    plan = planned(2, holder("old", "n", [0])[0])
    assert "export resourceclaims" in plan.warnings["message"][0].as_py()


def test_only_a_complete_newest_generation_counts():
    def half(index):
        return resource_slice("n", [device(index)], name=f"half{index}", generation=2, slices=2)

    scheduler = loaded(dra_node("n", 4), device_class(), half(0), claimant("a", request(2)), claimant("b"))
    plan = scheduler.schedule()
    assert cards(plan) == {} and "lacks a slice" in plan.warnings["message"][0].as_py()
    scheduler.apply(half(1))
    plan = scheduler.schedule()
    assert cards(plan) == {"a": [0, 1]} and not plan.warnings.num_rows


@pytest.mark.parametrize(
    "state",
    [
        dra_node("n", [device(0, taints=[b.taint("broken")]), device(1)]),
        [dra_node("n"), taint_rule("r", device="gpu-0")],
    ],
)
def test_a_tainted_device_goes_only_to_a_claim_that_tolerates_it(state):
    plan = schedule(state, device_class(), claimant("a"), claimant("b"), claimant("c", request(**TOLERANT)))
    assert cards(plan) == {"a": [1], "c": [0]}


def test_plain_requests_use_slices_only_through_a_class_that_says_so():
    devices = [device(0, "A100"), device(1), device(2)]
    scheduler = loaded(dra_node("n", devices), device_class(), whole("a"), whole("b", 2), fraction("f", 0.5))
    assert cards(scheduler.schedule()) == {}
    scheduler.apply(device_class("hopper", f"{ATTRIBUTES}.productName == 'H100'", extendedResourceName=b.GPU))
    scheduler.apply(claimant("c", request(2)))
    assert cards(scheduler.schedule()) == {"a": [1], "c": [0, 2]}


def test_a_plugin_and_slices_share_one_count():
    plan = schedule(node("n"), resource_slice("n", 2), device_class(), whole("a"), claimant("b"), whole("c"))
    assert cards(plan) == {"a": [0], "b": [1]}
    assert "both offer" in plan.warnings["message"][0].as_py()


def test_without_the_library_selectors_are_unsupported():
    objects = [*dra_node("n"), device_class(), *claimant("p")]
    script = (
        "import sys, gangpack; sys.modules['celpy'] = None\n"
        f"[row] = gangpack.schedule({objects!r}).gangs.to_pylist(); print(row['reason'], row['message'])"
    )
    said = subprocess.run([sys.executable, "-P", "-c", script], check=True, capture_output=True, text=True).stdout
    assert said.startswith("Unsupported") and ".[dra]" in said


@pytest.mark.parametrize(
    ("expression", "passes"),
    [
        (f"{ATTRIBUTES}.cores == 4.0", True),
        (f"{ATTRIBUTES}.cores < 4.5", True),
        (f"{ATTRIBUTES}.cores >= 5u", False),
        (f"{ATTRIBUTES}.cores == '4'", False),
        (f"{ATTRIBUTES}.cores != '4'", True),
        (f"string({ATTRIBUTES}.cores == 4) == 'true'", True),
        (f"{MEMORY}.isGreaterThan(quantity('-1Ti'))", True),
    ],
)
def test_selectors_compare_across_types_as_kubernetes_does(expression, passes):
    plan = planned([device(0, attributes={"cores": {"int": 4}})], claimant("p", request(1, expression)))
    assert cards(plan) == ({"p": [0]} if passes else {})


def test_the_forms_of_v1beta1_mean_the_same():
    old = {"apiVersion": "resource.k8s.io/v1beta1"}
    listed = [{"name": each.pop("name"), "basic": each} for each in (device(0, "A100"), device(1))]
    asked = {"name": "gpus", **request(1, f"{ATTRIBUTES}.productName == 'H100'")["exactly"]}
    host, devices = dra_node("n", listed)
    pod, own = claimant("p", asked)
    assert cards(schedule(host, devices | old, device_class() | old, pod, own | old)) == {"p": [1]}


@pytest.mark.parametrize(
    ("selector", "left"),
    [
        ({"selectors": [{"cel": {"expression": f"{ATTRIBUTES}.productName == 'A100'"}}]}, [[1]]),
        ({"deviceClassName": "ampere"}, [[1]]),
        ({"deviceClassName": "missing"}, [[0], [1]]),
        ({"selectors": [{"cel": {"expression": "not CEL ("}}]}, []),
    ],
)
def test_a_taint_rule_taints_what_its_class_and_selectors_match(selector, left):
    ampere = device_class("ampere", f"{ATTRIBUTES}.productName == 'A100'")
    plan = planned([device(0, "A100"), device(1)], ampere, taint_rule("r", **selector), claimant("a"), claimant("b"))
    assert sorted(cards(plan).values()) == left


@pytest.mark.parametrize("state", ["active", "terminating", "gone"])
@pytest.mark.parametrize("user", ["pod", "suspended job"])
def test_no_suspended_workload_joins_a_claim_whose_pods_are_ending(state, user):
    old = b.pod("old", using("shared"), on="n")
    if state == "terminating":
        old["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    new = b.pod("new", using("shared")) if user == "pod" else b.job("new", 2, using("shared"), queue="main")
    new["spec"] |= {} if user == "pod" else {"suspend": True}
    plan = planned(2, allocated(claim("shared", request(2)), "n", [0, 1], "old"), new, *[old][: state != "gone"])
    assert statuses(plan) == {"new": "Scheduled" if state == "active" or user == "pod" else "Held"}
