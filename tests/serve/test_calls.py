"""The service plans as a Scheduler in this process does, and a lost reply costs nothing."""

import json
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import gangpack
import pyarrow as pa
import pytest
from gangpack.services.flight.wire import PLAN_TABLES, packed
from pyarrow import flight

from ..reference import build as b
from ..reference import generate
from ..reference.outcome import flatten, loaded
from .conftest import EXAMPLE, serving

CLUSTER = [*b.racks([8, 8]), *b.pod_group("g", 2, b.spec(8))]


def manifests(*objects):
    return pa.table({"manifests": [json.dumps(each) for each in flatten(objects)]})


def tables(objects, *names):
    batch = gangpack.read(objects)
    return packed({name: getattr(batch, name) for name in names})


def placed(reply):
    return reply["bindings"]["pod"].to_pylist()


def command(call, sequence=1, client=None, **fields):
    return {"call": call, "client": client or str(uuid.uuid4()), "sequence": sequence, **fields}


def open_call(address, request):
    return flight.connect(address).do_exchange(flight.FlightDescriptor.for_command(json.dumps(request)))


@pytest.mark.parametrize("form", ["manifests", "tables"])
@pytest.mark.parametrize("dialect", generate.DIALECTS)
@pytest.mark.seeds(2)
def test_plans_are_those_of_a_local_scheduler(rng, dialect, form, client):
    objects = generate.scenario(rng, dialect)
    names = [name for name in dir(gangpack.Batch) if name[0] != "_" and not callable(getattr(gangpack.Batch, name))]
    client.call("apply", manifests(objects) if form == "manifests" else tables(objects, *names))
    plan, reply = loaded(objects).schedule(), client.call("schedule")
    assert reply == {name: getattr(plan, name) for name in PLAN_TABLES}


def test_delete_forget_and_replace(client):
    client.call("apply", manifests(CLUSTER))
    reply = client.call("schedule")
    assert (placed(reply), placed(client.call("schedule"))) == (["g-0", "g-1"], [])
    client.call("forget", packed(reply))
    client.call("delete", pa.table({"nodes": [[{"name": "a2"}]]}))
    assert client.call("schedule")["gangs"]["reason"].to_pylist() == ["Capacity"]
    client.call("replace", manifests(b.node("other"), b.pod("p")))
    assert client.call("schedule")["gangs"].select(["name", "domain"]).to_pylist() == [{"name": "p", "domain": "other"}]


def test_tables_may_be_spread_over_rows_and_mixed_with_manifests(client):
    stream = tables(CLUSTER[:1], "nodes"), tables(CLUSTER[1:2], "nodes"), manifests(CLUSTER[2:])
    client.call("apply", pa.concat_tables(stream, promote_options="default"))
    assert placed(client.call("schedule")) == ["g-0", "g-1"]


def test_schedule_takes_a_time_a_budget_and_a_choice_of_tables(tmp_path):
    (tmp_path / "config.yaml").write_text("hold_preferred: 60")
    machines = b.racks([8, 8], [8]), b.pod("old", on="a1")
    with serving("--config", tmp_path / "config.yaml") as server:
        client = server.client()
        client.call("apply", manifests(machines, b.job("g", 2, b.spec(8), {b.PREFERRED: b.RACK}, created=0)))
        assert not placed(client.call("schedule", now=b.EPOCH + 59))
        with pytest.raises(flight.FlightServerError, match="budget: "):
            client.call("schedule", budget=-1)
        reply = client.call("schedule", now=b.EPOCH + 61, budget=60, tables=["bindings"])
        assert list(reply) == ["bindings"] and len(placed(reply)) == 2


BAD_REQUESTS = {
    "a bad row in a later table": ({"pods": [[{"name": "p", "state": "asleep"}]]}, "pods: row 0 .p.: column state"),
    "a bad manifest": ({"manifests": ["{kind: Node, apiVersion: v1}"]}, "metadata.name"),
    "an unknown table": ({"node": [[{"name": "n"}]]}, "column node: is unknown"),
    "a flat column": ({"pods": ["p"]}, "column pods: must be a list of structs, not string"),
    "a null row": ({"pods": [[{"name": "p"}, None]]}, "one of its rows is null"),
    "manifests that are numbers": ({"manifests": [7]}, "must be text or binary"),
    "very many problems": (
        {"pods": [[{"name": f"é{n}", "state": "雪" * 50} for n in range(999)]]},
        "999 problems in all",
    ),
}


