"""How YAML is read, and that large files are read as small ones are."""

import json
import re
import textwrap

import pytest
import yaml
from gangpack.adapters.files import yaml_rapid, yaml_text
from gangpack.adapters.files.sources import load
from gangpack.engine.model.rows import Notice

from .samples import body, job, listed, node, problems, rows

SCALARS = (
    "0 -0 7 -7 +7 010 089 00 0x1F -0x1f 0o7 0b1 1_000 1.10 1. .5 -.5 0.5 00.5 1e3 1E+3 0e1 12e034 1e999 1.5e3 1-2 "
    "1.2.3 1:30 5m 1Gi -a 99999999999999999999 .inf -.inf .NaN nan inf -inf infinity y n yes No ON off true True FALSE "
    "false ~ null Null NULL nul '010' 'True' \"no\" '' 'it''s' \"a\\tb\" \"\\x01\" \"\\u00e9\" \"\\\\\" a\\b é a#b a:b "
    "2026-01-01T00:00:00Z 2026-01-01 = << _ . 1e e1 0x 1e+ --- a,b ٣"
)
FRAGMENTS = [
    *SCALARS.split(),
    "",
    "has no disk",
    "x # no",
    "no # x",
    "# x\n    no",
    "\n    010",
    "one\n    two\n\n    three",
    "'one\n\n    two'",
    '"one\\\n    \\ two"',
    "|\n    12\n\n    no",
    "|-\n    12",
    ">\n    a\n      b\n\n    c",
    ">-\n    true",
    "|+\n    a\n",
    "|2\n      a",
    "|",
    "| #-\n    a",
    '"one\\\n\n    two"',
    "[]",
    "{}",
    "[no, 1, a b]",
    "[a,~]",
    "[a: 1]",
    '{"a":010}',
    '{"a" :010}',
    "{a: , b}",
    "{a: 1, a: 2}",
    "{a: 1, a: 1}",
    "{1: 2, null: 3, ~: 4, no: 5}",
    "\n  - a\n  -\n  - - no",
    "\n    ? a\n    : b",
    "&x {a: 1}",
    "*x",
    "{<<: {a: 1}, b: 2}",
    "!!str 1",
    "!!int '1'",
    "a: b",
    "[a",
    "[\n    a\n  ]",
    "@a",
]


def test_anchors_and_merges():
    text = "a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc: {y: 3, <<: [*a, *b]}\nd: *b\n'<<': 1\n"
    value = body(text)
    assert (value["c"], value["d"], value["<<"]) == ({"x": 1, "y": 3, "z": 2}, {"x": 2, "z": 2}, 1)


def test_tags_build_nothing():
    assert body("a: !!str 1\nb: !!int '2'\nc: !!python/name:os.system x\n") == {"a": "1", "b": 2, "c": "x"}


def test_repeated_keys():
    assert body("a: 1\na: 1\n") == {"a": 1}
    [problem] = problems((yaml.safe_dump(node("n1")) + yaml.safe_dump(node("n2"))).encode())
    assert ":16: the key 'metadata' appears twice, with different values; is a --- missing" in problem


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("count", [2, 1500])
def test_the_last_of_an_inner_key_counts_with_a_warning(as_list, count):
    items = [node(f"n{at}", rack="TWICE" if at == 1 else "r") for at in range(count)]
    text = (
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items}) if as_list else yaml.safe_dump_all(items)
    )
    found = rows(re.sub("(.*)TWICE", r"\1first\n\1last", text).encode())
    [notice] = [row for row in found if type(row) is Notice]
    assert notice.name == "n1" and "rack' appears twice" in notice.message
    assert [row for row in found if row is not notice] == rows(items[0], node("n1", rack="last"), items[2:])


def test_two_items_of_a_list_that_run_together_are_refused():
    text = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [node("n1"), node("n2")]})
    [problem] = problems("  apiVersion".join(text.rsplit("- apiVersion", 1)).encode())
    assert "the key 'metadata' appears twice" in problem


@pytest.mark.parametrize(
    "text", ["no", "y", "On", "True", "true", "010", "0x1F", "1_000", "1.10", "1e3", "12e0345", ".5"]
)
def test_an_unquoted_label_or_name_is_its_text(text):
    data = yaml.safe_dump(node("TEXT", rack="TEXT")).replace("TEXT", text).encode()
    assert rows(data) == rows(node(text, rack=text))


