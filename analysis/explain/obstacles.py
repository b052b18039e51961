"""Every reason why a gang waits: the first is removed, and the gang gets another turn, until none is left."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ...engine.model.rows import (
    Flavor,
    Gang,
    Pod,
    PriorityClass,
    Problem,
    Queue,
    Route,
    Shape,
    StorageClass,
    Toleration,
    Topology,
    Volume,
)
from ...engine.model.status import Status
from ...engine.plan.gang_rows import gang_table
from ...engine.plan.snapshot import Snapshot
from ...engine.storage.store import Id
from ...kernels import records, what_if
from ..sandbox import Sandbox
from . import edits
from .edits import Remedy, edited
from .quota import more_quota

_MOST_OBSTACLES = 32
_REFERRED_TO = (Queue, Route, Flavor, Topology, PriorityClass, StorageClass, Volume)


class Failure(NamedTuple):
    """Why a turn placed nothing."""

    status: Status
    #: The kernels' record of it.
    outcome: Any


@dataclass
class Obstacles:
    statuses: list[Status] = field(default_factory=list)
    #: What has to change before the gang is tried at all, and then before it has quota.
    gates: list[Remedy] = field(default_factory=list)
    quota: list[Remedy] = field(default_factory=list)


def failure_in(snapshot: Snapshot) -> Failure | None:
    """For the turn of one gang."""
    row = next(iter(gang_table(snapshot).to_pylist()), None)
    return Failure(Status(row["reason"], row["message"]), snapshot.outcomes[0]) if row and row["reason"] else None


def failure_with(box: Sandbox, root: Id, *remedies: Remedy) -> Failure | None:
    with edited(box, remedies):
        return failure_in(box.turn([box.info(root).index])) if box.waits(root) else None


def find_obstacles(box: Sandbox, root: Id) -> Obstacles:
    found, applied = Obstacles(), list[Remedy]()
    failure = failure_with(box, root)
    with box.trial():
        while failure and len(found.statuses) < _MOST_OBSTACLES:
            (reason, message), emptied = failure.status, any(each.kind == "empty" for each in applied)
            note = " (even on empty nodes)" if emptied and reason == "Topology" else ""
            found.statuses.append(Status(reason, message + note))
            blocked = failure.outcome["reason"] == records.BLOCKED
            for remedy in _gates(box, root, failure.status) if blocked else _remedies(box, root, failure):
                after = failure_with(box, root, remedy)
                if after is None or after.status != failure.status:
                    break
            else:
                break
            if blocked:
                found.gates.append(remedy)
            elif remedy.kind == "quota" and len(applied) == len(found.gates) + len(found.quota):
                found.quota.append(remedy)
            applied.append(remedy)
            failure = after if after and after.status not in found.statuses else None
            if failure:
                remedy.edit(box)
    return found


def _gates(box: Sandbox, root: Id, status: Status) -> Iterator[Remedy]:
    """What might let a blocked gang be tried, the least drastic first."""
    gang_status = box.info(root).gang_status
    assert gang_status
    shapes = [part.shape for part, _ in gang_status.parts] + [pod.shape for pod in box.info(root).pods]
    # An object that could not be read has no shape to go on with.
    if status.reason == "Held" or (status.reason == "Unsupported" and any(each and each.requests for each in shapes)):
        # A row keeps only its object's first problem, so clearing that clears any behind it.
        text = "lift every hold" if status.reason == "Held" else "remove every unsupported rule and any hold"
        yield Remedy("spec", text, lambda trial: _clear(trial, root, status))
    checked = edits.of_gang(root, gang=lambda row: replace(row, checks_passed=True))
    yield Remedy("spec", "pass its admission checks", checked)
    unranked = edits.of_gang(
        root, gang=lambda row: replace(row, priority_class=None), pod=lambda row: replace(row, priority_class=None)
    )
    yield Remedy("spec", "drop its priority class", unranked)
    yield Remedy(
        "spec", "drop its volumes", edits.of_shapes(root, lambda shape: replace(shape, volumes=(), volume_templates=()))
    )
    yield Remedy("spec", "tolerate the taints of its flavors", edits.of_shapes(root, _tolerant))
    yield edits.without_levels(root)
    yield edits.without_gang_rules(root)
    if status.reason == "Incomplete" and (size := gang_status.parts[0][0].size()):
        lowered = edits.of_gang(root, gang=lambda row: _needing(row, size))
        yield Remedy("pods", f"lower its minimum to the {size} that exist", lowered)
    yield edits.without_queue(root)


def _needing(row: Gang, size: int) -> Gang:
    return replace(
        row,
        minimum=row.minimum and min(row.minimum, size),
        set_minimums=(),
        minimum_resources=(),
        subgroups=tuple(replace(each, minimum=0) for each in row.subgroups),
    )


def _clear(box: Sandbox, root: Id, status: Status) -> None:
    def cleared(row: Gang | Pod) -> Any:
        """Pods that are held alike each have their own message."""
        return replace(row, problem=None) if row.problem and row.problem.reason == status.reason else row

    problem = Problem(status.reason, status.message)  # type: ignore[arg-type]
    store = box.engine.store
    others: list[Any] = [row for table in _REFERRED_TO for row in store.all(table)]
    if culprits := [replace(row, problem=None) for row in others if row.problem == problem]:
        box.put(culprits)
    elif any(store.gangs[each].problem == problem for each in box.info(root).gangs):
        edits.of_gang(root, gang=cleared)(box)
    else:
        edits.of_gang(root, gang=cleared, pod=cleared)(box)


def _tolerant(shape: Shape) -> Shape:
    return replace(shape, tolerations=(Toleration(),))


def _vacate(root: Id, box: Sandbox) -> None:
    """Shared cards are free only once their pods have gone."""
    pods = box.pods
    box.drop(np.flatnonzero((pods["state"] >= records.LEAVING) & (pods["gang"] != box.info(root).index)).tolist())


def _remedies(box: Sandbox, root: Id, failure: Failure) -> Iterator[Remedy]:
    """What might take an obstacle out of the way, so that the next one shows."""
    match failure.outcome["reason"]:
        case records.QUOTA:
            if remedy := more_quota(box, root, failure.outcome):
                yield remedy
            yield edits.without_queue(root)
        case records.SELECTORS:
            anywhere = edits.of_shapes(
                root, lambda each: replace(_tolerant(each), selector=(), any_of=None, volumes=(), volume_templates=())
            )
            yield Remedy("rule", "", anywhere)
            yield edits.without_queue(root)
        case records.CAPACITY | records.FRAGMENTATION:
            yield Remedy("empty", "", lambda trial: trial.change(what_if.ignore_usage))
            yield Remedy("empty", "", partial(_vacate, root))
        case records.POD_RULES:
            alone = edits.of_shapes(
                root, lambda each: replace(each, ports=(), affinity=(), anti_affinity=(), spread=())
            )
            yield Remedy("rule", "", alone)
