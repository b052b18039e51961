"""Other vendors' accelerators, and NUMA zones."""

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, gangs, loaded, nodes, schedule, statuses
from . import build as d

AMD, TPU = "amd.com/gpu", "google.com/tpu"


def host(name, resource=AMD, count=8, gpus=0, **options):
    return d.node(name, gpus, offers={resource: count}, **options)


def asking(name, count, resource=AMD, priority=None, **options):
    return b.pod(name, d.limited({resource: count}, priority=priority), **options)


def test_each_pod_gets_its_own_kind():
    pods = [asking("a", 8), asking("t", 4, TPU), b.pod("n", b.spec(8)), b.pod("more", b.spec(1), created=9)]
    pods[2]["metadata"]["creationTimestamp"] = b.stamp(0)
    plan = schedule(host("amd"), host("idle"), host("tpu", TPU, 4), b.node("nvidia"), pods)
    assert {name: node for name, (node, _) in d.seats(plan).items()} == {"a": "amd", "t": "tpu", "n": "nvidia"}


@pytest.mark.parametrize(
    ("resource", "config"), [(AMD, {}), ("example.com/npu", {"accelerators": ("example.com/npu",)})]
)
def test_a_pod_without_accelerators_keeps_off_their_nodes(resource, config):
    plan = schedule(host("a", resource, cpu=32), b.node("z", 0, cpu=96), b.pod("p", b.spec(0, 16)), **config)
    assert nodes(plan) == {"z": 1}


def test_victims_are_weighed_by_their_accelerators():
    running = [asking("large", 8, on="a", priority=1), asking("small", 2, on="z", priority=1)]
    assert evicted(schedule(host("a"), host("z"), running, asking("p", 8, priority=9))) == {"small"}


def test_quota_and_messages_have_the_resources_own_name():
    flavors = [{"name": "gpu", "resources": [{"name": AMD, "nominalQuota": 20}]}]
    groups = [{"coveredResources": [AMD], "flavors": flavors}]
    queue = b.kueue("ClusterQueue", "main", {"namespaceSelector": {}, "resourceGroups": groups})
    jobs = [b.job(name, 1, d.limited({AMD: 6}), queue="main", created=at) for at, name in enumerate("xy")]
    found = gangs(schedule(host("a"), b.node("n"), b.flavor(topology=None), queue, b.local_queue("main"), jobs))
    assert found["x"]["state"] == "Scheduled"
    assert AMD in found["y"]["message"] and b.GPU not in found["y"]["message"]


def test_a_node_with_two_kinds_serves_both_in_full():
    scheduler = loaded(host("amd"), asking("old", 8, on="amd"))
    scheduler.apply([host("both", gpus=2), asking("a", 8), b.pod("n", b.spec(2))])
    assert nodes(scheduler.schedule()) == {"both": 2}
    scheduler.apply(b.pod("more", b.spec(1)))
    assert not nodes(scheduler.schedule())


def zones(node, *available, policy="single-numa-node", resource=b.GPU):
    listed = [{"type": "Node", "resources": [{"name": resource, "allocatable": 4, "available": x}]} for x in available]
    body = {"attributes": [{"name": "topologyManagerPolicy", "value": policy}], "zones": listed}
    return b.manifest("topology.node.k8s.io/v1alpha2", "NodeResourceTopology", node, body)


@pytest.mark.parametrize(("available", "placed"), [((2, 2), 0), ((0, 4), 1), ((4, 0), 1)])
def test_a_pod_needs_one_zone_with_all_its_gpus(available, placed):
    running = [b.pod(name, b.spec(2), on="n") for name in "xy"]
    assert len(schedule(b.node("n"), zones("n", *available), running, b.pod("p", b.spec(4))).bindings) == placed


@pytest.mark.parametrize("resource", [b.GPU, AMD])
def test_the_pods_of_one_plan_fill_zones(resource):
    job = b.deployment("d", 3, d.limited({resource: 3}))
    plan = schedule(host("n", resource), zones("n", 4, 4, resource=resource), job)
    assert sorted(d.cards(plan).values()) == [[0, 1, 2], [4, 5, 6]]


def test_zones_limit_only_their_node_and_only_under_their_policy():
    scheduler = loaded(b.node("n"), b.node("sliced", 100), zones("n", 4, 4), b.deployment("d", 13, b.spec(8)))
    assert nodes(scheduler.schedule()) == {"sliced": 12}
    scheduler.apply(zones("n", 4, 4, policy="best-effort"))
    assert nodes(scheduler.schedule())["n"] == 1


def test_a_pod_starts_when_a_zone_is_reported_free():
    running = [b.pod(name, b.spec(2), on="n") for name in "xy"]
    scheduler = loaded(b.node("n"), zones("n", 2, 2), running, b.pod("p", b.spec(4)))
    assert statuses(scheduler.schedule()) == {"p": "Fragmentation"}
    scheduler.apply(zones("n", 0, 4))
    assert d.cards(scheduler.schedule()) == {"p": [4, 5, 6, 7]}


@pytest.mark.parametrize(("pods", "gpus", "busy"), [(1, 4, 2), (1, 6, 0), (4, 3, 0), (3, 2, 1)])
def test_a_gang_that_zones_keep_waiting_is_told_so(pods, gpus, busy):
    running = [b.pod(name, b.spec(busy), on="n") for name in "xy" if busy]
    others = [b.node("m", 6), zones("m", 1, 1)] if pods == 4 else []
    plan = schedule(b.node("n"), zones("n", 4 - busy, 4 - busy), others, running, b.job("j", pods, b.spec(gpus)))
    assert "one NUMA zone" in gangs(plan)["j"]["message"]


