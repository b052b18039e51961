"""Which flavor a gang takes, where several would work."""

import pytest

from ..reference import build as b
from ..reference.outcome import evicted, loaded, nodes, schedule, statuses

POOLS = ("a", "b")
SITE = [
    [b.node(pool, labels={"pool": pool}) for pool in POOLS],
    [b.flavor(pool, topology=None) for pool in POOLS],
    b.priority_classes(),
]
EVICTING = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
ALWAYS_NEXT = {"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "TryNextFlavor"}


def queues(own, lent=None, **fungibility):
    mine = b.queue("q", own, cohort="all", preemption=EVICTING, flavorFungibility=fungibility)
    return [mine, b.queue("other", lent or dict.fromkeys(POOLS, 0), cohort="all")]


def runs(name, pool, queue="q"):
    return b.running_job(name, [pool], b.spec(8, priorityClassName="low"), queue=queue)


def job(name="new", priority="mid", **options):
    return b.job(name, 1, b.spec(8, priorityClassName=priority), queue="q", **options)


def taken(plan):
    (node,) = {*plan.bindings["node"].to_pylist(), *plan.nominations["node"].to_pylist()}
    return node, plan.evictions["gang"].to_pylist()


def test_it_reclaims_in_a_later_flavor_before_it_preempts():
    plan = schedule(SITE, queues({"a": 8, "b": 8}), runs("own", "a"), runs("guest", "b", "other"), job())
    assert taken(plan) == ("b", ["guest"])


def test_it_waits_for_pods_that_end_in_a_later_flavor():
    pod = b.pod("ending", b.spec(8, priorityClassName="low"), on="b", labels=b.queued("q"))
    plan = schedule(SITE, queues({"a": 8, "b": 8}), runs("guest", "a", "other"), b.terminating(pod), job())
    assert taken(plan) == ("b", [])


def test_it_evicts_a_filler_in_a_later_flavor_before_queued_work():
    filler = b.pod("filler", b.spec(8, priority=-1), on="b")
    plan = schedule(SITE, queues({"a": 8, "b": 8}), runs("guest", "a", "other"), filler, job())
    assert evicted(plan) == {"filler"}


@pytest.mark.parametrize(
    ("fungibility", "expected"),
    [
        ({}, ("b", [])),
        ({"whenCanPreempt": "MayStopSearch"}, ("a", ["own"])),
        (ALWAYS_NEXT, ("b", [])),
        (ALWAYS_NEXT | {"preference": "BorrowingOverPreemption"}, ("b", [])),
        (ALWAYS_NEXT | {"preference": "PreemptionOverBorrowing"}, ("a", ["own"])),
    ],
)
def test_preempting_in_one_flavor_against_borrowing_in_the_next(fungibility, expected):
    plan = schedule(SITE, queues({"a": 8, "b": 0}, {"a": 0, "b": 8}, **fungibility), runs("own", "a"), job())
    assert taken(plan) == expected


def test_preemption_may_be_preferred_to_borrowing_in_an_earlier_flavor():
    tree = queues({"a": 0, "b": 8}, {"a": 8, "b": 0}, preference="PreemptionOverBorrowing", **ALWAYS_NEXT)
    assert taken(schedule(SITE, tree, runs("own", "b"), job())) == ("b", ["own"])


@pytest.mark.parametrize(("policy", "node"), [("MayStopSearch", "a"), ("TryNextFlavor", "b")])
def test_the_nearest_lender(policy, node):
    tree = [b.cohort("company", {"a": 8, "b": 0}), b.cohort("all", {"a": 0, "b": 8}, parent="company")]
    assert nodes(schedule(SITE, tree, queues({"a": 0, "b": 0}, whenCanBorrow=policy), job())) == {node: 1}


@pytest.mark.parametrize("is_nominated", [True, False])
def test_room_that_is_taken_back_leaves_no_tie_to_its_flavor(is_nominated):
    blocker, victim = b.pod("blocker", b.spec(8, priority=10**6), on="b"), runs("victim", "a") * is_nominated
    scheduler = loaded(SITE, queues({"a": 8, "b": 8}), blocker, victim, job())
    assert taken(scheduler.schedule())[0] == "a"
    scheduler.apply(job(labels={"edited": "yes"}))
    assert nodes(scheduler.schedule()) == {}
    scheduler.apply(job("urgent", "high"))
    assert statuses(scheduler.schedule())["urgent"] == "Preempting"
    scheduler.delete(blocker)
    assert nodes(scheduler.schedule(), "new") == {"b": 1}


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (b.flavor("a", topology=None, nodeTaints=[b.taint("other")]), "Constraints"),
        (b.cluster_queue("q", {"a": 8}, admissionChecksStrategy={"admissionChecks": [{"name": "x"}]}), "Held"),
    ],
)
def test_a_nomination_ends_when_its_flavor_is_closed_to_it(edit, reason):
    victim = runs("victim", "a")
    scheduler = loaded(SITE, b.queue("q", {"a": 8}, preemption=EVICTING), victim, job())
    assert taken(scheduler.schedule()) == ("a", ["victim"])
    scheduler.apply(edit)
    scheduler.delete(victim)
    assert statuses(scheduler.schedule()) == {"new": reason}


def test_pods_that_end_stay_charged_to_the_flavor_of_their_node():
    owner, *pods = b.running_job("old", ["b", "b"], b.spec(4), queue="q")
    scheduler = loaded(SITE, queues({"a": 0, "b": 8}), owner, [b.terminating(each) for each in pods])
    scheduler.delete(pods[0])
    used = {row["flavor"]: row["used"] for row in scheduler.queues().to_pylist() if row["name"] == "q"}
    assert used == {"a": 0, "b": 4}
