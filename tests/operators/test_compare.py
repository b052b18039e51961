"""Running gangs beside what gangpack would have done."""

import json

import pytest
from gangpack.cli import main

from ..live import manifests
from ..reference import build as b
from ..reference.outcome import flatten, loaded


def running(name, count, nodes, gpus=8, place=None):
    job = b.job(name, count, b.spec(gpus), place)
    return [job, *(b.bound(b.job_pod(job, rank), node, 0) for rank, node in enumerate(nodes))]


def compared(*parts, now=None):
    scheduler = loaded(*parts, levels=b.LEVELS)
    before = scheduler.allocations()
    table = scheduler.compare(now=now)
    assert scheduler.allocations() == before
    return {row["name"]: row for row in table.to_pylist()}


@pytest.mark.parametrize(("key", "broken"), [(b.REQUIRED, 1), (b.PREFERRED, 0)])
def test_a_scattered_gang_would_have_had_one_rack(key, broken):
    row = compared(b.racks([8, 8], [8, 8]), running("a", 2, ["a1", "b1"], place={key: b.RACK}))["a"]
    assert (dict(row["domains"])["rack"], dict(row["planned_domains"])["rack"], row["broken_levels"]) == (2, 1, broken)


def test_each_gang_is_put_back_before_the_next_is_tried():
    one = {b.REQUIRED: b.RACK}
    rows = compared(
        b.racks([8, 8], [8, 8]), *(running(x, 2, [f"a{i}", f"b{i}"], 8, one) for i, x in enumerate("xy", 1))
    )
    assert [row["reason"] for row in rows.values()] == ["Topology", "Topology"]


def test_a_partial_gang_would_have_waited():
    row = compared(b.racks([8, 8]), running("a", 3, ["a1", "a2"]), now=b.EPOCH + 100)["a"]
    assert (row["partial"], row["partial_gpu_seconds"], row["reason"]) == (True, 1600, "Capacity")


def test_spreading_strands_gpus_that_packing_does_not():
    row = compared(b.racks([8, 8, 8]), running("big", 1, ["a3"]), running("a", 2, ["a1", "a2"], 4))["a"]
    assert (row["stranded"], row["planned_stranded"]) == (4, 0)


def test_claims_are_given_back_for_the_trial():
    claim = manifests.claim("own", 4)
    results = [{"request": "gpus", "driver": manifests.DRIVER, "pool": "n0", "device": f"gpu-{at}"} for at in range(4)]
    claim["status"] = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "name": "p"}],
    }
    pod = b.pod("p", b.spec(0, resourceClaims=[{"name": "gpus", "resourceClaimName": "own"}]), on="n0")
    row = compared(manifests.device_class(), manifests.dra_node("n0"), claim, pod)["p"]
    assert (row["gpus"], dict(row["planned_domains"])["node"]) == (4, 1)


def test_the_command_sums_up(tmp_path, capsys):
    objects = flatten(b.racks([8, 8], [8, 8]), running("a", 2, ["a1", "b1"], place={b.REQUIRED: b.RACK}))
    (tmp_path / "cluster.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    (tmp_path / "config").write_text(json.dumps({"levels": b.LEVELS}))
    assert main(["compare", str(tmp_path / "cluster.json"), f"--config={tmp_path}/config"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Domains:", "rack", "2", "1"] in lines and ["Required", "levels", "broken", "1", "0"] in lines
