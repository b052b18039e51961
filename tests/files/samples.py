"""Small manifests, and ways to see what was read from them."""

import json

import pytest
from gangpack.adapters.files.sources import load
from gangpack.adapters.reader import read
from gangpack.engine.config import Config
from gangpack.engine.errors import InputError


def node(name="n1", **labels):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {
            "allocatable": {"cpu": "64", "nvidia.com/gpu": "8", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod_spec():
    return {"containers": [{"name": "main", "resources": {"limits": {"cpu": "500m", "nvidia.com/gpu": "8"}}}]}


def job(size=2, **metadata):
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata or {"name": "train", "creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {
            "parallelism": size,
            "completions": size,
            "completionMode": "Indexed",
            "template": {"spec": pod_spec()},
        },
    }


def pod(name="p", **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec() | spec}


def cluster():
    return [node("n1", rack="r1"), node("n2", rack="zürich"), job(), pod(nodeName="n1")]


def listed(items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


def ordered(found):
    return sorted(found, key=lambda row: (type(row).__name__, row.kind, row.namespace, row.name))


def rows(*sources):
    return ordered(read(*sources, config=Config()).rows())


def problems(*sources):
    with pytest.raises(InputError) as caught:
        rows(*sources)
    return list(caught.value.problems)


def manifests(*sources):
    found = []
    loaded = list(load(sources, found))
    assert found == []
    return loaded


def body(text):
    """The one object of a YAML text that lacks only its type."""
    [manifest] = manifests(b"apiVersion: v1\nkind: Thing\n" + text.encode())
    return {key: value for key, value in json.loads(bytes(manifest.body)).items() if key not in ("apiVersion", "kind")}
