"""The least rise in quota that ends one shortage."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from ...engine.model.quantity import quantity
from ...engine.model.rows import Queue, Quota, ResourceGroup, short_kind
from ...engine.queues.quota import Column
from ...engine.storage.store import Id, id_of, name_in
from ...kernels import records
from ..sandbox import Sandbox
from .edits import Remedy, edited, smallest

_MOST_GROWTH = 4096
#: Given an amount: the queues as they would be, and that in words.
_Rise = Callable[[Sandbox, Id, Column, int], tuple[list[Queue], list[str]]]


def more_quota(box: Sandbox, root: Id, outcome: Any) -> Remedy | None:
    """`outcome` is the record of a turn in this sandbox that quota stopped."""
    gang_status, quota_node = box.info(root).gang_status, int(outcome["subject"])
    if quota_node < 0 or not gang_status or not gang_status.admission.queue:
        return None
    queue, column, lending = (
        gang_status.admission.queue,
        box.cache.quota_nodes.names[quota_node][1],
        gang_status.admission.lending,
    )

    def remedy(rise: _Rise, amount: int) -> Remedy:
        rows, texts = rise(box, queue, column, amount)
        return Remedy("quota", " and ".join(texts), lambda trial: trial.put(rows))

    @cache
    def suffices(rise: _Rise, amount: int) -> bool:
        with edited(box, [remedy(rise, amount)]):
            [after] = box.turn([box.info(root).index]).outcomes
            if after["placed"] or after["reason"] != records.QUOTA or after["subject"] < 0:
                return True
            flavor, resource = box.cache.quota_nodes.names[after["subject"]][1]
        return resource != column[1] or (flavor != column[0] and column[0] is not None)

    # An outcome counts GPUs, where quota nodes count thousandths of one.
    lack = max(1, math.ceil(outcome["need"] - outcome["have"] * lending))
    for rise, guess in ((_lend, lack),) if lending else ((_uncap, lack), (_reweigh, 1)):
        most = min(guess * _MOST_GROWTH, 2**60)
        if suffices(rise, guess) or suffices(rise, most):
            amount = smallest(partial(suffices, rise), guess, most)
            return remedy(rise, amount) if amount else None
    return None


def _title(row: Queue) -> str:
    return f"{short_kind(row.kind)} {row.name}"


def _lend(box: Sandbox, queue: Id, column: Column, amount: int) -> tuple[list[Queue], list[str]]:
    """Adds to the queue's own nominal quota."""
    row, (flavor, resource) = box.cache.queues.branches[queue].row, column
    if flavor is None:
        if not row.resource_groups:
            return [], []
        first, *rest = row.resource_groups
        groups = (ResourceGroup((*first.resources, resource), first.flavors), *rest)
        quotas = (*row.quotas, *(Quota(resource, each, amount) for each in first.flavors))
        text = f"give {_title(row)} a quota of {quantity(resource, amount)} {resource}"
        return [replace(row, resource_groups=groups, quotas=quotas)], [text]
    old = next((each for each in row.quotas if (each.flavor, each.resource) == column), Quota(resource, flavor))
    quotas = (*(each for each in row.quotas if each is not old), replace(old, nominal=old.nominal + amount))
    rise = f"from {quantity(resource, old.nominal)} to {quantity(resource, old.nominal + amount)}"
    text = f"raise the quota of {_title(row)} for {resource} in flavor {name_in(flavor)} {rise}"
    return [replace(row, quotas=quotas)], [text]


def _uncap(box: Sandbox, queue: Id, column: Column, amount: int) -> tuple[list[Queue], list[str]]:
    """Raises each ceiling from the queue up that leaves less than the amount."""
    own, resource = box.cache.queues.branches[queue], column[1]
    rows, texts, unit = [], [], box.cache.quota_nodes.unit(resource)
    for row in (each.row for each in (own, *own.ancestors())):
        old = next((each for each in row.quotas if each.resource == resource), None)
        quota_node = box.cache.quota_nodes.of_queue[id_of(row)].get(column)
        wanted = amount + (0 if quota_node is None else int(box.arrays.quota_nodes.rows["used"][quota_node]) // unit)
        if old and old.capability is not None and old.capability < wanted:
            quotas = tuple(replace(old, capability=wanted) if each is old else each for each in row.quotas)
            rows.append(replace(row, quotas=quotas))
            rise = f"from {quantity(resource, old.capability)} to {quantity(resource, wanted)}"
            texts.append(f"raise the capability of {_title(row)} for {resource} {rise}")
    return rows, texts


def _reweigh(box: Sandbox, queue: Id, column: Column, amount: int) -> tuple[list[Queue], list[str]]:
    """For a queue that its share of the cluster limits."""
    row = box.cache.queues.branches[queue].row
    text = f"raise the weight of {_title(row)} from {row.weight:g} to {row.weight + amount:g}"
    return [replace(row, weight=row.weight + amount)], [text]
