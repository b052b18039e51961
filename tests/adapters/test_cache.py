"""A reader shares what is equal, and what it has read before never changes a row."""

from concurrent.futures import ThreadPoolExecutor

import gangpack
import pytest
from gangpack.adapters import cache
from gangpack.adapters.kubernetes import shape
from gangpack.adapters.reader import Reader
from gangpack.engine.config import Config
from gangpack.engine.model.pins import pin

from ..files.samples import node, pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pinned(target):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [target]}]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


def owned(manifest, kind, **metadata):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "web-1", "controller": True}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner], **metadata}}


def daemon(index, target=None, kind="DaemonSet"):
    manifest = pod(f"agent-{index}", nodeName=f"n{index}", affinity=pinned(target or f"n{index}"))
    return owned(manifest, kind, labels={"app": "agent"})


def test_the_pods_of_a_daemon_set_are_converted_once(monkeypatch):
    calls = []
    request = shape.pod_request
    monkeypatch.setattr(shape, "pod_request", lambda *arguments: calls.append(1) or request(*arguments))
    reader = Reader(Config())
    first, *others = [row for index in range(20) for row in reader.read(daemon(index)).rows()]
    assert len(calls) == 1
    assert all(row.shape is first.shape and row.labels is first.labels for row in others)


def test_tables_name_the_node_of_a_pinned_pod():
    batch = gangpack.read(daemon(1), daemon(2), daemon(3, target="n9"), daemon(4, kind="ReplicaSet"))
    named = [each["any_of"][0][0]["values"] for each in batch.pods["shape"].to_pylist()]
    assert named == [["n1"], ["n2"], ["n9"], ["n4"]]
    # A pod that could be moved keeps its rule as it is.
    assert batch.rows()[3].shape.any_of == pin("n4")
    again = gangpack.Batch(pods=batch.pods).rows()
    assert again == batch.rows()
    assert again[0].shape is again[1].shape


def any_pod(rng, index):
    term = {"topologyKey": "rack", "labelSelector": {}, "matchLabelKeys": ["app"]}
    target = rng.choice(["n1", "n2"])
    choices = {
        "nodeName": ["n1", "n2"],
        "affinity": [pinned(target), {"podAntiAffinity": {REQUIRED: [term]}}],
        "tolerations": [[{"operator": "Exists"}], [{"operator": "Bad"}], 3],
        "priority": [1, "1", True],
        "schedulerName": ["volcano"],
        "schedulingGroup": [{"podGroupName": "a"}, {"podGroupName": "b"}],
    }
    manifest = pod(f"web-{index}", **{key: rng.choice(each) for key, each in choices.items() if rng.random() < 0.3})
    labels = rng.choice([{"app": "a"}, {"app": "b", "pod-template-hash": "1"}, {"kueue.x-k8s.io/queue-name": "q"}])
    kind = rng.choice(["DaemonSet", "ReplicaSet", "StatefulSet"])
    state = {"name": "main", "allocatedResources": {"cpu": rng.choice("12")}}
    status = {"containerStatuses": [state], "startTime": f"2026-01-0{rng.randint(1, 2)}T00:00:00Z"}
    return owned(manifest, kind, labels=labels, namespace=rng.choice("ab")) | {"status": status}


@pytest.mark.seeds(3)
@pytest.mark.parametrize("generation_bytes", [cache.GENERATION_BYTES, 5000])
def test_a_shared_reader_gives_the_rows_of_a_new_one(rng, generation_bytes, monkeypatch):
    monkeypatch.setattr(cache, "GENERATION_BYTES", generation_bytes)
    manifests = [any_pod(rng, index) if index % 9 else node(rack=str(index)) for index in range(300)]
    reader = Reader(Config())
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda manifest: reader.read(manifest).rows(), manifests))
    assert found == [gangpack.read(manifest).rows() for manifest in manifests]


def test_the_cache_keeps_what_is_in_use_and_drops_the_rest(monkeypatch):
    monkeypatch.setattr(cache, "GENERATION_BYTES", 5000)
    templates = cache.TemplateCache()
    used, unused = templates.labels({"a": "used"}), templates.labels({"a": "unused"})
    for index in range(100):
        templates.labels({"a": str(index)})
        assert templates.labels({"a": "used"}) is used
    assert templates.labels({"a": "unused"}) is not unused
