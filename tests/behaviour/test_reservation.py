"""A wide gang reserves nodes, and short jobs use them meanwhile."""

import pytest

from ..reference import build as b
from ..reference.cluster import Cluster
from ..reference.outcome import evicted, gangs, nodes, schedule, scheduled, statuses

MINUTE = 60
CLASSES = [b.priority_class("wide", 0), b.priority_class("spare", -1)]
AT_ONCE = {"priority-class/wide": 0}


def small(name, minutes, *, gpus=8, priority=None, **options):
    spec = b.spec(gpus, activeDeadlineSeconds=minutes and minutes * MINUTE, priorityClassName=priority)
    return b.pod(name, spec, **options)


def wide(count, created=0, **options):
    spec = b.spec(8, activeDeadlineSeconds=10 * MINUTE)
    return b.pod_group("wide", count, spec, priority="wide", created=created, **options)


def stream(**config):
    """Four nodes, a 20-minute job every 5 minutes, and a four-node gang at minute 32."""
    cluster, expected = Cluster(CLASSES, b.racks([8] * 4), **config), {}
    for now in range(0, 120 * MINUTE, MINUTE):
        if now % (5 * MINUTE) == 0:
            cluster.apply(small(f"small{now}", 20, created=now))
        if now == 32 * MINUTE:
            cluster.apply(wide(4, now))
        if start := gangs(cluster.cycle(now)).get("wide", {}).get("expected_start"):
            expected[now] = start - b.EPOCH
    return cluster, expected


def test_without_a_reservation_the_gang_starves():
    cluster, expected = stream()
    assert ("wide" in cluster.starts, expected) == (False, {})


def test_the_gang_starts_within_twenty_minutes_of_reserving_and_when_it_was_promised():
    cluster, expected = stream(reserve_after={"priority-class/wide": 9.5 * MINUTE})
    assert min(expected) == 42 * MINUTE
    assert cluster.starts["wide"] <= min(expected) + 20 * MINUTE
    assert set(expected.values()) == {cluster.starts["wide"]}
    assert cluster.evictions == []
    assert max(cluster.starts.values()) > cluster.starts["wide"]


@pytest.mark.seeds(20)
def test_backfill_never_delays_a_reserved_start(rng):
    machines = b.racks([8] * 4, [8] * rng.randint(1, 4))
    cluster = Cluster(CLASSES, machines, reserve_after=AT_ONCE)
    cluster.apply([small(f"first{index}", rng.randint(3, 25), gpus=4) for index in range(2 * len(machines))])
    cluster.cycle(0)
    cluster.apply(wide(rng.randint(2, 4), key=rng.choice([None, b.RACK])))
    promised = gangs(cluster.cycle(1))["wide"]["expected_start"] - b.EPOCH
    for now in range(MINUTE, int(promised) + 1, MINUTE):
        for index in range(rng.randint(0, 3)):
            minutes, gpus = rng.choice([None, 1, 2, 5, 10, 30]), rng.choice([1, 4, 8])
            cluster.apply(small(f"late{now}-{index}", minutes, gpus=gpus, created=now))
        cluster.cycle(now)
    assert cluster.starts.get("wide", promised + 1) <= promised


def beside_a_reservation(*others):
    """At minute 5, a2 is idle and the gang waits for a1 until minute 20."""
    running = small("running", 20, on="a1")
    return schedule(CLASSES, b.racks([8, 8]), running, wide(2), others, now=5 * MINUTE, reserve_after=AT_ONCE)


@pytest.mark.parametrize(("minutes", "status"), [(14, "Scheduled"), (16, "Queued"), (None, "Queued")])
def test_only_a_job_that_ends_in_time_may_backfill(minutes, status):
    plan = beside_a_reservation(small("filler", minutes, created=1))
    assert gangs(plan)["wide"]["expected_start"] == b.EPOCH + 20 * MINUTE
    assert statuses(plan)["filler"] == status
    assert status == "Scheduled" or "wide" in gangs(plan)["filler"]["message"]


def test_every_dialect_can_state_a_run_time():
    job = b.job("job", 1, b.spec(2), created=1)
    job["spec"]["activeDeadlineSeconds"] = 600
    queued = b.job("queued", 1, b.spec(2), queue="main", labels={b.KUEUE + "max-exec-time-seconds": "600"}, created=1)
    volcano = b.volcano_job("volcano", [b.volcano_task("main", 1, b.spec(2))], runningEstimate="10m", created=1)
    assert scheduled(beside_a_reservation(b.fabric(), job, queued, volcano)) == {"job", "queued", "volcano"}


def test_a_job_that_can_be_evicted_may_backfill_and_is_evicted_in_time():
    cluster = Cluster(CLASSES, b.racks([8, 8]), small("running", 20), reserve_after=AT_ONCE)
    cluster.cycle(0)
    cluster.apply(wide(2), small("filler", None, priority="spare", created=1))
    plan = cluster.cycle(MINUTE)
    assert (scheduled(plan), evicted(plan)) == ({"filler"}, set())
    for now in [*range(2 * MINUTE, 20 * MINUTE + 1, MINUTE), 20 * MINUTE + 1]:
        cluster.cycle(now)
    assert cluster.starts["wide"] >= 20 * MINUTE
    assert [pod for _, pod, _ in cluster.evictions] == ["filler"]


