"""A turn whose search would not end in any useful time, and what stops it."""

import signal

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, loaded, scheduled, statuses

ENDLESS = 2**40


def cluster():
    """The skews of `spread` cannot both hold, as one rack is small. A search has to try layouts to see that."""
    racks = ["small"] * 40 + ["a", "b"] * 130
    rules = [b.spread(level, {"app": "spread"}) for level in (b.RACK, b.HOST)]
    return [
        [b.node(f"n{index}", rack=rack) for index, rack in enumerate(racks)],
        b.job("before", 1, b.spec(1), created=0),
        b.job("spread", 500, b.spec(2, topologySpreadConstraints=rules), pod_labels={"app": "spread"}, created=1),
        b.job("after", 299, b.spec(8), created=2),
    ]


def test_the_search_limit_ends_it_and_others_go_on():
    plan = loaded(cluster(), search_limit=10_000).schedule()
    assert statuses(plan) == {"before": "Scheduled", "spread": "SearchLimit", "after": "Scheduled"}
    assert "search_limit" in gangs(plan)["spread"]["message"]


def test_the_budget_ends_it_without_a_trace():
    objects = cluster()
    scheduler = loaded(objects, search_limit=ENDLESS)
    assert scheduled(scheduler.schedule(budget=0)) == {"before"}
    for _ in range(2):
        plan = scheduler.schedule(budget=0)
        assert not scheduled(plan)
        assert all("time budget" in gangs(plan)[name]["message"] for name in ("spread", "after"))
    scheduler.delete(objects[2])
    assert scheduled(scheduler.schedule()) == {"after"}


def test_a_signal_handler_that_raises_ends_it_and_the_cycle_is_taken_back():
    def give_up(*_):
        raise TimeoutError

    objects = cluster()
    scheduler = loaded(objects, search_limit=ENDLESS)
    before = signal.signal(signal.SIGVTALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(TimeoutError):
            scheduler.schedule()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    scheduler.delete(objects[2])
    assert scheduled(scheduler.schedule()) == {"before", "after"}
