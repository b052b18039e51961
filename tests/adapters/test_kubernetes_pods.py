"""What a pod costs, where it may run, and what becomes of a bad one."""

import pytest
from gangpack.adapters.kubernetes.selectors import NOTHING
from gangpack.adapters.kubernetes.shape import shape_of_spec
from gangpack.adapters.reader import read
from gangpack.engine.config import Config
from gangpack.engine.errors import InputError
from gangpack.engine.model import rows as model
from gangpack.engine.model.rows import Port, Requirement, Taint, Term, Toleration

from tests.reference import build
from tests.reference.build import GPU, HARD, HOST, SOFT


def rows(*manifests):
    return read(*manifests, config=Config()).rows()


def row(manifest):
    (only,) = rows(manifest)
    return only


def box(requests=None, limits=None, **fields):
    return {"name": "main", "resources": build.present(requests=requests, limits=limits), **fields}


def sidecar(requests, **fields):
    return box(requests, restartPolicy="Always", **fields)


def cost(**spec):
    return dict(shape_of_spec(spec).requests)


def test_sidecars_init_containers_and_overhead():
    init = [sidecar({"cpu": 1}), box({"cpu": 6}), sidecar({"cpu": 2})]
    assert cost(containers=[box({"cpu": 3})], initContainers=init, overhead={"cpu": "250m"}) == {"cpu": 7250}
    assert cost(containers=[box({"cpu": 5})], initContainers=init) == {"cpu": 8000}


def test_a_limit_stands_in_only_for_a_missing_request():
    assert cost(containers=[box({"cpu": 0}, {"cpu": 4, GPU: 2})]) == {GPU: 2}


def test_the_sum_is_rounded_once():
    assert cost(containers=[box({"memory": "400m"}), box({"memory": "400m"})]) == {"memory": 1}


def test_pod_level_resources():
    containers = [box({"cpu": 1, GPU: 1})]
    assert cost(containers=containers, resources={"requests": {"cpu": 4, GPU: 8}}) == {"cpu": 4000, GPU: 1}
    limits = {"limits": {"cpu": 4, "memory": 100}}
    assert cost(containers=containers, resources=limits) == {"cpu": 1000, "memory": 100, GPU: 1}


@pytest.mark.parametrize(
    ("wanted", "reason", "expected"), [(1, "", 3000), (8, "Deferred", 8000), (8, "Infeasible", 3000)]
)
def test_a_resize_counts_at_its_larger_side(wanted, reason, expected):
    pod = build.pod("p", {"containers": [box({"cpu": wanted})]}, on="n")
    state = {"name": "main", "resources": {"requests": {"cpu": 2}}, "allocatedResources": {"cpu": 3}}
    pod["status"] |= {"containerStatuses": [state], "conditions": [{"type": "PodResizePending", "reason": reason}]}
    assert row(pod).shape.requests == (("cpu", expected),)


def test_equal_shapes_are_one_object():
    first, second = rows(
        build.pod("a", {"containers": [box({"cpu": "1"})]}, on="n1"),
        build.pod("b", {"containers": [box(limits={"cpu": "1000m"})]}),
    )
    assert first.shape is second.shape


def test_host_ports():
    ports = [{"containerPort": 80}, {"containerPort": 53, "hostPort": 53, "protocol": "UDP", "hostIP": "10.0.0.1"}]
    init = [box(ports=[{"hostPort": 1}]), sidecar({}, ports=[{"hostPort": 2}])]
    spec = {"containers": [box(ports=ports)], "initContainers": init}
    assert shape_of_spec(spec).ports == (Port(2), Port(53, "UDP", "10.0.0.1"))
    assert Port(80) in shape_of_spec(spec | {"hostNetwork": True}).ports


def node_affinity(*terms):
    return build.spec(affinity={"nodeAffinity": {HARD: {"nodeSelectorTerms": list(terms)}}})


def test_node_selection():
    good = {
        "matchExpressions": [{"key": "gen", "operator": "Gt", "values": ["3"]}],
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}],
    }
    malformed = {"matchExpressions": [{"key": "gen", "operator": "Gt", "values": ["x"]}]}
    expected = (Requirement("gen", "Gt", ("3",)), Requirement(model.NODE_NAME, "NotIn", ("n1",)))
    assert shape_of_spec(node_affinity(malformed, {}, good)).any_of == (expected,)
    assert shape_of_spec(node_affinity()).any_of == ()
    assert shape_of_spec(build.spec()).any_of is None
    with pytest.raises(InputError, match=r"nodeSelectorTerms\[0\].matchExpressions\[0\].values"):
        shape_of_spec(node_affinity(malformed))


