"""Quota and preemption, where pods share cards or need particular ones."""

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, gangs, loaded, schedule, statuses
from .build import (
    asking,
    cards,
    claim,
    claim_template,
    claimant,
    device_class,
    dra_node,
    fraction,
    holder,
    node,
    request,
    running,
    using,
    vgpu,
    vgpu_card,
    vgpu_node,
    whole,
)

IN_QUEUE = {"labels": {b.QUEUE: "q"}}


def kueue(gpus, **options):
    return [b.flavor(topology=None), b.queue("q", gpus, **options)]


def test_a_kueue_queue_is_charged_for_fractions():
    pods = [fraction(name, share, **IN_QUEUE) for name, share in {"a": 0.5, "b": 0.3, "c": 0.25}.items()]
    plan = schedule(node("n", 8), kueue(1), running(fraction("old", 0.25, **IN_QUEUE), "n"), pods)
    assert statuses(plan) == {"a": "Scheduled", "b": "Quota", "c": "Scheduled"}
    assert "it needs 0.3 nvidia.com/gpu in flavor gpu, and ClusterQueue q has 0 left" in gangs(plan)["b"]["message"]


def test_a_volcano_queue_is_charged_for_vgpus():
    def group(name, pods):
        return b.volcano_group(name, pods, vgpu("p", memory=4000)["spec"], queue="q")

    state = [vgpu_node("n", vgpu_card(), vgpu_card()), b.volcano_queue("q", capability=1)]
    plan = schedule(state, group("a", 3), group("b", 2), group("c", 1))
    assert statuses(plan) == {"a": "Scheduled", "b": "Quota", "c": "Scheduled"}


def test_memory_is_charged_as_a_part_of_the_smallest_card():
    pods = [asking(name, {"gpu-memory": 8000}, **IN_QUEUE) for name in "abc"]
    small = node("small", mib=16000)
    scheduler = loaded(node("large", mib=80000), small, kueue(1), pods)
    assert set(cards(scheduler.schedule())) == {"a", "b"}
    scheduler.delete(small)
    assert "c" in cards(scheduler.schedule())


def test_claims_are_charged_as_gpus():
    jobs = [b.job(name, 1, using(templates=["two"]), queue="q") for name in "ab"]
    plan = schedule(dra_node("n", 8), device_class(), claim_template("two", request(2)), kueue(3), jobs)
    assert statuses(plan) == {"a": "Scheduled", "b": "Quota"}


def test_a_volcano_quota_by_device_class_is_not_passed_over():
    queue = b.volcano_queue("q")
    queue["spec"]["capability"] = {"deviceclass/gpu": 1}
    plan = schedule(node("n"), queue)
    assert any("deviceclass/gpu" in each for each in plan.warnings["message"].to_pylist())


def sharers(*layout, priority=1):
    """A list of shares for each card. The pods are a0, a1, ... on the first card, b0, ... on the second."""
    return [
        running(fraction(f"{'abcd'[card]}{place}", share, priority=priority), "n", [card])
        for card, shares in enumerate(layout)
        for place, share in enumerate(shares)
    ]


@pytest.mark.parametrize(
    ("layout", "pod", "victims", "card"),
    [
        ([[0.5, 0.4], [0.6, 0.2]], fraction("p", 0.4, priority=9), {"b1"}, 1),
        ([[0.5, 0.4], [0.3, 0.2]], whole("p", priority=9), {"b0", "b1"}, 1),
        ([[0.3, 0.7], [0.3, 0.4]], fraction("p", 0.6, priority=9), {"b0"}, 1),
        ([[0.3, 0.4], [0.3, 0.7]], fraction("p", 0.6, priority=9), {"a0"}, 0),
        ([[0.3, 0.3], [0.3], [0.3, 0.3]], whole("p", priority=9), {"b0"}, 1),
    ],
)
def test_the_cheapest_fractions_of_one_card_are_evicted(layout, pod, victims, card):
    old = sharers(*layout)
    scheduler = loaded(node("n", len(layout)), old, pod)
    plan = scheduler.schedule()
    assert (evicted(plan), cards(plan, "nominations"), cards(plan)) == (victims, {"p": [card]}, {})
    waiting = scheduler.schedule()
    assert (evicted(waiting), cards(waiting)) == (set(), {})
    scheduler.delete([each for each in old if each["metadata"]["name"] in victims])
    assert cards(scheduler.schedule()) == {"p": [card]}


