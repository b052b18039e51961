"""Cycles in this process. Each is checked to have done what its scenario is for."""

import gc
import math
from collections import Counter
from statistics import median, quantiles
from time import perf_counter, process_time

import gangpack
import pytest
from gangpack.bench import nvlink, objects, scenarios
from gangpack.bench.runner import cycle, load
from gangpack.bench.scenarios import DEFAULT_NODES, SCENARIOS

SEED = 1
#: What Kueue's placement code (commit ff69552e79) places on `fleet`.
KUEUE_GPUS = 52_612


def first_cycle(benchmark, notes, source, config=None, rounds=3):
    """Times the first cycle of a new scheduler in each round. Returns the last scheduler and its plan."""
    started = perf_counter()
    batch = gangpack.read(source, config=config)
    reading = perf_counter() - started
    applying, last = [], {}

    def setup():
        last.clear()
        gc.collect()
        started = perf_counter()
        last["scheduler"] = load(batch, config)
        applying.append(perf_counter() - started)

    plan = benchmark.pedantic(lambda: cycle(last["scheduler"]), setup=setup, rounds=rounds)
    started = perf_counter()
    gangs = plan.gangs
    explaining = perf_counter() - started
    notes.update(load_ms=1000 * (reading + median(applying)), gangs_table_ms=1000 * explaining)
    notes.update(gangs=gangs.num_rows, pods=plan.bindings.num_rows)
    return last["scheduler"], plan


def column(table, name):
    return table[name].to_pylist()


def placed_gpus(plan, demands, leaders=0):
    """Also checks that every gang is accounted for, and placed whole or not at all."""
    placed = Counter(column(plan.bindings, "gang"))
    assert plan.gangs.num_rows == len(demands)
    assert not {"Invalid", "Unsupported"} & set(column(plan.gangs, "reason"))
    assert all(placed[demand.name] in (0, demand.pods + leaders) for demand in demands)
    return sum(demand.pods * demand.gpus for demand in demands if placed[demand.name])


