"""Warnings for running gangs that are short of their minimum, or will be because a node has failed."""

from collections.abc import Iterator
from typing import NamedTuple

from ...kernels import node_ops, records
from ..cache.cache import Cache
from ..storage.arrays import Array
from .overfull import Line

_NAMED_NODES = 3


class Damage(NamedTuple):
    kind: str
    namespace: str
    name: str
    #: Its pods that hold room, those on failed nodes included, and how many it needs.
    running: int
    minimum: int
    #: Why the others are missing, if it is short.
    cause: str | None
    #: For each of its pods on a failed node, that node's name and whether it exists.
    failed: tuple[tuple[str, bool], ...]


def damage_after(cache: Cache, tried: Array) -> tuple[Damage, ...]:
    """`tried` are the gangs that a cycle has looked at, which it does for each that is short."""
    arrays, (short, unready) = cache.arrays, node_ops.damaged_gangs(cache.kernel, tried)
    failed: dict[int, list[tuple[str, bool]]] = {gang: [] for gang in short}
    for gang, node in unready:
        failed.setdefault(gang, []).append((arrays.node_names[node], node not in cache.cluster.nodes.absent))
    found = []
    for gang, nodes in failed.items():
        status, cause = arrays.gang_statuses[gang], None
        running = int(arrays.parts.rows["have"][arrays.gangs.rows["root"][gang]])
        if gang in short and arrays.gangs.rows["promised"][gang] == records.NOMINATED and not status.blocked_by:
            root = arrays.parts.rows[arrays.gangs.rows["root"][gang]]
            states = arrays.pods.rows["state"][root["first_pod"] : root["end_pod"]]
            running -= int((states == records.NOMINATED).sum())
            cause = "the others wait for its terminating pods to end"
        elif gang in short:
            cause = status.blocked_by.message if status.blocked_by else "the others have no room"
        if status.minimum > 1 and (cause or running - len(nodes) < status.minimum):
            row = status.row
            found.append(Damage(row.kind, row.namespace, row.name, running, status.minimum, cause, tuple(nodes)))
    return tuple(found)


def damage_lines(damaged: tuple[Damage, ...]) -> Iterator[Line]:
    for each in damaged:
        nodes = sorted(set(each.failed))
        causes = [f"node {name} {'is not ready' if exists else 'is missing'}" for name, exists in nodes[:_NAMED_NODES]]
        causes += [f"{len(nodes) - _NAMED_NODES} more of its nodes have failed"] * (len(nodes) > _NAMED_NODES)
        causes += filter(None, [each.cause])
        head = f"it runs {each.running - len(each.failed)} of the {each.minimum} pods that it needs"
        yield each.kind, each.namespace, each.name, f"{head}: {'; '.join(causes)}"
