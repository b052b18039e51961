"""capacity, queues, defrag and bench."""

import pytest
from gangpack.bench import objects
from gangpack.bench.scenarios import SCENARIOS
from gangpack.cli.commands.queues import quantity

RACK = "example.com/rack"


def test_capacity_per_domain(cli, demo):
    rows = cli("capacity", demo, "--shape", "nvidia.com/gpu=8,cpu=64", "--level", RACK, "-o", "json").json["capacity"]
    assert {row["domain"]: (row["nodes"], row["pods"]) for row in rows} == {
        "a/a1": (4, 4),
        "a/a2": (4, 3),
        "b/b1": (4, 2),
    }


def test_capacity_tables(cli, demo):
    summary = cli("capacity", demo, "--shape", "nvidia.com/gpu=4").out
    assert [RACK, "3", "3", "8"] in [line.split()[-4:] for line in summary.splitlines()]
    listing = cli("capacity", demo, "--shape", "nvidia.com/gpu=4", "--level", RACK).out
    assert ["b/b1", "4", "5"] in [line.split()[-3:] for line in listing.splitlines()]


@pytest.mark.parametrize(("short", "label"), [("rack", RACK), ("node", "kubernetes.io/hostname")])
def test_capacity_takes_a_level_by_its_short_name(cli, demo, short, label):
    assert cli("capacity", demo, "--level", short, "-o", "json").json == (
        cli("capacity", demo, "--level", label, "-o", "json").json
    )


def test_capacity_counts_fractions_of_a_card(cli, demo):
    [row] = cli("capacity", demo, "--shape", "nvidia.com/gpu=0.3", "--level", "cluster", "-o", "json").json["capacity"]
    assert (row["shape"], row["pods"]) == ("card-share=0.3", 82 * 3)


def test_capacity_defaults_to_waiting_shapes(cli, demo):
    rows = cli("capacity", demo, "--level", "cluster", "-o", "json").json["capacity"]
    assert sorted(row["pods"] for row in rows) == [9, 41]
    assert "--shape" in cli("capacity", demo / "cluster.yaml").err


@pytest.mark.parametrize(
    ("flag", "value", "word"),
    [
        ("--shape", "cpu", "--shape"),
        ("--shape", "cpu=1,cpu=2", "twice"),
        ("--shape", "cpu=lots", "lots"),
        ("--shape", "cpu=-1", "cpu"),
        ("--shape", "nvidia.com/gpu=1.5", "neither whole GPUs nor a fraction"),
        ("--level", "row", RACK),
    ],
)
def test_capacity_bad_arguments(cli, demo, flag, value, word):
    result = cli("capacity", demo, flag, value)
    assert (result.status, result.out) == (2, "")
    assert word in result.err


def test_queues_as_a_tree(cli, demo):
    lines = cli("queues", demo).out.splitlines()
    names = [line.partition("  C")[0].rstrip() for line in lines if "Cohort" in line or "ClusterQueue" in line]
    assert names == ["company", "  product", "  research"]
    rows = cli("queues", demo, "-o", "json").json["queues"]
    gpus = {row["name"]: (row["quota"], row["waiting"]) for row in rows if row["resource"] == "nvidia.com/gpu"}
    assert (gpus["product"], gpus["research"]) == ((24, 2), (72, 3))


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 2000, "2"),
        ("cpu", 2500, "2500m"),
        ("memory", 3 * 2**30, "3Gi"),
        ("memory", 2**62, "4Ei"),
        ("memory", 1025, "1025"),
        ("memory", 0, "0"),
        ("nvidia.com/gpu", 1024, "1024"),
    ],
)
def test_quantities_are_exact(resource, amount, text):
    assert quantity(resource, amount) == text


def test_defrag_proposes_the_cheaper_move(cli, manifests):
    running = [objects.pod(f"on-{n}", gpus, nodeName=objects.node_name(n)) for n, gpus in enumerate((4, 2))]
    for pod in running:
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
    path = manifests(objects.node(0), objects.node(1), *running, objects.pod("big", 8))
    [move] = cli("defrag", path, "--gang", "default/big", "-o", "json").json["moves"]
    assert (move["pod"], move["source"], move["target"], move["gpus"]) == ("on-1", "node-000001", "node-000000", 2)
    assert "default/on-1 node-000001 node-000000 2" in " ".join(cli("defrag", path, "--gang", "big").out.split())
    result = cli("defrag", path, "--gang", "absent")
    assert result.status == 2
    assert "absent" in result.err


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_bench_scenarios(cli, scenario):
    result = cli("bench", scenario, "--nodes", 60, "-o", "json").json
    assert 0 < result["scheduled"] < result["gangs"]
    assert result["pods_per_second"] == result["pods"] / result["cycle_seconds"]
    assert result["peak_bytes"] > 10e6


def test_bench_a_path(cli, demo):
    assert cli("bench", demo).line("placed") == "placed 3 of 5 gangs, 12 pods"
    assert "--nodes" in cli("bench", demo, "--nodes", 5).err
    assert cli("bench", "fleet", "--nodes", 0).status == 2
