"""How often to do work whose cost grows with the cluster."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

#: Such work takes at most about one part in this of the time.
_SHARE = 20


class Pace:
    """Owns the time at which the work is next due."""

    def __init__(self, interval: float) -> None:
        self._interval, self._due, self._last_cost = interval, 0.0, 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextmanager
    def run(self) -> Iterator[None]:
        """Only CPU time counts, and the lower of the last two, so that an import or a stall postpones no repair."""
        began, used = time.monotonic(), time.thread_time()
        yield
        cost = time.thread_time() - used
        self._due = began + max(self._interval, _SHARE * min(cost, self._last_cost))
        self._last_cost = cost
