"""Why a gang waits, and in which order gangs get their turn."""

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, schedule, scheduled, statuses

WHOLE = b.spec(8)
GATED = b.spec(8, schedulingGates=[{"name": "example.com/approval"}])
INLINE_DISK = b.spec(volumes=[{"name": "data", "gcePersistentDisk": {"pdName": "data"}}])
IN_RACK = {b.REQUIRED: b.RACK}
HALF_FULL = [b.pod(f"on-{node}", b.spec(4), on=node) for node in ("a1", "a2", "b1", "b2")]


def job(count, spec=WHOLE, place=None, queue="main"):
    return b.job("gang", count, spec, place, queue=queue, created=2)


def suspended(manifest):
    return manifest | {"spec": manifest["spec"] | {"suspend": True}}


# On two racks of two 8-GPU nodes. Where a name has "before", the later reason holds as well.
CASES = {
    "no containers": ("Invalid", "containers", job(2, {"containers": []})),
    "missing level": ("Invalid", "example.com/row", job(2, place={b.REQUIRED: "example.com/row"})),
    "invalid before held": ("Invalid", "typo", job(2, GATED, queue="typo")),
    "inline disk": ("Unsupported", "inline disk", job(2, INLINE_DISK)),
    "unsupported before held": ("Unsupported", "inline disk", job(2, GATED | INLINE_DISK)),
    "gate": ("Held", "example.com/approval", job(2, GATED)),
    "suspended outside a queue": ("Held", "suspend", suspended(job(2, queue=None))),
    "held before incomplete": ("Held", "example.com/approval", b.pod_group("gang", 2, GATED, minimum=3)),
    "too few members": ("Incomplete", "3", b.pod_group("gang", 2, minimum=3)),
    "incomplete before capacity": ("Incomplete", "9", b.pod_group("gang", 7, WHOLE, minimum=9)),
    "queued before quota": (
        "Queued",
        "head",
        [
            b.queue("q", 8, queueingStrategy="StrictFIFO"),
            b.job("head", 2, WHOLE, queue="q", created=1),
            job(2, queue="q"),
        ],
    ),
    "quota before capacity": ("Quota", b.GPU, [b.queue("q", 8), job(5, queue="q")]),
    "a ceiling that is the cluster": ("Capacity", "never", b.volcano_group("gang", 5, WHOLE)),
    "selector": ("Constraints", "3", job(3, b.spec(8, nodeSelector={b.RACK: "a"}))),
    "selector, but too big anyway": ("Capacity", "never", job(5, b.spec(8, nodeSelector={b.RACK: "a"}))),
    "too little free": ("Capacity", "16", [HALF_FULL, job(3)]),
    "pod larger than any node": ("Capacity", "never", job(1, b.spec(9))),
    "pieces before topology": ("Fragmentation", "2", [HALF_FULL, job(2, place=IN_RACK)]),
    "ports before topology": ("Constraints", "5", job(5, b.spec(1, port=80), IN_RACK)),
    "required rack": ("Topology", "rack", job(3, place=IN_RACK)),
    "ports within a rack": ("Topology", "rack", job(3, b.spec(1, port=80), IN_RACK)),
    "slice": ("Topology", "rack", job(3, place={b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "3"})),
}


@pytest.mark.parametrize("case", CASES)
def test_a_waiting_gang_says_why_and_stops_nobody_else(case):
    reason, word, objects = CASES[case]
    plan = schedule(b.racks([8, 8], [8, 8]), b.fabric(), objects, b.pod("bystander"))
    row = gangs(plan)["gang"]
    assert (row["state"], row["reason"]) == ("Pending", reason), row
    assert word in row["message"]
    assert scheduled(plan) == {"bystander"}


def test_a_gang_that_only_has_to_wait_is_not_called_hopeless():
    assert "never" not in gangs(schedule(b.racks([8, 8], [8, 8]), HALF_FULL, job(3, queue=None)))["gang"]["message"]


def test_a_search_that_is_cut_short_says_so():
    # The only solution is 5+3+2 beside 4+3+3, which packing the largest first does not find.
    roles = {f"gpus{gpus}": b.job_spec(count, b.spec(gpus)) for gpus, count in ((5, 1), (4, 1), (3, 3), (2, 1))}
    objects = [b.racks([10, 10]), b.fabric(), b.job_set("gang", roles, queue="main")]
    assert statuses(schedule(objects, search_limit=0)) == {"gang": "SearchLimit"}
    assert statuses(schedule(objects)) == {"gang": "Scheduled"}


def test_kueues_own_gates_and_suspension_do_not_hold_a_gang():
    gated = b.spec(schedulingGates=[{"name": b.KUEUE + "admission"}, {"name": b.KUEUE + "topology"}])
    assert scheduled(schedule(b.racks([8]), b.fabric(), suspended(job(2, gated)))) == {"gang"}


def test_the_order_is_priority_then_age_then_name():
    def pod(name, priority, created):
        return b.pod(name, b.spec(1, priorityClassName=priority), created=created)

    order = [pod("z", "high", None), pod("y", "low", 1), pod("c", "low", 2), pod("d", "low", 2), pod("a", "low", None)]
    for room in range(1, len(order)):
        plan = schedule(b.node("n1", room), b.priority_classes(), order[::-1])
        assert scheduled(plan) == {each["metadata"]["name"] for each in order[:room]}


def test_a_pod_without_a_class_has_the_default_priority():
    classes = [b.priority_class("usual", 100, globalDefault=True), b.priority_class("low", 10)]
    pods = [b.pod("older", b.spec(8, priorityClassName="low"), created=1), b.pod("newer", WHOLE, created=2)]
    assert scheduled(schedule(b.node("n1"), classes, pods)) == {"newer"}


@pytest.mark.parametrize(("minimum", "status"), [(2, "Scheduled"), (3, "Held")])
def test_a_pod_without_its_volume_holds_only_a_gang_that_needs_it(minimum, status):
    group = b.pod_group("train", 3, WHOLE, minimum=minimum)
    group[1]["spec"]["volumes"] = b.mount("absent")
    assert statuses(schedule(b.racks([8] * 3), b.volume("other", b.node_terms("pool", "Exists")), group)) == {
        "train": status
    }


@pytest.mark.parametrize(
    "gang",
    [
        lambda count: b.job("train", count, b.spec(1, port=80)),
        lambda count: b.job_set("train", {"big": b.job_spec(count - 1, WHOLE), "small": b.job_spec(2, b.spec(4))}),
    ],
    ids=["ports", "shapes"],
)
@pytest.mark.parametrize(("count", "never"), [(4, False), (5, True)])
def test_a_gang_that_no_empty_cluster_would_hold_says_so(gang, count, never):
    plan = schedule(b.racks([8] * 4), b.pod("in-the-way", WHOLE, on="a1"), gang(count))
    assert gangs(plan)["train"]["message"].endswith("it can never fit") == never


@pytest.mark.parametrize(("racks", "never"), [(([8, 8], [8, 8]), False), (([8, 8, 8], [8]), True)])
def test_a_gang_whose_slices_no_empty_cluster_would_hold_says_so(racks, never):
    sliced = b.job("train", 4, WHOLE, {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "2"})
    plan = schedule(b.racks(*racks), b.pod("in-the-way", WHOLE, on="a1"), sliced)
    assert gangs(plan)["train"]["message"].endswith("it can never fit") == never
