"""Finds the running pods whose moves would clear room for one gang."""

import numpy as np

from ...engine.plan.words import counted
from ...engine.storage.store import Id, name_in
from ...kernels import records, what_if
from ..sandbox import Sandbox
from .emptying import Proposal
from .moving import Movables, moved, relocate

#: How many sets of pods are tried for one gang, in each of its flavors.
_ROUNDS = 64


def make_room(movables: Movables, root: Id) -> Proposal | None:
    """Null if the gang needs no moves, or if none were found that let it start."""
    box = movables.box
    info = box.info(root)
    if not info.gang_status or info.gang_status.blocked_by:
        return None
    options = range(len(info.gang_status.options.options))
    found = [each for option in options if (each := _room_in_flavor(movables, root, option))]
    return min(found, key=lambda each: _cost(movables, list(each.targets)), default=None)


def _cost(movables: Movables, pods: list[int]) -> tuple[int, int]:
    return int(movables.gpus[pods].sum()) + sum(movables.stalled(pods).values()), len(pods)


def _room_in_flavor(movables: Movables, root: Id, option: int) -> Proposal | None:
    """Ask for the cheapest victims, and rule out those that cannot go elsewhere, until all of a set can."""
    box, allowed = movables.box, movables.mask.copy()
    for attempt in range(_ROUNDS):
        victims = _victims(box, root, option, allowed)
        if not victims:
            return None
        stuck = movables.over_budget(victims)
        if not stuck:
            targets, stuck = _targets(movables, root, victims)
            if not stuck:
                return _confirmed(movables, root, targets)
        allowed[stuck] = False
        if attempt == 0:
            # Spares many rounds, at the price of pods that could only take the place of other moved ones.
            allowed &= movables.with_room
    return None


def _victims(box: Sandbox, root: Id, option: int, allowed: np.ndarray) -> list[int]:
    """Whom the gang would evict if it outranked the allowed pods, and only those."""
    with box.trial():
        index = box.info(root).index
        box.change(what_if.keep_option, index, option)
        if box.turn([index]).outcomes["reason"].tolist() == [records.QUOTA]:
            return []  # moved pods keep their quota
        box.change(what_if.keep_leavers)
        return victims_among(box, index, allowed.astype(np.int32) - 1)


def victims_among(box: Sandbox, index: int, priorities: np.ndarray) -> list[int]:
    """Let a gang with one option evict the pods whose given priority is not negative, the lowest first."""
    box.change(what_if.override_priorities, index, priorities.astype(np.int32, copy=False))
    members = np.flatnonzero(box.pods["state"] >= records.BOUND)
    box.turn([index], preempt=True)
    evicted = members[box.pods["state"][members] < records.BOUND]
    found: list[int] = evicted[box.pods["gang"][evicted] != index].tolist()
    return found


def _targets(movables: Movables, root: Id, victims: list[int]) -> tuple[dict[int, str], list[int]]:
    """Where the victims go once the gang has its room, and those that have nowhere to go."""
    box = movables.box

    def attempt(pods: list[int]) -> tuple[dict[int, str], list[int]]:
        with box.trial():
            found = relocate(box, {box.pod_id(index): movables.row(index) for index in pods}, first=root)
        targets = {index: found[identity] for index in pods if (identity := box.pod_id(index)) in found}
        return targets, [index for index in pods if index not in targets]

    targets, stuck = attempt(victims)
    if stuck and all(map(movables.could_go_whole, stuck)):
        more = movables.with_gangs(victims, stuck)
        if len(more) > len(victims) and not movables.over_budget(more) and not (again := attempt(more))[1]:
            return again
    return targets, stuck


def _confirmed(movables: Movables, root: Id, targets: dict[int, str]) -> Proposal | None:
    box = movables.box
    targets = {
        index: node for index, node in targets.items() if node != movables.row(index).node or movables.whole[index]
    }
    pods = {box.pod_id(index): movables.row(index) for index in targets}
    with box.trial():
        box.put(moved(pods, {box.pod_id(index): node for index, node in targets.items()}))
        placed = box.turn([box.info(root).index]).bindings.table.num_rows
    if not placed:
        return None
    name = f"{root[0]}/{name_in(root[1])}"
    return Proposal(f"start {name}", f"{name} places {counted(placed, 'pod')}", targets)
