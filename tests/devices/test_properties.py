"""Random histories. `World.schedule` checks that no binding overfills a card, or gives out a whole one twice."""

import pytest

from ..reference import build as b
from ..reference.outcome import gangs, unordered
from .build import seats
from .world import World

COLUMNS = ("name", "state", "placed", "running", "reason")


@pytest.mark.seeds(10)
@pytest.mark.parametrize("scorer", ["pack", "spread", "fragmentation"])
def test_no_card_is_overfilled_and_no_pod_that_fits_waits(rng, scorer):
    world = World(rng, scorer=scorer, preemption=False)
    for _ in world.steps():
        for name, row in gangs(world.schedule()).items():
            if name in world.members and row["state"] == "Pending":
                assert not world.has_room(world.members[name].ask), row


@pytest.mark.seeds(10)
@pytest.mark.parametrize("scorer", ["pack", "fragmentation"])
def test_no_card_is_overfilled_under_preemption(rng, scorer):
    world = World(rng, priorities=tuple(b.PRIORITIES), scorer=scorer)
    for _ in world.steps():
        world.schedule()
    # Each round of evictions serves at least the highest priority that still waits.
    for _ in range(12):
        world.evict()
        plan = world.schedule()
    assert not plan.nominations.num_rows and not plan.evictions.num_rows


@pytest.mark.seeds(10)
def test_no_card_is_overfilled_under_reservations(rng):
    world = World(rng, priorities=("low", "high"), reserve_after={"priority-class/high": 0}, preemption=False)
    for time, _ in enumerate(world.steps()):
        world.schedule(b.EPOCH + 1000 + time)


@pytest.mark.seeds(20)
def test_any_history_leaves_the_cards_of_a_fresh_load(rng):
    world = World(rng, preemption=False, cache=False)
    for _ in world.steps(20):
        fresh = world.fresh()
        expected = fresh.schedule()
        plan = world.schedule()
        assert seats(plan) == seats(expected)
        assert unordered(plan.gangs, *COLUMNS) == unordered(expected.gangs, *COLUMNS)
        assert unordered(plan.warnings) == unordered(expected.warnings)
