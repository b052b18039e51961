"""The rows of a plan, as objects for the code that carries them out."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from gangpack import Scheduler
from msgspec import Struct

from ...engine.model.rows import DeviceId, Key


class Given(Struct, gc=False):
    """A row of a plan's devices."""

    #: The pod's name for the claim. Null for an extended resource, whose name the request then has.
    claim: str | None
    request: str
    device: DeviceId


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
    #: The clock of `NodeChanges` when the node was chosen.
    planned: int = 0
    devices: tuple[Given, ...] = ()

    @property
    def key(self) -> Key:
        return Key("Pod", self.namespace, self.pod)

    def inherit(self, hold: "Placement | None") -> None:
        """Its node was chosen for the placeholder that it replaces."""
        if hold is not None and hold.node == self.node:
            self.planned = hold.planned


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


def placements(table: pa.Table, clock: int = 0) -> list[Placement]:
    return [Placement(**row, planned=clock) for row in _rows(table, Placement)]


def with_devices(bindings: list[Placement], devices: pa.Table) -> list[Placement]:
    by_name = {(each.namespace, each.pod, each.gang): each for each in bindings} if devices.num_rows else {}
    for row in devices.to_pylist():
        given = Given(row["claim"], row["request"], DeviceId(row["driver"], row["pool"], row["device"]))
        by_name[row["namespace"], row["pod"], row["gang"]].devices += (given,)
    return bindings


def evictions(table: pa.Table) -> list[Eviction]:
    return [Eviction(**row) for row in _rows(table, Eviction)]


def forget(scheduler: Scheduler, rows: Iterable[Placement | Eviction]) -> None:
    if names := [{"namespace": row.namespace, "pod": row.pod, "gang": row.gang} for row in rows]:
        scheduler.forget(names)


def _rows(table: pa.Table, row: type[Struct]) -> list[dict[str, Any]]:
    if not table.num_rows:
        return []
    return list(table.select([name for name in table.column_names if name in row.__struct_fields__]).to_pylist())