def test_tolerations():
    given = [{"operator": "Exists"}, {"key": "a", "effect": "NoExecute"}, {"key": "b", "operator": "Gt", "value": "1"}]
    assert shape_of_spec(build.spec(tolerations=given)).tolerations == (Toleration(), Toleration("a", "", "NoExecute"))


def test_terms_take_the_pods_namespace_and_labels():
    term = build.term(HOST, {"app": "x"}, matchLabelKeys=["run", "absent"], mismatchLabelKeys=["team"])
    spec = build.spec(affinity=build.apart(term))
    for namespace, run in (("a", "1"), ("a", "2"), ("b", "2")):
        pod = row(build.pod("p", spec, namespace=namespace, labels={"run": run, "team": "t"}))
        selector = (
            Requirement("app", "In", ("x",)),
            Requirement("run", "In", (run,)),
            Requirement("team", "NotIn", ("t",)),
        )
        assert pod.shape.anti_affinity == (Term(HOST, selector, (namespace,)),)


def test_absent_and_empty_selectors_differ():
    terms = [{"topologyKey": HOST}, {"topologyKey": HOST, "labelSelector": {}, "namespaceSelector": {}}]
    shape = shape_of_spec(build.spec(affinity=build.near(*terms)))
    assert shape.affinity == (Term(HOST, NOTHING, ("default",)), Term(HOST, (), (), ()))


def test_spread():
    hard = build.spread("zone", {"app": "x"}, 2, minDomains=3, nodeTaintsPolicy="Honor")
    soft = hard | {"whenUnsatisfiable": "ScheduleAnyway"}
    kept, empty = shape_of_spec(build.spec(topologySpreadConstraints=[hard, soft, build.spread(HOST, {})])).spread
    assert (kept.max_skew, kept.min_domains, kept.honor_selectors, kept.honor_taints) == (2, 3, True, True)
    assert empty.term.selector == NOTHING


def test_preferences_attract_and_repel():
    pods = [{"weight": 7, "podAffinityTerm": build.term(HOST, {"a": "b"})}]
    nodes = [{"weight": 3, "preference": {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}}]
    affinity = {"podAffinity": {SOFT: pods}, "podAntiAffinity": {SOFT: pods}, "nodeAffinity": {SOFT: nodes}}
    shape = shape_of_spec(build.spec(affinity=affinity))
    assert [each.weight for each in (*shape.pod_preferences, *shape.node_preferences)] == [7, -7, 3]


PROBLEMS = [
    ({"containers": []}, "Invalid", "spec.containers"),
    ({"containers": "many"}, "Invalid", "spec.containers"),
    ({"containers": [box({"memory": "4GB"})]}, "Invalid", "requests[memory]"),
    ({"containers": [box({GPU: "0.5"})]}, "Invalid", "whole number"),
    ({"containers": [box({GPU: 1}, {GPU: 2})]}, "Invalid", "differs from its limit"),
    (build.spec(port=70000), "Invalid", "ports"),
    (build.spec(priority=2**40), "Invalid", "spec.priority"),
    (build.spec(tolerations=[{"operator": "Is"}]), "Invalid", "tolerations[0].operator"),
    (build.spec(affinity=build.apart({})), "Invalid", "topologyKey"),
    (build.spec(topologySpreadConstraints=[build.spread(HOST, {}, 0)]), "Invalid", "maxSkew"),
    (build.spec(resourceClaims=[{"name": "gpu"}]), "Invalid", "resourceClaims"),
    (build.spec(volumes=[{"ephemeral": {}}]), "Invalid", "ephemeral"),
    (build.spec(volumes=[{"gcePersistentDisk": {"pdName": "d"}}]), "Unsupported", "inline disk"),
    ({"containers": [box(limits={"volcano.sh/gpu-memory": 100})]}, "Unsupported", "gpu-memory"),
    (build.spec(schedulingGates=[{"name": "example.com/wait"}]), "Held", "example.com/wait"),
]


@pytest.mark.parametrize(("spec", "reason", "text"), PROBLEMS)
def test_a_waiting_pod_keeps_its_group_and_says_why(spec, reason, text):
    pod = row(build.pod("p", spec | {"schedulingGroup": {"podGroupName": "g"}}))
    assert (pod.problem.reason, pod.group) == (reason, "PodGroup.scheduling.k8s.io/g")
    assert "Pod default/p: " in pod.problem.message
    assert text in pod.problem.message


