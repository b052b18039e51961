"""Each fault is found and blamed on the right nodes, and a sound cluster has none."""

import json
from copy import deepcopy

import gangpack
import pytest

from ..reference import build as b
from ..reference import generate
from ..reference.outcome import flatten, loaded, nodes, schedule, statuses

MODEL, RDMA = "nvidia.com/gpu.product", "rdma/hca"
WHOLE = b.spec(8)


def cluster(**changes):
    """Racks a and b in block1 and c in block2, of three nodes each. A change gives a node's labels and amounts."""
    machines = deepcopy(b.blocks([[8] * 3, [8] * 3], [[8] * 3], labels={MODEL: "NVIDIA-H100-80GB-HBM3"}))
    for node in machines:
        node["status"]["allocatable"][RDMA] = "4"
        for key, value in changes.get(node["metadata"]["name"], {}).items():
            fields = node["status"]["allocatable"] if key in (RDMA, b.GPU) else node["metadata"]["labels"]
            fields.pop(key) if value is None else fields.update({key: value})
    return machines


def tiers(named=False, **changes):
    """The HyperNodes that match `cluster()`."""
    members = {rack: {"nodes": [f"{rack}{each}" for each in "123"]} for rack in "abc"}
    members |= {"s1": {"children": ["a", "b"]}, "s2": {"children": ["c"]}, **changes}
    made = [b.hyper_node(name, 1 + name.startswith("s"), **each) for name, each in members.items()]
    for each in made if named else ():
        each["spec"]["tierName"] = b.LEVELS[2 - each["spec"]["tier"]]
    return made


def brief(audit):
    return [(row["check"], row["subject"], " ".join(row["suspects"])) for row in audit.findings.to_pylist()]


def found(*objects, **options):
    return brief(loaded(objects, b.fabric()).audit(**options))


@pytest.mark.parametrize("named", [False, True])
def test_a_sound_cluster_has_no_findings(named):
    control = b.node("control", 0, labels={"pool": "system"})
    running = b.running_job("train", ["a1", "a2"], WHOLE, {b.REQUIRED: b.RACK}, queue="main")
    audit = loaded(cluster(), control, tiers(named), b.fabric(), running, b.job("waits", 3)).audit(since=cluster())
    assert (brief(audit), audit.warnings.num_rows, audit.suspects) == ([], 0, ())


FAULTS = {
    "no rack": (cluster(a1={b.RACK: None}), [("missing-level", b.RACK, "a1")]),
    "empty block": (cluster(c3={b.BLOCK: ""}), [("missing-level", b.BLOCK, "c3")]),
    "no labels at all": (
        cluster(a1={b.RACK: None, b.BLOCK: None, "pool": None}),
        [("missing-level", b.BLOCK, "a1"), ("missing-level", b.RACK, "a1")],
    ),
    "rack in two blocks": (cluster(b2={b.BLOCK: "block2"}), [("two-parents", "rack b", "b2")]),
    "racks counted in each block": (
        [b.node(f"{block}{rack}", block=block, rack=rack) for block in "xy" for rack in "12"],
        [("reused-names", b.RACK, "")],
    ),
    "another model": (cluster(a2={MODEL: "NVIDIA-A100"}), [("mixed-models", "rack block1/a", "a2")]),
    "time-sliced": (cluster(a2={MODEL: "NVIDIA-H100-80GB-HBM3-SHARED"}), []),
    "a rack of another model": (cluster(**{f"a{n}": {MODEL: "L4", RDMA: None} for n in "123"}), []),
    "lost NICs": (
        cluster(a1={RDMA: None}, b2={RDMA: "3"}),
        [("missing-rdma", f"rack block1/{n[0]}", n) for n in ("a1", "b2")],
    ),
    "a rack without NICs": (
        cluster(**{f"c{n}": {RDMA: "0"} for n in "123"}),
        [("missing-rdma", "rack block2/c", "c1 c2 c3")],
    ),
}


@pytest.mark.parametrize("case", FAULTS)
def test_faults_of_nodes(case):
    assert found(FAULTS[case][0]) == FAULTS[case][1]


def test_a_flavor_without_a_topology_needs_no_labels():
    assert found(cluster(), b.flavor("loose", None), b.node("n", labels={"pool": "loose"})) == []


