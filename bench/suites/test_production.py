"""`production`, in CPU time. It is loaded twice: in a new process for its peak memory, and here for all else."""

import json
import random
import resource
import subprocess
import sys
from collections import Counter, deque
from pathlib import Path
from statistics import median, quantiles
from time import process_time

import pytest
from gangpack import Config
from gangpack.bench.export import objects_in
from gangpack.bench.objects import GPU
from gangpack.bench.production.events import EVENTS, Change, Events
from gangpack.bench.production.manifests import NOW
from gangpack.bench.production.timing import ROUNDS, Player
from gangpack.bench.runner import load

pytestmark = [
    pytest.mark.benchmark(timer=process_time),
    pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc"),
]

LOAD = """
import json, sys, time
from gangpack.bench.production.timing import Player
from gangpack.bench.runner import load
started = time.process_time()
player = Player(load(sys.argv[1]))
loaded = time.process_time()
plan = player.cycle()
times = {"load_ms": 1000 * (loaded - started), "first_cycle_ms": 1000 * (time.process_time() - loaded)}
print(json.dumps([times, open("/proc/self/status").read(), plan.gangs["name"].to_pylist()]))
"""


def megabytes(status, field):
    [line] = [line for line in status.splitlines() if line.startswith(f"{field}:")]
    return int(line.split()[1]) * 1024 / 1e6


def children_time():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def named(table, column, item):
    return [row for row in table.to_pylist() if row[column] == item["metadata"]["name"]]


@pytest.fixture(scope="module")
def export(scenario_file, nodes):
    return scenario_file("production", nodes)


@pytest.fixture(scope="module")
def loaded(export):
    """It is never changed or scheduled. It evicts no gang for a lost node, however late it gets."""
    return load(export, Config(repair_timeout=None))


@pytest.fixture(scope="module")
def events(export):
    return Events(objects_in(export), seed=1)


@pytest.fixture(scope="module")
def player(loaded):
    player = Player(loaded.fork())
    player.settle(player.cycle())
    return player


@pytest.mark.benchmark(timer=children_time)
def test_load(benchmark, notes, export, nodes):
    """The timing is of the whole process. The notes have the load and the first cycle alone."""
    output = benchmark.pedantic(subprocess.check_output, ([sys.executable, "-P", "-c", LOAD, export],), rounds=1)
    times, status, gangs = json.loads(output)
    notes.update(times, peak_mb=megabytes(status, "VmHWM"), export_mb=export.stat().st_size / 1e6)
    assert sum(name.startswith("wait-") for name in gangs) == nodes // 5


def test_first_cycle_of_a_fork(benchmark, notes, loaded, nodes):
    plan = benchmark.pedantic(Player.cycle, setup=lambda: ((Player(loaded.fork()),), {}), rounds=3)
    gangs = [row for row in plan.gangs.to_pylist() if row["name"].startswith("wait-")]
    notes.update(Counter(row["state"].lower() for row in gangs), evictions=plan.evictions.num_rows)
    assert len(gangs) == nodes // 5 and notes["scheduled"] and notes["pending"]
    assert all(row["placed"] == (row["desired"] if row["state"] == "Scheduled" else 0) for row in gangs)
    assert {row["reason"] for row in gangs}.isdisjoint({"Invalid", "Unsupported", "Held"})


def check_event(name, change, plan, scheduler):
    """That the scheduler has taken in the change, as far as its tables show it."""
    item = [*change.applied, *change.deleted, None][0]
    match name:
        case "new_gang":
            assert named(plan.gangs, "name", item)
        case "preempting_gang":
            assert len(named(plan.bindings, "gang", item) + named(plan.nominations, "gang", item)) == 16
        case "new_deployment":
            assert len(named(plan.bindings, "gang", item)) == item["spec"]["replicas"]
        case "service_pod_deleted":
            assert item["metadata"]["labels"]["app"] in plan.bindings["gang"].to_pylist()
        case "job_finishes":
            assert not named(plan.gangs, "name", item)
        case "node_added" | "node_removed":
            assert bool(named(scheduler.topology(), "node", item)) == (name == "node_added")
        case "cordon":
            assert not named(plan.bindings, "node", item) + named(plan.nominations, "node", item)
        case "quota_edit" | "new_queue":
            [flavor, *_] = item["spec"]["resourceGroups"][0]["flavors"]
            [quota] = [int(each["nominalQuota"]) for each in flavor["resources"] if each["name"] == GPU]
            rows = named(scheduler.queues(), "name", item)
            assert (flavor["name"], GPU, quota) in [(row["flavor"], row["resource"], row["quota"]) for row in rows]
        case _:
            assert not plan.bindings.num_rows and plan.gangs.num_rows


@pytest.mark.parametrize("name", EVENTS)
def test_event(benchmark, player, events, name):
    """The change, a cycle, and reading the bindings."""
    played = []

    def play(change):
        player.change(change)
        played.append((change, player.cycle()))

    def finish():
        change, plan = played.pop()
        check_event(name, change, plan, player.scheduler)
        player.settle(plan)

    def prepare():
        if played:
            finish()
        return (EVENTS[name](events),), {}

    benchmark.pedantic(play, setup=prepare, rounds=ROUNDS)
    finish()


def test_events_leave_nothing_undone(benchmark, player):
    """A scheduler that slept through an event would be fast. Once the watchdog is due, it tries every gang."""
    player.settle(player.cycle())
    twin = player.scheduler.fork()
    plan = benchmark.pedantic(twin.schedule, (NOW + Config().cache_watchdog + 60,), rounds=1)
    assert not plan.bindings.num_rows and not plan.evictions.num_rows


