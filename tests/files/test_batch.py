"""Tables in and out of a Batch, and what is refused on the way in."""

import subprocess
import sys
from datetime import UTC, datetime

import gangpack
import pyarrow as pa
import pytest
from gangpack.engine.errors import InputError
from gangpack.engine.model import rows as m
from gangpack.engine.model.batch import Batch

from .samples import cluster, rows
from .tables import ROWS, tables_of

MAP = pa.map_(pa.string(), pa.int64())


def refusal(**tables):
    with pytest.raises(InputError) as caught:
        Batch(**tables).rows()
    return list(caught.value.problems)


def test_round_trip():
    assert {type(row) for row in ROWS} == set(m.TABLES.values())
    batch = Batch(**tables_of(ROWS))
    assert batch.rows() == ROWS
    assert batch.pods.equals(tables_of(ROWS)["pods"])
    assert rows(Batch(**tables_of(rows(cluster())))) == rows(cluster())
    assert Batch(**tables_of([])).rows() == Batch().rows() == []


def test_equal_shapes_are_shared():
    first, second, _ = Batch(pods=tables_of(ROWS)["pods"]).rows()
    assert first.shape is second.shape


def test_slices_and_chunks():
    for name, table in tables_of(ROWS).items():
        expected = [row for row in ROWS if type(row) is m.TABLES[name]]
        assert Batch(**{name: table.slice(1)}).rows() == expected[1:]
        assert (
            Batch(**{name: pa.concat_tables([table.slice(1), table.slice(0, 1)])}).rows() == expected[1:] + expected[:1]
        )


def test_polars():
    polars = pytest.importorskip("polars")
    assert Batch(**{name: polars.DataFrame(table) for name, table in tables_of(ROWS).items()}).rows() == ROWS
    frame = polars.DataFrame(
        {"name": ["a", "b"], "labels": [{"rack": "r", "pool": None}, {"rack": None, "pool": "p"}]},
        schema_overrides={"name": polars.Categorical},
    )
    assert Batch(nodes=frame).rows() == [m.Node(name="a", labels={"rack": "r"}), m.Node(name="b", labels={"pool": "p"})]


def test_duckdb():
    database = pytest.importorskip("duckdb").connect()
    assert Batch(**{name: database.from_arrow(table) for name, table in tables_of(ROWS).items()}).rows() == ROWS
    nodes = database.sql("select 'n' as name, map {'pods': sum(range), 'cpu': 2} as allocatable from range(5)")
    assert Batch(nodes=nodes).rows() == [m.Node(name="n", allocatable=(("cpu", 2), ("pods", 10)))]


@pytest.mark.parametrize(
    "kind",
    [
        MAP,
        pa.map_(pa.large_string(), pa.uint8()),
        pa.list_(pa.struct([("key", pa.string_view()), ("value", pa.int16())])),
        pa.large_list(pa.struct([("key", pa.dictionary(pa.int8(), pa.string())), ("value", pa.float32())])),
        pa.list_(pa.struct([("key", pa.string()), ("value", pa.decimal128(38, 0))]), 3),
        pa.list_view(pa.struct([("key", pa.string()), ("value", pa.int32())])),
    ],
    ids=str,
)
def test_amounts_are_sorted_without_zeros(kind):
    table = pa.table({"name": ["n"], "allocatable": pa.array([[("pods", 9), ("gpu", 0), ("cpu", 2)]], kind)})
    assert Batch(nodes=table.to_reader()).rows() == [m.Node(name="n", allocatable=(("cpu", 2), ("pods", 9)))]


def test_what_is_left_out_takes_its_default():
    pod_sets = [{"name": "a", "count": 2}, {"name": "b", "shape": {"requests": {"cpu": 1}}}]
    batch = Batch(
        gangs=pa.Table.from_pylist([{"name": "g", "created": datetime(1970, 1, 2, tzinfo=UTC), "pod_sets": pod_sets}])
    )
    expected = (m.PodSet(name="a", count=2), m.PodSet(name="b", shape=m.Shape(requests=(("cpu", 1),))))
    assert batch.rows() == [m.Gang(name="g", created=86400.0, pod_sets=expected)]
    assert batch.gangs["namespace"].to_pylist() == ["default"]


def pod_set(**fields):
    return {"pod_sets": [fields]}


def slices(*sizes):
    return {"slices": [{"level": "rack", "size": size} for size in sizes]}


