"""Names, repeated objects and the collecting of errors."""

import json
from itertools import permutations

import pytest
import yaml
from gangpack.adapters.reader import read, read_keys
from gangpack.engine.config import Config
from gangpack.engine.model.rows import Key, source_key

from .samples import cluster, job, node, problems, rows


def versioned(item, version):
    return item | {"metadata": item["metadata"] | {"resourceVersion": version}}


def test_generated_names_are_distinct_in_any_order():
    jobs = [job(size, generateName="train-") for size in (2, 2, 3)]
    expected = rows(jobs)
    assert len({row.name for row in expected if row.name.startswith("train-")}) == 3
    for order in permutations(jobs):
        assert rows(order) == expected
    assert set(read_keys(jobs)) == set(map(source_key, expected))


def test_a_generated_name_ignores_spelling():
    respelled = job("2", generateName="train-", namespace="default", labels=None)
    assert rows(yaml.safe_dump(respelled).encode()) == rows(job(2, generateName="train-"))
    assert rows(job(2.0, generateName="train-")) == rows(respelled)
    assert len(rows(job(generateName="x" * 200))[0].name) == 63


def test_equal_copies_are_one_object():
    assert rows(cluster(), json.dumps(cluster()).encode(), read(cluster(), config=Config())) == rows(cluster())
    invalid = job(-1)
    [row] = rows(invalid, invalid)
    assert row.problem.message.startswith("<source 1>")


def test_the_newest_copy_wins():
    copies = [versioned(node(rack=rack), version) for rack, version in (("a", "9"), ("b", "9"), ("c", "10"))]
    for order in permutations(copies):
        assert rows(order) == rows(node(rack="c"))


@pytest.mark.parametrize("versions", [(None, None), ("5", "5"), ("5", None), ("a", "b")])
def test_differing_copies_name_both_origins(versions):
    [problem] = problems(*map(versioned, (node(rack="a"), node(rack="b")), versions))
    assert problem.startswith("<source 2>: Node n1: differs from its copy in <source 1>")


def test_every_bad_object_is_listed():
    nodes = [node("n1"), node("n2"), node("n3"), node("")]
    nodes[0]["status"]["allocatable"]["cpu"] = "many"
    nodes[2]["status"]["allocatable"] = []
    first, second, third = problems("\n".join(map(json.dumps, nodes)).encode())
    assert first.startswith("<source 1>:1: Node n1: status.allocatable[cpu]")
    assert second.startswith("<source 1>:3: Node n3: status.allocatable: expected an object")
    assert third.startswith("<source 1>:4: Node: metadata.name")


def test_keys_need_only_metadata():
    stubs = b"{apiVersion: v1, kind: Node, metadata: {name: 1.10}, status: 3}\n---\n{apiVersion: v1, kind: Secret}"
    batch = read(job(), config=Config())
    assert read_keys(stubs, batch, job()) == [
        Key("Node", "", "1.10"),
        Key("Job.batch", "default", "train"),
    ]
