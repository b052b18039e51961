"""Why one gang waits, and what would let it start."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ...engine.engine import Engine
from ...engine.errors import InputError
from ...engine.model.rows import Gang, Pod, Row
from ...engine.model.status import Status
from ...engine.plan import schemas
from ...engine.plan.columns import table_of
from ...engine.plan.gang_rows import gang_table
from ...engine.plan.snapshot import Snapshot, take_snapshot
from ...engine.storage.store import Id, id_of, name_in
from ...kernels import records, what_if
from ..sandbox import Sandbox
from .changes import FINDERS, Case
from .closest import closest_domains
from .edits import Remedy, edited
from .funnel import Funnel, funnels
from .obstacles import Obstacles, find_obstacles

_MOST_OPTIONS = 16


@dataclass(frozen=True)
class Explanation:
    """What the next cycle would do with a gang and, if any of its pods would wait, why."""

    #: Whether it would get its minimum without evicting anyone.
    fits: bool
    #: Its rows of the plan's tables.
    gang: pa.Table
    bindings: pa.Table
    nominations: pa.Table
    evictions: pa.Table
    obstacles: pa.Table
    funnel: pa.Table
    domains: pa.Table
    changes: pa.Table
    #: About the whole input.
    warnings: pa.Table


def explain(fork: Engine, name: str | None, given: list[Row], now: float | None) -> Explanation:
    """`given` is those of the fork's rows that the question brought along."""
    box = Sandbox(fork, now)
    root = _only_gang(box, given) if name is None else box.find(name)
    if not box.waits(root):
        raise InputError(f"{name or name_in(root[1])}: it has no pod waiting")
    index = box.info(root).index
    with box.trial():
        gangs, bindings, nominations, evictions = box.whole_cycle()
        snapshot = take_snapshot(box.cache, gangs, bindings, nominations, evictions, fork.now)
    place = snapshot.gangs.tolist().index(index)
    gang = gang_table(snapshot).slice(place, 1)
    [row] = gang.to_pylist()
    plan = (
        *(_rows_where(each.table, each.gangs == index) for each in (snapshot.bindings, snapshot.nominations)),
        _rows_where(snapshot.evictions, evictions["preemptor"] == index),
    )
    fits = row["state"] == "Scheduled"
    if row["state"] == "Preempting" or (fits and not row["message"]):
        study = [table_of(each, []) for each in (schemas.OBSTACLES, schemas.FUNNEL, schemas.DOMAINS, schemas.CHANGES)]
    else:
        study = _study(box, snapshot, place, root, row)
    return Explanation(fits, *[gang, *plan, *study, fork.warnings.table])


def _only_gang(box: Sandbox, given: list[Row]) -> Id:
    gangs = {id_of(row) for row in given if type(row) is Gang}
    pods = {box.cache.loader.root_of_pod(id_of(row)) for row in given if type(row) is Pod}
    info = box.cache.loader.loaded
    roots = [
        root for root, each in info.items() if (root in pods or gangs.intersection(each.gangs)) and box.waits(root)
    ]
    if len(roots) != 1:
        raise InputError(f"gang: give a name, as the given objects hold {len(roots)} waiting gangs and not one")
    return roots[0]


def _rows_where(table: pa.Table, mine: np.ndarray) -> pa.Table:
    """A gang's rows are contiguous."""
    return table.slice(int(mine.argmax()) if mine.any() else 0, int(mine.sum()))


@contextmanager
def _at_its_turn(box: Sandbox, snapshot: Snapshot, place: int, root: Id) -> Iterator[None]:
    """A trial in which the gangs before it are planned. Queues can let later ones go first; then all are."""
    outcome = snapshot.outcomes[place]
    with box.trial() as undo:
        box.cycle(snapshot.gangs[: place + bool(outcome["placed"])])
        if outcome["reason"] != records.QUEUED and box.would_start(root):
            undo()
            box.whole_cycle()
        if box.arrays.gangs.rows["promised"][box.info(root).index] and not box.would_start(root):
            box.starts(root)  # gives up its own reservation or void nomination, which would count as room in use
        yield


