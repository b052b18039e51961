"""One job's progress, and the account of its time."""

import math

from msgspec import Struct

from .network import Pace
from .study import Jobs
from .trace import Job

_UNHINDERED = Pace()


class Run(Struct, gc=False):
    """Amounts of GPU time are in GPU-seconds. Every figure is complete up to `since`."""

    job: Job
    since: float
    #: A node per pod. Empty while it waits.
    nodes: list[int]
    pace: Pace = _UNHINDERED
    racks: int = 1
    #: It is as tightly packed as its size allows.
    tight: bool = True
    #: Seconds of its duration that it has completed.
    done: float = 0.0
    #: It makes no progress before this time.
    ready: float = 0.0
    #: When it will end as it is placed now.
    due: float = math.inf
    start: float = math.nan
    finish: float = math.nan
    waited: float = 0.0
    communicated: float = 0.0
    cross_rack_bytes: float = 0.0
    held: float = 0.0
    #: The part of `held` that lies in the window.
    held_in_window: float = 0.0
    #: The parts of `held` for which it had a choice of placements, and for which that was the tightest.
    held_as_gang: float = 0.0
    held_tightly: float = 0.0
    #: The parts of `held` that went to a wider placement, to restarts, and to work that was lost.
    slowed: float = 0.0
    restarting: float = 0.0
    lost: float = 0.0
    preemptions: int = 0
    requeues: int = 0

    def advance(self, now: float, window: float) -> None:
        since, self.since = self.since, now
        if not self.nodes:
            self.waited += now - since
            return
        ask, pace = self.job.ask, self.pace
        gpus = len(self.nodes) * ask.gpus_per_pod
        busy = max(0.0, now - max(since, self.ready))
        self.held += gpus * (now - since)
        self.held_in_window += gpus * max(0.0, min(now, window) - since)
        self.restarting += gpus * max(0.0, min(now, self.ready) - since)
        self.done += busy * self._speed()
        self.communicated += busy * pace.communicating
        if ask.pods > 1:
            self.held_as_gang += gpus * (now - since)
            self.held_tightly += gpus * (now - since) * self.tight
            self.slowed += gpus * busy * (1 - 1 / pace.stretch)
            self.cross_rack_bytes += busy * pace.hop_traffic * self.racks * (self.racks > 1)

    def _speed(self) -> float:
        return len(self.nodes) / self.job.ask.pods / self.pace.stretch

    def begin(self, now: float, settings: Jobs) -> None:
        if math.isnan(self.start):
            self.start = now
        else:
            self.ready = now + settings.restart

    def set_pace(self, pace: Pace, racks: int, tight: bool) -> None:
        self.pace, self.racks, self.tight = pace, racks, tight
        self.due = max(self.since, self.ready) + max(0.0, self.job.duration - self.done) / self._speed()

    def stop(self, settings: Jobs) -> None:
        """Go back to waiting, and to the last checkpoint."""
        undone = self.done % settings.checkpoint if settings.checkpoint else 0.0
        self.done -= undone
        self.lost += undone * self.job.ask.pods * self.job.ask.gpus_per_pod
        self.nodes, self.due = [], math.inf
        self.requeues += 1

    def estimate_left(self, settings: Jobs) -> float | None:
        if self.job.estimate is None:
            return None
        return settings.restart + self.job.estimate * max(0.0, 1 - self.done / (self.job.duration or 1.0))