@pytest.mark.parametrize(
    ("table", "fields", "message"),
    [
        ("nodes", {"ready": None}, "ready: must not be null"),
        ("nodes", {"namespace": "ml"}, "namespace: must be one of ''"),
        ("nodes", {"allocatable": {"cpu": -1}}, "allocatable['cpu']: must not be negative"),
        ("nodes", {"allocatable": {"cpu": 2.0**63}}, "allocatable['cpu']: must be an integer that fits 64 bits"),
        ("nodes", {"allocatable": {"cpu": 0.5}}, "allocatable['cpu']: must be an integer"),
        ("nodes", {"labels": [{"key": "a", "value": None}]}, "labels['a']: must not be null"),
        ("nodes", {"labels": [{"key": "a", "value": "b"}] * 2}, "labels: 'a' appears twice"),
        ("nodes", {"taints": [{"key": "a"}, None]}, "taints[1]: must not be null"),
        ("nodes", {"taints": [{"key": "a", "effect": "Never"}]}, "taints[0].effect: must be one of"),
        ("pods", {"priority": 2**31}, "priority: must be from -2,147,483,648 to 2,147,483,647"),
        ("pods", {"index": -1}, "index: must be from 0"),
        ("pods", {"created": float("nan")}, "created: must be finite"),
        ("pods", {"created": 1.8e12}, "created: must be from"),
        ("pods", {"group": "/g"}, "group: must be a reference, kind/name"),
        ("pods", {"shape": {"ports": [{"port": 65536}]}}, "shape.ports[0].port: must be from 1 to 65,535"),
        ("pods", {"shape": {"requests": {"pods": 1}}}, "shape.requests['pods']: every pod takes one"),
        ("pods", {"shape": {"selector": [{"key": "a", "operator": "Gt"}]}}, "shape.selector[0].values: Gt takes one"),
        ("pods", {"implied": {"name": "g", "minimum": -1}}, "implied.minimum: must be from 0"),
        ("gangs", pod_set(count=m.MAX_PODS_PER_GANG + 1), "pod_sets[0].count: must be from 0 to 1,000,000"),
        ("gangs", {"pod_sets": [{"name": n, "count": 600_000} for n in "ab"]}, "pod_sets: must have at most"),
        ("gangs", {"pod_sets": [{"count": 1}] * 2}, "pod_sets: 'main' appears twice"),
        ("gangs", pod_set(count=2, minimum=3), "pod_sets[0].minimum: must be at most count"),
        ("gangs", pod_set(step=0), "pod_sets[0].step: must be from 1"),
        ("gangs", pod_set(locality=slices(0)), "pod_sets[0].locality.slices[0].size: must be from 1"),
        ("gangs", pod_set(locality=slices(4, 3)), "pod_sets[0].locality.slices[1].size: must divide"),
        ("gangs", {"locality": slices(2)}, "locality.slices: only a pod set"),
        ("gangs", pod_set(done=[{"first": 3, "second": 1}]), "pod_sets[0].done[0]: ranges must rise"),
        ("gangs", pod_set(pod_name="{index.__class__}"), "pod_sets[0].pod_name: must be text"),
        ("gangs", pod_set(count=2, pod_name="a"), "pod_sets[0].pod_name: needs {index}"),
        ("gangs", pod_set(count=4, replica_size=2, pod_name="{index}"), "pod_sets[0].pod_name: needs {replica}"),
        ("domains", {"node_patterns": ["a", "(?=b)"]}, "node_patterns[1]: RE2 refuses it"),
        ("domains", {"node_patterns": ["a{1000}"] * 101}, "node_patterns[99]: the patterns compile to more"),
        ("queues", {"weight": float("inf")}, "weight: must be finite"),
        ("queues", {"weight": -1}, "weight: must be from 0"),
        ("queues", {"quotas": [{"resource": "cpu", "nominal": -1}]}, "quotas[0].nominal: must be from 0"),
        ("topologies", {"levels": ["a", "a"]}, "levels: 'a' appears twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_values(table, fields, message, capfd):
    [problem] = refusal(**{table: pa.Table.from_pylist([{"name": "x"} | fields])})
    assert problem.startswith(f"{table}: row 0 (x): column {message}")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"name": ["a"], "lables": [1]}, "column lables: unknown"),
        ({"ready": [True]}, "column name: is missing"),
        ({"name": [1]}, "column name: expected a string, got int64"),
        ({"name": ["a"], "allocatable": [{"cpu": "1"}]}, "column allocatable['cpu']: expected an integer, got string"),
        ({"name": ["a"], "taints": [[{"key": "k", "efect": ""}]]}, "column taints[].efect: unknown"),
        ({"name": pa.array([b"\xff"]).view(pa.string())}, "Column 0"),
    ],
)
def test_bad_columns(columns, message):
    [problem] = refusal(nodes=pa.table(columns))
    assert problem.startswith(f"nodes: {message}")


def test_every_bad_row_is_listed():
    amounts = pa.array([[("cpu", 2**63)], [], [], [], [], [("cpu", 2**63)]], pa.map_(pa.string(), pa.uint64()))
    nodes = pa.table({"name": ["a", "", None, "b", "b", "c"], "allocatable": amounts})
    assert [problem.split(": ")[:3] for problem in refusal(nodes=nodes, routes=pa.table({"name": ["r"]}))] == [
        ["nodes", "row 0 (a)", "column allocatable['cpu']"],
        ["nodes", "row 1", "column name"],
        ["nodes", "row 2", "column name"],
        ["nodes", "row 4 (b)", "column name"],
        ["nodes", "row 5 (c)", "column allocatable['cpu']"],
        ["routes", "column queue", "is missing"],
    ]


def test_bad_tables():
    assert "node: no such table" in refusal(node=pa.table({}))[0]
    assert "got list" in refusal(nodes=[{"name": "n"}])[0]
    assert "nodes: " in refusal(nodes=pa.chunked_array([[1]]))[0]
    assert "has version 2" in refusal(nodes=pa.table({"name": ["n"]}, metadata={"gangpack.version": "2"}))[0]


def test_reading_tables_does_not_import_pandas(tmp_path):
    batch = gangpack.read(cluster())
    for name in ("nodes", "pods", "gangs"):
        table = getattr(batch, name)
        with pa.ipc.new_file(tmp_path / name, table.schema) as writer:
            writer.write(table)
    script = """
import os, sys, gangpack, pyarrow as pa
tables = {name: pa.ipc.open_file(name).read_all() for name in os.listdir()}
assert len(gangpack.Batch(**tables).rows()) == 4
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", script], cwd=tmp_path, check=True)
