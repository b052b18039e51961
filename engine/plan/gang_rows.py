"""The `gangs` table of a plan. Many gangs are alike and end alike, so each distinct message is made once."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...kernels import records
from ...kernels.compare import attribute_ids
from ..gangs.flavors import resources_of
from ..gangs.info import GangStatus
from ..model.rows import Gang, short_kind
from ..nodes.tree import Tree
from ..storage.arrays import Array
from ..storage.store import name_in
from . import schemas
from .columns import column_of, distinct, numbers, strings
from .messages import Outcome, explanation, level_title
from .snapshot import Snapshot


def flavors_of(gang_status: GangStatus, option: int, gpu: str) -> Iterator[tuple[str, dict[str, str]]]:
    """For each pod set, the flavor of each resource that it asks for."""
    groups = gang_status.admission.groups
    for name, picked in zip(gang_status.pod_sets, gang_status.options.options[option].picked, strict=True):
        shapes = (
            part.shape for part, _ in gang_status.parts if part.shape and part.pod_set and part.pod_set.name == name
        )
        asked = dict.fromkeys(
            resource for shape in shapes for resource in resources_of(shape, gang_status.admission, gpu)
        )
        offers = list(zip(groups, picked, strict=True))
        yield (
            name,
            {
                resource: name_in(offer.reference)
                for resource in asked
                for group, offer in offers
                if offer and resource in group.resources
            },
        )


def _spans(snapshot: Snapshot, trees: Array) -> pa.Array:
    """For each gang with new pods, how many domains of each level those lie in. `trees` has each row's tree."""
    row_of = np.zeros(snapshot.gangs.max(initial=0) + 1, np.int64)
    row_of[snapshot.gangs] = np.arange(len(trees))
    rows = row_of[np.concatenate((snapshot.bindings.gangs, snapshot.nominations.gangs))]
    nodes = np.concatenate((snapshot.bindings.nodes, snapshot.nominations.nodes))
    texts: list[str | None] = [None]
    picks = np.zeros(len(trees), np.intp)
    for index in np.flatnonzero(np.bincount(trees[rows])).tolist():
        tree, mine = snapshot.trees[index], trees[rows] == index
        keys = np.sort(rows[mine] << 32 | tree.position[nodes[mine]])
        owners, positions = keys >> 32, keys & 0xFFFFFFFF
        opens = np.diff(owners, prepend=-1) != 0
        starts = np.flatnonzero(opens)
        titles = {level_title(level.name): named for named, level in enumerate((*tree.levels, tree.names), 1)}
        counts = [
            np.add.reduceat(opens | (np.diff(tree.domain_at(named, positions), prepend=-1) != 0), starts)
            for named in titles.values()
        ]
        firsts, groups = distinct(*counts)
        picks[owners[starts]] = len(texts) + groups
        texts += [", ".join(map("{} {}".format, each, titles)) for each in np.array(counts).T[firsts].tolist()]
    return strings(texts, picks)


def _paths(tree: Tree, positions: Array, depths: Array) -> Iterator[str]:
    """`tree.path` for many positions at once, joined by slashes."""
    nodes, steps = tree.order[positions], []
    for named, level in enumerate((*tree.levels, tree.names), 1):
        codes = np.where(depths >= named, level.codes[nodes], -1).tolist()
        steps.append(["/" + level.values[code] if code >= 0 else "" for code in codes])
    return ("".join(each)[1:] for each in zip(*steps, strict=True))


def _domains(snapshot: Snapshot, trees: Array) -> pa.Array:
    """The path of the smallest domain that holds each gang's pods."""
    outcomes = snapshot.outcomes
    has_pods = outcomes["highest"] >= 0
    texts: list[str | None] = [None]
    picks = np.zeros(len(trees), np.intp)
    for index in np.flatnonzero(np.bincount(trees[has_pods])).tolist():
        tree, rows = snapshot.trees[index], np.flatnonzero((trees == index) & has_pods)
        lowest, highest = outcomes["lowest"][rows], outcomes["highest"][rows]
        depths, domains = np.zeros_like(rows), np.zeros_like(rows)
        for named in range(1, len(tree.levels) + 1 + all(level_title(each.name) != "node" for each in tree.levels)):
            here = tree.domain_at(named, lowest)
            shared = here == tree.domain_at(named, highest)
            depths[shared], domains[shared] = named, here[shared]
        firsts, groups = distinct(depths, domains)
        picks[rows] = len(texts) + groups
        texts += [path or None for path in _paths(tree, lowest[firsts], depths[firsts])]
    return strings(texts, picks)