def subblocks(plan):
    used = {(row["gang"], int(row["node"].removeprefix("node-")) // 16) for row in plan.bindings.to_pylist()}
    return Counter(gang for gang, _ in used)


def extra_subblocks(plan, demands):
    """Beyond what the sizes of the gangs need."""
    spans = subblocks(plan)
    return sum(spans[each.name] - math.ceil(each.pods * each.gpus / 128) for each in demands if spans[each.name])


@pytest.mark.parametrize(
    ("name", "nodes", "demand", "rounds"),
    [
        pytest.param("fleet", DEFAULT_NODES, 1.1, 9, id="fleet"),
        pytest.param("unique", DEFAULT_NODES, 1.1, 3, id="unique"),
        pytest.param("backlog", DEFAULT_NODES, 10, 3, id="backlog"),
        pytest.param("fleet", 100_000, 1.1, 2, id="100k"),
    ],
)
def test_first_cycle(benchmark, notes, scenario_file, name, nodes, demand, rounds):
    _, plan = first_cycle(benchmark, notes, scenario_file(name, nodes), rounds=rounds)
    _, free, demands = scenarios.draw_fleet(nodes, SEED, demand)
    notes["gpus"] = placed_gpus(plan, demands)
    assert 0.9 * free < notes["gpus"] <= free
    if (name, nodes) == ("fleet", DEFAULT_NODES):
        notes["extra_subblocks"] = extra_subblocks(plan, demands)
        assert notes["gpus"] >= 53_500 and notes["extra_subblocks"] <= 10


def test_repack(benchmark, notes, scenario_file):
    _, plan = first_cycle(benchmark, notes, scenario_file("fleet"), gangpack.Config(repack=True), rounds=5)
    demands, plain = scenarios.draw_fleet(DEFAULT_NODES, SEED).demands, cycle(load(scenario_file("fleet")))
    notes.update(gpus=placed_gpus(plan, demands), extra_subblocks=extra_subblocks(plan, demands))
    assert notes["gpus"] > placed_gpus(plain, demands)
    after = subblocks(plan)
    assert all(0 < after[name] <= count for name, count in subblocks(plain).items())


@pytest.mark.benchmark(timer=process_time)
def test_gangs_table(benchmark, notes, scenario_file, nodes):
    """`plan.gangs` of the first cycle of `backlog`."""
    scheduler = load(scenario_file("backlog", nodes))
    gangs = benchmark.pedantic(lambda plan: plan.gangs, setup=lambda: ((cycle(scheduler.fork()),), {}), rounds=5)
    notes["gangs"] = gangs.num_rows
    assert gangs.num_rows == len(scenarios.draw_fleet(nodes, SEED, 10).demands)
    assert all(row["reason"] and row["message"] for row in gangs.to_pylist() if row["state"] == "Pending")


def test_rules(benchmark, notes, scenario_file):
    _, plan = first_cycle(benchmark, notes, scenario_file("rules"))
    _, free, demands = scenarios.draw_fleet(DEFAULT_NODES, SEED)
    notes["gpus"] = placed_gpus(plan, demands, leaders=1)
    assert 0.8 * free < notes["gpus"] <= free
    port = {demand.name: demand.number % len(scenarios.PORTS) for demand in demands}
    taken = {(row["node"], port[row["gang"]]) for row in plan.bindings.to_pylist()}
    assert len(taken) == plan.bindings.num_rows


def test_nvlink(benchmark, notes):
    _, plan = first_cycle(benchmark, notes, scenarios.as_json(nvlink.nvlink(DEFAULT_NODES, SEED)))
    started = perf_counter()
    devices = plan.devices
    notes["devices_table_ms"] = 1000 * (perf_counter() - started)
    assert plan.bindings.num_rows > 0.98 * DEFAULT_NODES
    assert len(set(zip(column(devices, "pool"), column(devices, "device"), strict=True))) == 5 * plan.bindings.num_rows
    racks = {(row["gang"], int(row["node"].removeprefix("node-")) // nvlink.RACK) for row in plan.bindings.to_pylist()}
    assert len(racks) == len(dict(racks))


def test_queues(benchmark, notes, scenario_file):
    scheduler, plan = first_cycle(benchmark, notes, scenario_file("queues"), SCENARIOS["queues"].config)
    _, free, demands = scenarios.draw_fleet(DEFAULT_NODES, SEED)
    notes["gpus"] = placed_gpus(plan, demands)
    assert 0.8 * free < notes["gpus"] <= 0.9 * free
    assert "Quota" in column(plan.gangs, "reason")
    teams = [row for row in scheduler.queues().to_pylist() if row["depth"] == 2 and row["resource"] == objects.GPU]
    assert len(teams) == scenarios.TEAMS
    assert any(row["borrowed"] for row in teams)


@pytest.fixture(scope="module")
def full_cluster():
    return scenarios.as_json(scenarios.full(DEFAULT_NODES, SEED))


def test_preemption(benchmark, notes, full_cluster):
    source = [full_cluster, *objects.block_gang("urgent", 128, priority=1000)]
    _, plan = first_cycle(benchmark, notes, source, rounds=2)
    assert column(plan.gangs, "state") == ["Preempting"]
    nodes = column(plan.nominations, "node")
    assert Counter(column(plan.evictions, "node")) == dict.fromkeys(nodes, 8)
    assert len(set(nodes)) == 128
    assert len({int(name.removeprefix("node-")) // 256 for name in nodes}) == 1


def test_preemption_hopeless(benchmark, notes, full_cluster):
    """It outranks two thirds of the running pods, but nearly every node has one that it does not."""
    source = [full_cluster, *objects.block_gang("hopeless", 128, priority=250)]
    _, plan = first_cycle(benchmark, notes, source, rounds=2)
    assert (column(plan.gangs, "state"), column(plan.gangs, "reason")) == (["Pending"], ["Capacity"])
    assert plan.evictions.num_rows == plan.nominations.num_rows == 0


def test_arrow_to_plan(benchmark, scenario_file):
    batch = gangpack.read(scenario_file("fleet"))
    tables = {
        name: getattr(batch, name) for name in ("nodes", "pods", "gangs", "topologies", "flavors", "queues", "routes")
    }
    plan = benchmark.pedantic(lambda: cycle(load(gangpack.Batch(**tables))), rounds=7)
    assert placed_gpus(plan, scenarios.draw_fleet(DEFAULT_NODES, SEED).demands) >= KUEUE_GPUS


def one_at_a_time(benchmark, notes, scheduler, demands):
    """Times each gang from its dict to its bindings. Returns how many were placed."""
    jobs, placed = iter([objects.job(demand) for demand in demands]), Counter()

    def submit():
        scheduler.apply(next(jobs))
        placed.update(column(scheduler.schedule().bindings, "gang"))

    benchmark.pedantic(submit, rounds=len(demands))
    notes["p99_ms"] = 1000 * quantiles(benchmark.stats.stats.data, n=100)[-1]
    return sum(placed[demand.name] == demand.pods for demand in demands)


def test_one_new_gang(benchmark, notes):
    """The first 1,000 gangs of `fleet` run, and the next 1,000 arrive one by one."""
    cluster, _, demands = scenarios.draw_fleet(DEFAULT_NODES, SEED)
    scheduler = load(scenarios.as_json([*objects.open_queue(), *cluster, *map(objects.job, demands[:1000])]))
    del cluster
    scheduler.schedule()
    notes["placed"] = one_at_a_time(benchmark, notes, scheduler, demands[1000:2000])
    assert notes["placed"] > 800


def test_one_new_gang_past_blocked(benchmark, notes):
    gangs = 52_000
    scheduler = load(scenarios.as_json(scenarios.blocked(DEFAULT_NODES, SEED, gangs)))
    notes["blocked"] = column(scheduler.schedule().gangs, "state").count("Pending")
    assert notes["blocked"] >= 50_000
    small = [objects.Demand(gangs + number, 4, 1, "required", None) for number in range(200)]
    assert one_at_a_time(benchmark, notes, scheduler, small) == len(small)
