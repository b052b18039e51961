"""The table of idle GPUs."""

import json

import gangpack
import pytest
from gangpack.cli import main
from gangpack.engine.model.rows import Cards, Pod, Shape
from gangpack.engine.scoring.mix import MODEL_LABEL

from ..reference import build
from .harness import kind


def node(name, model="T4", **options):
    return build.node(name, labels={MODEL_LABEL: model} if model else {}, **options)


def sharer(name, milli, card):
    return gangpack.Batch.from_rows([Pod(name=name, shape=Shape(cards=Cards(milli=milli)), node="n", devices=(card,))])


def idle(*objects, mix=(), level="cluster"):
    scheduler = gangpack.Scheduler(gangpack.Config(scorer_mix=mix, levels=(build.RACK,)))
    scheduler.apply(*objects)
    rows = [row for row in scheduler.gpus().to_pylist() if row["level"] == level]
    return [tuple(value for name, value in row.items() if name != "level" and value != "") for row in rows]


@pytest.mark.parametrize(
    ("mix", "stranded", "fragmented"),
    [
        ([kind(0.2)], 0, 0),
        ([kind(0.5)], 0, 0.3),
        ([kind(1)], 0, 0.9),
        ([kind(2)], 0, 1.9),
        ([kind(4)], 0, 3.9),
        ([kind(1, cpu=64)], 2, 0.9),
        ([kind(1, memory=600)], 3, 0.9),
        ([kind(1, models=["A100"])], 0, 3.9),
        ([kind(1, models=["A100"]), kind(0.2)], 0, 0),
        ([kind(0.5, weight=2), kind(1), kind(0, cpu=1)], 0, 0.6),
    ],
)
def test_what_a_mix_could_not_use(mix, stranded, fragmented):
    rows = idle(node("n", gpus=5), sharer("a", 700, 0), sharer("b", 400, 1), mix=mix)
    assert rows == [("T4", 5, 3.9, stranded, fragmented)]


def test_the_default_mix_is_what_runs_and_waits():
    running = build.pod("running", build.spec(1, cpu=60), on="n")
    assert idle(node("n"), running) == [("T4", 8, 7, 7, 0)]
    assert idle(node("n"), running, build.job("waiting", 3, build.spec(2))) == [("T4", 8, 7, 1, 0.857)]


def test_rows_are_per_model_and_domain_and_leave_out_nodes_that_take_nothing():
    nodes = [
        node("a1", rack="a"),
        node("a2", "A100", rack="a", gpus=4),
        node("b1", rack="b", gpus=2),
        node("b2", None, rack="b", gpus=1),
        node("b3", "H100", rack="b", ready=False),
        node("b4", rack="b", unschedulable=True),
        node("c1", None, rack="c", gpus=0),
    ]
    assert idle(nodes) == [("A100", 4, 4, 0, 0), ("T4", 10, 10, 0, 0), (None, 1, 1, 0, 0)]
    per_rack = [("A100", "a", 4), ("T4", "a", 8), ("T4", "b", 2), (None, "b", 1)]
    assert [row[:3] for row in idle(nodes, level=build.RACK)] == per_rack
    assert gangpack.Scheduler().gpus().num_rows == 0


def test_the_command_shows_them(tmp_path, capsys):
    path = tmp_path / "cluster.json"
    items = [node("n"), build.pod("running", build.spec(1, cpu=60), on="n")]
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    assert main(["capacity", str(path)]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["T4", "8", "7", "7", "0"]
    assert main(["capacity", str(path), "--level", "node", "-o", "json"]) == 0
    [row] = json.loads(capsys.readouterr().out)["gpus"]
    assert (row["domain"], row["stranded"]) == ("n", 7)
    assert main(["capacity", str(path), "--level", "row"]) == 2
