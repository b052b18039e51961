"""What the slow path repairs, and what it refuses."""

from typing import Any, Literal

import msgspec
import pytest
from gangpack.adapters.files.lenient import decode
from gangpack.engine.errors import InputError

from .samples import manifests


class Condition(msgspec.Struct):
    status: str


class Thing(msgspec.Struct, rename="camel"):
    min_count: int = 1
    weight: float = 0.0
    on: bool = False
    text: str | None = "default"
    mode: Literal["1", "a"] = "a"
    either: int | str = 0
    labels: dict[str, str] = {}
    anything: Any = None
    conditions: tuple[Condition, ...] = ()


DECODER = msgspec.json.Decoder(Thing)
HEAD = {"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "t", "namespace": "ml"}}


def thing(text):
    [manifest] = manifests(f"apiVersion: v1\nkind: Thing\nmetadata: {{name: t, namespace: ml}}\n{text}".encode())
    return decode(manifest, DECODER)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("minCount: null\nlabels:\nconditions: [null]", {}),
        ("minCount: '010'\nweight: '1.5'\non: 'True'", {"min_count": 10, "weight": 1.5, "on": True}),
        ("minCount: 4.0\nmode: 1\neither: '7'", {"min_count": 4, "mode": "1", "either": "7"}),
        (
            "text: 1.10\nlabels: {a: 1, b: false, c: null}",
            {"text": "1.10", "labels": {"a": "1", "b": "false", "c": ""}},
        ),
        ("conditions: [{status: true}]", {"conditions": (Condition("True"),)}),
        ("anything: {a: [yes, 010, .5]}", {"anything": {"a": [True, 8, 0.5]}}),
    ],
)
def test_repairs(text, fields):
    assert thing(text) == Thing(**fields)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("minCount: 1.5", "minCount: expected an integer, got 1.5"),
        ("minCount: yes", "minCount: expected an integer, got yes"),
        ("minCount: '1,000'", "minCount: expected an integer, got '1,000'"),
        ("weight: .inf", "weight: expected a number, got '.inf'"),
        ("on: 1", "on: expected true or false, got 1"),
        ("labels: [a]", "labels: expected an object, got a list"),
        ("labels: {a: {}}", "labels[a]: expected a string, got an object"),
        ("conditions: [{status: a}, {}]", "conditions[1]: object missing required field `status`"),
        ("mode: b", "mode: invalid enum value 'b'"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError) as caught:
        thing(text)
    assert str(caught.value) == f"<source 1>:1: Thing ml/t: {message}"


def test_a_python_float_has_lost_its_digits():
    [whole, fraction] = manifests(HEAD | {"text": 1}, HEAD | {"text": 1.10})
    assert decode(whole, DECODER).text == "1"
    with pytest.raises(InputError, match=r"text: expected a string, got the number 1\.1, whose digits may be lost"):
        decode(fraction, DECODER)
