"""The queue tree with its quota and use."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from ...engine.cache.cache import Cache
from ...engine.model.rows import short_kind
from ...engine.plan import schemas
from ...engine.plan.columns import table_of
from ...engine.queues.quota import UNLIMITED
from ...engine.queues.tree import Branch
from ...engine.storage.store import Id, name_in
from ...kernels import what_if


def _waiting(cache: Cache) -> Counter[Id]:
    """Gangs with a pod that waits, under each queue."""
    arrays, counts = cache.arrays, Counter[Id]()
    for index in cache.loader.waiting.gangs().tolist():
        gang, queue = arrays.gangs.rows[index], arrays.gang_statuses[index].admission.queue
        if queue and (gang["blocked"] > 0 or gang["promised"] or arrays.parts.rows["waiting"][gang["root"]]):
            counts[queue] += 1
    for branch in reversed(cache.queues.order):
        if branch.parent:
            counts[branch.parent.id] += counts[branch.id]
    return counts


def _total_use(cache: Cache) -> Counter[tuple[Id, str | None, str]]:
    """Use by everything under each queue, whether lent or not."""
    own, used = cache.arrays.quota_nodes.rows["own"].tolist(), Counter[tuple[Id, str | None, str]]()
    for quota_node, (queue, (flavor, resource)) in enumerate(cache.quota_nodes.names):
        if own[quota_node] and (branch := cache.queues.branches.get(queue)):
            for each in (branch, *branch.ancestors()):
                used[each.id, flavor, resource] += own[quota_node]
    return used


def _figures(cache: Cache, branch: Branch, used: Counter[tuple[Id, str | None, str]]) -> Iterator[tuple[object, ...]]:
    stated = {(quota.flavor, quota.resource) for each in (branch, *branch.children) for quota in each.row.quotas}
    for (flavor, resource), index in sorted(
        cache.quota_nodes.of_queue[branch.id].items(), key=lambda item: (item[0][0] or "", item[0][1])
    ):
        quota_node = cache.arrays.quota_nodes.rows[index]
        use, deserved, limit = (
            used[branch.id, flavor, resource],
            int(quota_node["deserved"]),
            int(quota_node["quota"] + quota_node["borrow"]),
        )
        if quota_node["parent"] < 0:
            limit = int(quota_node["quota"])
        if (flavor, resource) in stated or use or deserved > 0:
            quota = deserved if 0 <= deserved < UNLIMITED else None
            borrowed = 0 if quota is None else max(0, int(quota_node["used"]) - quota)
            amounts, unit = (
                (quota, limit if limit < UNLIMITED else None, use, borrowed),
                cache.quota_nodes.unit(resource),
            )
            # A part of a GPU shows as a whole one.
            yield flavor and name_in(flavor), resource, *(each and -(-each // unit) for each in amounts)


def queue_table(cache: Cache) -> pa.Table:
    waiting, used = _waiting(cache), _total_use(cache)
    in_use = {queue for queue, _, _ in +used} | set(+waiting)
    rows = []
    for branch in cache.queues.order:
        if not (branch.stated or branch.id in in_use or any(child.stated for child in branch.children)):
            continue
        row, status = branch.row, branch.status
        head = (
            short_kind(row.kind),
            row.namespace or None,
            row.name,
            branch.parent and branch.parent.row.name,
            branch.depth,
        )
        tail = (
            what_if.share(cache.kernel, cache.quota_nodes.queue(branch.id)),
            waiting[branch.id],
            status.reason if status else "Open",
        )
        rows += [(*head, *figures, *tail) for figures in list(_figures(cache, branch, used)) or [(None,) * 6]]
    return table_of(schemas.QUEUES, rows)
