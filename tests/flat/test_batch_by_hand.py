"""A Batch that is written by hand, from what a program knows."""

from decimal import Decimal

import gangpack
import pyarrow as pa
import pytest

GPU = "nvidia.com/gpu"
NODE = pa.table({"name": ["a"], "allocatable": [{GPU: 8, "pods": 110}]})


def gang(name, gpus=8, **more):
    return pa.Table.from_pylist([{"name": name, "pod_sets": [{"count": 1, "shape": {"requests": {GPU: gpus}}}]} | more])


@pytest.mark.parametrize(("exists", "names_gang"), [(False, True), (False, False), (True, False)])
def test_a_binding_that_is_echoed_without_its_shape_keeps_its_room(exists, names_gang):
    scheduler = gangpack.Scheduler()
    first = {"pods": pa.Table.from_pylist([{"name": "p", "shape": {"requests": {GPU: 8}}}])}
    scheduler.apply(gangpack.Batch(nodes=NODE, **(first if exists else {"gangs": gang("first")})))
    [row] = scheduler.schedule().bindings.to_pylist()
    echo = {"name": row["pod"], "node": row["node"]} | ({"owners": [row["gang"]]} if names_gang else {})
    scheduler.apply(gangpack.Batch(pods=pa.Table.from_pylist([echo]), gangs=gang("second")))
    assert not scheduler.schedule().bindings.num_rows
    assert scheduler.allocations()["pod"].to_pylist() == [row["pod"]]


def test_a_node_without_pods_gets_a_hint():
    nodes = pa.table({"name": ["a"], "allocatable": [{GPU: 8}]})
    [message] = gangpack.schedule(gangpack.Batch(nodes=nodes, gangs=gang("a"))).gangs["message"].to_pylist()
    assert "allocatable must state `pods`" in message


def test_a_queue_has_a_bare_name_and_says_what_it_has_left():
    queues = pa.Table.from_pylist([{"name": "q", "quotas": [{"resource": GPU, "nominal": 6}]}])
    gangs = pa.concat_tables([gang(name, 4, queue="q") for name in "ab"])
    plan = gangpack.schedule(gangpack.Batch(nodes=NODE, queues=queues, gangs=gangs))
    assert plan.gangs["message"][1].as_py() == f"it needs 4 {GPU}, and ClusterQueue q has 2 left"


@pytest.mark.parametrize("rank", range(3))
def test_an_echo_without_an_index_takes_the_place_of_its_own_placeholder(rank):
    nodes = pa.table({"name": list("abc"), "allocatable": [{GPU: 8, "pods": 110}] * 3})
    three = pa.Table.from_pylist([{"name": "g", "pod_sets": [{"count": 3, "shape": {"requests": {GPU: 8}}}]}])
    scheduler = gangpack.Scheduler()
    scheduler.apply(gangpack.Batch(nodes=nodes, gangs=three))
    planned = scheduler.schedule().bindings
    for row in (planned.to_pylist()[at] for at in (rank, rank - 1)):
        echo = pa.Table.from_pylist([{"name": row["pod"], "node": row["node"], "owners": ["g"]}])
        scheduler.apply(gangpack.Batch(pods=echo, gangs=gang("other")))
        assert not scheduler.schedule().bindings.num_rows
        assert sorted(scheduler.allocations()["node"].to_pylist()) == list("abc")


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("width", [32, 64, 128, 256])
def test_a_decimal_of_any_width_is_a_number(width, rows):
    if not (decimal := getattr(pa, f"decimal{width}", None)):
        pytest.skip("this pyarrow has no such type")
    table = pa.table({"name": list("ab")[:rows], "run_time": pa.array([Decimal("1.5")] * rows, decimal(5, 1))})
    assert gangpack.Batch(gangs=table).gangs["run_time"].to_pylist() == [1.5] * rows


def test_an_echo_of_a_pod_in_a_subgroup_takes_its_own_placeholder():
    nodes = pa.table({"name": list("ab"), "allocatable": [{GPU: 8, "pods": 110}] * 2})
    scheduler = gangpack.Scheduler()
    scheduler.apply(gangpack.Batch(nodes=nodes, gangs=gang("top")), gangpack.Batch(gangs=gang("part", 1, group="top")))
    [row] = [row for row in scheduler.schedule().bindings.to_pylist() if row["pod_set"] == "part/main"]
    before = scheduler.allocations().select(["pod", "pod_set", "node"])
    scheduler.apply(gangpack.Batch(pods=pa.Table.from_pylist([{"name": row["pod"], "node": row["node"]}])))
    assert not scheduler.schedule().bindings.num_rows
    assert scheduler.allocations().select(["pod", "pod_set", "node"]) == before
