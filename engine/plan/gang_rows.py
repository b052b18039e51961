"""The `gangs` table of a plan."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..gangs.flavors import resources_of
from ..gangs.info import GangStatus
from ..model.rows import short_kind
from ..nodes.tree import Tree
from ..storage.arrays import Array
from ..storage.store import name_in
from . import schemas
from .columns import table_of
from .messages import Outcome, explanation, level_title
from .snapshot import Snapshot


def flavors_of(gang_status: GangStatus, option: int, gpu: str) -> Iterator[tuple[str, dict[str, str]]]:
    """For each pod set, the flavor of each resource that it asks for."""
    groups = gang_status.admission.groups
    for name, picked in zip(gang_status.pod_sets, gang_status.options.options[option].picked, strict=True):
        shapes = (
            part.shape for part, _ in gang_status.parts if part.shape and part.pod_set and part.pod_set.name == name
        )
        asked = dict.fromkeys(resource for shape in shapes for resource in resources_of(shape, gpu))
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


def _spans(snapshot: Snapshot, trees: Array) -> dict[int, str]:
    """For each gang with new pods, how many domains of each level those lie in."""
    gangs = np.concatenate((snapshot.bindings.gangs, snapshot.nominations.gangs)).astype(np.int64)
    nodes = np.concatenate((snapshot.bindings.nodes, snapshot.nominations.nodes))
    spans: dict[int, str] = {}
    for index in np.unique(trees[gangs]).tolist():
        tree, mine = snapshot.trees[index], trees[gangs] == index
        keys = np.sort(gangs[mine] << 32 | tree.position[nodes[mine]])
        owners, firsts = np.unique(keys >> 32, return_index=True)
        titles = {level_title(level.name): named for named, level in enumerate((*tree.levels, tree.names), 1)}
        counts = []
        for named in titles.values():
            domains = keys >> 32 << 32 | tree.domain_at(named, keys & 0xFFFFFFFF)
            counts.append(np.add.reduceat(np.diff(domains, prepend=-1) != 0, firsts).tolist())
        pattern = ", ".join("{} " + title.replace("{", "{{").replace("}", "}}") for title in titles)
        spans.update(zip(owners.tolist(), map(pattern.format, *counts), strict=True))
    return spans


def _domains(outcomes: Array, trees: Array, all_trees: tuple[Tree, ...]) -> dict[int, str]:
    """By row, the path of the smallest domain that holds the gang."""
    paths = {}
    for index in np.unique(trees).tolist():
        tree = all_trees[index]
        rows = np.flatnonzero((trees == index) & (outcomes["highest"] >= 0))
        lowest, highest = outcomes["lowest"][rows], outcomes["highest"][rows]
        levels = range(1, len(tree.levels) + 1 + all(level_title(each.name) != "node" for each in tree.levels))
        shared = sum((tree.domain_at(named, lowest) == tree.domain_at(named, highest) for named in levels), 0 * rows)
        for row, position, depth in zip(rows.tolist(), lowest.tolist(), shared.tolist(), strict=True):
            paths[row] = "/".join(tree.path(position, depth))
    return paths


def gang_table(snapshot: Snapshot) -> pa.Table:
    gang_statuses: list[GangStatus] = snapshot.gang_statuses.tolist()
    outcomes = list(map(Outcome._make, snapshot.outcomes.tolist()))
    indexes = snapshot.gangs.tolist()
    names = {index: gang_status.row.name for index, gang_status in zip(indexes, gang_statuses, strict=True)}
    options = [
        min(outcome.option, len(gang_status.options.options) - 1)
        for outcome, gang_status in zip(outcomes, gang_statuses, strict=True)
    ]
    trees = np.zeros(max(indexes, default=0) + 1, np.intp)
    trees[indexes] = [
        gang_status.options.options[option].tree for option, gang_status in zip(options, gang_statuses, strict=True)
    ]
    spans, domains = _spans(snapshot, trees), _domains(snapshot.outcomes, trees[indexes], snapshot.trees)
    rows = []
    for place, (outcome, gang_status) in enumerate(zip(outcomes, gang_statuses, strict=True)):
        row = gang_status.row
        flavors: dict[str, str] = {}
        state = "Scheduled" if outcome.placed else "Preempting" if outcome.nominated else "Pending"
        reason = message = None
        if state == "Pending":
            reason, message = explanation(outcome, gang_status, snapshot, names)
        elif state == "Preempting":
            message = "it starts once the pods in its way have ended"
        elif outcome.placed + outcome.running < gang_status.desired and (outcome.reason or gang_status.partly):
            rest = explanation(outcome._replace(running=1), gang_status, snapshot, names)
            message = (
                f"{gang_status.desired - outcome.placed - outcome.running} more wait ({rest.reason}): {rest.message}"
            )
        if state != "Pending" and gang_status.admission.groups:
            for _, found in flavors_of(gang_status, options[place], snapshot.resources[0]):
                flavors = found | flavors
        start = outcome.expected_start
        if start == math.inf and message:
            message += "; it has reserved nodes, whose pods state no run time"
        rows.append((
            row.namespace, row.name, short_kind(row.kind), gang_status.admission.name, flavors, state,
            outcome.placed, outcome.running, gang_status.minimum, gang_status.desired, domains.get(place) or None,
            spans.get(indexes[place]), reason, message, start if math.isfinite(start) else None,
        ))  # fmt: skip
    return table_of(schemas.GANGS, rows)