@pytest.mark.parametrize(("text", "number"), [("010", 8), ("0x10", 16), ("1_000", 1000), ("+3", 3), ("1e2", 100)])
def test_an_unquoted_number_is_what_kubectl_reads(text, number):
    [row] = rows(yaml.safe_dump(node()).replace("'64'", text).encode())
    assert dict(row.allocatable)["cpu"] == number * 1000
    assert rows(yaml.safe_dump(job("SIZE")).replace("SIZE", text).encode()) == rows(job(number))


@pytest.mark.parametrize(
    ("text", "cordoned"), [("yes", True), ("On", True), ("n", False), ("FALSE", False), ("~", False)]
)
def test_booleans(text, cordoned):
    [row] = rows(f"{yaml.safe_dump(node())}spec: {{unschedulable: {text}}}\n".encode())
    assert bool(row.taints) == cordoned


def test_alias_limits():
    laughs = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(60))
    assert "aliases expand to more than the limit" in problems(laughs.encode())[0]
    chain = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(300))
    assert problems(chain.encode()) == ["<source 1>:200: nested deeper than the limit of 200 levels"]
    assert "*a has no finished anchor" in problems(b"a: &a [*a]")[0]


def reading(data):
    found = []
    objects = [(each.origin, each.kind, json.loads(bytes(each.body))) for each in load([data], found)]
    # An unclosed quote meets either the end of a run or the next document.
    return [problem.partition(" bad YAML")[0] for problem in found] or objects


def in_runs_and_whole(data, monkeypatch, run_bytes):
    monkeypatch.setattr(yaml_text, "RUN_BYTES", 1 << 30)
    whole = reading(data)
    monkeypatch.setattr(yaml_text, "RUN_BYTES", run_bytes)
    # Compared as text, because 1 == 1.0 == True.
    return repr(reading(data)), repr(whole)


def layouts(values):
    objects = [f"apiVersion: v1\nkind: Thing\nspec:\n  value: {value}\n" for value in values]
    items = "".join("-" + textwrap.indent(text, "  ")[1:] for text in objects)
    yield "---\n".join(objects)
    yield "# top\n---\n" + "---\n\n# note\n".join(objects) + "---\n"
    yield f"apiVersion: v1\nitems:\n{items}kind: List\n"
    yield f"---\nkind: List\nitems:\n{textwrap.indent(items, '  ')}\n---\n{objects[0]}"


@pytest.mark.parametrize("fragment", FRAGMENTS)
def test_runs_read_as_the_whole_does(fragment, monkeypatch, capfd):
    for text in layouts(["a", fragment, "b", "c", fragment]):
        in_runs, whole = in_runs_and_whole(text.encode(), monkeypatch, 150)
        assert in_runs == whole
    assert capfd.readouterr() == ("", "")


@pytest.mark.seeds(10)
def test_damaged_runs_read_as_the_whole_does(rng, monkeypatch):
    for _ in range(25):
        for text in layouts(rng.choice(FRAGMENTS) if rng.random() < 0.3 else "plain" for _ in range(6)):
            for _ in range(rng.randrange(3)):
                at = rng.randrange(len(text))
                text = (
                    text[:at]
                    + rng.choice([*" \n\n-:#'\"[]{},|>?\\.0", "  ", "- ", ": ", ""])
                    + text[at + rng.randrange(2) :]
                )
            in_runs, whole = in_runs_and_whole(text.encode(), monkeypatch, 200)
            assert in_runs == whole, text


def test_an_alias_may_lead_to_another_run(monkeypatch):
    [*_, text, _] = layouts(["&x {a: 1}", "b", "c", "d", "*x"])
    monkeypatch.setattr(yaml_text, "RUN_BYTES", 100)
    assert reading(text.encode())[-1][2]["spec"] == {"value": {"a": 1}}


@pytest.mark.parametrize("as_list", [True, False])
def test_an_export_is_converted_without_events(as_list, monkeypatch):
    objects = [node(f"n{index}", rack="010", spot="no") for index in range(600)]
    for item in objects:
        item["metadata"]["annotations"] = {"applied": json.dumps(node()) + "\n", "ip": "10.0.0.1"}
        item["status"]["conditions"][0]["message"] = "kubelet has no disk pressure"
    converted = []
    convert = yaml_rapid.convert
    monkeypatch.setattr(yaml_rapid, "convert", lambda text: converted.append(convert(text)) or converted[-1])
    text = yaml.dump_all([listed(objects)] if as_list else objects, Dumper=yaml.CSafeDumper)
    assert rows(text.encode()) == rows(objects)
    assert sum(len(values or ()) for values in converted) >= len(objects) - 1
