"""The order by response ratio, reservations for every gang, and maintenance windows."""

import gangpack
import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, nodes, scheduled

WINDOW = "gangpack.io/maintenance"


def job(name, seconds, created=0, count=1, **options):
    return b.job(name, count, b.spec(8, activeDeadlineSeconds=seconds), created=created, **options)


@pytest.mark.parametrize(("now", "first"), [(1000, "short"), (101, "long")])
def test_a_short_job_passes_a_long_one_once_it_has_waited_in_proportion(now, first):
    jobs = [job("long", 5000), job("short", 100, 100), b.job("unknown", 1, b.spec(8), created=50)]
    assert list(scheduled(loaded(b.racks([8]), jobs, order="response-ratio").schedule(b.EPOCH + now))) == [first]


def test_a_strict_queue_keeps_to_age():
    queue = [b.flavor(topology=None), b.queue("main", 8, queueingStrategy="StrictFIFO")]
    jobs = [job("long", 5000, queue="main"), job("short", 100, 100, queue="main")]
    assert list(scheduled(loaded(b.racks([8]), queue, jobs, order="response-ratio").schedule(b.EPOCH + 1000))) == [
        "long"
    ]


def test_the_oldest_gang_reserves_whatever_its_ratio():
    old = b.pod("old", b.spec(8, activeDeadlineSeconds=1050), on="a1")
    jobs = [job("wide", 90_000, count=2), job("short", 100, 1), job("shorter", 50, 2)]
    scheduler = loaded(b.racks([8, 8]), old, jobs, order="response-ratio", reserve_after={"*": 0})
    plan = scheduler.schedule(b.EPOCH + 1000)
    assert (list(scheduled(plan)), gangs(plan)["wide"]["expected_start"]) == (["shorter"], b.EPOCH + 1050)


@pytest.mark.parametrize(("quota", "started"), [(16, ["other"]), (24, [])])
def test_the_star_holds_no_nodes_for_a_gang_whose_quota_is_smaller_than_they_are(quota, started):
    queues = [b.flavor(topology=None), b.queue("one", quota), b.queue("two", 16)]
    old = b.running_job("old", ["a1"], b.spec(8), queue="one")
    jobs = [job("wide", 100, count=quota // 8, queue="one"), job("other", 100, 1, count=2, queue="two")]
    plan = loaded(b.racks([8, 8, 8]), queues, old, jobs, reserve_after={"*": 0}).schedule(b.EPOCH + 9)
    assert list(scheduled(plan)) == started


def test_refusals_stand_while_a_reservation_does():
    jobs = [job(f"g{at}", 1000 + at, at, 2) for at in range(5)]
    scheduler = loaded(b.racks([8, 8]), b.pod("old", b.spec(8), on="a1"), jobs, reserve_after={"*": 0})
    for now in (10, 11, 12):
        scheduler.schedule(b.EPOCH + now)
    assert len(scheduler._engine.cache.kernel.tried()) == 1


def under_maintenance(start, end):
    node = b.node("n")
    node["metadata"]["annotations"] = {WINDOW: f"{b.stamp(start)}/{b.stamp(end)}"}
    return node


@pytest.mark.parametrize(
    ("seconds", "now", "runs"),
    [(100, 0, True), (101, 0, False), (50, 51, False), (1, 150, False), (None, 0, False), (None, 200, True)],
)
def test_a_window_keeps_away_only_the_gangs_that_would_run_then(seconds, now, runs):
    scheduler = loaded(under_maintenance(100, 200), b.job("x", 1, b.spec(8, activeDeadlineSeconds=seconds)))
    plan = scheduler.schedule(b.EPOCH + now)
    assert bool(nodes(plan)) == runs
    if not runs:
        assert (
            "node n has a maintenance window" in gangs(plan)["x"]["message"]
            and "never" not in gangs(plan)["x"]["message"]
        )
        assert nodes(scheduler.schedule(b.EPOCH + 200))


def test_equal_jobs_of_different_lengths_are_told_apart_and_a_running_one_stays():
    cluster = gangpack.Cluster([{"name": "n", "gpus": 8}])
    cluster.set_maintenance("n", 100, 200)
    cluster.schedule(0)
    cluster.submit([{"name": each, "pods": 1, "gpus": 1, "run_time": each} for each in (90, 500, 60)])
    assert cluster.schedule(20).bindings["gang"].to_pylist() == ["60"]
    assert (cluster.schedule(70).bindings.num_rows, cluster.allocations()["gang"].to_pylist()) == (0, ["60"])
    cluster.set_maintenance("n", None, None)
    assert cluster.schedule(71).bindings["gang"].to_pylist() == ["90", "500"]


def test_a_window_that_cannot_be_read_is_an_error():
    with pytest.raises(gangpack.InputError, match=r"Node n: metadata.annotations\[gangpack.io/maintenance\]"):
        loaded(under_maintenance(200, 100))


@pytest.mark.parametrize(("keys", "holders"), [(["*"], 8), (["*", "queue/q9"], 9)])
def test_the_star_makes_only_so_many_reservations(keys, holders):
    nodes, quotas = [{"name": at, "gpus": 8} for at in range(10)], {f"q{at}": None for at in range(10)}
    cluster = gangpack.Cluster(nodes, quotas=quotas, config=gangpack.Config(reserve_after=dict.fromkeys(keys, 0)))
    for age in ("old", "new"):
        cluster.submit([{"name": age + x, "pods": 1, "gpus": 8, "queue": x, "run_time": 99} for x in quotas])
        plan = cluster.schedule(0)
    assert len(plan.gangs["expected_start"].drop_null()) == holders