def test_the_domain_that_frees_up_first_is_reserved_and_the_other_stays_open():
    running = [small("slow", 50, on="a1"), small("fast", 20, on="b1")]
    waiting = [wide(2, key=b.RACK), small("x", None, created=1), small("y", None, created=2)]
    plan = schedule(CLASSES, b.racks([8, 8], [8, 8]), running, waiting, now=MINUTE, reserve_after=AT_ONCE)
    assert gangs(plan)["wide"]["expected_start"] == b.EPOCH + 20 * MINUTE
    assert (nodes(plan), statuses(plan)["y"]) == ({"a2": 1}, "Queued")


@pytest.mark.parametrize("gang", [wide(5), wide(3, key=b.RACK)], ids=["cluster", "rack"])
def test_a_gang_that_can_never_fit_reserves_nothing(gang):
    others = [small("running", 20, on="a1"), [small(f"s{index}", None, created=1) for index in range(3)]]
    plan = schedule(CLASSES, b.racks([8, 8], [8, 8]), gang, others, now=MINUTE, reserve_after=AT_ONCE)
    assert (gangs(plan)["wide"]["expected_start"], scheduled(plan)) == (None, {"s0", "s1", "s2"})


def test_a_reservation_can_be_set_by_queue_and_ends_with_its_gang():
    job = b.job("wide", 2, b.spec(8), queue="main", created=0)
    pods = [small("running", 20, on="a1"), small("filler", None, created=1)]
    cluster = Cluster(b.racks([8, 8]), b.fabric(), job, pods, reserve_after={"queue/main": 30})
    assert statuses(cluster.cycle(MINUTE))["filler"] == "Queued"
    cluster.delete(job)
    assert scheduled(cluster.cycle()) == {"filler"}


def test_a_newer_reservation_does_not_void_a_nomination():
    classes = [*b.priority_classes(), b.priority_class("wide", 1000, preemptionPolicy="Never")]
    running = [small("victim", 90, priority="low", on="a1"), small("running", 20, priority="high", on="a2")]
    cluster = Cluster(classes, b.racks([8, 8]), running, grace=MINUTE, reserve_after=AT_ONCE)
    cluster.apply(small("nominee", None, priority="mid"))
    assert evicted(cluster.cycle(0)) == {"victim"}
    cluster.apply(wide(2))
    assert statuses(cluster.cycle(1))["wide"] == "Capacity"
    assert scheduled(cluster.cycle(MINUTE)) == {"nominee"}


def beside_a_borrowing_reservation(pods, place=None, policy="Any"):
    """Of four nodes, the owner has quota for three and uses one. The guest uses its one, and reserves three more."""
    owner = b.queue("owner", 24, cohort="all", preemption={"reclaimWithinCohort": policy})
    queues = [b.topology(), b.flavor(), owner, b.queue("guest", 8, cohort="all")]
    running = [
        b.running_job("theirs", ["a1"], b.spec(8, activeDeadlineSeconds=600), queue="guest"),
        b.running_job("ours", ["b1"], b.spec(8, activeDeadlineSeconds=900), queue="owner"),
    ]
    cluster = Cluster(b.racks([8, 8], [8, 8]), queues, running, reserve_after={"queue/guest": 0})
    cluster.apply(b.job("wide", 3, b.spec(8), queue="guest", created=0))
    assert gangs(cluster.cycle(1))["wide"]["expected_start"] == b.EPOCH + 600
    cluster.apply(b.job("claim", pods, b.spec(8), place, queue="owner", created=1))
    return cluster.cycle(2)


@pytest.mark.parametrize(("policy", "status"), [("Any", "Scheduled"), ("Never", "Queued")])
def test_quota_is_reclaimed_from_a_reservation_before_any_pod(policy, status):
    plan = beside_a_borrowing_reservation(1, policy=policy)
    assert (statuses(plan)["claim"], evicted(plan)) == (status, set())


def test_a_reservation_does_not_make_a_queues_pods_borrowed():
    plan = beside_a_borrowing_reservation(2, {b.KUEUE + "podset-required-topology": b.RACK})
    assert (statuses(plan)["claim"], evicted(plan)) == ("Topology", set())


@pytest.mark.parametrize("mark", [None, "gangpack.io/preemptable", "volcano.sh/preemptable"])
def test_a_job_whose_template_forbids_eviction_is_no_backfill(mark):
    filler = b.job("filler", 1, b.spec(8, priorityClassName="spare"), mark and {mark: "false"})
    plan = schedule(CLASSES, b.racks([8, 8]), small("old", 20, on="a1"), wide(2), filler, now=1, reserve_after=AT_ONCE)
    assert statuses(plan)["filler"] == ("Queued" if mark else "Scheduled")


def test_a_deadline_counts_from_the_start_of_the_job():
    old = b.running_job("old", ["a1"], b.spec(8), started=500)
    old[0]["spec"]["activeDeadlineSeconds"], old[0]["status"] = 1000, {"startTime": b.stamp(0)}
    plan = schedule(CLASSES, b.racks([8, 8]), old, wide(2), small("late", 10), now=600, reserve_after=AT_ONCE)
    assert (gangs(plan)["wide"]["expected_start"], scheduled(plan)) == (b.EPOCH + 1000, set())


def test_a_deadline_on_a_pod_template_allows_backfill():
    short, long = (b.job(name, 1, b.spec(4, activeDeadlineSeconds=limit)) for name, limit in (("a", 60), ("b", 9000)))
    site = CLASSES, b.racks([8, 8]), small("old", 20, on="a1")
    assert scheduled(schedule(site, wide(2), short, long, now=1, reserve_after=AT_ONCE)) == {"a"}
