"""Every form of a source gives the rows of the clean one, or an error that says where and why."""

import codecs
import gzip
import io
import json
import subprocess
import sys
import textwrap
from types import MappingProxyType

import numpy as np
import pyarrow as pa
import pytest
import yaml
from gangpack.adapters.document import Document
from gangpack.adapters.files import limits

from .samples import cluster, job, listed, manifests, node, problems, rows

OBJECTS = cluster()
JSON = json.dumps(listed(OBJECTS), indent=2, ensure_ascii=False)
YAML = yaml.safe_dump_all(OBJECTS, allow_unicode=True)


def typed_list(item):
    bare = {key: value for key, value in item.items() if key not in ("apiVersion", "kind")}
    return {"apiVersion": item["apiVersion"], "kind": item["kind"] + "List", "items": [bare]}


FORMS = {
    "list": JSON,
    "array": json.dumps(OBJECTS),
    "list without a kind": json.dumps({"items": OBJECTS}),
    "nested lists": json.dumps(listed([listed(OBJECTS[:2]), None, listed(None), *OBJECTS[2:]])),
    "typed lists": json.dumps(listed(list(map(typed_list, OBJECTS)))),
    "json lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "concatenated": "".join(json.dumps(item, indent=1) for item in OBJECTS),
    "json documents": "\n---\n".join(map(json.dumps, OBJECTS)),
    "trailing comma": JSON.replace('"110"', '"110",'),
    "yaml": YAML,
    "yaml list": yaml.safe_dump(listed(OBJECTS)),
    "flow yaml": yaml.safe_dump(listed(OBJECTS), default_flow_style=True),
    "empty documents": "# top\n---\n---\n" + YAML.replace("---\n", "...\n--- # next\n# nothing\n---\n") + "---\n",
    "uneven": "---\n".join(textwrap.indent(yaml.safe_dump(item), " " * n) for n, item in enumerate(OBJECTS)),
    "unquoted": YAML.replace("'", ""),
    "numbers as strings": JSON.replace(": 2", ': "2"'),
    "whole fractions": JSON.replace(": 2", ": 2.0"),
    "nulls": JSON.replace('"metadata": {', '"metadata": {"annotations": null, "namespace": null,'),
    "managed fields": JSON.replace('"metadata": {', '"metadata": {"managedFields": [%s],' % json.dumps(OBJECTS * 50)),  # noqa: UP031
    "unrelated kinds": YAML + "---\n{apiVersion: v1, kind: Service, items: 3, metadata: []}\n",
}
ENCODINGS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "gzip": lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    assert len(rows(OBJECTS)) == len(OBJECTS)
    assert rows(FORMS[form].encode()) == rows(OBJECTS)


