"""What the live loop needs of `gangpack.Scheduler`, which this layer may not import."""

from collections.abc import Iterable
from typing import Any, Protocol

from msgspec import Struct

from ...engine.model.rows import Key


class Plan(Protocol):
    @property
    def bindings(self) -> Any: ...
    @property
    def nominations(self) -> Any: ...
    @property
    def evictions(self) -> Any: ...
    @property
    def gangs(self) -> Any: ...
    @property
    def warnings(self) -> Any: ...


class Planner(Protocol):
    def apply(self, source: Any, /) -> None: ...
    def delete(self, source: Any, /) -> None: ...
    def schedule(self, now: float) -> Plan: ...
    def forget(self, rows: Any, /) -> None: ...
    def history(self) -> bytes: ...
    def restore_history(self, data: bytes, /) -> None: ...


class Placement(Struct, gc=False):
    """A row of a plan's bindings or nominations."""

    namespace: str
    pod: str
    #: Null for a placeholder.
    uid: str | None
    gang: str
    pod_set: str
    rank: int
    node: str
    gpus: list[int]
    #: The cache's clock when the node was chosen.
    planned: int = 0

    @property
    def key(self) -> Key:
        return Key("Pod", self.namespace, self.pod)


class Eviction(Struct, gc=False):
    namespace: str
    pod: str
    uid: str | None
    gang: str
    node: str
    preemptor: str | None
    reason: str

    @property
    def key(self) -> Key:
        return Key("Pod", self.namespace, self.pod)


def placements(table: Any, clock: int) -> list[Placement]:
    return [Placement(*row, planned=clock) for row in _rows(table, Placement.__struct_fields__[:-1])]  # type: ignore[misc]


def evictions(table: Any) -> list[Eviction]:
    return [Eviction(*row) for row in _rows(table, Eviction.__struct_fields__)]


def forget(scheduler: Planner, rows: Iterable[Placement | Eviction]) -> None:
    if names := [{"namespace": row.namespace, "pod": row.pod, "gang": row.gang} for row in rows]:
        scheduler.forget(names)


def _rows(table: Any, columns: Iterable[str]) -> Iterable[tuple[Any, ...]]:
    return zip(*(table[column].to_pylist() for column in columns), strict=True) if table.num_rows else ()
