"""Levels that no node has yet, as when an autoscaler has removed every GPU node."""

import pytest

from ..reference import build as b
from ..reference.outcome import loaded, nodes, schedule, statuses

SUBBLOCK = "cloud.google.com/gce-topology-subblock"
KNOWN = {
    "fabric": (SUBBLOCK, [], {}),
    "zone": ("topology.kubernetes.io/zone", [], {}),
    "nvlink": ("nvidia.com/gpu.clique", [], {}),
    "configured": (b.RACK, [], {"levels": (b.RACK,)}),
    "in a Topology": (b.RACK, [b.topology()], {}),
}


def job(place):
    return b.job("train", 2, place=place)


@pytest.mark.parametrize("gpus", [0, 8])
@pytest.mark.parametrize("case", KNOWN)
def test_a_known_level_is_waited_for_only_if_it_is_required(case, gpus):
    level, objects, config = KNOWN[case]

    def status(place):
        return statuses(schedule(b.node("system", gpus), objects, job(place), **config))["train"]

    assert status({b.GANG_REQUIRED: level}) == "Capacity"
    assert status({b.SLICE_LEVEL: level, b.SLICE_SIZE: "2"}) == "Capacity"
    assert status({b.GANG_PREFERRED: level}) == ("Scheduled" if gpus else "Capacity")


@pytest.mark.parametrize(
    "place",
    [{b.GANG_REQUIRED: "typo"}, {b.GANG_PREFERRED: "typo"}, {b.GANG_REQUIRED: SUBBLOCK, b.GANG_PREFERRED: "typo"}],
)
def test_an_unknown_level_is_invalid(place):
    assert statuses(schedule(b.node("n1"), job(place))) == {"train": "Invalid"}


def test_a_level_that_the_flavor_lacks_is_invalid_though_it_is_well_known():
    gang = b.job("train", 2, place={b.REQUIRED: SUBBLOCK}, queue="main")
    assert statuses(schedule(b.racks([8]), b.fabric(), gang)) == {"train": "Invalid"}


def test_a_required_level_holds_beside_a_preferred_one_that_is_absent():
    gang = b.job("train", 2, b.spec(8), {b.GANG_REQUIRED: b.RACK, b.GANG_PREFERRED: SUBBLOCK})
    assert nodes(schedule(b.racks([8], [8, 8]), gang)) == {"b1": 1, "b2": 1}


def test_the_gang_starts_when_the_pool_has_grown():
    scheduler = loaded(b.node("system"), job({b.GANG_REQUIRED: SUBBLOCK}))
    assert statuses(scheduler.schedule()) == {"train": "Capacity"}
    scheduler.apply(b.node("new", labels={SUBBLOCK: "s"}))
    assert nodes(scheduler.schedule()) == {"new": 2}
