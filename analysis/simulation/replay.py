"""The event loop: all that happens at one instant goes to the engine together, and then it plans."""

import math
from array import array
from collections.abc import Callable
from functools import cache, partial
from heapq import heapify, heappop, heappush

from msgspec import structs

from ...engine.model.rows import Key, Row
from .driver import Driver, impossible_asks
from .generator import Outage
from .network import pace_of
from .row_builder import RowBuilder
from .run import Run
from .study import Policy, Study
from .trace import Job
from .world import World

# Events of one instant are taken in this order, before its arrivals. At the last two, a job has waited long enough to
# reserve or to give up a preference, or has run long enough to be evicted.
FINISH, REPAIR, FAILURE, WAIT_OVER, PREEMPTABLE = range(5)
#: What the timeline records after each instant. Each holds until the next.
SERIES = ("time", "used", "reserved", "down", "waiting")
_MOST_CYCLES_AT_ONCE = 100
_PROGRESS_STEP = 256


def after(start: float, seconds: float) -> float:
    """The time at which the engine, which subtracts, first sees that this long has passed."""
    time = start + seconds
    while time - start < seconds:
        time = math.nextafter(time, math.inf)
    return time


class Replay:
    """Owns the event queue, each job's progress and the timeline, for one policy on one trace."""

    def __init__(self, world: World, study: Study, policy: Policy, jobs: list[Job], outages: list[Outage]) -> None:
        self.layout = layout = world.layout
        self.runs = [Run(job, job.submit, []) for job in jobs]
        #: Utilisation and shares count up to the last arrival, so that the tail of long jobs does not drown them.
        self.window = jobs[-1].submit or math.inf
        self.timeline = array("d")
        #: The time at which half of the jobs had arrived, and each running job's nodes then.
        self.snapshot_time = jobs[len(jobs) // 2].submit
        self.snapshot: dict[int, list[int]] = {}
        self._settings = study.jobs
        self._builder = builder = RowBuilder(world, study, policy, dict.fromkeys(job.ask.tenant for job in jobs))
        self.impossible = impossible_asks(builder, jobs)
        self.driver = Driver(builder)
        self._has_fractions = any(job.ask.gpus_per_pod < 1 for job in jobs)
        self.waited = self.driver.waited
        self._wait_limits = sorted({builder.config.hold_preferred, *builder.config.reserve_after.values()} - {0})
        self._tightest = cache(layout.tightest_span)
        self._pace = cache(partial(pace_of, study.network))
        self._domains: list[list[int]] = layout.domains.tolist()
        self._events = [(each.start, FAILURE, each.node) for each in outages]
        # A repair that takes no time still comes after its failure.
        self._events += [(max(each.end, math.nextafter(each.start, math.inf)), REPAIR, each.node) for each in outages]
        heapify(self._events)
        self._live: dict[int, Run] = {}
        #: Jobs that run with fewer pods than they want.
        self._below_desired: set[int] = set()
        #: Changes that the engine has yet to hear of.
        self._rows: list[Row] = []
        self._deleted: list[Key] = []
        self._requeued: list[int] = []
        self._used_gpus = 0.0
        self._down_gpus = 0
        self._waiting = 0

    def run(self, progress: Callable[[int], object] | None = None) -> None:
        """`progress` is told how many jobs have arrived."""
        runs, events, timeline = self.runs, self._events, self.timeline
        arrived = reported = 0
        # How many jobs waited after the last instant, and when that was.
        queued, then = 0, 0.0
        while arrived < len(runs) or (events and self._live):
            arrival = runs[arrived].job.submit if arrived < len(runs) else math.inf
            now = min(events[0][0], arrival) if events else arrival
            happened = False
            while events and events[0][0] == now:
                happened |= self._handle(*heappop(events))
            while arrived < len(runs) and runs[arrived].job.submit == now:
                self._arrive(arrived, now)
                arrived += 1
                happened = True
            if not happened:
                continue
            if queued:
                self.driver.add_waits(now - then)
            if self._waiting or self._below_desired or self._builder.keeps_history:
                self._plan(now)
            queued, then = self._waiting, now
            reserved = 0.0
            if queued and self._builder.config.reserve_after:
                reserved = (
                    self.layout.total
                    - self._used_gpus
                    - self._down_gpus
                    - self.driver.available_gpus(self._has_fractions)
                )
            timeline.extend((now, self._used_gpus, reserved, self._down_gpus, self._waiting))
            if now == self.snapshot_time:
                self.snapshot = {number: list(run.nodes) for number, run in self._live.items() if run.nodes}
            if progress and arrived >= min(reported + _PROGRESS_STEP, len(runs)) > reported:
                progress(arrived)
                reported = arrived
        for run in self._live.values():
            run.advance(then, self.window)

    def _arrive(self, number: int, now: float) -> None:
        run = self.runs[number]
        if run.job.ask in self.impossible:
            return
        self._live[number] = run
        self._waiting += 1
        self._rows.append(self._builder.gang(number, run.job, run.job.estimate))
        for seconds in self._wait_limits:
            heappush(self._events, (after(now, seconds), WAIT_OVER, number))

    def _handle(self, now: float, kind: int, subject: int) -> bool:
        """Returns whether the event still matters, so that a cycle has to follow."""
        if kind in (FAILURE, REPAIR):
            self._set_health(subject, kind == REPAIR, now)
            return True
        run = self._live.get(subject)
        if run is None or (kind == FINISH and run.due != now):
            return False
        if kind == WAIT_OVER:
            return len(run.nodes) < run.job.ask.pods
        if kind == PREEMPTABLE:
            return self._waiting > 0
        run.advance(now, self.window)
        self._release(subject, run)
        run.finish, run.nodes = now, []
        del self._live[subject]
        return True

    def _release(self, number: int, run: Run) -> None:
        self._used_gpus -= len(run.nodes) * run.job.ask.gpus_per_pod
        self._below_desired.discard(number)
        self._deleted.append(self._builder.key(number, run.job))

    def _requeue(self, number: int, run: Run) -> None:
        self._release(number, run)
        run.stop(self._settings)
        self._waiting += 1
        self._requeued.append(number)

    def _set_health(self, node: int, healthy: bool, now: float) -> None:
        row = self._builder.nodes[node]
        self._rows = [each for each in self._rows if (each.kind, each.name) != (row.kind, row.name)]
        self._rows.append(row if healthy else structs.replace(row, ready=False, allocatable=(), devices=()))
        self._down_gpus += int(self.layout.gpus[node]) * (-1 if healthy else 1)
        for number, run in self._live.items():
            if node in run.nodes:
                run.advance(now, self.window)
                self._requeue(number, run)

    def _send_changes(self) -> None:
        if self._rows or self._deleted:
            self.driver.change(self._rows, self._deleted)
            self._rows, self._deleted = [], []
        # These were deleted just now, so that they keep none of their nodes.
        if self._requeued:
            runs = [(number, self.runs[number]) for number in self._requeued]
            rows: list[Row] = [self._builder.gang(at, run.job, run.estimate_left(self._settings)) for at, run in runs]
            self.driver.change(rows, [])
            self._requeued = []

    def _plan(self, now: float) -> None:
        for _ in range(_MOST_CYCLES_AT_ONCE):
            self._send_changes()
            started, evicted, unsettled = self.driver.cycle(now)
            for number, nodes in evicted.items():
                self._move(number, nodes, started.pop(number, []), now)
            for number, nodes in started.items():
                self._move(number, [], nodes, now)
            if not unsettled:
                return
        raise RuntimeError(f"the engine still evicts after {_MOST_CYCLES_AT_ONCE} cycles at time {now}")

    def _move(self, number: int, lost: list[int], gained: list[int], now: float) -> None:
        run = self._live[number]
        ask = run.job.ask
        run.advance(now, self.window)
        if not run.nodes:
            self._waiting -= 1
            run.begin(now, self._settings)
        run.preemptions += bool(lost)
        for node in lost:
            run.nodes.remove(node)
        run.nodes += gained
        self._used_gpus += (len(gained) - len(lost)) * ask.gpus_per_pod
        if len(run.nodes) < ask.min_pods:
            self._requeue(number, run)
            return
        if len(run.nodes) < ask.pods:
            self._below_desired.add(number)
        else:
            self._below_desired.discard(number)
        self._set_pace(run)
        heappush(self._events, (run.due, FINISH, number))
        if gained and self._builder.config.minimum_run_time:
            heappush(self._events, (after(now, self._builder.config.minimum_run_time), PREEMPTABLE, number))

    def _set_pace(self, run: Run) -> None:
        pods, size = len(run.nodes), run.job.ask.gpus_per_pod
        span, tightest, racks = 0, 0, 1
        if pods > 1:
            # Nodes are in tree order, so a domain that holds the first and the last holds them all.
            first, last = min(run.nodes), max(run.nodes)
            span = next(span for span, domains in enumerate(self._domains) if domains[first] == domains[last])
            tightest, racks = self._tightest(pods, size), len({self._domains[1][node] for node in run.nodes})
        run.set_pace(self._pace(math.ceil(pods * size), span, tightest, run.job.communication), racks, span == tightest)
