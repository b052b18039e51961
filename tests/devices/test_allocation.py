"""Claims for any device of any driver."""

import pytest

from ..properties.test_in_place import compiled  # noqa: F401
from ..reference import build as b
from ..reference.outcome import evicted, gangs, loaded, nodes, rows, schedule, statuses
from . import build as d

NIC, CHANNELS = "nic.example.com", "compute-domain.nvidia.com"
TYPE = f"device.attributes['{d.DRIVER}'].type"
CLASSES = [
    d.device_class("gpu", f"device.driver == '{d.DRIVER}' && {TYPE} == 'gpu'"),
    d.device_class("mig", f"device.driver == '{d.DRIVER}' && {TYPE} == 'mig'"),
    d.device_class("nic", f"device.driver == '{NIC}'"),
    d.device_class("compute-domain-default-channel.nvidia.com", f"device.driver == '{CHANNELS}'"),
]


def of(device_class, count=1, **fields):
    return d.request(count, name=device_class, deviceClassName=device_class, **fields)


def nics(node, *roots):
    devices = [{"name": f"nic-{at}", "attributes": {d.ROOT: {"string": root}}} for at, root in enumerate(roots)]
    return d.resource_slice(node, devices, name=f"{node}-nics", driver=NIC)


def channel(node):
    return d.resource_slice(node, [{"name": "channel-0"}], name=f"{node}-channels", driver=CHANNELS)


def consuming(device, *parts):
    return device | {"consumesCounters": [{"counterSet": "gpu", "counters": {x: {"value": "1"} for x in parts}}]}


def partitionable(node):
    """One GPU, which is also two halves."""
    halves = [consuming(d.device(x, attributes={"type": {"string": "mig"}}), x) for x in "ab"]
    made = d.resource_slice(node, [consuming(d.device(0), "a", "b"), *halves])
    made["spec"]["sharedCounters"] = [{"name": "gpu", "counters": {x: {"value": "1"} for x in "ab"}}]
    return [d.node(node, 0), made]


def given(plan):
    found = {}
    for row in rows(plan.devices):
        found.setdefault(row["pod"], []).append(row["device"])
    return found


def test_a_compute_domain_gives_each_node_one_pod_beside_its_plugins_gpus():
    body = {"spec": {"channel": {"resourceClaimTemplate": {"name": "channel"}}}}
    domain = b.manifest("resource.nvidia.com/v1beta1", "ComputeDomain", "d", body, "default")
    hosts = [b.node("plain"), b.node("x"), channel("x"), b.node("y"), channel("y")]
    plan = schedule(hosts, CLASSES, domain, b.job("j", 2, d.using(templates=["channel"], gpus=4)))
    assert nodes(plan) == {"x": 1, "y": 1}
    assert list(given(plan).values()) == [["channel-0"]] * 2


def test_a_gpu_comes_with_a_nic_under_its_own_root():
    host = d.dra_node("n", [d.device(index, root=f"pci{index}") for index in range(3)])
    pods = [d.claimant(name, of("gpu"), of("nic"), match=d.ROOT, created=at) for at, name in enumerate("pqr")]
    plan = schedule(host, nics("n", "pci2", "pci1", "pci9"), CLASSES, pods)
    assert given(plan) == {"p": ["gpu-1", "nic-1"], "q": ["gpu-2", "nic-0"]}
    assert "claims" in gangs(plan)["r"]["message"]


def test_distinct_values_and_all_devices():
    apart = d.claimant("p", of("nic", 2), constraints=[{"distinctAttribute": d.ROOT}])
    assert given(schedule(b.node("n"), nics("n", "a", "a", "b"), CLASSES, apart)) == {"p": ["nic-0", "nic-2"]}
    every = d.claimant("p", of("gpu", allocationMode="All"))
    plan = schedule(d.dra_node("busy", 2), d.holder("old", "busy", [0]), d.dra_node("idle", 3), CLASSES, every)
    assert d.seats(plan) == {"p": ("idle", [0, 1, 2])}


def test_the_first_alternative_that_fits_is_taken():
    choice = {"name": "any", "firstAvailable": [{"name": x, "deviceClassName": x} for x in ("gpu", "nic")]}
    plan = schedule(d.dra_node("n", 1), nics("n", "a"), CLASSES, [d.claimant(x, choice, created=0) for x in "pqr"])
    assert {row["pod"]: row["request"] for row in rows(plan.devices)} == {"p": "any/gpu", "q": "any/nic"}


@pytest.mark.parametrize(("order", "started"), [("gpu mig mig", [0]), ("mig gpu mig mig", [0, 2])])
def test_a_gpu_and_its_partitions_exclude_each_other(order, started):
    pods = [d.claimant(f"p{at}", of(each), created=at) for at, each in enumerate(order.split())]
    assert sorted(given(schedule(partitionable("n"), CLASSES, pods))) == [f"p{at}" for at in started]


def test_a_whole_gpu_preempts_its_partitions():
    scheduler = loaded(partitionable("n"), CLASSES, [d.claimant(name, of("mig"), priority=1) for name in "xy"])
    assert len(scheduler.schedule().bindings) == 2
    scheduler.apply(d.claimant("whole", of("gpu"), priority=9))
    assert evicted(scheduler.schedule()) == {"x", "y"}


def test_a_request_takes_the_partition_that_rules_out_the_fewest_others():
    sizes = {"a": "small", "b": "small", "c": "small", "ab": "large"}
    parts = [
        consuming(d.device(x, attributes={"type": {"string": "mig"}, "size": {"string": y}}), *x)
        for x, y in sizes.items()
    ]
    made = d.resource_slice("n", parts)
    made["spec"]["sharedCounters"] = [{"name": "gpu", "counters": {x: {"value": "1"} for x in "abc"}}]
    pods = [
        d.claimant(size, of("mig", selectors=[{"cel": {"expression": f"{TYPE[:-4]}size == '{size}'"}}]), created=at)
        for at, size in enumerate(("small", "large"))
    ]
    assert given(schedule(d.node("n", 0), made, CLASSES, pods)) == {"small": ["gpu-c"], "large": ["gpu-ab"]}


