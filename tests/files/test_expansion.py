"""Input that repeats its own parts costs little, or is refused by a limit that the message names."""

import dataclasses
import json
import tracemalloc

import gangpack
import pytest
import yaml
from gangpack.adapters.config_file import read_config

from .samples import job, listed, node, pod, problems, rows

VALUES = "more than the limit of 250,000 values"


def levels(first, pattern, count):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{level + 1}: &a{level + 1} {pattern.replace('*', f'*a{level}')}\n" for level in range(count)
    )


BOMBS = {
    "lists": levels("[]", "[*, *, *, *]", 11),
    "maps": levels("{}", "{a: *, b: *, c: *, d: *}", 11),
    "merge keys": levels("{a: 1}", "{a: {<<: *}, b: {<<: [*]}, c: {<<: *}}", 13),
    "Lists": levels("{}", "{kind: List, items: [*, *, *, *]}", 10),
    "text": levels("x" * 1000, "[*, *, *, *]", 8),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_aliases_are_refused_wherever_they_come_in(bomb, tmp_path):
    text = yaml.safe_dump(node()) + BOMBS[bomb]
    limit = "more than the limit of 8,388,608 characters" if bomb == "text" else VALUES
    path, loaded = tmp_path / "small.yaml", yaml.safe_load(text)
    path.write_text(text)
    readers = [
        lambda: gangpack.read(path),
        lambda: gangpack.read(loaded),
        lambda: gangpack.Scheduler().delete(loaded),
        lambda: gangpack.Scheduler().capacity([{"containers": loaded}]),
        lambda: read_config(path),
        lambda: gangpack.simulate(study=path),
        lambda: gangpack.simulate(study=loaded),
        lambda: gangpack.Scheduler().capacity([{"cpu": loaded}]),
    ]
    for read in readers:
        with pytest.raises(gangpack.InputError, match=limit):
            read()


def test_what_is_just_within_the_limit_takes_little_memory():
    text = "apiVersion: v1\nkind: Pod\nmetadata: {generateName: p}\n" + levels("{}", "[*, *, *, *]", 8)
    tracemalloc.start()
    try:
        assert len(rows(text.encode())) == 1
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_other_containers_are_measured_too():
    pair = dataclasses.make_dataclass("Pair", ["first", "second"])
    nested, sources = None, [node()]
    for _ in range(100):
        nested, sources = pair(nested, nested), [sources, sources]
    assert VALUES in problems(node() | {"extra": nested})[0]
    assert VALUES in problems(sources)[0]
    loop = node()
    loop["self"] = [loop, loop]
    assert problems(loop) == ["<source 1>: nested deeper than the limit of 200 levels"]


def test_many_objects_may_share_a_template():
    env = [{"name": f"SETTING_{index}", "value": "on"} for index in range(100)]
    spec = {"containers": [{"name": "main", "env": env}]}
    pods = listed([pod(f"p{index}") | {"spec": spec} for index in range(1500)])
    expected = rows(json.dumps(pods).encode())
    assert rows(pods) == rows(yaml.dump(pods, Dumper=yaml.CSafeDumper).encode()) == expected
    assert len(rows([job(generateName="copy-")] * 50)) == 50