def _passing(box: Sandbox, snapshot: Snapshot, place: int, root: Id) -> list[Remedy]:
    """What takes a `Queued` gang past the one that it waits behind."""
    outcome, gang_status = snapshot.outcomes[place], snapshot.gang_statuses[place]
    if outcome["reason"] != records.QUEUED:
        return []
    if not outcome["have"]:
        queue = replace(box.cache.queues.branches[gang_status.admission.queue].row, strict=False)
        return [Remedy("queue", f"let gangs pass each other in queue {queue.name}", lambda box: box.put([queue]))]
    holder = box.arrays.gang_statuses[outcome["subject"]].id
    name = f"{holder[0]}/{name_in(holder[1])}"

    def withdraw(box: Sandbox) -> None:
        box.change(what_if.withdraw, box.info(holder).index)

    return [Remedy("queue", f"withdraw {name}, for which the room is reserved", withdraw, (name,))]


def _study(box: Sandbox, snapshot: Snapshot, place: int, root: Id, row: dict[str, Any]) -> list[pa.Table]:
    passing = _passing(box, snapshot, place, root)
    with _at_its_turn(box, snapshot, place, root), edited(box, passing):
        obstacles = find_obstacles(box, root)
        with edited(box, obstacles.gates):
            with edited(box, obstacles.quota):
                case = _case(box, root)
                funnel_lines = list(_funnel_lines(case.funnels))
                domains = [
                    (each.pod_set, each.level.name, each.level.path(each.domain), *each[4:9]) for each in case.closest
                ]
            found = _changes(case, obstacles, bool(passing))
    statuses = obstacles.statuses
    if row["reason"]:
        first = Status(row["reason"], row["message"])
        statuses = [first, *statuses[bool(statuses and statuses[0].reason == first.reason) :]]
    changes = [_change_line(box, root, passing + steps, row["placed"]) for steps in found]
    return [
        table_of(schemas.OBSTACLES, statuses),
        table_of(schemas.FUNNEL, funnel_lines),
        table_of(schemas.DOMAINS, domains),
        table_of(schemas.CHANGES, sorted(changes, key=lambda line: line[2] != "cycle")),
    ]


def _case(box: Sandbox, root: Id) -> Case:
    """The gang's funnels, and the domains that come closest in the flavors that its turn ends with."""
    with box.trial():
        outcomes = box.turn([box.info(root).index]).outcomes
    info = box.info(root)
    assert info.gang_status
    options = len(info.gang_status.options.options)
    option = min(int(outcomes["option"][0]), options - 1) if len(outcomes) else 0
    by_option = {each: funnels(box, info, each) for each in sorted({option, *range(min(options, _MOST_OPTIONS))})}
    distinct = {(each.part.name, each.flavor): each for found in by_option.values() for each in found.values()}
    return Case(box, root, list(distinct.values()), closest_domains(box, info, option, by_option[option]))


def _funnel_lines(found: list[Funnel]) -> Iterator[tuple[object, ...]]:
    for funnel in found:
        yield from ((funnel.part.name, funnel.flavor, *line) for line in funnel.lines())


def _changes(case: Case, obstacles: Obstacles, passes: bool) -> list[list[Remedy]]:
    """The box has `obstacles.gates` applied, but not `obstacles.quota`. A change that needs no quota comes first."""
    box, before = case.box, obstacles.gates + obstacles.quota
    suffices = bool(before or passes) and case.starts_with(*obstacles.quota)
    changes = [before] if suffices else []
    gang_status = box.info(case.root).gang_status
    if not gang_status or gang_status.blocked_by:
        return changes
    found = {
        finder: [[*obstacles.gates, each] for each in finder(case)] if obstacles.quota and saves_quota else []
        for finder, saves_quota in FINDERS
    }
    if not suffices:
        with edited(box, obstacles.quota):
            found = {finder: known or [[*before, each] for each in finder(case)] for finder, known in found.items()}
    return changes + [steps for each in found.values() for steps in each]


def _change_line(box: Sandbox, root: Id, steps: list[Remedy], placed: int) -> tuple[object, ...]:
    """Asks a whole cycle too, in which other gangs might take the room first."""
    with edited(box, steps):
        gangs, _, _, evictions = box.whole_cycle()
        index = box.info(root).index
        outcome = box.arrays.outcomes[index]
        survives = index in gangs and (outcome["placed"] > placed or outcome["nominated"])
    return (
        steps[-1].kind,
        ", and ".join(each.text for each in steps),
        "cycle" if survives else "turn",
        int(np.count_nonzero(evictions["preemptor"] == index)) if survives else None,
        [name for each in steps for name in each.subjects],
    )
