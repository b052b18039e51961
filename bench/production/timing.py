"""Plays events on a long-lived scheduler. An event's time is the CPU time of the change, a cycle and its bindings."""

from collections.abc import Iterator
from itertools import count
from statistics import median
from time import process_time
from typing import NamedTuple

import gangpack

from .events import EVENTS, Change, Events
from .manifests import NOW

ROUNDS = 5
#: Evictions make room for others to preempt in, so one wave may follow another.
_MOST_WAVES = 20


class EventTime(NamedTuple):
    event: str
    median_seconds: float
    worst_seconds: float
    #: The median of the part before the cycle.
    change_seconds: float


class Player:
    """Owns the clock of a scheduler that holds `production`, and carries out its evictions as a cluster would."""

    def __init__(self, scheduler: gangpack.Scheduler) -> None:
        self.scheduler = scheduler
        self._ticks = count()

    def change(self, change: Change) -> None:
        if change.applied:
            self.scheduler.apply(*change.applied)
        if change.deleted:
            self.scheduler.delete(*change.deleted)

    def cycle(self) -> gangpack.Plan:
        plan = self.scheduler.schedule(NOW + next(self._ticks) / 100)
        plan.bindings.to_pylist()
        return plan

    def settle(self, plan: gangpack.Plan) -> gangpack.Plan:
        """Deletes the plan's victims, and those of the cycles that follow. Returns the last plan."""
        for _ in range(_MOST_WAVES):
            if not plan.evictions.num_rows:
                break
            names = [{"namespace": row["namespace"], "name": row["pod"]} for row in plan.evictions.to_pylist()]
            self.scheduler.delete([{"apiVersion": "v1", "kind": "Pod", "metadata": name} for name in names])
            plan = self.cycle()
        return plan


def time_events(player: Player, events: Events) -> Iterator[EventTime]:
    for name, draw in EVENTS.items():
        changes, totals = [], []
        for _ in range(ROUNDS):
            change = draw(events)
            started = process_time()
            player.change(change)
            changes.append(process_time() - started)
            plan = player.cycle()
            totals.append(process_time() - started)
            player.settle(plan)
        yield EventTime(name, median(totals), max(totals), median(changes))
