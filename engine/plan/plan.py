"""What one cycle decided."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...kernels import records
from ..gangs.info import GangStatus
from .admitted import Admitted, AdmittedSet
from .gang_rows import flavors_of, gang_table
from .snapshot import Snapshot
from .warnings import Warnings


class Plan:
    """The tables of one cycle. A plan never changes."""

    def __init__(self, snapshot: Snapshot, warnings: Warnings) -> None:
        self._snapshot = snapshot
        self._warnings = warnings

    @property
    def bindings(self) -> pa.Table:
        """Pods whose room is free now."""
        return self._snapshot.bindings.table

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
    def _gangs(self) -> pa.Table:
        return gang_table(self._snapshot)

    def _exists(self) -> list[bool]:
        """For each binding, whether its pod is more than a placeholder."""
        found: list[bool] = (self._snapshot.bindings.flags & records.PLACEHOLDER == 0).tolist()
        return found

    def _admitted(self) -> Iterator[Admitted]:
        """The gangs that this plan started in a `lending` queue."""
        snapshot = self._snapshot
        owners, firsts = np.unique(snapshot.bindings.gangs, return_index=True)
        starts = dict(zip(owners.tolist(), firsts.tolist(), strict=True))
        pods = list(
            zip(
                *(self.bindings[name].to_pylist() for name in ("pod_set", "rank")),
                snapshot.bindings.nodes.tolist(),
                strict=True,
            )
        )
        for index, outcome, gang_status in zip(
            snapshot.gangs.tolist(), snapshot.outcomes, snapshot.gang_statuses, strict=True
        ):
            if outcome["placed"] and not outcome["running"] and gang_status.admission.lending:
                row, admission, option = gang_status.row, gang_status.admission, int(outcome["option"])
                mine = sorted(pods[starts[index] : starts[index] + outcome["placed"]])
                yield Admitted(
                    kind=row.kind,
                    namespace=row.namespace,
                    name=row.name,
                    uid=row.uid,
                    workload=gang_status.workload,
                    local_queue=admission.route,
                    cluster_queue=admission.name,
                    pod_sets=tuple(_sets(gang_status, option, snapshot, mine)),
                    time=None if math.isnan(snapshot.now) else snapshot.now,
                )


def _sets(
    gang_status: GangStatus, option: int, snapshot: Snapshot, pods: list[tuple[str, int, int]]
) -> Iterator[AdmittedSet]:
    flavors = dict(flavors_of(gang_status, option, snapshot.resources[0]))
    picked = dict(zip(gang_status.pod_sets, gang_status.options.options[option].picked, strict=True))
    leaves = {
        part.name: (part.pod_set.name, part.shape) for part, _ in gang_status.parts if part.pod_set and part.shape
    }
    listed = [each.name for each in gang_status.row.pod_sets]
    known = {level.name: level for level in snapshot.trees[gang_status.options.options[option].tree].levels}
    for name in sorted(leaves, key=lambda each: (listed.index(each) if each in listed else len(listed), each)):
        pod_set, shape = leaves[name]
        nodes = [node for own_set, _, node in pods if own_set == name]
        wanted = next((offer.levels for offer in picked[pod_set] if offer and offer.levels), ())
        levels = [known[key] for key in wanted if key in known]
        yield AdmittedSet(
            name=name,
            count=len(nodes),
            requests=shape.requests,
            flavors=flavors[pod_set],
            levels=tuple(level.name for level in levels),
            paths=tuple(tuple(level.values[level.codes[node]] for level in levels) for node in nodes) if levels else (),
        )