@pytest.mark.parametrize(("spec", "reason", "text"), PROBLEMS)
def test_a_template_has_the_same_problems(spec, reason, text):
    gang = row(build.job("j", 2, spec))
    assert gang.problem.reason == reason
    assert "Job default/j: spec.template.spec" in gang.problem.message
    assert text in gang.problem.message


def test_kueues_own_gates_do_not_hold():
    assert row(build.pod("p", build.spec(schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]))).problem is None


@pytest.mark.parametrize("spec", [{"containers": [box({"memory": "4GB"})]}, {"containers": 3}, {"containers": []}])
def test_a_bound_pod_whose_cost_is_unreadable_is_an_error_until_it_ends(spec):
    pod = build.pod("p", spec, on="n1")
    with pytest.raises(InputError, match=r"Pod default/p: spec\.containers"):
        rows(pod)
    pod["status"]["phase"] = "Failed"
    assert row(pod).state == "failed"


@pytest.mark.parametrize("fault", [{"affinity": 3}, {"tolerations": [{"operator": "Is"}]}, {"priority": 2**40}])
def test_a_bound_pod_with_another_fault_still_holds_its_capacity(fault):
    pod, notice = rows(build.pod("p", build.spec(4, port=80, **fault), on="n1"))
    assert (pod.node, pod.shape.requests, pod.shape.ports, pod.problem) == ("n1", ((GPU, 4),), (Port(80),), None)
    assert next(iter(fault)) in notice.message


def test_states_and_priorities():
    running = build.pod(
        "p", build.spec(priorityClassName="system-node-critical", preemptionPolicy="Never"), on="n", started=5
    )
    pod = row(build.terminating(running))
    assert (pod.state, pod.priority, pod.may_preempt) == ("terminating", 2_000_001_000, False)
    assert pod.started == build.EPOCH + 5


@pytest.mark.parametrize(("kind", "expected"), [("ReplicaSet", True), ("DaemonSet", False)])
def test_only_a_pod_that_would_come_back_elsewhere_is_controlled(kind, expected):
    assert row(build.owned(build.pod("p"), build.manifest("apps/v1", kind, "x", {}))).controlled is expected


def test_bare_pods_form_a_group_by_annotation():
    marks = {"gangpack.io/pod-group": "g", "gangpack.io/pod-group-size": "4", build.GANG_REQUIRED: "rack"}
    pod = row(build.pod("p", annotations=marks | {"gangpack.io/disruption-mode": "gang"}))
    assert pod.group == "PodGroup.gangpack.io/g"
    assert (pod.implied.minimum, pod.implied.locality.required, pod.implied.disruption) == (4, "rack", "gang")
    assert row(build.pod("p", annotations=marks | {build.MIN_COUNT: "2"})).implied.minimum == 2
    bad = row(build.pod("p", annotations={"gangpack.io/pod-group": "g"}))
    assert (bad.group, bad.implied.name, bad.problem.reason) == (pod.group, "g", "Invalid")


def test_a_misspelt_annotation_is_not_dropped():
    assert "required-topolgy" in row(build.pod("p", annotations={"gangpack.io/required-topolgy": "r"})).problem.message


def test_node():
    node = row(build.node("n", 8, 2, "1Ki", ready=False, unschedulable=True, taints=[build.taint("t", "NoExecute")]))
    assert node.allocatable == (("cpu", 2000), ("memory", 1024), (GPU, 8), ("pods", 110))
    assert node.taints == (Taint("t", "yes", "NoExecute"), Taint("node.kubernetes.io/unschedulable"))
    assert not node.ready


def test_capacity_stands_in_only_for_an_absent_allocatable():
    status = {"capacity": {"pods": "5"}}
    assert row(build.manifest("v1", "Node", "n", {"status": status})).allocatable == (("pods", 5),)
    assert row(build.manifest("v1", "Node", "n", {"status": status | {"allocatable": {}}})).allocatable == ()


def test_an_unreadable_node_is_an_error():
    with pytest.raises(InputError, match=r"Node n: status.allocatable\[memory\]: 'lots'"):
        rows(build.node("n", memory="lots"))
    with pytest.raises(InputError, match=r"Node n: spec.taints\[0\].effect"):
        rows(build.node("n", taints=[build.taint("t", "Never")]))
