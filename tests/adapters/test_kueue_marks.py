import json

import pytest
from gangpack.adapters.kueue import marks
from gangpack.engine.errors import InputError
from gangpack.engine.model.rows import Locality, Slice

REQUIRED, PREFERRED = "podset-required-topology", "podset-preferred-topology"
UNCONSTRAINED, GROUP = "podset-unconstrained-topology", "podset-group-name"
LEVEL, SIZE = "podset-slice-required-topology", "podset-slice-size"
LAYERS = "podset-slice-required-topology-constraints"


def kueue(values):
    return {f"kueue.x-k8s.io/{key}": value for key, value in values.items()}


def layers(*pairs):
    return {LAYERS: json.dumps([{"topology": level, "size": size} for level, size in pairs])}


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({"workload": "w"}, None),
        ({REQUIRED: "rack"}, Locality("rack")),
        ({PREFERRED: "rack", GROUP: "g"}, Locality(None, "rack", group="g")),
        ({UNCONSTRAINED: "T"}, Locality(needs_topology=True)),
        ({LEVEL: "rack", SIZE: "4"}, Locality(slices=(Slice("rack", 4),), needs_topology=True)),
        ({REQUIRED: "b", **layers(("r", 4), ("h", 2))}, Locality("b", slices=(Slice("r", 4), Slice("h", 2)))),
    ],
)
def test_topology_requests_of_ten_pods(annotations, expected):
    assert marks.locality(kueue(annotations), 10) == expected


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ({REQUIRED: "a", PREFERRED: "b"}, "cannot be combined"),
        ({REQUIRED: ""}, "is empty"),
        ({UNCONSTRAINED: "false"}, "no topology level"),
        ({UNCONSTRAINED: "yes"}, "neither true nor false"),
        ({LEVEL: "rack"}, "without the other"),
        ({SIZE: "2"}, "without the other"),
        ({LEVEL: "rack", SIZE: "0"}, "whole number"),
        ({LEVEL: "rack", SIZE: "9" * 5000}, "whole number"),
        ({LEVEL: "rack", SIZE: "11"}, "larger than"),
        ({LAYERS: "[" * 100_000}, "not JSON"),
        ({LAYERS: "[1]"}, "needs a topology level"),
        (layers(), "1 to 3"),
        (layers(("r", True)), "size of at least"),
        (layers(("r", 4), ("h", 3)), "does not divide"),
        (layers(("r", 4), ("r", 2)), "twice"),
        ({SIZE: "2", **layers(("r", 4))}, "cannot be combined"),
        ({REQUIRED: "a", GROUP: "12"}, "must not be a number"),
        ({GROUP: "g"}, "needs a required"),
        ({REQUIRED: "a", GROUP: "g", **layers(("r", 2))}, "with slices"),
    ],
)
def test_bad_topology_requests_name_the_annotation(annotations, cause):
    with pytest.raises(InputError, match=f"^kueue.x-k8s.io/podset-.*{cause}"):
        marks.locality(kueue(annotations), 10)


def member(labels=(), annotations=()):
    labels = {"queue-name": "q", "pod-group-name": "team", **dict(labels)}
    return marks.member("ns", kueue(labels), kueue({"pod-group-total-count": "3", **dict(annotations)}))


def test_members_of_a_pod_group_imply_one_gang_and_share_a_domain():
    leader = member({"pod-group-pod-index": "2"}, {REQUIRED: "rack", "role-hash": "a1"})
    worker = member(
        {"rank": "0", "podset": "b2"}, {REQUIRED: "rack", "pod-group-pod-index-label": "kueue.x-k8s.io/rank"}
    )
    gang = leader.implied
    assert gang == worker.implied and leader.group == f"{gang.kind}/team" == "PodGroup.kueue.x-k8s.io/team"
    assert (gang.minimum, gang.counts_succeeded, gang.queue) == (3, True, "LocalQueue.kueue.x-k8s.io/q")
    assert (leader.index, leader.pod_set, worker.index, worker.pod_set) == (2, "a1", 0, "b2")
    assert leader.locality.group == worker.locality.group is not None
    assert member(annotations={REQUIRED: "block"}).locality.group != leader.locality.group


def test_a_serving_group_replaces_pods_that_succeed():
    assert not member(annotations={"pod-group-serving": "true"}).implied.counts_succeeded


def test_a_pod_group_needs_its_size():
    with pytest.raises(InputError, match="pod-group-total-count: is missing"):
        marks.member("ns", kueue({"pod-group-name": "team"}), {})


def test_only_a_queued_pod_is_a_gang_of_its_own():
    assert marks.lone_gang("ns", "p", {}, {}) is None
    labels = kueue({"queue-name": "q", "priority-class": "high", "max-exec-time-seconds": "60"})
    gang = marks.lone_gang("ns", "p", labels, kueue({"admission-gated-by": "example.com/budget"}))
    assert (gang.kind, gang.run_time, gang.priority_class) == ("Pod", 60, "WorkloadPriorityClass.kueue.x-k8s.io/high")
    assert gang.problem.reason == "Held" and "example.com/budget" in gang.problem.message


def test_a_minimum_cannot_exceed_the_parallelism():
    assert marks.min_parallelism(kueue({"job-min-parallelism": "4"}), 4) == 4
    with pytest.raises(InputError, match="job-min-parallelism: 5 is more"):
        marks.min_parallelism(kueue({"job-min-parallelism": "5"}), 4)


def test_a_pod_names_its_workload():
    assert marks.pod_workload({}, {}) is None
    found = marks.pod_workload(kueue({"podset": "worker"}), kueue({"workload": "w"}))
    assert found == ("Workload.kueue.x-k8s.io/w", "worker")
