"""Why one gang waits, and what would let it start."""

from collections.abc import Iterator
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
    base = Sandbox(fork, now)
    root = _only_gang(base, given) if name is None else base.find(name)
    if not base.waits(root):
        raise InputError(f"{name or name_in(root[1])}: it has no pod waiting")
    after, index = base.copy(), base.info(root).index
    gangs, bindings, nominations, evictions = after.whole_cycle()
    snapshot = take_snapshot(after.cache, gangs, bindings, nominations, evictions, fork.now)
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
        study = _study(base, after, snapshot, place, root, row)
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


def _at_its_turn(base: Sandbox, after: Sandbox, snapshot: Snapshot, place: int, root: Id) -> Sandbox:
    """The gangs before it have been planned. Queues can let later ones go first; then all have been."""
    outcome, box = snapshot.outcomes[place], base.copy()
    box.cycle(snapshot.gangs[: place + bool(outcome["placed"])])
    if outcome["reason"] != records.QUEUED and box.copy().starts(root):
        box = after
    if box.arrays.gangs.rows["promised"][box.info(root).index] and not box.copy().starts(root):
        box.starts(root)  # gives up its own reservation or void nomination, which would count as room in use
    return box


def _passing(base: Sandbox, snapshot: Snapshot, place: int, root: Id) -> list[Remedy]:
    """What takes a `Queued` gang past the one that it waits behind."""
    outcome, gang_status = snapshot.outcomes[place], snapshot.gang_statuses[place]
    if outcome["reason"] != records.QUEUED:
        return []
    if not outcome["have"]:
        queue = replace(base.cache.queues.branches[gang_status.admission.queue].row, strict=False)
        return [Remedy("queue", f"let gangs pass each other in queue {queue.name}", lambda box: box.put([queue]))]
    holder = next(each.id for each in base.cache.loader.loaded.values() if each.index == outcome["subject"])
    name = f"{holder[0]}/{name_in(holder[1])}"

    def withdraw(box: Sandbox) -> None:
        what_if.withdraw(box.kernel, box.info(holder).index)

    return [Remedy("queue", f"withdraw {name}, for which the room is reserved", withdraw, (name,))]


def _study(
    base: Sandbox, after: Sandbox, snapshot: Snapshot, place: int, root: Id, row: dict[str, Any]
) -> list[pa.Table]:
    passing = _passing(base, snapshot, place, root)
    box = edited(_at_its_turn(base, after, snapshot, place, root), passing)
    obstacles = find_obstacles(box, root)
    statuses = obstacles.statuses
    if row["reason"]:
        first = Status(row["reason"], row["message"])
        statuses = [first, *statuses[bool(statuses and statuses[0].reason == first.reason) :]]
    admitted = edited(box, obstacles.gates + obstacles.quota)
    info = admitted.info(root)
    assert info.gang_status
    outcomes, options = admitted.copy().turn([info.index]).outcomes, len(info.gang_status.options.options)
    option = min(int(outcomes["option"][0]), options - 1) if len(outcomes) else 0
    by_option = {each: funnels(admitted, info, each) for each in sorted({option, *range(min(options, _MOST_OPTIONS))})}
    distinct = {(each.part.name, each.flavor): each for found in by_option.values() for each in found.values()}
    closest = closest_domains(admitted, info, option, by_option[option])
    found = _changes(Case(admitted, root, list(distinct.values()), closest), box, obstacles, bool(passing))
    changes = [_change_line(base, root, passing + steps, row["placed"]) for steps in found]
    domains = [(each.pod_set, each.level.name, each.level.path(each.domain), *each[4:9]) for each in closest]
    return [
        table_of(schemas.OBSTACLES, statuses),
        table_of(schemas.FUNNEL, list(_funnel_lines(list(distinct.values())))),
        table_of(schemas.DOMAINS, domains),
        table_of(schemas.CHANGES, sorted(changes, key=lambda line: line[2] != "cycle")),
    ]


def _funnel_lines(found: list[Funnel]) -> Iterator[tuple[object, ...]]:
    for funnel in found:
        yield from ((funnel.part.name, funnel.flavor, *line) for line in funnel.lines())


def _changes(case: Case, box: Sandbox, obstacles: Obstacles, passes: bool) -> Iterator[list[Remedy]]:
    """`case` has its gates and quota lifted; `box` does not."""
    before = obstacles.gates + obstacles.quota
    suffices = bool(before or passes) and case.starts_with()
    if suffices:
        yield before
    gang_status = case.box.info(case.root).gang_status
    if not gang_status or gang_status.blocked_by:
        return
    within_quota = Case(edited(box, obstacles.gates), case.root, case.funnels, case.closest)
    for finder, saves_quota in FINDERS:
        if obstacles.quota and saves_quota and (found := finder(within_quota)):
            yield from ([*obstacles.gates, each] for each in found)
        elif not suffices:
            yield from ([*before, each] for each in finder(case))


def _change_line(base: Sandbox, root: Id, steps: list[Remedy], placed: int) -> tuple[object, ...]:
    """Asks a whole cycle too, in which other gangs might take the room first."""
    trial = edited(base, steps)
    gangs, _, _, evictions = trial.whole_cycle()
    index = trial.info(root).index
    outcome = trial.arrays.outcomes[index]
    survives = index in gangs and (outcome["placed"] > placed or outcome["nominated"])
    return (
        steps[-1].kind,
        ", and ".join(each.text for each in steps),
        "cycle" if survives else "turn",
        int(np.count_nonzero(evictions["preemptor"] == index)) if survives else None,
        [name for each in steps for name in each.subjects],
    )
