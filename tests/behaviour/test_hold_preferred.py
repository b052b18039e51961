"""With `hold_preferred`, a preferred level counts as required until the gang has waited that long."""

import pytest

from ..reference import build as b
from ..reference.cluster import Cluster
from ..reference.outcome import nodes, schedule, statuses

# One node is free in each rack.
BUSY = [b.pod("left", b.spec(8), on="a1"), b.pod("right", b.spec(8), on="b1")]


def gang(name="gang", pods=2, created=0):
    return b.job(name, pods, b.spec(8), {b.KUEUE + "podset-preferred-topology": b.RACK}, queue="main", created=created)


def holding(*parts):
    return Cluster(b.racks([8, 8], [8, 8]), b.fabric(), *parts, hold_preferred=100)


@pytest.mark.parametrize("created", [0, None], ids=["from its creation", "from its first cycle"])
def test_it_waits_and_then_spreads_though_nothing_has_changed(created):
    cluster = holding(BUSY, gang(created=created))
    assert [statuses(cluster.cycle(now))["gang"] for now in (0, 99)] == ["Topology"] * 2
    assert nodes(cluster.cycle(100)) == {"a2": 1, "b2": 1}


def test_it_takes_a_domain_that_frees_up_in_time():
    cluster = holding(BUSY, gang())
    cluster.cycle(0)
    cluster.delete(BUSY[1])
    assert nodes(cluster.cycle(50)) == {"b1": 1, "b2": 1}


def test_a_gang_that_no_domain_could_hold_does_not_wait():
    assert statuses(holding(gang(pods=3)).cycle(0)) == {"gang": "Scheduled"}


def test_each_gang_has_its_own_time():
    cluster = holding(BUSY, gang("new", created=90), gang("old", created=0))
    assert statuses(cluster.cycle(95)) == {"new": "Topology", "old": "Topology"}
    assert statuses(cluster.cycle(100)) == {"new": "Capacity", "old": "Scheduled"}


def test_without_a_time_nothing_is_held():
    plan = schedule(b.racks([8, 8], [8, 8]), b.fabric(), BUSY, gang(), now=None, hold_preferred=100)
    assert statuses(plan) == {"gang": "Scheduled"}
