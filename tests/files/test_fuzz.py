"""Damaged input is read or refused with InputError. Nothing else may escape."""

import copy
import gzip
import json
from contextlib import suppress

import msgspec
import pyarrow as pa
import pytest
import yaml
from gangpack.adapters.reader import read_keys
from gangpack.engine.errors import InputError
from gangpack.engine.model.batch import Batch
from gangpack.engine.model.rows import TABLES

from .samples import cluster, job, listed, rows
from .tables import ROWS, tables_of

OBJECTS = [*cluster(), job(generateName="x-"), job()]
TEXTS = [json.dumps(listed(OBJECTS), indent=1), "\n".join(map(json.dumps, OBJECTS)), yaml.safe_dump_all(OBJECTS)]
TOKENS = [
    *(bytes([byte]) for byte in b"{}[]\",:'\n\t\r -#|>?%@\\\0\xff"),
    *b"&a *a <<: !!int null no 1e999 -0 010 \\ud800 \\x00 \xef\xbb\xbf --- ... items kind".split(),
    b"9" * 5000,
]
VALUES = [None, True, 0, -1, 2**31, 2**63 - 1, 0.5, 1e300, float("nan"), "", "x", "{", "7", "\0", [], [None], [[]], {}]
VALUES += [{"a": 1}, ["x"], [{"key": "k", "value": None}], b"\xff"]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(value, rng, choices):
    value = copy.deepcopy(value)
    for _ in range(rng.randint(1, 3)):
        parent, key = rng.choice(list(places(value)))
        parent[key] = copy.deepcopy(rng.choice(choices))
    return value


def try_reading(source):
    with suppress(InputError):
        read_keys(source)
    try:
        return rows(source) is not None
    except InputError as error:
        assert all(problem.startswith("<source") for problem in error.problems)
        return False


@pytest.mark.seeds(5)
def test_damaged_text(rng):
    outcomes = set()
    for _ in range(150):
        text = rng.choice(TEXTS)
        data = bytearray(
            rng.choice([text.encode()] * 8 + [text.encode("utf-16"), gzip.compress(text.encode(), mtime=0)])
        )
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice((0, 1, 4, 40))] = rng.choice(TOKENS)
        outcomes.add(try_reading(data))
    assert outcomes == {True, False}


@pytest.mark.seeds(5)
def test_damaged_objects(rng):
    choices = [*VALUES, 10**400, "\ud800", {None: 1}]
    outcomes = set()
    for _ in range(150):
        value = damaged(listed(OBJECTS), rng, choices)
        outcomes.add(try_reading(rng.choice((value, json.dumps(value, default=str).encode()))))
    assert outcomes == {True, False}


@pytest.mark.seeds(5)
def test_damaged_tables(rng):
    """What is accepted has the model's types, and is accepted again unchanged."""
    records = {
        name: json.loads(json.dumps(table.to_pylist(maps_as_pydicts="strict")))
        for name, table in tables_of(ROWS).items()
    }
    outcomes = set()
    for _ in range(100):
        name = rng.choice([*TABLES, "pods", "gangs", "nodes"])
        try:
            table = pa.Table.from_pylist(damaged(rng.choice((records[name], records[name][:1])), rng, VALUES))
        except (pa.ArrowException, AttributeError, TypeError, OverflowError):
            continue
        try:
            found = Batch(**{name: table}).rows()
        except InputError as error:
            assert all(problem.startswith(f"{name}: ") for problem in error.problems)
            outcomes.add(False)
        else:
            assert msgspec.json.decode(msgspec.json.encode(found), type=list[TABLES[name]]) == found
            assert Batch(**{name: getattr(Batch.from_rows(found), name)}).rows() == found
            outcomes.add(True)
    assert outcomes == {True, False}