@pytest.mark.parametrize("text", [JSON, YAML], ids=["json", "yaml"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings(encoding, text):
    assert rows(ENCODINGS[encoding](text)) == rows(OBJECTS)


def test_kinds_of_source(tmp_path, monkeypatch):
    path = tmp_path / "export"
    path.write_bytes(YAML.encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(JSON.encode("utf-16"))))
    documents = [Document(item["apiVersion"], item["kind"], json.dumps(item).encode(), "watch") for item in OBJECTS]
    with path.open("rb") as stream:
        for source in (
            path,
            str(path),
            "-",
            stream,
            io.StringIO(JSON),
            bytearray(JSON.encode()),
            yaml.safe_load_all(YAML.replace("'2026-01-01T00:00:00Z'", "2026-01-01T00:00:00Z") + "---\n"),
            [OBJECTS[0], (OBJECTS[1:],)],
            map(MappingProxyType, OBJECTS),
            documents,
        ):
            assert rows(source) == rows(OBJECTS)
    assert rows(job(np.int32(2))) == rows(job(2))


def test_client_models():
    client = pytest.importorskip("kubernetes.client")
    limits = client.V1ResourceRequirements(limits={"cpu": "500m", "nvidia.com/gpu": "8"})
    probe = client.V1Probe(_exec=client.V1ExecAction(command=["true"]))
    spec = client.V1PodSpec(containers=[client.V1Container(name="main", resources=limits, liveness_probe=probe)])
    template = client.V1PodTemplateSpec(spec=spec)
    model = client.V1Job(
        metadata=client.V1ObjectMeta(name="train"),
        spec=client.V1JobSpec(parallelism=2, completions=2, completion_mode="Indexed", template=template),
    )
    expected = rows(job(name="train"))
    assert rows(model) == rows(client.V1JobList(items=[model])) == rows(listed([model])) == expected
    assert rows(job(name="train") | {"spec": model.spec}) == expected
    [priority] = rows(client.V1PriorityClass(metadata=client.V1ObjectMeta(name="high"), value=7))
    assert priority.value == 7


def test_folders(tmp_path):
    files = {
        "b/deep/n.YML": yaml.safe_dump(node("n2")),
        "a.json": json.dumps(node("n1")),
        "values.yaml": "replicas: 3\n",
        "Chart.yaml": "apiVersion: v2\nname: chart\n",
        "playbook.yaml": "- hosts: all\n- 3\n",
        "empty.yaml": "",
        "README.md": "a: b: c",
        ".git/n.yaml": "a: b: c",
        ".#a.json": "{",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(json.dumps(node("n3")).encode()))
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    (tmp_path / "link.json").symlink_to(tmp_path / "a.json")
    origins = [manifest.origin.removeprefix(f"{tmp_path}/") for manifest in manifests(tmp_path)]
    assert origins == ["a.json:1", "b/deep/n.YML:1", "c.jsonl.gz:1"]
    assert problems(tmp_path / "values.yaml") == [f"{tmp_path}/values.yaml:1: object: kind: missing, or not a string"]


@pytest.mark.parametrize("form", ["list", "json lines", "concatenated", "yaml", "yaml list", "empty documents"])
def test_origins_are_where_objects_start(form):
    lines = FORMS[form].split("\n")
    numbers = [int(manifest.origin.rpartition(":")[2]) for manifest in manifests(FORMS[form].encode())]
    assert numbers == sorted(set(numbers))
    for number, item in zip(numbers, OBJECTS, strict=True):
        first = number if lines[number - 1].strip() in ("{", "}{") else number - 1
        assert "apiVersion" in lines[first]
        assert item["kind"] in "".join(lines[first : first + 2])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n"a": 1\n"b": 2}', ":3: bad JSON at column 1: expected ',' or '}'"),
        (b'{"a": 1}\n{"a": [1,\n', ":2: bad JSON at column 10: the file is truncated"),
        (b"a: 1\nb: c: d\n", ":2: bad YAML: mapping values are not allowed"),
        (b"a:\n\tb: 1\n", "indent with spaces, not tabs"),
        (b"a: 1\nb: {{ .Values.b }}\n", ":2: a key must be a string; is this a template"),
        (b"a: 1\nb: \x01\n", ":2: bad YAML: control characters"),
        (b"a: 1\nb: caf\xe9\n", ":2: not valid UTF-8"),
        (b"error: You must be logged in\n", ":1: object: kind: missing"),
        (b"NAME STATUS\nn1 Ready\n", ":1: expected an object or a list of objects, got 'NAME STATUS"),
        (b"kind: Node\nmetadata: {name: n1}\n", ":1: Node n1: apiVersion: missing"),
        (b"kind: List\nitems:\n- metadata: {name: n1}\n", ":3: object n1: kind: missing"),
        (b"kind: List\nitems: {a: 1}\n", ":1: expected an object or a list of objects, got an object"),
        (gzip.compress(YAML.encode())[:-20], "damaged gzip data"),
        (b"\n", ": is empty"),
        (b"```yaml\na: 1\n```\n", "remove the Markdown fence"),
        (b'// note\n{"a": 1}\n', "JSON has no comments"),
        ("a:\xa01\nb: 2\n".encode(), "no-break space"),
        (b"apiVersion: v1\nkind: node\n", "did you mean Node of v1?"),
        (b"apiVersion: v1\nkind: Job\n", "did you mean Job of batch/v1?"),
        (b"PK\x03\x04", "compressed with zip"),
        (b"[" * 100_000, "nested deeper than the limit"),
        (b"a: " + b"[" * 100_000, ":1: nested deeper than the limit"),
        (b"- " * 100_000 + b"a\n", ":1: nested deeper than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(data, message, tmp_path, capfd):
    path = tmp_path / "bad"
    path.write_bytes(data)
    *_, problem = problems(path)
    assert problem.startswith(str(path))
    assert message in problem
    assert capfd.readouterr() == ("", "")


def test_bad_sources_are_all_listed(tmp_path):
    cycle = []
    cycle.append(cycle)
    found = problems(
        tmp_path / "absent", tmp_path, YAML, 3, node(rack={1}), node(rack=object()), job(float("nan")), pa.table({})
    ) + problems(cycle)
    causes = [
        "absent: No such file",
        "the folder has no .json",
        "<source 3>: a string is a path",
        "<source 4>: expected a path",
        "metadata.labels[rack]: expected a string, got a list",
        "<source 6>: cannot be written as JSON",
        "spec.parallelism is nan",
        "as in Batch(nodes=table)",
        "nested deeper than the limit",
    ]
    for problem, cause in zip(found, causes, strict=True):
        assert cause in problem


def test_size_limits(tmp_path, monkeypatch):
    bomb = gzip.compress(b" " * (8 << 20)) * 1000
    assert problems(bomb) == ["<source 1>: expands more than the limit of 500 times"]
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    path = tmp_path / "large.json"
    path.write_bytes(JSON.encode())
    for source in (path, JSON.encode(), io.StringIO(JSON), gzip.compress(JSON.encode())):
        assert "larger than the limit of 1,000 bytes" in problems(source)[0]


def test_json_needs_no_heavy_import():
    script = f"""
import sys
from gangpack.adapters.files.sources import load
assert len(list(load([{JSON.encode()!r}], []))) == 4
assert not {{"yaml", "ryml", "kubernetes"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kind", ["LIST", "list", "List "])
def test_a_misspelt_list_does_not_lose_its_items(kind):
    items = [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}]
    assert rows({"apiVersion": "v1", "kind": kind, "items": items}) == rows(items) != []
