import pytest
from gangpack.adapters.kubernetes.selectors import NOTHING
from gangpack.engine.model.rows import MAX_AMOUNT, Quota, Requirement

from .queue_rows import GPU, only, problem, rows, warned

QUEUE = "Queue.scheduling.volcano.sh"
NODE_GROUP = "volcano.sh/nodegroup-name"
REQUIRED, PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))


def queue(spec=None, kind="Queue", **more):
    return rows("scheduling.volcano.sh/v1beta1", kind, spec, **more)


def hypernode(*members, tier=1):
    members = [{"type": kind, "selector": selector} for kind, selector in members]
    return rows("topology.volcano.sh/v1alpha1", "HyperNode", {"tier": tier, "tierName": "leaf", "members": members})


def regex(pattern):
    return "Node", {"regexMatch": {"pattern": pattern}}


def settings(text):
    return rows(
        "v1",
        "ConfigMap",
        None,
        "volcano-scheduler-configmap",
        {"namespace": "volcano-system"},
        data={"volcano-scheduler.conf": text},
    )


def plugins(*entries):
    return settings(f"actions: allocate\ntiers: [{{plugins: [{', '.join(entries)}]}}]")


def test_a_queue_without_a_status_is_open():
    row = only(queue())
    assert (row.model, row.parent, row.weight, row.strict, row.nodes) == ("shares", None, 1, False, None)
    assert (row.preempt_within, row.reclaim, row.reclaimable) == ("lower", "any", True)


def test_the_tree():
    assert only(queue({"parent": "root"})).parent is None
    assert only(queue({"parent": "org"})).parent == queue({"parent": "org", "weight": -1})[0].parent == f"{QUEUE}/org"
    assert not only(queue(name="root")).takes_gangs


def test_limits():
    spec = {
        "capability": {"cpu": 0, "memory": "1e40", GPU: 16, "other/gpu": 0},
        "deserved": {"cpu": 2, GPU: 8},
        "guarantee": {"resource": {GPU: 4}},
    }
    assert only(queue(spec)).quotas == (
        Quota("cpu", deserved=2000),
        Quota("memory", capability=MAX_AMOUNT),
        Quota(GPU, capability=16, deserved=8, guarantee=4),
        Quota("other/gpu", capability=0),
    )


def test_choices():
    row = only(
        queue({"weight": 3, "priority": 2, "dequeueStrategy": "fifo", "reclaimable": False, "allowedNamespaces": ["*"]})
    )
    assert (row.weight, row.priority, row.strict, row.reclaimable, row.tenants) == (3, 2, True, False, ("*",))


@pytest.mark.parametrize(
    "spec",
    [
        {"weight": 65536},
        {"priority": -1},
        {"dequeueStrategy": "lifo"},
        {"capability": {GPU: -1}},
        {"deserved": {GPU: 9}, "capability": {GPU: 8}},
        {"guarantee": {"resource": {GPU: 9}}, "capability": {GPU: 8}},
        {"guarantee": {"resource": {GPU: 9}}, "deserved": {GPU: 8}},
        {"allowedNamespaces": ["*", "a"]},
    ],
)
def test_impossible_queues(spec):
    assert f"Queue x: spec.{next(iter(spec))}" in problem(queue(spec))


def test_closed_queues():
    assert "Closing" in problem(queue(status={"state": "Closing"}))
    assert "Closed" in problem(queue({"state": "Closed"}, "NamespaceQueue"))
    status = {"state": "Open", "conditions": [{"type": "Ready", "status": "False", "reason": "NoParent"}]}
    assert "NoParent" in problem(queue(None, "NamespaceQueue", status=status))


def test_node_groups():
    affinity = {
        "nodeGroupAffinity": {REQUIRED: ["a", "b"], PREFERRED: ["c"]},
        "nodeGroupAntiAffinity": {REQUIRED: ["b"], PREFERRED: ["d"]},
    }
    row = only(queue({"affinity": affinity}))
    assert row.nodes == ((Requirement(NODE_GROUP, "In", ("a", "c", "d")),),)
    assert [(each.weight, each.selector[0].values) for each in row.node_preferences] == [
        (100, ("a", "b")),
        (50, ("c",)),
    ]
    row, message = warned(queue({"affinity": {"nodeGroupAntiAffinity": {REQUIRED: ["b"]}}}))
    assert row.nodes == () and "allows no node group" in message


@pytest.mark.parametrize(
    ("parent", "expected"),
    [("", f"{QUEUE}/default"), ("cluster/org", f"{QUEUE}/org"), ("org", f"Namespace{QUEUE}/org")],
)
def test_tenant_queues(parent, expected):
    for priority in (0, -1):
        (row,) = queue({"parent": parent, "priority": priority}, "NamespaceQueue", metadata={"namespace": "team"})
        assert (row.kind, row.namespace, row.parent, row.model) == (f"Namespace{QUEUE}", "team", expected, "shares")


