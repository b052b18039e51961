"""`capacity` counts what a plain loop over the nodes counts, and its memory does not grow with rows of text."""

import gangpack
import pyarrow as pa
import pytest
from gangpack.analysis.usage import capacity

from ..reference import build as b
from ..reference.outcome import loaded

GPU = "nvidia.com/gpu"


def cluster(sizes):
    """Each size is a node's rack, GPUs and cores."""
    nodes = [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": f"n{number:04}", "labels": {"rack": f"r{rack}"}},
            "status": {"allocatable": {GPU: gpus, "cpu": cores, "pods": 110}},
        }
        for number, (rack, gpus, cores) in enumerate(sizes)
    ]
    return loaded(nodes, levels=["rack"])


@pytest.mark.seeds(5)
def test_counts_match_a_loop_over_the_nodes(rng, monkeypatch):
    monkeypatch.setattr(capacity, "_TITLE_BYTES", 0)
    monkeypatch.setattr(capacity, "_SHORTEST_CHUNK", rng.randint(1, 9))
    sizes = [(number % 7, rng.choice([0, 4, 8]), rng.randint(1, 96)) for number in range(40)]
    shapes = [{GPU: gpus, "cpu": cores} for gpus in (1, 3, 8) for cores in rng.sample(range(1, 40), 3)]
    scheduler, rows, summary = cluster(sizes), [], []
    for shape in shapes:
        fits = [min(gpus // shape[GPU], cores // shape["cpu"]) for _, gpus, cores in sizes]
        title, racks = f"cpu={shape['cpu']},{GPU}={shape[GPU]}", [sum(fits[rack::7]) for rack in range(7)]
        rows += [(title, "cluster", "", 40, sum(fits))]
        rows += [(title, "rack", f"r{rack}", len(fits[rack::7]), pods) for rack, pods in enumerate(racks)]
        summary += [
            (title, "cluster", 1, int(any(fits)), sum(fits)),
            (title, "rack", 7, 7 - racks.count(0), max(racks)),
        ]

    def tuples(table):
        table.validate(full=True)
        return [tuple(row.values()) for row in table.to_pylist()]

    assert tuples(scheduler.capacity(shapes)) == rows
    assert tuples(scheduler.capacity(shapes, level="rack")) == [row for row in rows if row[1] == "rack"]
    assert tuples(scheduler.capacity_summary(shapes)) == summary


def test_an_unknown_level_is_refused():
    with pytest.raises(gangpack.InputError, match="level: 'row' is not one of cluster, rack"):
        cluster([(0, 8, 8)]).capacity([{GPU: 1}], level="row")


def test_rows_share_their_buffers_and_stay_plain_text(monkeypatch):
    monkeypatch.setattr(capacity, "_TITLE_BYTES", 0)
    shapes = [{GPU: 1, "cpu": f"{1000 + number}m"} for number in range(50)]
    table = cluster([(number, 8, 96) for number in range(2000)]).capacity(shapes)
    assert table.schema.types == [pa.string(), pa.string(), pa.string(), pa.int32(), pa.int64()]
    assert table.get_total_buffer_size() < 8 * table.num_rows
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    assert pa.ipc.open_stream(sink.getvalue()).read_all().equals(table)


def test_occupancy_counts_running_and_planned_pods():
    scheduler = loaded([b.racks([8, 8]), b.pod("old", b.spec(3), on="a1"), b.pod("new", b.spec(8))])
    scheduler.schedule()
    assert scheduler.occupancy().select(["node", "used", "gangs"]).to_pylist() == [
        {"node": "a1", "used": 3, "gangs": ["default/old"]},
        {"node": "a2", "used": 8, "gangs": ["default/new"]},
    ]
