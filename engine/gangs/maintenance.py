"""Maintenance windows. A node states one in a label, and is closed to the gangs that would still run then."""

import math
from collections.abc import Iterable

import numpy as np

from ..model.rows import MAINTENANCE, Requirement, Selector
from ..storage.arrays import Array
from ..storage.forking import Mutable


def _span(text: str) -> tuple[float, float]:
    """A window that cannot be read never ends."""
    try:
        start, end = map(float, text.split("/"))
    except ValueError:
        return -math.inf, math.inf
    return (start, end) if start <= end else (-math.inf, math.inf)


class Maintenance(Mutable):
    """Owns the windows and the time that the waiting gangs have been compiled for."""

    def __init__(self) -> None:
        self._now = math.nan
        self.windows: dict[str, tuple[float, float]] = {}

    def _closes(self, window: str, run_times: Array) -> Array:
        """While the time is unknown, every window is closed."""
        start, end = self.windows.get(window, (math.nan, math.nan))
        if math.isnan(start) or end <= self._now:
            return np.zeros(len(run_times), np.bool_)
        return ~(self._now + run_times <= start)

    def selector(self, run_time: float) -> Selector:
        closed = tuple([each for each in self.windows if self._closes(each, np.array([run_time]))[0]])
        return (Requirement(MAINTENANCE, "NotIn", closed),) if closed else ()

    def follow(self, windows: Iterable[str], now: float, run_times: Array) -> Array:
        """Returns, for each run time, whether its selector has changed."""
        spans = {each: self.windows.get(each) or _span(each) for each in sorted(windows)}
        names = spans.keys() | self.windows.keys()
        before = [self._closes(each, run_times) for each in names]
        self._now, self.windows = now, {name: span for name, span in spans.items() if not span[1] <= now}
        changed = np.zeros(len(run_times), np.bool_)
        for name, was_closed in zip(names, before, strict=True):
            changed |= was_closed != self._closes(name, run_times)
        return changed