@pytest.mark.parametrize("parent", ["cluster/root", "cluster/", "other-team/queue"])
def test_a_tenant_cannot_reach_past_its_parent(parent):
    assert "spec.parent" in problem(queue({"parent": parent}, "NamespaceQueue"))


def test_hypernode_selectors():
    exact, labels = {"exactMatch": {"name": "a"}}, {"labelMatch": {"matchLabels": {"rack": 1}}}
    row = only(hypernode(("Node", exact), ("HyperNode", exact), regex("(a+)+$"), ("Node", labels), tier=0))
    assert (row.tier, row.tier_name, row.nodes, row.children) == (0, "leaf", ("a",), ("a",))
    assert (row.node_patterns, row.node_selectors) == (("(a+)+$",), ((Requirement("rack", "In", ("1",)),),))


@pytest.mark.parametrize("member", [("Node", {"labelMatch": {}}), ("HyperNode", regex(".*")[1])])
def test_members_that_select_nothing_are_reported(member):
    row, message = warned(hypernode(member))
    assert not (row.children or row.node_patterns or row.node_selectors) and "selects nothing" in message


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([regex("(")], "RE2 refuses"),
        ([regex(r"(a)\1")], "RE2 refuses"),
        ([regex("(a{1000}){1000}")], "RE2 refuses"),
        ([regex("a" * 65_537)], "limit of 65536"),
        ([regex("[a-z]{1000}" * 30)] * 4, "limit of 100000"),
        ([("Node", {})], "exactly one"),
        ([("Node", {"exactMatch": {"name": "a"}, "labelMatch": {}})], "exactly one"),
        ([("Rack", {})], "neither Node nor HyperNode"),
    ],
)
def test_bad_hypernodes(members, cause, capfd):
    assert cause in problem(hypernode(*members))
    assert capfd.readouterr().err == ""


def test_a_pattern_may_list_a_thousand_nodes():
    assert only(hypernode(regex("|".join(f"^gpu-node-{index:05}-a3$" for index in range(1000))))).node_patterns


def test_other_config_maps_are_skipped():
    assert rows("v1", "ConfigMap", data={"a": ["not", "text"]}) == []
    assert rows("v1", "ConfigMap", data={"a": "volcano-scheduler.conf"}) == []


def test_the_installed_configuration():
    row, message = warned(
        settings("""
actions: "enqueue, allocate, backfill, shuffle"
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}]
- plugins: [{name: overcommit}, {name: drf, enableJobOrder: true}, {name: proportion}, {name: binpack}]
configurations: [{name: gangpreempt, arguments: {maxDomains: 8}}]
""")
    )
    assert (row.rules, row.drf, row.preempt, row.reclaim, row.history) == ("proportion", True, False, False, None)
    assert message.endswith("action shuffle, arguments of action gangpreempt, plugin overcommit, plugin binpack")


def test_eviction_and_capacity():
    row = only(settings("actions: gangpreempt,reclaim\ntiers: [{plugins: [{name: capacity, enableHierarchy: yes}]}]"))
    assert (row.rules, row.drf, row.preempt, row.reclaim) == ("capacity", False, True, True)
    row, message = warned(plugins("{name: capacity}", "{name: proportion}"))
    assert row.rules is None and "exclude each other" in message


def test_strict_node_groups():
    assert only(plugins("{name: nodegroup}")).unrestricted_nodes == NOTHING
    row = only(plugins("{name: nodegroup, arguments: {strict: false}}"))
    assert row.unrestricted_nodes == (Requirement(NODE_GROUP, "DoesNotExist"),)


def test_fair_share():
    arguments = "fairshare.halfLifeMinutes: '60', fairshare.targetQueues: 'a, b', fairshare.resourceKey: cpu"
    row = only(plugins(f"{{name: fairshare, arguments: {{{arguments}}}}}"))
    assert (row.history, row.history_half_life, row.history_resource) == (True, 3600, "cpu")
    assert row.history_queues == (f"{QUEUE}/a", f"{QUEUE}/b")


@pytest.mark.parametrize("minutes", ["60", "'0'", "'nan'", "soon", "[]", "1" + "0" * 39])
def test_a_half_life_that_volcano_would_ignore_is_reported(minutes):
    row, message = warned(plugins(f"{{name: fairshare, arguments: {{fairshare.halfLifeMinutes: {minutes}}}}}"))
    assert (row.history, row.history_half_life) == (True, None) and "halfLifeMinutes" in message


@pytest.mark.parametrize("text", ["", "actions: [", "tiers: 3", "tiers: [{plugins: [{name: drf, arguments: 1}]}]"])
def test_a_bad_configuration_counts_as_missing(text):
    row, message = warned(settings(text))
    assert row.missing == "volcano-system/volcano-scheduler-configmap"
    assert message.startswith(f"in.yaml: ConfigMap {row.missing}: data[volcano-scheduler.conf]")
