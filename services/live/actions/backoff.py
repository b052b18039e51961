"""Waits that double with each failure."""

import time
from collections import OrderedDict
from collections.abc import Hashable

LONGEST = 3600.0


class Backoff:
    """Owns each subject's last wait, and when it began. A subject that has not failed for long starts afresh."""

    def __init__(self, initial: float) -> None:
        self._initial = initial
        self._last: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def next(self, subject: Hashable) -> float:
        """Notes a failure, and returns the seconds to wait."""
        now = time.monotonic()
        while self._last and next(iter(self._last.values()))[0] < now - 2 * LONGEST:
            self._last.popitem(last=False)
        _, before = self._last.pop(subject, (now, self._initial / 2))
        self._last[subject] = now, min(2 * before, LONGEST)
        return self._last[subject][1]

    def left(self, subject: Hashable) -> float:
        began, wait = self._last.get(subject, (0.0, 0.0))
        return max(0.0, began + wait - time.monotonic()) if wait else 0.0

    def reset(self, subject: Hashable) -> None:
        self._last.pop(subject, None)