class _Case(NamedTuple):
    """The cells that gangs share if they have one template and one outcome."""

    kind: str
    queue: str | None
    flavors: dict[str, str]
    state: str
    minimum: int
    desired: int
    reason: str | None
    message: str | None
    tree: int


def _case(outcome: Outcome, status: GangStatus, snapshot: Snapshot, names: dict[int, str], outdated: bool) -> _Case:
    state = "Scheduled" if outcome.placed else "Preempting" if outcome.nominated else "Pending"
    option = min(outcome.option, len(status.options.options) - 1)
    missing = status.desired - outcome.placed - outcome.running
    reason = message = None
    if state == "Pending":
        reason, message = explanation(outcome, status, snapshot, names, outdated)
    elif state == "Preempting":
        message = "it starts once the pods in its way have ended"
    elif missing > 0 and (outcome.reason or status.partly):
        rest = explanation(outcome._replace(running=1), status, snapshot, names)
        message = f"{missing} more wait ({rest.reason}): {rest.message}"
    if outcome.expected_start == math.inf and message:
        message += "; it has reserved nodes, whose pods state no run time"
    flavors: dict[str, str] = {}
    if state != "Pending" and status.admission.groups:
        for _, found in flavors_of(status, option, snapshot.resources[0]):
            flavors = found | flavors
    kind, tree = short_kind(status.row.kind), status.options.options[option].tree
    return _Case(kind, status.admission.name, flavors, state, status.minimum, status.desired, reason, message, tree)


def _group(statuses: list[GangStatus], rows: list[Gang], outcomes: Array, outdated: Array) -> tuple[Array, Array]:
    """The first row of each case, and each row's case. Gangs of one template share the objects that a case reads."""
    return distinct(
        attribute_ids(statuses, ("parts", "options", "admission", "minimum", "desired", "blocked_by", "partly")),
        attribute_ids(rows, ("kind", "anti_affinity")),
        *(outcomes[name].view(np.int64) for name in ("have", "need", "each", "total", "largest")),
        *(
            outcomes[name]
            for name in ("placed", "running", "part", "subject", "scarce", "option", "reason", "never", "nominated")
        ),
        outcomes["expected_start"] == math.inf,
        outdated,
    )


def gang_table(snapshot: Snapshot) -> pa.Table:
    statuses: list[GangStatus] = snapshot.gang_statuses.tolist()
    rows = [each.row for each in statuses]
    outcomes, names = snapshot.outcomes, [row.name for row in rows]
    subjects = np.flatnonzero(np.isin(snapshot.gangs, outcomes["subject"][outcomes["reason"] == records.QUEUED]))
    ahead = {index: names[row] for index, row in zip(snapshot.gangs[subjects].tolist(), subjects.tolist(), strict=True)}
    outdated = snapshot.outdated()
    firsts, picks = _group(statuses, rows, outcomes, outdated)
    cases = [
        _case(Outcome._make(outcome), statuses[row], snapshot, ahead, outdated[row])
        for row, outcome in zip(firsts.tolist(), outcomes[firsts].tolist(), strict=True)
    ]
    trees, starts = np.array([case.tree for case in cases], np.intp)[picks], outcomes["expected_start"]
    columns = {
        "namespace": strings([row.namespace for row in rows]),
        "name": strings(names),
        "placed": numbers(outcomes["placed"], pa.int32()),
        "running": numbers(outcomes["running"], pa.int32()),
        "domain": _domains(snapshot, trees),
        "spans": _spans(snapshot, trees),
        "expected_start": numbers(starts, pa.float64(), np.isfinite(starts)),
    }
    for place, name in enumerate(_Case._fields):
        if name in schemas.GANGS.names:
            columns[name] = column_of(schemas.GANGS.field(name).type, [case[place] for case in cases], picks)
    return pa.Table.from_arrays([columns[name] for name in schemas.GANGS.names], schema=schemas.GANGS)