def test_nothing_is_evicted_if_no_card_could_be_freed():
    fixed = [running(fraction(f"fixed{card}", 0.5, priority=20), "n", [card]) for card in (0, 1)]
    plan = schedule(node("n"), sharers([0.4], [0.4]), fixed, fraction("p", 0.6, priority=9))
    assert not evicted(plan) and not cards(plan, "nominations")


def test_a_fraction_evicts_a_whole_pod_and_keeps_its_part_of_the_card():
    old = running(whole("old", priority=1), "n")
    scheduler = loaded(node("n", 1), old, fraction("p", 0.6, priority=9))
    assert evicted(scheduler.schedule()) == {"old"}
    scheduler.delete(old)
    scheduler.apply(fraction("large", 0.5), fraction("small", 0.4))
    assert cards(scheduler.schedule()) == {"p": [0], "small": [0]}


@pytest.mark.parametrize("alone", [0, 2])
def test_a_required_group_evicts_the_fewest_pods_of_one_group(alone):
    old = [running(whole(f"on{index}", priority=1), "n", [index]) for index in (0, 1, 2, 3) if index != alone + 1]
    plan = schedule(node("n", 4, marks={"nvlink-groups": "0,1;2,3"}), old, whole("p", 2, "nvlink", priority=9))
    assert (evicted(plan), cards(plan, "nominations")) == ({f"on{alone}"}, {"p": [alone, alone + 1]})


def test_a_borrowed_fraction_is_reclaimed():
    queues = [b.queue(name, 1, cohort="all", preemption={"reclaimWithinCohort": "Any"}) for name in ("q", "r")]
    layout = {"x": (0.6, 0), "y": (0.4, 0), "z": (0.5, 1)}
    old = [running(fraction(name, share, **IN_QUEUE), "n", [card]) for name, (share, card) in layout.items()]
    plan = schedule(node("n"), b.flavor(topology=None), queues, old, whole("p", labels={b.QUEUE: "r"}))
    assert evicted(plan) == {"z"}


def test_a_claim_is_allocated_only_once_its_victims_claim_is_released():
    pod, own = holder("old", "n", [0], priority=1)
    scheduler = loaded(dra_node("n", 1), device_class(), pod, own, claimant("p", priority=9))
    assert evicted(scheduler.schedule()) == {"old"}
    scheduler.delete(pod)
    assert cards(scheduler.schedule()) == {}
    scheduler.delete(own)
    assert cards(scheduler.schedule()) == {"p": [0]}


@pytest.mark.parametrize("phase", [None, "Failed", "Succeeded"])
def test_nobody_else_is_evicted_while_a_victims_claim_outlives_it(phase):
    first, second = holder("first", "n", [0], priority=1), holder("second", "n", [1], priority=2)
    scheduler = loaded(dra_node("n"), device_class(), first, second, claimant("p", priority=9))
    assert evicted(scheduler.schedule()) == {"first"}
    if phase:
        scheduler.apply(first[0] | {"status": {"phase": phase}})
    else:
        scheduler.delete(first[0])
    plan = scheduler.schedule()
    assert (evicted(plan), cards(plan), statuses(plan)) == (set(), {}, {"p": "Preempting"})
    scheduler.apply(claim("first"))
    assert cards(scheduler.schedule()) == {"p": [0]}


def test_no_new_nomination_counts_on_a_claim_whose_pod_is_unknown():
    state = [*dra_node("n", 1), device_class(), holder("old", "n", [0])[1], *claimant("p", priority=9)]
    scheduler = loaded(state)
    for more in ([], [whole("other"), vgpu_node("m", vgpu_card())], []):
        scheduler.replace(state, more)
        assert statuses(scheduler.schedule())["p"] == "Capacity"
    scheduler.delete(claim("old"))
    assert cards(scheduler.schedule()) == {"p": [0]}
