"""Replays that are small enough to work out by hand. Nodes have 8 GPUs, racks 2 nodes and blocks 2 racks."""

import pytest
from gangpack.analysis.simulation import experiment
from gangpack.analysis.simulation.generator import Outage

from ..reference import build as b
from .replays import HOUR, job, replay

# Two nodes. `wide` needs both; `short` would end before `first` does, and `long` after.
CONTEST = [job("first", 0, 100, 8), job("wide", 10, 50, 16), job("short", 20, 30, 8), job("long", 60, 200, 8)]


def test_best_effort_lets_small_jobs_pass():
    outcome = replay(CONTEST, 2)
    assert outcome.times == {"first": (0, 100), "short": (20, 50), "long": (60, 260), "wide": (260, 310)}
    assert outcome.reasons == {"Capacity": 250}
    # 800 + 800 + 240 + 1600 of 16 x 310. One node idles behind `wide` from 10 to 20, 50 to 60 and 100 to 260.
    assert [outcome.gpu_seconds(each) for each in ("used", "idle", "idle_with_queue")] == [3440, 1520, 1440]
    # Up to the last arrival: 8 x 60 and 8 x 30, of 16 x 60.
    assert outcome.summary["utilisation"] == 0.75
    figures = ("makespan", "wait_mean", "wait_p50", "wait_p99", "completion_mean", "completion_p50")
    assert [outcome.summary[each] for each in figures] == [310, 62.5, 0, 250, 157.5, 100]
    sizes = outcome.by("sizes", "size")
    assert {name: (row["jobs"], row["wait_p99"]) for name, row in sizes.items()} == {
        "2-8": (3, 0),
        "9-32": (1, 250),
        "over 8": (1, 250),
        "all": (4, 250),
    }


def test_strict_order_lets_nothing_pass():
    outcome = replay(CONTEST, 2, {"strict": True})
    assert outcome.times == {"first": (0, 100), "wide": (100, 150), "short": (150, 180), "long": (150, 350)}
    # `wide` lacks room for 90 s. From 100 to 150 `short` is at the head, and lacks room too.
    assert outcome.reasons == {"Capacity": 90 + 50, "Queued": 80 + 90}


def test_backfill_lets_only_what_ends_in_time_pass():
    outcome = replay(CONTEST, 2, {"reserve_after": 0, "reserve_gpus": 9})
    assert outcome.times == {"first": (0, 100), "short": (20, 50), "wide": (100, 150), "long": (150, 350)}
    assert outcome.reasons == {"Capacity": 90 + 50, "Queued": 40}
    # The second node is held from 10 to 20 and from 50 to 100.
    assert outcome.gpu_seconds("reserved") == 8 * 60


@pytest.mark.parametrize(("patience", "start"), [(50, 100), (51, 260)])
def test_a_gang_reserves_only_once_it_has_waited(patience, start):
    assert replay(CONTEST, 2, {"reserve_after": patience, "reserve_gpus": 9}).jobs["wide"]["start"] == start


def test_backfill_goes_by_the_estimate():
    trace = [each | {"estimate": 81} if each["job"] == "short" else each for each in CONTEST]
    assert replay(trace, 2, {"reserve_after": 0, "reserve_gpus": 9}).jobs["short"]["start"] == 150


def test_preemption_costs_the_work_since_the_checkpoint_and_a_restart():
    trace = [job("low", 0, 100, 8), job("high", 50, 30, 8, priority=1)]
    outcome = replay(trace, 1, jobs={"checkpoint": 20, "restart": 5})
    # `low` keeps 40 s of work, is back at 80, restarts until 85 and has 60 s left.
    assert outcome.times == {"low": (0, 145), "high": (50, 80)}
    assert [outcome.jobs["low"][each] for each in ("wait", "preemptions", "requeues")] == [30, 1, 1]
    assert [outcome.gpu_seconds(each) for each in ("work", "lost", "restarting", "used")] == [1040, 80, 40, 1160]
    assert (outcome.summary["admission_mean"], outcome.summary["wait_mean"]) == (0, 15)


def test_preemption_waits_for_the_minimum_run_time():
    trace = [job("low", 0, 100, 8), job("high", 10, 30, 8, priority=1)]
    assert replay(trace, 1, {"config": {"minimum_run_time": 25}}).times == {"low": (0, 130), "high": (25, 55)}


def test_an_elastic_gang_starts_small_and_grows():
    outcome = replay([job("first", 0, 100, 8), job("elastic", 0, 200, 16, min_gpus=8)], 2)
    # Half speed for 100 s does 50 s of work.
    assert outcome.times["elastic"] == (0, 250)


def test_an_elastic_gang_shrinks_for_a_higher_priority_and_grows_back():
    outcome = replay([job("elastic", 0, 200, 16, min_gpus=8), job("high", 50, 100, 8, priority=1)], 2)
    assert outcome.times == {"elastic": (0, 250), "high": (50, 150)}
    assert (outcome.summary["preemptions"], outcome.summary["requeues"]) == (1, 0)


BORROWING = [job("a1", 0, 100, 8, tenant="a"), job("a2", 0, 100, 8, tenant="a"), job("b1", 40, 20, 8, tenant="b")]


def test_a_tenant_waits_for_what_it_lent():
    outcome = replay(BORROWING, 2, quotas={"a": 1, "b": 1})
    assert (outcome.times["b1"], outcome.reasons) == ((100, 120), {"Quota": 60})