def test_well_known_labels_are_checked_without_any_config():
    block, subblock = (f"cloud.google.com/gce-topology-{level}" for level in ("block", "subblock"))
    machines = [b.node("good", labels={block: "x", subblock: "y"}), b.node("bad", labels={block: "x"})]
    assert brief(loaded(machines).audit()) == [("missing-level", subblock, "bad")]


def test_it_says_when_it_has_no_topology_to_check():
    assert "no topology was found" in loaded(cluster()).audit().warnings["message"][0].as_py()


TIER_FAULTS = {
    "overlap": (tiers(b={"pattern": "^b|a3"}), [("overlap", "HyperNodes a, b", "a3")]),
    "a parent repeats a node": (tiers(s2={"children": ["c"], "nodes": ["c1"]}), []),
    "two parents": (tiers(s2={"children": ["b", "c"]}), [("two-parents", "HyperNode b", "b1 b2 b3")]),
    "loops": (
        tiers(s3={"children": ["s4"]}, s4={"children": ["s3"]}, s5={"children": ["s5"]}),
        [("loop", "HyperNode s3", ""), ("loop", "HyperNode s5", "")],
    ),
    "upside down": (tiers(s3={"children": ["s1"]}), [("bad-hypernode", "HyperNode s3", "")]),
    "dangling": (tiers(s2={"children": ["c", "d"], "nodes": ["gone"]}), [("bad-hypernode", "HyperNode s2", "")]),
    "unreadable": (tiers(d={"pattern": "("}), [("bad-hypernode", "HyperNode d", "")]),
    "left out": (tiers(c={"nodes": ["c1", "c2"]}), [("missing-level", "HyperNodes", "c3")]),
    "stray node": (
        tiers(a={"nodes": ["a1", "a2"]}, c={"pattern": "^c|a3"}),
        [("disagreement", "HyperNode c", "a3")],
    ),
    "finer than the labels": (tiers(a={"nodes": ["a1", "a2"]}, d={"nodes": ["a3"]}, s1={"children": list("abd")}), []),
    "finer, and named after them": (
        tiers(True, a={"nodes": ["a1", "a2"]}, d={"nodes": ["a3"]}, s1={"children": list("abd")}),
        [("disagreement", "rack block1/a", "a3")],
    ),
    "stray rack": (
        tiers(s1={"children": ["a"]}, s2={"children": ["b", "c"]}),
        [("disagreement", "HyperNode s2", "b1 b2 b3")],
    ),
}


@pytest.mark.parametrize("case", TIER_FAULTS)
def test_faults_of_hypernodes(case):
    assert found(cluster(), TIER_FAULTS[case][0]) == TIER_FAULTS[case][1]


def running(hosts, place):
    return b.running_job("g", hosts, b.spec(1), place, queue="main")


SLICED = {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "2"}
GANGS = {
    "kueue": (running(["a1", "b1"], {b.REQUIRED: b.RACK}), "must share one rack, and are in block1/a, block1/b"),
    "only preferred": (running(["a1", "b1"], {b.PREFERRED: b.RACK}), None),
    "wider level": (running(["a1", "b1"], {b.REQUIRED: b.BLOCK}), None),
    "whole slices": (running(["a1", "a2", "b1", "b1"], SLICED), None),
    "split slice": (running(["a1", "a2", "a3", "b1"], SLICED), "ranks 2 to 3 of pod set main must share one rack"),
    "kubernetes": (b.pod_group("g", ["a1", "c1"], key=b.BLOCK), "must share one block, and are in block1, block2"),
    "volcano": (b.volcano_group("g", ["a1", "b1"], tier=1), "one tier-1 domain, and are in s1/a, s1/b"),
    "volcano, wider": (b.volcano_group("g", ["a1", "b1"], tier=2), None),
    "level is gone": (b.pod_group("g", ["a1", "c1"], key="row"), "cannot be checked: no node has the label row"),
    "lost a pod": (b.pod_group("g", ["a1", "a2"], minimum=3), "it runs 2 of the 3 pods that it needs"),
    "replacement waits": (b.volcano_group("g", ["a1", None]), "it runs 1 of the 2 pods that it needs"),
    "elastic": (b.pod_group("g", ["a1", None], minimum=1), None),
}


