"""When the waiting gangs will start."""

import json
import random

import gangpack
import pytest

from ..reference import build as b
from ..reference.outcome import decisions, loaded


def lasting(seconds, gpus=8, **fields):
    return b.spec(gpus, activeDeadlineSeconds=seconds, **fields)


def starts(scheduler, now=b.EPOCH, **options):
    rows = scheduler.forecast(now, **options).gangs.to_pylist()
    return {
        x["name"]: (x["position"], x["expected_start"] and x["expected_start"] - b.EPOCH, x["behind"]) for x in rows
    }


def test_gangs_start_as_those_before_them_end_and_nothing_changes():
    running = [b.pod("short", lasting(100), on="a1"), b.pod("long", lasting(500), on="a2")]
    waiting = [b.job("wide", 2, lasting(50), created=-9), b.job("small", 1, lasting(1000), created=-5)]
    scheduler = loaded(b.racks([8, 8]), running, waiting)
    before = decisions(scheduler.fork().schedule(b.EPOCH))
    assert starts(scheduler) == {
        "small": (2, 100, ["default/short"]),
        "wide": (1, 1100, ["default/small", "default/long"]),
    }
    assert decisions(scheduler.schedule(b.EPOCH)) == before
    reserving = loaded(b.racks([8, 8]), running, waiting, reserve_after={"*": 0})
    assert {name: row[1] for name, row in starts(reserving).items()} == {"wide": 500, "small": 550}


def test_a_gang_without_quota_waits_behind_its_own_queue():
    jobs = [b.job(name, 1, lasting(100), queue="main", created=at) for at, name in enumerate(["one", "two"], -5)]
    scheduler = loaded(b.racks([8, 8]), b.flavor(topology=None), b.queue("main", 8), jobs)
    assert starts(scheduler) == {"one": (1, 0, []), "two": (2, 100, ["default/one"])}


def test_without_run_times_there_is_no_estimate_unless_one_is_assumed():
    scheduler = loaded(b.racks([8]), b.pod("old", b.spec(8), on="a1", started=-10), b.job("new", 1, b.spec(8)))
    found = scheduler.forecast(b.EPOCH)
    [row] = found.gangs.to_pylist()
    assert (row["expected_start"], row["reason"]) == (None, "Capacity")
    assert "2 pods with GPUs state no run time, and are assumed to run for ever." in found.notes["note"].to_pylist()
    assert starts(scheduler, run_time=60)["new"][1] == 50


def test_a_victim_comes_back_ahead_of_younger_gangs():
    victim = b.running_job("victim", ["a1"], lasting(300, priorityClassName="low"), created=-99)
    urgent = b.job("urgent", 1, lasting(100, priorityClassName="high"))
    late = b.job("late", 1, lasting(10, priorityClassName="low"))
    found = starts(loaded(b.racks([8]), b.priority_classes(), victim, urgent, late))
    assert (found["urgent"][1:], found["late"][1]) == ((0, ["default/victim"]), 400)


@pytest.mark.parametrize("seed", range(25))
def test_with_true_run_times_the_forecast_comes_true(seed):
    rng = random.Random(seed)
    settings = rng.choice([{}, {"reserve_after": {"*": 0}}, {"reserve_after": {"*": 0}, "order": "response-ratio"}])
    nodes = [{"name": at, "gpus": 8, "rack": at // 3} for at in range(6)]
    cluster = gangpack.Cluster(nodes, ["rack"], {"q": 24}, config=gangpack.Config(**settings))
    if rng.random() < 0.3:
        cluster.set_maintenance([0, 1, 3], 900, 2000)
    jobs = [
        {"name": at, "pods": rng.randint(1, 3), "gpus": rng.choice([2, 4, 8]), "run_time": rng.randint(60, 999)}
        | {"required": rng.choice([None, "rack"]), "queue": rng.choice([None, "q"])}
        for at in range(25)
    ]
    cluster.submit(jobs)
    expected = {row["name"]: row["expected_start"] for row in cluster.forecast(0).gangs.to_pylist()}
    now, actual, ends = 0, {}, {}
    while len(actual) < len(jobs):
        cluster.finish([name for name, end in ends.items() if end == now])
        for name in set(cluster.schedule(now).bindings["gang"].to_pylist()):
            actual[name], ends[name] = now, now + jobs[int(name)]["run_time"]
        now = min((each for each in (*ends.values(), 2000) if each > now), default=None)
    assert expected == actual


def test_the_command(cli, manifests):
    cluster = manifests(*b.racks([8]), b.pod("old", lasting(100), on="a1"), b.job("new", 1, b.spec(8)))
    [row] = json.loads(cli("forecast", cluster, "--now", b.EPOCH, "-o", "json").out)["gangs"]
    assert (row["name"], row["expected_start"]) == ("new", b.EPOCH + 100)
    assert "No time was given" in cli("forecast", cluster).out


def test_a_large_cluster_takes_ends_together_unless_it_is_to_be_exact():
    cluster = gangpack.Cluster([{"name": at, "gpus": 8} for at in range(400)])
    cluster.submit([{"name": at, "pods": 32, "gpus": 1, "run_time": 1000 + at} for at in range(200)])
    exact, usual = cluster.forecast(0, exact=True), cluster.forecast(0)
    assert exact.gangs["expected_start"].to_pylist() == [0] * 100 + list(range(1000, 1100))
    pairs = zip(exact.gangs["expected_start"].to_pylist(), usual.gangs["expected_start"].to_pylist(), strict=True)
    assert 0 < max(later - start for start, later in pairs) <= 60
    assert ["taken together" in str(each.notes["note"].to_pylist()) for each in (exact, usual)] == [False, True]


def test_a_resource_quota_gets_back_what_has_ended():
    amounts = {f"requests.{b.GPU}": 8, "pods": 1}
    quota = b.manifest("v1", "ResourceQuota", "q", {"spec": {"hard": amounts}, "status": {"used": amounts}}, "default")
    waiting = [b.job(name, 1, lasting(50), created=at) for at, name in enumerate("xy", -5)]
    scheduler = loaded(b.racks([8, 8]), quota, b.running_job("old", ["a1"], lasting(600)), waiting)
    assert [row[1] for row in starts(scheduler).values()] == [600, 650]


def test_a_gangs_run_time_counts_from_its_first_pod():
    cluster = gangpack.Cluster([{"name": name, "gpus": 8} for name in "ab"])
    cluster.submit([{"name": "short", "pods": 1, "gpus": 8, "run_time": 900}])
    cluster.submit([{"name": "elastic", "pods": 3, "min_pods": 1, "gpus": 8, "run_time": 1000}])
    cluster.schedule(b.EPOCH)
    cluster.submit([{"name": "next", "pods": 2, "gpus": 8}])
    assert starts(cluster)["next"][1] == 1000


def test_a_launcher_ends_with_its_workers():
    roles = {"launcher": b.job_spec(1, b.spec(0, 40)), "workers": b.job_spec(1, b.spec(8, 1))}
    scheduler = loaded(b.racks([8]), [b.job_set(f"mpi{at}", roles, created=at - 9) for at in range(3)])
    assert [row[1] for row in starts(scheduler, run_time=100).values()] == [0, 100, 200]


def test_the_notes_count_pods_that_are_past_their_run_time():
    scheduler = loaded(b.racks([8]), b.pod("old", b.spec(8), on="a1", started=-200), b.job("next", 1, b.spec(8)))
    notes = [str(scheduler.forecast(b.EPOCH, run_time=each).notes["note"].to_pylist()) for each in (100, 300)]
    assert ["run time of 1 pod is over already" in each for each in notes] == [True, False]
