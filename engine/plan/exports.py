"""What a plan's exports to other controllers need, beyond its tables."""

import math
from collections.abc import Iterator

import numpy as np

from ...kernels import records
from ..gangs.info import GangStatus
from ..nodes.cards import as_asked
from .admitted import Admitted, AdmittedSet
from .gang_rows import flavors_of
from .snapshot import Snapshot


def existing(snapshot: Snapshot) -> list[bool]:
    """For each binding, whether its pod is more than a placeholder."""
    found: list[bool] = (snapshot.bindings.flags & records.PLACEHOLDER == 0).tolist()
    return found


def admitted(snapshot: Snapshot) -> Iterator[Admitted]:
    """The gangs that a cycle started in a `lending` queue."""
    bindings = snapshot.bindings
    outcomes, statuses = snapshot.outcomes, snapshot.gang_statuses
    rows = np.flatnonzero((outcomes["placed"] > 0) & (outcomes["running"] == 0))
    owners, firsts = np.unique(bindings.gangs, return_index=True)
    starts = dict(zip(owners.tolist(), firsts.tolist(), strict=True))
    columns = (bindings.table[name].to_pylist() for name in ("pod_set", "rank"))
    pods = list(zip(*columns, bindings.nodes.tolist(), strict=True))
    for index, outcome, status in zip(snapshot.gangs[rows].tolist(), outcomes[rows], statuses[rows], strict=True):
        # One that could not start now only keeps the room of an earlier admission, and has no flavors worked out.
        if status.admission.lending and status.pod_sets:
            mine = sorted(pods[starts[index] : starts[index] + outcome["placed"]])
            yield Admitted(
                kind=status.row.kind,
                namespace=status.row.namespace,
                name=status.row.name,
                uid=status.row.uid,
                workload=status.workload,
                local_queue=status.admission.route,
                cluster_queue=status.admission.name,
                pod_sets=tuple(_sets(status, int(outcome["option"]), snapshot, mine)),
                time=None if math.isnan(snapshot.now) else snapshot.now,
            )


def _sets(
    gang_status: GangStatus, option: int, snapshot: Snapshot, pods: list[tuple[str, int, int]]
) -> Iterator[AdmittedSet]:
    flavors = dict(flavors_of(gang_status, option, snapshot.resources[0]))
    picked = dict(zip(gang_status.pod_sets, gang_status.options.options[option].picked, strict=True))
    leaves = {part.name: (part.pod_set, part.shape) for part, _ in gang_status.parts if part.pod_set and part.shape}
    listed = [each.name for each in gang_status.row.pod_sets]
    known = {level.name: level for level in snapshot.trees[gang_status.options.options[option].tree].levels}
    for name in sorted(leaves, key=lambda each: (listed.index(each) if each in listed else len(listed), each)):
        members, shape = leaves[name]
        pod_set, template = members.name, members.template
        nodes = [node for own_set, _, node in pods if own_set == name]
        wanted = next((offer.levels for offer in picked[pod_set] if offer and offer.levels), ())
        levels = [known[key] for key in wanted if key in known]
        requests = as_asked(shape, snapshot.resources[0])
        yield AdmittedSet(
            name=(template and template.admitted_as) or name,
            count=len(nodes),
            requests=requests,
            usage=gang_status.admission.accounting.charged(requests, shape, snapshot.resources[0], 1),
            flavors=flavors[pod_set],
            levels=tuple(level.name for level in levels),
            paths=tuple(tuple(level.values[level.codes[node]] for level in levels) for node in nodes) if levels else (),
        )