@pytest.mark.parametrize("case", GANGS)
def test_running_gangs(case):
    objects, words = GANGS[case]
    findings = loaded(cluster(), tiers(), b.fabric(), objects).audit().findings.to_pylist()
    assert [words in each["message"] and each["subject"].endswith(" default/g") for each in findings] == [True] * bool(
        words
    )


@pytest.mark.parametrize("dialect", generate.DIALECTS)
@pytest.mark.seeds(8)
def test_what_the_engine_places_breaks_no_promise(rng, dialect):
    scheduler = loaded(generate.scenario(rng, dialect), levels=b.LEVELS)
    scheduler.schedule()
    assert not {"broken-level", "under-minimum"} & {check for check, _, _ in brief(scheduler.audit())}


def test_drift_since_a_snapshot():
    now = [
        cluster(a1={b.RACK: "b"}, c1={b.GPU: "7"})[:-1],
        b.node("d1", block="block2", rack="d", labels={MODEL: "L4"}),
    ]
    audit = loaded(now, b.fabric()).audit(since=cluster())
    assert [(row["check"], row["message"], row["suspects"]) for row in audit.findings.to_pylist()] == [
        ("drift", "it is 7 on 1 node, and 8 in the snapshot", ["c1"]),
        ("drift", "it is b on 1 node, and a in the snapshot", ["a1"]),
        ("absent", "the cluster lacks 1 node: c3", []),
        ("unlisted", "it lacks 1 GPU node: d1", []),
    ]


def test_a_renamed_hypernode_is_no_drift_but_a_moved_node_is():
    now = tiers(a={"nodes": ["a1", "a2"]}, b={"pattern": "^b|a3"})
    renamed = json.loads(json.dumps(now).replace('"a"', '"a-x7f2k"'))
    audit = loaded(cluster(), renamed).audit(since=flatten(cluster(), tiers()))
    assert brief(audit) == [("drift", "HyperNode at tier-1", "a3")]


def test_checks_can_be_ignored():
    machines = cluster(a1={b.RACK: None}, b1={RDMA: None})
    assert loaded(machines, b.fabric()).audit(ignore=["missing-rdma"]).suspects == ("a1",)
    with pytest.raises(gangpack.InputError, match="ignore: 'rdma' is not one of missing-level, "):
        found(machines, ignore=["rdma"])


@pytest.mark.parametrize(
    "gang",
    [
        b.job("g", 3, WHOLE, {b.REQUIRED: b.RACK}, queue="main"),
        b.job("g", 3, WHOLE, {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "3"}, queue="main"),
        b.pod_group("g", 3, WHOLE, key=b.RACK),
        b.volcano_group("g", 3, WHOLE, tier=1),
    ],
    ids=["kueue", "slice", "kubernetes", "volcano"],
)
def test_a_required_level_keeps_off_suspect_nodes(gang):
    objects = [cluster(), tiers(), b.fabric(), gang]
    assert set(nodes(schedule(objects, suspect_nodes=("a1", "c2", "unknown")))) == {"b1", "b2", "b3"}
    scheduler = loaded(objects, suspect_nodes=("a1", "b3", "c2"))
    funnel = scheduler.explain("g").funnel.to_pylist()
    assert [(row["rule"], row["removed"]) for row in funnel[1:]] == [("suspect_nodes", 3)]
    assert statuses(scheduler.schedule()) == {"g": "Topology"}


def test_other_gangs_use_suspect_nodes():
    gang = b.job("g", 9, WHOLE, {b.PREFERRED: b.RACK}, queue="main")
    assert len(nodes(schedule(cluster(), b.fabric(), gang, suspect_nodes=("a1", "c2")))) == 9


def test_nobody_is_evicted_for_a_suspect_node():
    old = [b.pod(f"on-{host}", b.spec(8, priorityClassName="low"), on=host) for host in ("a1", "b1")]
    objects = [b.racks([8], [8]), b.priority_classes(), old, b.pod_group("g", 1, WHOLE, key=b.RACK, priority="high")]
    for suspect, other in (("a1", "b1"), ("b1", "a1")):
        assert schedule(objects, suspect_nodes=(suspect,)).evictions["node"].to_pylist() == [other]
