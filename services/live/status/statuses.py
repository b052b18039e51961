"""Why each gang waits, kept up to date from the rows that differ between one plan's `gangs` and the next."""

import struct
from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from ....engine.model.rows import Key, short_kind
from ..cache.ownership import Name

#: What comes before the time in a message.
ESTIMATE = "; it is expected to start by "
_COLUMNS = ["namespace", "name", "kind", "queue", "state", "reason", "message", "running", "minimum"]
#: `pa.scalar` would import pandas.
_SLASH = pa.StringArray.from_buffers(1, pa.py_buffer(struct.pack("ii", 0, 1)), pa.py_buffer(b"/"))[0]


class Status(Struct, frozen=True, gc=False):
    #: The gang, with the short kind that plans give.
    gang: Key
    reason: str
    message: str
    running: int
    minimum: int
    queue: str | None


class Statuses:
    """Owns the status of each gang that waits, and the last table's rows as text, to compare the next with."""

    def __init__(self) -> None:
        #: The names of the gangs that run under their minimum.
        self.short: set[Name] = set()
        self._by_name: dict[Name, dict[str, Status]] = {}
        self._estimates: dict[Key, str] = {}
        self._estimated: set[Name] = set()
        self._names = self._lines = pa.chunked_array([pa.nulls(0, pa.string())])

    def has_waiting(self) -> bool:
        return bool(self._by_name)

    def set_estimates(self, estimates: dict[Key, str]) -> None:
        """A gang that gains or loses its estimate counts as changed."""
        self._estimated |= {gang[1:] for gang in estimates.keys() ^ self._estimates.keys()}
        self._estimates = estimates

    def message(self, status: Status) -> str:
        start = self._estimates.get(status.gang)
        return f"{status.message}{ESTIMATE}{start}" if start else status.message

    def named(self, name: Name) -> Collection[Status]:
        return self._by_name.get(name, {}).values()

    def nearest(self, ancestry: Iterable[Key]) -> Status | None:
        """The status of the first of these that the plan knows as a gang."""
        for key in ancestry:
            if (kinds := self._by_name.get(key[1:])) and (status := kinds.get(short_kind(key.kind))):
                return status
        return None

    def update(self, gangs: pa.Table) -> set[Name]:
        """Returns the names of the gangs that changed in more than their message."""
        table = gangs.select(_COLUMNS)
        names, lines = _joined(table.columns[:2]), _joined(table.columns)
        differing = [*_absent(names, lines, self._lines), *_absent(self._names, self._lines, lines)]
        self._names, self._lines = names, lines
        stale = pc.unique(pa.chunked_array(differing, pa.string()))
        before = {name: self._by_name.pop(name, {}) for name in map(_split, stale.to_pylist())}
        self.short -= before.keys()
        for row in table.filter(pc.is_in(names, stale)).to_pylist():
            if reason := "Preempting" if row["state"] == "Preempting" else row["reason"]:
                gang = Key(row["kind"], row["namespace"], row["name"])
                status = Status(gang, reason, row["message"], row["running"], row["minimum"], row["queue"])
                self._by_name.setdefault(gang[1:], {})[gang.kind] = status
                if 0 < status.running < status.minimum:
                    self.short.add(gang[1:])
        estimated, self._estimated = self._estimated, set()
        return estimated | {name for name, old in before.items() if _gist(old.values()) != _gist(self.named(name))}


def _joined(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*(each.cast(pa.string()) for each in columns), _SLASH, null_handling="replace")


def _absent(names: pa.ChunkedArray, lines: pa.ChunkedArray, others: pa.ChunkedArray) -> list[pa.Array]:
    """The names whose line is not among the others."""
    return list(names.filter(pc.invert(pc.is_in(lines, others.combine_chunks()))).chunks)


def _split(text: str) -> Name:
    namespace, _, name = text.partition("/")
    return namespace, name


def _gist(statuses: Iterable[Status]) -> set[tuple[object, ...]]:
    return {(each.gang, each.reason, each.running, each.minimum, each.queue) for each in statuses}