def test_a_gang_that_a_link_keeps_waiting_is_told_so():
    linked = b.node("n")
    linked["metadata"]["annotations"] = {"gangpack.io/nvlink-groups": "0-3;4-7"}
    pod = b.pod("p", b.spec(5), annotations={"gangpack.io/required-gpu-link": "nvlink"})
    assert "one nvlink group" in gangs(schedule(linked, pod))["p"]["message"]


@pytest.mark.seeds(30)
def test_any_history_of_kinds_and_zones_overfills_no_node_and_leaves_out_no_pod(rng):
    scheduler, sizes, pods, placed, zoned = loaded(preemption=False), {}, {}, {}, set()

    def free(node, resource):
        return sizes[node].get(resource, 0) - sum(
            pods[x][1] for x in placed if (placed[x], pods[x][0]) == (node, resource)
        )

    for step in range(25):
        node, resource = f"n{rng.randrange(4)}", rng.choice([b.GPU, AMD, TPU])
        event = rng.choice(["node", "node", "pod", "pod", "pod", "end", "zones"])
        if event == "node" and node not in placed.values():
            sizes[node] = {resource: 8} | ({rng.choice([b.GPU, AMD]): 8} if rng.random() < 0.2 else {})
            scheduler.apply(d.node(node, 0, offers=sizes[node]))
        elif event == "pod":
            pods[f"p{step}"] = resource, rng.choice([1, 2, 4, 8])
            scheduler.apply(asking(f"p{step}", pods[f"p{step}"][1], resource, created=step))
        elif event == "end" and placed:
            del placed[name := rng.choice(sorted(placed))], pods[name]
            scheduler.delete([b.pod(name)])
        elif event == "zones":
            zoned ^= {node}
            scheduler.apply(zones(node, 4, 4, policy="single-numa-node" if node in zoned else "none"))
        for name, (at, cards) in d.seats(scheduler.schedule()).items():
            placed[name] = at
            assert at not in zoned or pods[name][0] != b.GPU or len({each // 4 for each in cards}) == 1
            if rng.random() < 0.5:
                scheduler.apply(asking(name, pods[name][1], pods[name][0], on=at))
        assert all(free(at, pods[name][0]) >= 0 for name, at in placed.items())
        for resource, count in (pods[name] for name in pods.keys() - placed.keys()):
            assert all(free(each, resource) < count for each in sizes if resource != b.GPU or each not in zoned)


def test_the_kubelets_report_counts_for_more_than_an_earlier_plan():
    scheduler = loaded(b.node("n"), zones("n", 4, 4), [b.pod(name, b.spec(2)) for name in "xy"])
    scheduler.schedule()
    scheduler.apply([b.pod(name, b.spec(2), on="n") for name in "xy"], zones("n", 2, 2), b.pod("p", b.spec(4)))
    assert statuses(scheduler.schedule()) == {"p": "Fragmentation"}


@pytest.mark.parametrize(("gpus", "placed"), [(4, 1), (5, 0)])
def test_a_pod_that_asks_for_a_link_stays_in_one_zone_too(gpus, placed):
    linked = b.node("n")
    linked["metadata"]["annotations"] = {"gangpack.io/nvlink-groups": "0-7"}
    pod = b.pod("p", b.spec(gpus), annotations={"gangpack.io/required-gpu-link": "nvlink"})
    assert len(schedule(linked, zones("n", 4, 4), pod).bindings) == placed


SLICE = "cloud.google.com/gke-tpu-topology"
BY_AFFINITY = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": b.node_terms(SLICE, "In", "2x2x4")}}
TPU_SPECS = [d.limited({TPU: 4}, nodeSelector={SLICE: "2x2x4"}), d.limited({TPU: 4}, affinity=BY_AFFINITY)]


def pools(*sizes):
    labels = (
        {"cloud.google.com/gke-nodepool": f"pool{pool}", SLICE: "2x2x4"}
        for pool, n in enumerate(sizes)
        for _ in range(n)
    )
    return [host(f"n{at}", TPU, 4, labels=each) for at, each in enumerate(labels)]


@pytest.mark.parametrize("spec", TPU_SPECS)
@pytest.mark.parametrize("make", [b.job, b.pod_group, b.volcano_group])
def test_a_replica_of_any_kind_lies_in_one_tpu_slice(make, spec):
    assert not nodes(schedule(pools(2, 2), make("g", 4, spec)))
    assert set(nodes(schedule(pools(2, 4), make("g", 4, spec)))) == {"n2", "n3", "n4", "n5"}


@pytest.mark.parametrize(("workers", "state"), [(3, "Scheduled"), (7, "Unsupported")])
def test_a_leader_shares_its_tpu_slice_or_says_that_it_cannot(workers, state):
    roles = {"Master": 1, "Worker": workers}
    specs = {role: {"replicas": count, "template": b.template(TPU_SPECS[0])} for role, count in roles.items()}
    job = b.manifest("kubeflow.org/v1", "PyTorchJob", "j", {"spec": {"pytorchReplicaSpecs": specs}}, "default")
    assert statuses(schedule(pools(4, 3, 1), job)) == {"j": state}
