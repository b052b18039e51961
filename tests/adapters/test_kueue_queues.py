import pytest
from gangpack.engine.model.rows import HOSTNAME, MAX_AMOUNT, Quota, Requirement, ResourceGroup, Taint, Toleration

from .queue_rows import GPU, only, problem, rows, warned

FLAVOR = "ResourceFlavor.kueue.x-k8s.io/a"


def read(kind, spec=None, version="v1beta2", **more):
    return rows(f"kueue.x-k8s.io/{version}", kind, spec, **more)


def group(flavor="a", resource=GPU, **quota):
    resources = [{"name": resource, "nominalQuota": 8, **quota}]
    return {"coveredResources": [resource], "flavors": [{"name": flavor, "resources": resources}]}


def topology(*labels, version="v1beta2"):
    return read("Topology", {"levels": [{"nodeLabel": label} for label in labels]}, version)


@pytest.mark.parametrize("version", ["v1alpha1", "v1beta1", "v1beta2"])
def test_topology(version):
    assert only(topology("rack", HOSTNAME, version=version)).levels == ("rack", HOSTNAME)


@pytest.mark.parametrize("labels", [(), ("a", "a"), ("",), (HOSTNAME, "a"), tuple("abcdefghijklmnopq")])
def test_bad_topology(labels):
    assert "Topology x: spec.levels" in problem(topology(*labels))


def test_flavor():
    spec = {
        "nodeLabels": {"generation": 5},
        "nodeTaints": [{"key": "spot", "effect": "NoSchedule"}],
        "tolerations": [{"key": GPU, "operator": "Exists"}],
        "topologyName": "t",
    }
    row = only(read("ResourceFlavor", spec))
    assert (row.node_labels, row.taints, row.tolerations) == ({"generation": "5"}, (Taint("spot"),), (Toleration(GPU),))
    assert row.topology == "Topology.kueue.x-k8s.io/t"
    assert only(read("ResourceFlavor")).topology is None
    assert "spec.nodeTaints[0].effect" in problem(read("ResourceFlavor", {"nodeTaints": [{"key": "k"}]}))


def test_a_cluster_queue_by_default_takes_no_namespace_and_evicts_nobody():
    row = only(read("ClusterQueue", {}))
    assert (row.namespace_selector, row.parent, row.strict, row.weight) == (None, None, False, 1)
    assert (row.avoid_borrowing, row.avoid_preemption) == (False, True)
    assert (row.preempt_within, row.reclaim, row.borrow_preempt_below) == ("never", "never", None)
    assert only(read("ClusterQueue", {"namespaceSelector": {}})).namespace_selector == ()


