"""A List that is read a block at a time gives what it does when read whole."""

import gzip
import io
import json

import pytest
from gangpack.adapters.files import text
from gangpack.adapters.files.sources import load

from .samples import listed, node, pod

OWNERS = [{"apiVersion": "v1", "kind": "Owner", "name": name} for name in "abc"]
ITEMS = [
    *(node(f"n{index}", rack="zürich", trap='}, {"apiVersion"') for index in range(8)),
    *(pod(f"p{index}") | {"owners": OWNERS[: index % 4]} for index in range(20)),
]
BARE = [{key: value for key, value in item.items() if key not in ("apiVersion", "kind")} for item in ITEMS[8:]]
TEXTS = {
    "one line": json.dumps(listed(ITEMS), ensure_ascii=False),
    "compact": json.dumps(listed(ITEMS), separators=(",", ":")),
    "kubectl": json.dumps(listed(ITEMS), indent=4, sort_keys=True),
    "crlf": json.dumps(listed(ITEMS), indent=1).replace("\n", "\r\n"),
    "array": "[\n" + ",\n".join(map(json.dumps, ITEMS)) + "\n]\n",
    "typed": json.dumps({"kind": "PodList", "apiVersion": "v1", "items": BARE}, indent=1),
    "typed last": json.dumps({"apiVersion": "v1", "items": BARE, "kind": "PodList"}, indent=1),
    "two lists": json.dumps(listed(ITEMS), indent=1) * 2,
    "no list": json.dumps(node() | {"items": ITEMS}),
}


def reading(source):
    problems = []
    found = [(each.origin, each.kind, json.loads(bytes(each.body))) for each in load([source], problems)]
    return problems or found


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1200)


@pytest.mark.parametrize("form", TEXTS)
def test_blocks_read_as_the_whole_does(form):
    data = TEXTS[form].encode()
    assert reading(io.BytesIO(data)) == reading(gzip.compress(data)) == reading(data)
    assert all(isinstance(found, tuple) for found in reading(data))


@pytest.mark.parametrize("form", ["one line", "compact", "kubectl", "crlf", "array", "typed"])
def test_objects_come_before_the_file_is_read(form):
    stream = io.BytesIO(TEXTS[form].encode())
    positions = [stream.tell() for _ in load([stream], [])]
    assert positions[len(positions) // 4] < positions[-1] * 0.6


@pytest.mark.seeds(5)
def test_a_fault_is_found_at_the_same_line_and_column(rng):
    for form in ("one line", "kubectl", "array"):
        data = TEXTS[form].encode()
        for _ in range(10):
            at = rng.randrange(len(data))
            damaged = rng.choice([data[:at] + b'"', data[:at] + rng.choice([b"]", b"\xff"]) + data[at:]])
            assert reading(io.BytesIO(damaged)) == reading(damaged)