def test_a_tenant_reclaims_what_it_lent():
    outcome = replay([*BORROWING, job("last", 100, 0, 1, tenant="a")], 2, {"reclaim": True}, quotas={"a": 1, "b": 1})
    assert outcome.times["b1"] == (40, 60)
    assert sorted(outcome.jobs[each]["finish"] for each in ("a1", "a2")) == [100, 120]
    tenants = outcome.by("tenants", "tenant")
    assert {name: (row["quota_share"], row["share"]) for name, row in tenants.items()} == {
        "a": (0.5, 0.9),
        "b": (0.5, 0.1),
    }


# Two racks. The pins leave one node free in each from 10 on, and a whole rack from 100 on.
PINS = [job("pin-a", 0, 100, 8), job("gone", 0, 10, 8), job("pin-b", 0, 1000, 8)]
# 16 GPUs send 1 GB each in 30 steps: 30 x (1/4 + 1/4) = 15 s within a rack, and 30 x (1/2 + 1) = 45 s across racks.
NETWORK = {
    "message": 16e9,
    "links": [{"bandwidth": 8e9}, {"bandwidth": 4e9, "latency": 0.25}, {"bandwidth": 1e9, "latency": 0.5}],
}


def split(policy=None, **columns):
    return replay([*PINS, job("gang", 20, 300, 16, communication=0.25, **columns)], 4, policy, network=NETWORK)


def test_a_gang_across_racks_is_stretched():
    outcome = split()
    # 225 s of computing, and 75 s of all-reduce that take three times as long.
    assert outcome.times["gang"] == (20, 470)
    assert outcome.jobs["gang"]["communication"] == 225 == outcome.summary["communication_hours"] * HOUR
    # 5 all-reduces put 30 GB each on the 2 hops that leave a rack.
    assert outcome.summary["cross_rack_bytes"] == pytest.approx(5 * 30e9 * 2, rel=1e-12)
    assert (outcome.gpu_seconds("slowed"), outcome.summary["locality"]) == (16 * 150, 0)
    assert outcome.summary["stretch"] == pytest.approx(1.5, rel=1e-12)
    assert "modelled" in outcome.notes


@pytest.mark.parametrize("how", [{"policy": {"locality": "require", "level": "rack"}}, {"required": "rack"}])
def test_a_gang_that_requires_a_rack_waits_for_one(how):
    outcome = split(**how)
    assert (outcome.times["gang"], outcome.reasons) == ((100, 400), {"Topology": 80})
    assert [outcome.summary[each] for each in ("cross_rack_bytes", "locality", "stretch")] == [0, 1, 1]
    assert outcome.jobs["gang"]["communication"] == 75


@pytest.mark.parametrize(("hold", "times"), [(30, (50, 500)), (90, (100, 400))])
def test_a_held_preference_is_met_or_given_up_on_time(hold, times):
    assert split({"config": {"hold_preferred": hold}}).times["gang"] == times


def test_a_blind_policy_says_that_it_ignores_required_levels():
    outcome = replay([job("gang", 0, 10, 24, required="rack")], 4, {"locality": "blind"})
    assert outcome.times == {"gang": (0, 10)}
    assert "the required levels of 1 of the jobs were ignored" in outcome.notes


def test_a_failure_requeues_the_whole_gang(monkeypatch):
    monkeypatch.setattr(experiment, "outages", lambda *_: [Outage(45, 75, 1)])
    outcome = replay([job("gang", 0, 100, 16), job("small", 50, 10, 8)], 2, jobs={"checkpoint": 20})
    assert outcome.times == {"gang": (0, 135), "small": (50, 60)}
    assert [outcome.gpu_seconds(each) for each in ("down", "lost")] == [8 * 30, 16 * 5]
    assert (outcome.summary["preemptions"], outcome.summary["requeues"]) == (0, 1)


def test_a_job_that_can_never_run_blocks_no_strict_queue():
    trace = [job("huge", 0, 10, 64), job("picky", 0, 10, 24, required="rack"), job("small", 1, 10, 1)]
    outcome = replay(trace, 4, {"strict": True})
    assert {name: row["rejected"] for name, row in outcome.jobs.items()} == {
        "huge": "Capacity",
        "picky": "Topology",
        "small": None,
    }
    assert outcome.times["small"] == (1, 11)
    assert "2 of the jobs could not run" in outcome.notes


def test_the_queues_of_the_manifests_bind():
    manifests = [*b.racks([8, 8]), b.topology(), b.flavor(), *b.queue("team", 8)]
    outcome = replay([job("one", 0, 10, 8, tenant="team"), job("two", 0, 10, 8, tenant="team")], manifests=manifests)
    assert (outcome.times, outcome.reasons) == ({"one": (0, 10), "two": (10, 20)}, {"Quota": 10})


def test_volcano_queues_and_hyper_nodes_serve_too():
    tiers = [b.hyper_node(rack, 1, nodes=[f"{rack}1", f"{rack}2"]) for rack in "ab"]
    manifests = [*b.racks([8, 8], [8, 8]), *tiers, b.volcano_queue("team", capability=16)]
    trace = [job("one", 0, 10, 16, tenant="team"), job("two", 0, 10, 8, tenant="team")]
    outcome = replay(trace, manifests=manifests)
    assert (outcome.times, outcome.summary["locality"]) == ({"one": (0, 10), "two": (10, 20)}, 1)
    assert [row["path"] for row in outcome.by("nodes", "node").values()] == [["a"], ["a"], ["b"], ["b"]]


def test_only_usable_nodes_count_and_they_start_empty():
    manifests = [
        b.node("tainted", taints=[b.taint("training")]),
        b.node("cordoned", unschedulable=True),
        b.node("down", ready=False),
        b.node("plain", 0),
        b.pod("resident", b.spec(8), on="tainted"),
    ]
    outcome = replay([job("one", 0, 10, 8)], manifests=manifests)
    assert (outcome.summary["gpus"], outcome.times) == (8, {"one": (0, 10)})
