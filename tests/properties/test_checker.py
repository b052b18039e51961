"""The checker is what the other tests trust, so it must be able to fail."""

from collections import Counter
from types import SimpleNamespace

import pyarrow as pa
import pytest

from ..reference import build as b
from ..reference.checker import broken_runs, faults
from ..reference.quota import kueue_excess, volcano_excess
from ..reference.world import World

APP = {"app": "x"}


def plan_on(nodes):
    rows = [
        {"namespace": "default", "gang": "train", "uid": None, "pod_set": "main", "rank": rank, "node": node}
        for rank, node in enumerate(nodes)
    ]
    nothing = pa.table({})
    return SimpleNamespace(bindings=pa.Table.from_pylist(rows), nominations=nothing, evictions=nothing, gangs=nothing)


@pytest.mark.parametrize(
    ("spec", "place", "good", "bad"),
    [
        (b.spec(5), None, ["a1", "a2"], ["a1", "a1"]),
        (b.spec(), None, ["a1", "a1"], ["a1"]),
        (b.spec(nodeSelector={b.RACK: "a"}), None, ["a1", "a2"], ["a1", "b1"]),
        (b.spec(), {b.REQUIRED: b.RACK}, ["a1", "a2"], ["a1", "b1"]),
        (b.spec(), {b.SLICE_LEVEL: b.RACK, b.SLICE_SIZE: "2"}, ["a1", "a2", "b1", "b1"], ["a1", "b1", "a2", "b1"]),
        (b.spec(port=80), None, ["a1", "a2"], ["a1", "a1"]),
        (b.spec(affinity=b.apart(b.term(b.RACK, APP))), None, ["a1", "b1"], ["a1", "a2"]),
        (b.spec(affinity=b.near(b.term(b.RACK, APP))), None, ["a1", "a2"], ["a1", "b1"]),
        (b.spec(topologySpreadConstraints=[b.spread(b.RACK, APP)]), None, ["a1", "a2", "b1"], ["a1", "a2", "a2"]),
    ],
    ids=["overfull", "partial", "selector", "level", "slice", "port", "anti-affinity", "affinity", "spread"],
)
def test_it_tells_a_good_layout_from_a_bad_one(spec, place, good, bad):
    world = World(b.racks([8, 8], [8]), b.job("train", len(good), spec, place, pod_labels=APP))
    assert faults(world, plan_on(good)) == []
    assert faults(world, plan_on(bad)) != []


def test_it_finds_ranks_that_leave_a_rack_and_return():
    world = World(b.racks([8, 8], [8]), b.job("train", 3))
    placed = world.placement(plan_on(["a1", "b1", "a2"]).bindings)
    assert list(broken_runs(world, world.gang("train"), placed, [("path", b.RACK)]))


def test_it_finds_queues_over_their_limits():
    world = World(b.queue("x", b.quota(4, borrow=3), cohort="all"), b.queue("y", b.quota(8, lend=2), cohort="all"))
    assert [kueue_excess(world, "gpu", Counter(x=gpus)) for gpus in (6, 7, 8)] == [[], ["all"], ["x", "all"]]
    world = World(b.node("n1"), b.volcano_queue("x"), b.volcano_queue("y", guarantee=3))
    assert [volcano_excess(world, Counter(x=gpus)) for gpus in (5, 6)] == [[], ["x"]]