def ask(benchmark, notes, question, *arguments):
    """Also notes by how much the process grew at its peak. Memory that it had freed but kept does not count."""
    status = Path("/proc/self/status")
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes(status.read_text(), "VmRSS")
    answer = benchmark.pedantic(question, arguments, rounds=2)
    notes["extra_mb"] = megabytes(status.read_text(), "VmHWM") - before
    return answer


@pytest.mark.parametrize("reason", ["Quota", "Topology"])
def test_explain(benchmark, notes, player, reason):
    waiting = [row for row in player.settle(player.cycle()).gangs.to_pylist() if row["reason"] == reason]
    if not waiting:
        pytest.skip(f"no gang waits for {reason} in a cluster of this size")
    found = ask(benchmark, notes, player.scheduler.explain, f"{waiting[-1]['namespace']}/{waiting[-1]['name']}")
    notes["changes"] = found.changes.num_rows
    assert reason in found.obstacles["reason"].to_pylist()


def test_capacity(benchmark, notes, player):
    table = ask(benchmark, notes, player.scheduler.capacity)
    notes.update(rows=table.num_rows, shapes=len(table["shape"].unique()))
    assert notes["shapes"] > 1 and len(table["level"].unique()) > 1


def test_defrag(benchmark, notes, loaded):
    """Before any cycle, as the waiting gangs fill most gaps."""
    moves = ask(benchmark, notes, loaded.defrag).to_pylist()
    notes["moves"] = len(moves)
    assert moves and all(row["source"] != row["target"] for row in moves)


@pytest.fixture(scope="module")
def timed(export):
    """Each Job has a deadline: a day, which running ones may have used up, or up to two more."""
    rng, scheduler = random.Random(1), load(export, Config(repair_timeout=None))
    jobs = [each for each in objects_in(export) if each["kind"] == "Job"]
    for job in jobs:
        job["spec"]["activeDeadlineSeconds"] = rng.randrange(86_400, 3 * 86_400)
    scheduler.apply(jobs)
    return scheduler


def test_forecast(benchmark, notes, timed, nodes):
    gangs = ask(benchmark, notes, timed.forecast, NOW).gangs.to_pylist()
    starts = [row["expected_start"] for row in gangs if row["expected_start"]]
    notes.update(gangs=len(gangs), estimates=len(starts), last_start_hours=(max(starts) - NOW) / 3600)
    assert sum(row["name"].startswith("wait-") for row in gangs) == nodes // 5
    assert len(starts) > len(gangs) / 2 and notes["last_start_hours"] > 24


def test_exact_forecast(benchmark, notes, timed):
    """The notes say how far the usual forecast is from this one: for all gangs, and for those due within a day."""
    exact = benchmark.pedantic(timed.forecast, (NOW,), {"exact": True}, rounds=1)
    starts = {row["name"]: row["expected_start"] for row in exact.gangs.to_pylist()}
    usual = [row for row in timed.forecast(NOW).gangs.to_pylist() if row["expected_start"] and starts[row["name"]]]
    errors = [(abs(row["expected_start"] - starts[row["name"]]) / 3600, row["expected_start"]) for row in usual]
    notes["median_hours"] = median(error for error, _ in errors)
    notes["first_day_median_hours"] = median(error for error, start in errors if start < NOW + 86_400)
    assert len(usual) > len(starts) / 2


def test_scale_up(benchmark, notes, loaded):
    found = ask(benchmark, notes, loaded.scale_up)
    notes["nodes"] = sum(found.nodes["nodes"].to_pylist())
    assert notes["nodes"] and "nodes" in found.gangs["needs"].to_pylist()


def test_new_gang_beside_reservations(benchmark, notes, export, events):
    """Every gang that lacks only room may reserve."""
    player = Player(load(export, Config(repair_timeout=None, reserve_after={"*": 0})))
    started = process_time()
    plan = player.cycle()
    notes["first_cycle_ms"] = 1000 * (process_time() - started)
    notes["kept_out"] = sum("is reserved" in (x or "") for x in player.settle(plan).gangs["message"].to_pylist())

    def play(change):
        player.change(change)
        return player.cycle()

    benchmark.pedantic(play, setup=lambda: ((events.new_gang(),), {}), rounds=4 * ROUNDS)
    assert notes["kept_out"]


def churn(events, count):
    """Objects come and go, 50 at a time. No name or size comes back, so whatever is kept for each piles up."""
    alive = deque()
    for number in range(count):
        change = (events.node_added, events.new_deployment, *[events.new_gang] * 3)[number % 5]()
        [item] = change.applied
        if item["kind"] != "Node":
            resources = item["spec"]["template"]["spec"]["containers"][0]["resources"]
            resources["requests"]["memory"] = resources["limits"]["memory"] = f"{2**20 + number}Ki"
        alive.append(item)
        yield change
        while len(alive) > (50 if number < count - 1 else 0):
            yield Change(deleted=[alive.popleft()])


def test_single_changes_of_a_long_churn(benchmark, notes, player, events, nodes):
    """The figure to read is the longest. A cycle runs after every 100 changes."""
    count, seen, made = 3 * nodes, set(), set()
    changes = enumerate(churn(events, count))

    def prepare():
        number, change = next(changes)
        if number % 100 == 99:
            seen.update(player.settle(player.cycle()).gangs["name"].to_pylist())
        made.update(each["metadata"]["name"] for each in change.applied)
        return (change,), {}

    benchmark.pedantic(player.change, setup=prepare, rounds=2 * count)
    times = benchmark.stats.stats.data
    notes.update(worst_ms=1000 * max(times), p99_ms=1000 * quantiles(times, n=100)[-1])
    assert len(seen & made) > count // 2
    left = player.cycle().gangs["name"].to_pylist() + player.scheduler.topology()["node"].to_pylist()
    assert made.isdisjoint(left)
