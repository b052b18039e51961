"""Ceilings and entitlements of `shares` queues.

Arrays have one row per queue and one column per resource. Row 0 is the root, and parents come before children.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model.rows import MAX_AMOUNT

UNSET = -1

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Shares(NamedTuple):
    #: The most that a queue may use. MAX_AMOUNT where only the cluster's size or the queue's own demand bounds it.
    limit: Integers
    #: What a queue may reclaim up to, and may be reclaimed down to. Never above `limit`.
    deserved: Integers


class _Generation:
    """The queues of one depth, with siblings side by side."""

    def __init__(self, rows: NDArray[np.intp], parent: Integers) -> None:
        self.rows = rows[np.argsort(parent[rows], kind="stable")]
        self.parent = parent[self.rows]
        self.parents, self.starts, self.parent_index = np.unique(self.parent, return_index=True, return_inverse=True)

    def float_sums(self, values: Floats) -> Floats:
        """For each queue, the sum over it and its siblings."""
        sums: Floats = np.add.reduceat(values, self.starts)[self.parent_index]
        return sums

    def sibling_sums(self, amounts: Integers) -> Integers:
        """One sum per parent, which stops at MAX_AMOUNT. Adding the halves of each amount apart cannot overflow."""
        low = np.add.reduceat(amounts & 0xFFFFFFFF, self.starts)
        high = np.add.reduceat(amounts >> 32, self.starts) + (low >> 32)
        return np.where(high >> 31, MAX_AMOUNT, (high << 32) | (low & 0xFFFFFFFF))


def divide(
    *,
    parent: Integers,
    weight: Floats,
    capability: Integers,
    deserved: Integers,
    guarantee: Integers,
    demand: Integers,
    total: Integers,
    by_capacity: Flags,
) -> Shares:
    """Divides the cluster's `total` among the queues.

    `capability`, `deserved` and `guarantee` are as stated, or UNSET. `demand` is what a queue's own pods hold or wait
    for; an inner queue's is at least the sum of its children's. A queue that is `by_capacity` may borrow up to its
    ceiling. The others split by weight what their parent has, less what their `by_capacity` siblings are owed.
    """
    generations = _generations(parent)
    guarantee = np.maximum(guarantee, 0)
    demand = np.maximum(demand, 0)
    for generation in reversed(generations):
        below = generation.sibling_sums(demand[generation.rows])
        demand[generation.parents] = np.maximum(demand[generation.parents], below)
    in_hierarchy = parent > 0
    in_hierarchy[parent[1:]] = True

    limit = np.where(capability < 0, MAX_AMOUNT, capability)
    ceiling = np.minimum(limit, total)
    owed = ceiling.copy()
    #: What each queue has for its children to split by weight.
    pool = ceiling.copy()
    for generation in generations:
        rows, above = generation.rows, generation.parent
        kept, capacity_rules = guarantee[rows], by_capacity[rows, None]
        unclaimed = np.maximum(ceiling[above] - generation.sibling_sums(kept)[generation.parent_index], 0)
        top = ceiling[rows] = np.minimum(ceiling[rows], np.minimum(unclaimed + kept, ceiling[above]))
        bound = np.minimum(np.where(top < total, top, limit[rows]), limit[above])

        stated = np.where(in_hierarchy[rows, None], deserved[rows], np.minimum(deserved[rows], top))
        due = np.minimum(np.maximum(stated, kept), bound)
        if not capacity_rules.all():
            wanted = np.minimum(demand[rows], top)
            taken = generation.sibling_sums(np.where(capacity_rules, np.minimum(due, wanted), 0))
            left = np.maximum(pool[above] - taken[generation.parent_index], 0)
            active = ~capacity_rules & demand[rows].any(axis=1, keepdims=True)
            filled = _water_fill(generation, left, weight[rows, None], active, np.minimum(kept, top), wanted)
            due = np.where(capacity_rules, due, np.minimum(filled, bound))
            binds = ~capacity_rules & (due < demand[rows]) & (due < total)
            bound = np.where(binds, due, bound)
        limit[rows], owed[rows] = bound, due
        pool[rows] = np.minimum(top, bound)
    return Shares(limit, owed)


def _generations(parent: Integers) -> list[_Generation]:
    if not ((parent[1:] >= 0) & (parent[1:] < np.arange(1, len(parent)))).all():
        raise ValueError("a queue must come after its parent")
    generations = []
    latest = np.arange(len(parent)) == 0
    while len(rows := np.flatnonzero(latest[parent[1:]]) + 1):
        generations.append(_Generation(rows, parent))
        latest[:] = False
        latest[rows] = True
    return generations


def _water_fill(
    generation: _Generation, pool: Integers, weight: Floats, active: Flags, floor: Integers, wanted: Integers
) -> Integers:
    """Offers each parent's pool by weight, then offers again what the satisfied left, until nothing is left over."""
    most = np.where(active, np.maximum(wanted, floor), floor)
    room, supply = most.astype(np.float64), pool.astype(np.float64)
    least = np.where(active, floor, 0).astype(np.float64)
    given = np.zeros(pool.shape)
    hungry = np.broadcast_to(active, pool.shape)
    while True:
        weights = weight * hungry
        left = np.maximum(supply - generation.float_sums(given), 0)
        offer = left * weights / np.maximum(generation.float_sums(weights), np.finfo(np.float64).tiny)
        given = np.clip(given + offer, least, room)
        still_hungry = hungry & (given < room)
        if (still_hungry == hungry).all():
            break
        hungry = still_hungry
    return np.where(given >= room, most, np.clip(_round_up(given, supply), floor, most))


def _round_up(amounts: Floats, scale: Floats) -> Integers:
    """Rounds up, so that 8 GPUs among three queues leave none idle. `scale` bounds the floating-point error."""
    error = scale * 2.0**-46
    rounded = np.ceil(np.where(error < 0.25, amounts - error, amounts + error))
    largest = np.nextafter(2.0**63, 0)
    return np.where(rounded > largest, MAX_AMOUNT, np.minimum(rounded, largest).astype(np.int64))
