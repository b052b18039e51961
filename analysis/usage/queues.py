"""The queue tree with its quota and use."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from ...engine.cache.cache import State
from ...engine.model.rows import short_kind
from ...engine.plan import schemas
from ...engine.plan.columns import table_of
from ...engine.queues.quota import UNLIMITED
from ...engine.queues.tree import Branch
from ...engine.storage.store import Id, name_in


def _waiting(state: State) -> Counter[Id]:
    """Gangs with a pod that waits, under each queue."""
    arrays, counts = state.arrays, Counter[Id]()
    for index in state.loader.waiting.gangs().tolist():
        gang, queue = arrays.gangs.rows[index], arrays.summaries[index].admission.queue
        if queue and (gang["blocked"] > 0 or gang["promised"] or arrays.parts.rows["waiting"][gang["root"]]):
            counts[queue] += 1
    for branch in reversed(state.queues.order):
        if branch.parent:
            counts[branch.parent.id] += counts[branch.id]
    return counts


def _total_use(state: State) -> Counter[tuple[Id, str | None, str]]:
    """Use by everything under each queue, whether lent or not."""
    own, used = state.arrays.cells.rows["own"].tolist(), Counter[tuple[Id, str | None, str]]()
    for cell, (queue, (flavor, resource)) in enumerate(state.cells.names):
        if own[cell] and (branch := state.queues.branches.get(queue)):
            for each in (branch, *branch.ancestors()):
                used[each.id, flavor, resource] += own[cell]
    return used


def _figures(state: State, branch: Branch, used: Counter[tuple[Id, str | None, str]]) -> Iterator[tuple[object, ...]]:
    stated = {(quota.flavor, quota.resource) for each in (branch, *branch.children) for quota in each.row.quotas}
    for (flavor, resource), index in sorted(
        state.cells.of_queue[branch.id].items(), key=lambda item: (item[0][0] or "", item[0][1])
    ):
        cell = state.arrays.cells.rows[index]
        use, deserved, limit = (
            used[branch.id, flavor, resource],
            int(cell["deserved"]),
            int(cell["quota"] + cell["borrow"]),
        )
        if cell["parent"] < 0:
            limit = int(cell["quota"])
        if (flavor, resource) in stated or use or deserved > 0:
            quota = deserved if 0 <= deserved < UNLIMITED else None
            borrowed = 0 if quota is None else max(0, int(cell["used"]) - quota)
            amounts, unit = (quota, limit if limit < UNLIMITED else None, use, borrowed), state.cells.unit(resource)
            # A part of a GPU shows as a whole one.
            yield flavor and name_in(flavor), resource, *(each and -(-each // unit) for each in amounts)


def queue_table(state: State) -> pa.Table:
    waiting, used = _waiting(state), _total_use(state)
    in_use = {queue for queue, _, _ in +used} | set(+waiting)
    rows = []
    for branch in state.queues.order:
        if not (branch.stated or branch.id in in_use or any(child.stated for child in branch.children)):
            continue
        row, verdict = branch.row, branch.verdict
        head = (
            short_kind(row.kind),
            row.namespace or None,
            row.name,
            branch.parent and branch.parent.row.name,
            branch.depth,
        )
        tail = (
            state.kernel.share(state.cells.queue(branch.id)),
            waiting[branch.id],
            verdict.reason if verdict else "Open",
        )
        rows += [(*head, *figures, *tail) for figures in list(_figures(state, branch, used)) or [(None,) * 6]]
    return table_of(schemas.QUEUES, rows)
