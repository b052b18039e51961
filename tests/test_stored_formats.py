"""The files in stored/v1 were written by gangpack 0.1, or for it. Each must still open with nothing lost."""

import json
from pathlib import Path

import gangpack
import msgspec
import pyarrow as pa
import pytest
import yaml
from gangpack.adapters.config_file import read_config
from gangpack.analysis.simulation.traces.study import read_study

V1 = Path(__file__).parent / "stored" / "v1"


def stored_tables():
    return {path.stem: pa.ipc.open_stream(path.read_bytes()).read_all() for path in (V1 / "batch").iterdir()}


def cut_to(stored, read):
    """What was read, without the fields that have been added since."""
    if isinstance(stored, dict):
        return {key: cut_to(value, read[key]) for key, value in stored.items()}
    if isinstance(stored, list):
        return [cut_to(*pair) for pair in zip(stored, read, strict=True)]
    return read


@pytest.mark.parametrize(("name", "read"), [("config.yaml", read_config), ("study.yaml", read_study)])
def test_every_setting_is_read(name, read):
    stored = yaml.safe_load((V1 / name).read_text())
    assert cut_to(stored, msgspec.to_builtins(read(V1 / name))) == stored


def test_usage_history_is_restored():
    stored, scheduler = (V1 / "history.json").read_bytes(), gangpack.Scheduler(gangpack.Config(history=True))
    scheduler.restore_history(stored)
    assert json.loads(scheduler.history()) == json.loads(stored)


@pytest.mark.parametrize(
    "source", [lambda: V1 / "snapshot.json", lambda: gangpack.Batch(**stored_tables())], ids=["snapshot", "batch"]
)
def test_a_stored_cluster_gives_the_same_rows_and_plan(source):
    batch = gangpack.Batch.from_rows(gangpack.read(source()).rows())
    for name, table in stored_tables().items():
        assert cut_to(table.to_pylist(), getattr(batch, name).to_pylist()) == table.to_pylist()
    plan = gangpack.schedule(source())
    assert plan.bindings.select(["pod", "node"]).to_pydict() == {"pod": ["train-0", "train-1"], "node": ["b1", "b2"]}
    assert plan.gangs.select(["name", "reason"]).to_pydict() == {"name": ["train", "wide"], "reason": [None, "Quota"]}


def test_a_saved_cluster_goes_on():
    cluster = gangpack.Cluster.load(V1 / "cluster.state")
    assert cluster.allocations()["node"].to_pylist() == ["n0", "n1"]
    assert cluster.schedule().gangs["reason"].to_pylist() == ["Quota"]
    cluster.finish("train")
    assert cluster.schedule().bindings["gang"].to_pylist() == ["tune"]