def test_pods_that_share_a_claim_share_its_node_and_devices():
    pods = [b.pod(name, d.using("c"), created=at) for at, name in enumerate("pq")]
    plan = schedule(d.dra_node("m", 1), d.dra_node("n", 1), CLASSES, d.claim("c"), pods, d.claimant("r", created=5))
    seats = d.seats(plan)
    assert seats["p"] == seats["q"] != seats["r"]


def test_a_class_answers_any_extended_resource():
    answering = d.device_class("nic", f"device.driver == '{NIC}'", extendedResourceName="example.com/nic")
    for resource in ("example.com/nic", "deviceclass.resource.kubernetes.io/nic"):
        plan = schedule(b.node("n"), nics("n", "a", "b"), answering, b.deployment("d", 3, d.limited({resource: 1})))
        assert [(row["claim"], row["request"]) for row in rows(plan.devices)] == [(None, resource)] * 2


def test_a_gang_leaves_the_only_suitable_device_to_the_pod_that_needs_it():
    picky = "device.attributes['resource.kubernetes.io'].pcieRoot == 'a'"
    group, *pods = b.pod_group("g", 2, b.spec(0))
    pods = [pod | {"spec": pod["spec"] | d.using(pod["metadata"]["name"])} for pod in pods]
    claims = [d.claim("g-0", of("nic")), d.claim("g-1", d.request(1, picky, deviceClassName="nic"))]
    plan = schedule(b.node("n"), nics("n", "a", "b"), CLASSES, group, pods, claims)
    assert given(plan) == {"g-0": ["nic-1"], "g-1": ["nic-0"]}


def test_kueue_charges_a_mapped_class_to_its_resource():
    text = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"
    text += "resources: {deviceClassMappings: [{name: example.com/nics, deviceClassNames: [nic]}]}"
    body = {"data": {"controller_manager_config.yaml": text}}
    settings = b.manifest("v1", "ConfigMap", "kueue-manager-config", body, "kueue-system")
    flavors = [{"name": "gpu", "resources": [{"name": "example.com/nics", "nominalQuota": 1}]}]
    groups = [{"coveredResources": ["example.com/nics"], "flavors": flavors}]
    queue = b.kueue("ClusterQueue", "main", {"namespaceSelector": {}, "resourceGroups": groups})
    jobs = [b.job(x, 1, d.using(templates=["t"]), queue="main", created=at) for at, x in enumerate("xy")]
    objects = [settings, b.flavor(topology=None), queue, b.local_queue("main"), d.claim_template("t", of("nic"))]
    assert statuses(schedule(b.node("n"), nics("n", "a", "b"), CLASSES, objects, jobs)) == {
        "x": "Scheduled",
        "y": "Quota",
    }


def test_pods_with_claims_do_not_compile_their_gang_again(compiled):  # noqa: F811
    job = b.job("j", 3, d.using(templates=["t"], gpus=8), created=0)
    hosts = [[b.node(name), nics(name, "a")] for name in "xyz"]
    scheduler = loaded(hosts, CLASSES, d.claim_template("t", of("nic")), job)
    for row in rows(scheduler.schedule().bindings):
        pod = b.job_pod(job, row["rank"])
        scheduler.apply(pod)
        assert nodes(scheduler.schedule()) == {row["node"]: 1}
        name = pod["metadata"]["name"]
        results = [{"request": "nic", "driver": NIC, "pool": row["node"], "device": "nic-0"}]
        status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"resource": "pods", "name": name}]}
        pod = b.bound(pod, row["node"])
        pod["status"]["resourceClaimStatuses"] = [{"name": "t0", "resourceClaimName": name}]
        scheduler.apply([pod, d.claim(name, of("nic")) | {"status": status}])
    assert compiled == {"j": 1}


@pytest.mark.parametrize("with_its_job", [False, True])
def test_a_planned_pod_keeps_its_devices_when_the_nodes_slices_change(with_its_job):
    job = b.job("a", 1, d.using(templates=["t"]))
    hosts = [d.dra_node("n", [d.device(1)]), nics("n", "x", "y")]
    scheduler = loaded(hosts, CLASSES, d.claim_template("t", of("gpu"), of("nic")), job)
    assert given(scheduler.schedule()) == {"a-0": ["gpu-1", "nic-0"]}
    relabelled = [job | {"metadata": job["metadata"] | {"labels": {"new": "label"}}}] * with_its_job
    scheduler.apply([d.resource_slice("n", 2), channel("n"), *relabelled, *d.claimant("b", of("gpu"), of("nic"))])
    assert given(scheduler.schedule()) == {"b": ["gpu-0", "nic-1"]}


def test_a_planned_claim_keeps_its_devices_as_its_users_come_and_go():
    first, second = (b.pod(name, d.using("c", priority=at)) for at, name in enumerate("pq"))
    scheduler = loaded(d.dra_node("n", 2), CLASSES, d.claim("c"), first)
    assert given(scheduler.schedule()) == {"p": ["gpu-0"]}
    scheduler.apply(second)
    assert given(scheduler.schedule()) == {"q": ["gpu-0"]}
    scheduler.delete([first])
    scheduler.apply([*d.claimant("r", created=1), *d.claimant("s", created=2)])
    assert given(scheduler.schedule()) == {"r": ["gpu-1"]}
