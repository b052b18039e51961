"""A scheduler inside someone else's process: threads, forks, time budgets and Ctrl-C."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gangpack
import pytest
from gangpack.bench import scenarios
from gangpack.engine.cache.cache import Cache
from gangpack.engine.engine import Engine

from ..reference import build as b
from ..reference.outcome import decisions, gangs, loaded, scheduled, statuses, unordered


def jobs(count, pods=2):
    return [b.job(f"job-{number}", pods, b.spec(4), created=number) for number in range(count)]


def test_a_spent_budget_ends_the_cycle_after_one_whole_gang():
    scheduler = loaded(b.racks([8] * 4), jobs(3))
    plan = scheduler.schedule(budget=0)
    assert plan.bindings["gang"].to_pylist() == ["job-0", "job-0"]
    assert statuses(plan)["job-1"] == statuses(plan)["job-2"] == "SearchLimit"
    assert "time budget" in gangs(plan)["job-2"]["message"]
    assert scheduled(scheduler.schedule(budget=60)) == {"job-1", "job-2"}


def test_cycles_without_time_reach_the_plan_of_one_with_time():
    objects = scenarios.fleet(128, seed=3)
    whole, hurried = loaded(objects).schedule(), loaded(objects)
    rows = [row for _ in range(whole.gangs.num_rows) for row in unordered(hurried.schedule(budget=0).bindings)]
    assert sorted(rows, key=repr) == unordered(whole.bindings)


@pytest.mark.parametrize("budget", [-1, float("nan"), "1s", True])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(gangpack.InputError, match="budget"):
        gangpack.Scheduler().schedule(budget=budget)


def press_ctrl_c_in(monkeypatch, method, owner=Engine):
    original = getattr(owner, method)

    def interrupted(*arguments):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(owner, method, interrupted)


@pytest.fixture
def default_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_ctrl_c_in_a_cycle_takes_its_placements_back(monkeypatch, default_handler):
    scheduler = loaded(b.racks([8] * 4), jobs(3))
    press_ctrl_c_in(monkeypatch, "deliver")
    with pytest.raises(KeyboardInterrupt):
        scheduler.schedule()
    assert scheduled(scheduler.schedule()) == {"job-0", "job-1", "job-2"}


def test_ctrl_c_never_leaves_half_a_change(monkeypatch, default_handler):
    scheduler = loaded(b.racks([8] * 4))
    press_ctrl_c_in(monkeypatch, "sync", Cache)
    with pytest.raises(KeyboardInterrupt):
        scheduler.apply(jobs(3))
    assert scheduled(scheduler.schedule()) == {"job-0", "job-1", "job-2"}


def test_polars_and_duckdb_read_a_plan_and_hand_rows_back():
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    scheduler = loaded(b.racks([8] * 4), jobs(3))
    plan = scheduler.schedule()
    assert polars.DataFrame(plan.gangs)["placed"].sum() == 6
    scheduler.forget(polars.DataFrame(plan.bindings).filter(gang="job-0"))
    scheduler.forget(duckdb.connect().from_arrow(plan.bindings).filter("gang = 'job-2'"))
    assert scheduled(scheduler.schedule()) == {"job-0", "job-2"}


def test_a_fork_shares_assumptions_and_nothing_after():
    scheduler = loaded(b.racks([8] * 2), jobs(1))
    scheduler.schedule()
    twin = scheduler.fork()
    twin.apply(b.job("theirs", 2, b.spec(4)), b.job("too-late", 2, b.spec(4)))
    assert scheduled(twin.schedule()) == {"theirs"}
    scheduler.apply(b.job("ours", 2, b.spec(4)))
    assert scheduled(scheduler.schedule()) == {"ours"}


def test_separate_schedulers_in_threads_plan_as_they_do_alone():
    inputs = [gangpack.read(scenarios.fleet(256, seed)) for seed in range(4)]
    alone = [decisions(gangpack.schedule(each)) for each in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert [decisions(plan) for plan in pool.map(gangpack.schedule, inputs * 3)] == alone * 3


def test_threads_that_share_a_scheduler_never_give_a_gpu_twice():
    scheduler = loaded(b.racks([8] * 16))

    def submit(job):
        scheduler.apply(job)
        return scheduler.schedule().bindings.to_pylist()

    with ThreadPoolExecutor(4) as pool:
        rows = [row for found in pool.map(submit, jobs(40)) for row in found]
    cards = [(row["node"], card) for row in rows for card in row["gpus"]]
    assert len(cards) == len(set(cards)) == 128


def test_importing_and_planning_change_no_global_state():
    script = """
import gc, logging, os, signal, sys, warnings
import numpy, pyarrow

def state():
    return (
        gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), dict(os.environ), signal.getsignal(signal.SIGINT),
        list(logging.root.handlers), list(warnings.filters), sys.getrecursionlimit(), numpy.geterr(), list(sys.path),
    )

before = state()
import gangpack
assert gangpack.schedule(sys.stdin.buffer.read()).bindings.num_rows
assert state() == before
assert not {"numba", "kubernetes"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], input=scenarios.as_json(scenarios.fleet(2000, 1)), check=True)


@pytest.mark.parametrize(
    ("method", "argument", "value"),
    [
        ("capacity", "shapes", 5),
        ("capacity", "shapes", [{1: 1}]),
        ("audit", "ignore", None),
        ("schedule", "now", 9**400),
    ],
    ids=["shapes", "resource", "ignore", "now"],
)
def test_a_bad_argument_is_named(method, argument, value):
    with pytest.raises(gangpack.InputError, match=f"^{argument}"):
        getattr(gangpack.Scheduler(), method)(**{argument: value})
