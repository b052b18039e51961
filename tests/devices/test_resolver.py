"""The resolver's own state: through Ctrl-C, in forks, and on clusters that do not need it."""

import pytest
from gangpack.engine.devices.demand import PodRewriter

from ..properties.test_interrupts import interrupted_at
from ..reference import build as b
from ..reference.outcome import decisions, flatten, loaded
from . import build as d

FIRST_DRA_NODE = flatten(d.dra_node("dra"), d.holder("holder", "dra", [0]), d.claimant("late"))
#: Each adds or lifts the restrictions on plain requests, and so rewrites pods that it does not name.
CHANGES = {
    "first": ([], lambda scheduler: scheduler.apply(FIRST_DRA_NODE)),
    "last": (FIRST_DRA_NODE, lambda scheduler: scheduler.delete(FIRST_DRA_NODE[:2])),
}


def cluster(*parts):
    return loaded(d.node("plain", 1), d.device_class(), d.whole("one"), d.whole("two"), d.claimant("early"), *parts)


def outcome(scheduler):
    """Now, and after changes whose joins need the objects as they were first given."""
    plans = [decisions(scheduler.fork().schedule())]
    scheduler.apply(d.resource_slice("dra", 3), d.node("dra", 0))
    plans.append(decisions(scheduler.fork().schedule()))
    scheduler.apply(d.device_class(extendedResourceName=b.GPU))
    return [*plans, decisions(scheduler.schedule())]


@pytest.mark.seeds(2)
@pytest.mark.parametrize("name", CHANGES)
def test_an_interrupted_change_of_devices_happens_whole_or_not_at_all(rng, name):
    objects, change = CHANGES[name]
    scheduler = cluster(objects)
    change(scheduler.fork())  # Selectors are compiled only once, in lines that later calls do not run.
    changed = scheduler.fork()
    lines = interrupted_at(-1, lambda: change(changed))
    allowed, seen = [outcome(scheduler.fork()), outcome(changed)], set()
    assert allowed[0] != allowed[1]
    for line in range(rng.randint(1, lines // 50), lines, lines // 50):
        twin = scheduler.fork()
        interrupted_at(line, lambda twin=twin: change(twin))
        if rng.random() < 0.5:
            interrupted_at(rng.randrange(1, 500), twin.queues)
        found = outcome(twin)
        assert found in allowed, f"interrupted at line {line}"
        seen.add(allowed.index(found))
    assert seen == {0, 1}


def test_a_fork_resolves_on_its_own():
    scheduler = cluster(FIRST_DRA_NODE)
    twin = scheduler.fork()
    twin.delete(FIRST_DRA_NODE, d.device_class())
    assert outcome(scheduler) == outcome(cluster(FIRST_DRA_NODE))


def test_pods_without_claims_are_not_rewritten_for_a_device_class_alone(monkeypatch):
    rewritten, rows = [], PodRewriter.rows
    monkeypatch.setattr(PodRewriter, "rows", lambda self, row: rewritten.append(row.name) or rows(self, row))
    cluster()
    assert rewritten == ["early"]
