"""A waiting gang's message has the resource and the numbers."""

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, nodes, schedule


def message(*parts):
    return gangs(schedule(*parts))["j"]["message"]


def test_fragments():
    site = [[b.node(name), b.pod(f"on-{name}", b.spec(3), on=name)] for name in "ab"]
    assert "8 nvidia.com/gpu; there are 10 free, but at most 5 on one node" in message(site, b.job("j", 1, b.spec(8)))


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (b.spec(1, 100), "100 cpu, and no ready node has more than 64"),
        (b.spec(1, nodeSelector={"disk": "ssd"}), "node a does not match disk=ssd"),
        (b.spec(16), "node large has the taint team=yes:NoSchedule"),
    ],
)
def test_what_can_never_fit(spec, text):
    assert text in message(b.node("a"), b.node("large", 16, taints=[b.taint("team")]), b.job("j", 1, spec))


def test_a_node_that_holds_more_than_it_has_gets_a_warning():
    pods = [b.pod(name, b.spec(5), on="n") for name in "ab"]
    scheduler = loaded(b.node("n"), pods)
    assert scheduler.schedule().warnings["message"].to_pylist() == [
        "its pods hold 10 nvidia.com/gpu, but it has 8 allocatable"
    ]
    scheduler.delete(pods[0])
    assert not scheduler.schedule().warnings


def test_a_pod_with_one_node_is_not_crowded_out_by_one_with_a_choice():
    pinned = b.pod("pinned", b.spec(8, nodeSelector={b.HOST: "a"}), created=1)
    plan = schedule(b.node("a"), b.node("b"), b.pod("free", b.spec(8), created=0), pinned)
    assert (nodes(plan, "pinned"), nodes(plan, "free")) == ({"a": 1}, {"b": 1})
