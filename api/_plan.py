from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa
from gangpack.engine.plan.admitted import Admitted
from gangpack.engine.plan.devices import device_table
from gangpack.engine.plan.exports import admitted, existing
from gangpack.engine.plan.gang_rows import gang_table
from gangpack.engine.plan.snapshot import Snapshot
from gangpack.engine.plan.warnings import Warnings


class Plan:
    """What one cycle decided: `bindings`, `devices`, `nominations`, `evictions`, `gangs` and `warnings`, in Arrow.

    A plan never changes.
    """

    def __init__(self, snapshot: Snapshot, warnings: Warnings) -> None:
        self._snapshot = snapshot
        self._warnings = warnings

    @property
    def bindings(self) -> pa.Table:
        """Pods whose room is free now."""
        return self._snapshot.bindings.table

    @property
    def devices(self) -> pa.Table:
        """The devices to allocate to the claims of the pods in `bindings`."""
        return self._devices

    @property
    def nominations(self) -> pa.Table:
        """Pods to bind once their victims are gone."""
        return self._snapshot.nominations.table

    @property
    def evictions(self) -> pa.Table:
        return self._snapshot.evictions

    @property
    def gangs(self) -> pa.Table:
        """Each gang that had a pod waiting, with its state and, if it waits, the reason."""
        return self._gangs

    @property
    def warnings(self) -> pa.Table:
        return self._warnings.table

    @cached_property
    def _devices(self) -> pa.Table:
        return device_table(self._snapshot.devices, self.bindings)

    @cached_property
    def _gangs(self) -> pa.Table:
        return gang_table(self._snapshot)

    def to_kubernetes(self) -> list[dict[str, Any]]:
        """A v1 Binding for each pod of `bindings` that exists."""
        from gangpack.adapters.kubernetes.binding import binding

        columns = (self.bindings[name].to_pylist() for name in ("namespace", "pod", "uid", "node"))
        rows = zip(existing(self._snapshot), *columns, strict=True)
        return [binding(*row) for exists, *row in rows if exists]

    def to_kueue(self) -> list[dict[str, Any]]:
        """An admitted Workload for each gang that this plan starts in a Kueue queue."""
        from gangpack.adapters.kueue.admission import admissions

        return admissions(self.admitted())

    def admitted(self) -> Iterator[Admitted]:
        """The same gangs as plain records, with each pod set's flavors and domains."""
        return admitted(self._snapshot)

    def __repr__(self) -> str:
        sizes = (f"{getattr(self, name).num_rows} {name}" for name in ("bindings", "nominations", "evictions"))
        return f"<Plan: {', '.join(sizes)}>"