@pytest.mark.parametrize("kind", [pa.timestamp("s"), pa.timestamp("s", "UTC"), pa.duration("s"), pa.date64()])
def test_a_time_out_of_range_is_a_bad_request_wherever_it_stands(client, kind):
    cell = pa.array([86_400_000 * 2**35]).view(kind)

    def rows(**columns):
        return pa.ListArray.from_arrays([0, 1], pa.StructArray.from_arrays(list(columns.values()), list(columns)))

    for call, columns in (
        ("apply", {"manifests": cell}),
        ("apply", {"gangs": rows(name=pa.array(["g"]), created=cell)}),
        ("forget", {"bindings": rows(namespace=pa.array(["default"]), pod=cell)}),
    ):
        with pytest.raises(flight.FlightServerError, match=r"^bad-request: "):
            client.call(call, pa.table(columns))


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_a_bad_apply_says_why_and_changes_nothing(client, case):
    columns, message = BAD_REQUESTS[case]
    client.call("apply", manifests(CLUSTER[2:]))
    stream = tables(CLUSTER[:2], "nodes")
    for name, cells in columns.items():
        stream = stream.append_column(name, pa.array(cells))
    with pytest.raises(flight.FlightServerError, match=message) as caught:
        client.call("apply", stream)
    assert str(caught.value).startswith("bad-request: ") and "Traceback" not in str(caught.value)
    assert not placed(client.call("schedule"))


def test_text_is_never_taken_for_a_path(client, tmp_path):
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": CLUSTER}))
    with pytest.raises(flight.FlightServerError):
        client.call("apply", pa.table({"manifests": [str(path)]}))
    assert not placed(client.call("schedule"))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ("schedule", "not a valid request in JSON: Expected `object`"),
        ({"call": "schedule"}, "missing required field `client`"),
        (command("evict"), "Invalid enum value 'evict'"),
        (command("schedule", version=2), r"\$.version"),
        (command("schedule", time=5), "unknown field `time`"),
        (command("schedule", rows=1), "the command says 1, and the stream has 0"),
        (command("apply"), "needs the number of rows"),
        (command("apply", rows=1), "the command says 1, and the stream has 0"),
        (command("forget", rows=1, now=5), "are for schedule"),
    ],
)
def test_a_bad_command_says_why(client, request_, message):
    with pytest.raises(flight.FlightServerError, match=message):
        client.exchange(request_)


def test_a_stream_that_is_cut_off_changes_nothing(server, client):
    stream, request = manifests(CLUSTER, b.pod("last", b.spec(0))), command("apply", rows=len(CLUSTER) + 1)
    writer, reader = open_call(server.address, request)
    writer.begin(stream.schema)
    writer.write_table(stream[:-1])
    reader.cancel()
    with pytest.raises(flight.FlightServerError, match="the command says 6, and the stream has 5"):
        client.exchange(request, stream[:-1])
    assert not placed(client.call("schedule"))
    client.exchange(request, stream)
    assert placed(client.call("schedule")) == ["g-0", "g-1", "last"]


def test_a_lost_plan_comes_again_without_a_second_cycle(server, client):
    client.call("apply", manifests(CLUSTER))
    request = command("schedule")
    writer, reader = open_call(server.address, request)
    writer.done_writing()
    assert reader.schema.names == list(PLAN_TABLES)
    reader.cancel()
    client.call("apply", manifests(b.pod("later", b.spec(0))))
    assert placed(server.client().exchange(request)) == ["g-0", "g-1"]
    assert placed(client.call("schedule")) == ["later"]


def test_copies_of_a_request_that_arrive_together_get_one_plan(server, client):
    client.call("apply", manifests(CLUSTER))
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda request: server.client().exchange(request), [command("schedule")] * 6))
    assert list(map(placed, replies)) == [["g-0", "g-1"]] * 6


def test_a_forget_that_comes_again_does_not_undo_a_later_plan(client):
    client.call("apply", manifests(CLUSTER))
    stream, request = packed(client.call("schedule")), command("forget", rows=1)
    client.exchange(request, stream)
    assert placed(client.call("schedule")) == ["g-0", "g-1"]
    client.exchange(request, stream)
    assert not placed(client.call("schedule"))


def test_a_sequence_number_is_never_used_for_two_things(client):
    name = str(uuid.uuid4())
    with pytest.raises(flight.FlightServerError, match="unknown-client"):
        client.exchange(command("schedule", 2, name))
    client.exchange(command("apply", 1, name, rows=1), manifests(b.pod("p")))
    with pytest.raises(flight.FlightServerError, match="reused-sequence"):
        client.exchange(command("apply", 1, name, rows=1), manifests(b.pod("q")))
    client.exchange(command("schedule", 5, name))
    with pytest.raises(flight.FlightServerError, match="stale-sequence"):
        client.exchange(command("schedule", 4, name))


def test_the_example(server, client, capsys):
    EXAMPLE["main"](server.address)
    assert capsys.readouterr().out == "12 pods were placed\n5 pods were placed again\n"


def test_sigterm_lets_an_open_call_finish():
    with serving() as server:
        stream = manifests(CLUSTER)
        connection = flight.connect(server.address)
        descriptor = flight.FlightDescriptor.for_command(json.dumps(command("apply", rows=len(stream))))
        writer, reader = connection.do_exchange(descriptor)
        writer.begin(stream.schema)
        # A later call on the same connection shows that the server has this one.
        with pytest.raises(NotImplementedError):
            connection.list_actions()
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(0.3)
        with writer:
            writer.write_table(stream)
            writer.done_writing()
            assert list(reader) == []
        assert (server.process.wait(30), server.process.stderr.read()) == (0, "")