def test_a_cluster_queue_with_every_choice():
    spec = {
        "cohortName": "all",
        "resourceGroups": [group(resource="cpu", nominalQuota="1.5", borrowingLimit=0, lendingLimit="500m")],
        "queueingStrategy": "StrictFIFO",
        "namespaceSelector": {"matchLabels": {"team": "a"}},
        "fairSharing": {"weight": "750m"},
        "flavorFungibility": {"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "MayStopSearch"},
        "preemption": {
            "withinClusterQueue": "LowerOrNewerEqualPriority",
            "reclaimWithinCohort": "Any",
            "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 0},
        },
        "admissionChecksStrategy": {"admissionChecks": [{"name": "p", "onFlavors": ["a"]}, {"name": "q"}]},
    }
    row = only(read("ClusterQueue", spec))
    assert (row.parent, row.strict, row.weight) == ("Cohort.kueue.x-k8s.io/all", True, 0.75)
    assert row.quotas == (Quota("cpu", FLAVOR, 1500, 0, 500),)
    assert row.resource_groups == (ResourceGroup(("cpu",), (FLAVOR,)),)
    assert row.namespace_selector == (Requirement("team", "In", ("a",)),)
    assert (row.avoid_borrowing, row.avoid_preemption) == (True, False)
    assert (row.preempt_within, row.reclaim, row.borrow_preempt_below) == ("lower_or_newer", "any", 0)
    assert row.checks == (("p", FLAVOR), ("q", ""))


def test_older_spellings():
    fungibility = {"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"}
    row = only(
        read("ClusterQueue", {"cohort": "c", "admissionChecks": ["p"], "flavorFungibility": fungibility}, "v1beta1")
    )
    assert (row.parent, row.checks, row.avoid_preemption) == ("Cohort.kueue.x-k8s.io/c", (("p", ""),), False)
    assert only(read("Cohort", {"parent": "c"}, "v1alpha1")).parent == row.parent


@pytest.mark.parametrize("quota", ["9999999E", "1e99", 1e30, 10**30, "100Ei", MAX_AMOUNT])
@pytest.mark.parametrize("resource", ["cpu", GPU])
def test_huge_quotas_saturate(resource, quota):
    row = only(read("ClusterQueue", {"resourceGroups": [group(resource=resource, nominalQuota=quota)]}))
    assert row.quotas[0].nominal == MAX_AMOUNT


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"resourceGroups": [group(nominalQuota=-1)]}, "nominalQuota: '-1' is negative"),
        ({"resourceGroups": [group(nominalQuota=None)]}, "nominalQuota: is missing"),
        ({"resourceGroups": [group(borrowingLimit="lots")]}, "borrowingLimit: 'lots'"),
        ({"resourceGroups": [group(lendingLimit=9)]}, "lendingLimit: 9 is more"),
        ({"resourceGroups": [group(name="cpu")]}, f"must list exactly {GPU}"),
        ({"resourceGroups": [group(), group("b")]}, f"coveredResources: {GPU} is listed twice"),
        ({"resourceGroups": [group(), group(resource="cpu")]}, "flavors: a is listed twice"),
        ({"resourceGroups": "all"}, "spec.resourceGroups: expected a list"),
        ({"queueingStrategy": "FIFO"}, "spec.queueingStrategy"),
        ({"fairSharing": {"weight": -1}}, "spec.fairSharing.weight"),
        ({"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}}, "must be Never"),
    ],
)
def test_a_bad_cluster_queue_is_named_and_keeps_its_place(spec, cause):
    found = read("ClusterQueue", spec | {"cohortName": "c"})
    assert "ClusterQueue x: " in problem(found) and cause in problem(found)
    assert found[0].parent == "Cohort.kueue.x-k8s.io/c"


def test_a_cohort_takes_no_gangs_and_may_lend_more_than_its_own():
    row = only(read("Cohort", {"parentName": "top", "resourceGroups": [group(lendingLimit=9)]}))
    assert (row.kind, row.takes_gangs, row.quotas[0].lending_limit) == ("Cohort.kueue.x-k8s.io", False, 9)
    (bad,) = read("Cohort", {"parentName": "top", "resourceGroups": [{}]})
    assert (bad.kind, bad.takes_gangs, bad.parent, bad.problem.reason) == (row.kind, False, row.parent, "Invalid")


@pytest.mark.parametrize(
    "spec",
    [
        {"resourceGroups": [group(borrowingLimit=0)]},
        {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}},
        {"concurrentAdmissionPolicy": {"migration": {}}},
    ],
)
def test_choices_without_effect_are_reported(spec):
    row, message = warned(read("ClusterQueue", spec))
    assert row.problem is None and message.startswith(f"spec.{next(iter(spec))}")


@pytest.mark.parametrize("kind", ["ClusterQueue", "LocalQueue"])
@pytest.mark.parametrize("policy", ["Hold", "HoldAndDrain"])
def test_stop_policies_hold(kind, policy):
    assert problem(read(kind, {"clusterQueue": "c", "stopPolicy": policy}), "Held").endswith(f"is {policy}")


def test_local_queue():
    row = only(read("LocalQueue", {"clusterQueue": "c", "stopPolicy": "None"}, metadata={"namespace": "team"}))
    assert (row.namespace, row.queue) == ("team", "ClusterQueue.kueue.x-k8s.io/c")
    assert "LocalQueue default/x: spec.clusterQueue" in problem(read("LocalQueue", {}))


def test_priority_class():
    row = only(read("WorkloadPriorityClass", value=-5))
    assert (row.kind, row.value) == ("WorkloadPriorityClass.kueue.x-k8s.io", -5)
    assert "top level" in problem(read("WorkloadPriorityClass", {"value": 5}))
    assert "32 bits" in problem(read("WorkloadPriorityClass", value=2**31))
