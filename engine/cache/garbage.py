"""Frees the shared records that no pod or gang refers to any more, so that their places are used again.

It marks with NumPy, from the pod and gang records down. Each owner frees what is unmarked, and says what the rest
refers to. Nothing that is in use moves.
"""

import numpy as np

from ...kernels import node_ops, records
from ..queues.history import History
from ..storage.arrays import Array
from ..storage.forking import Mutable
from ..storage.runs import Sweep, indexes_in
from .cache import Cache

#: A sweep is due when the footprint of the shared records has grown by half, and by this much.
_SLACK = 2000
#: The most entries that one sweep frees. The next change goes on with the rest.
_ALLOWANCE = 4000


class Collector(Mutable):
    """Owns the decision when to sweep."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._needed = 0

    def keep_all(self, cache: Cache) -> None:
        """Take it that all is in use, as it is after a load."""
        self._needed = self._footprint(cache)

    def collect(self, cache: Cache, allocated: Array | None) -> None:
        """Sweep if that is due. `allocated` is what each history account has yet to be charged for."""
        if self._footprint(cache) > self._needed * 3 // 2 + _SLACK:
            sweep = Sweep(_ALLOWANCE)
            accounts = _sweep(cache, sweep)
            self._history.sweep(sweep, accounts, np.flatnonzero([] if allocated is None else allocated))
            if sweep.allowance:
                self.keep_all(cache)

    def _footprint(self, cache: Cache) -> int:
        owners = (cache.options, cache.resources, cache.quota_nodes, cache.cluster, cache.references, self._history)
        return sum([each.footprint() for each in (*owners, cache.sources.tags, cache.sources.hard_limits)]) + len(
            cache.arrays.known_lists
        )


def _sweep(cache: Cache, sweep: Sweep) -> Array:
    """Returns the history accounts that pods use."""
    arrays = cache.arrays
    cache.loader.templates.clear()
    cache.references.prune()
    in_use = np.flatnonzero(arrays.pods.rows["state"][: arrays.pods.size] != records.UNUSED)
    pods = arrays.pods.rows.take(in_use)
    gangs = arrays.gangs.rows.take(np.flatnonzero(arrays.gang_statuses[: arrays.gangs.size]))

    options, fits, rules = cache.options.sweep(sweep, gangs["first_option"])
    masks = np.concatenate((fits["mask"], fits["base_mask"], rules["mask"]))
    cache.cluster.sweep(sweep, masks, fits["score"], rules["key"], options["tree"])
    carried = arrays.marks.rows["tag"][indexes_in(pods["first_mark"], pods["marks"])]
    cache.sources.tags.sweep(sweep, np.concatenate((rules["tag"], rules["exempt"])), carried, len(pods))

    charges = [pods["charge"], fits["charge"], gangs["floor_charge"]]
    resources, lists = cache.quota_nodes.sweep(sweep, cache.queues, charges, gangs)
    parts = arrays.parts.rows.take(pods["part"][pods["part"] >= 0])
    cache.sources.hard_limits.sweep(sweep, parts["creation"])
    arrays.known_lists.sweep(sweep, lists, pods["budgets"])
    asks = cache.resources.sweep(
        sweep, [pods["request"], fits["request"], gangs["floor"]], np.concatenate((resources, rules["resource"]))
    )
    cache.cluster.cards.sweep(sweep, asks)

    node_ops.forget_counts(cache.kernel)
    cache.sync()
    accounts: Array = arrays.texts.account[in_use]
    return accounts
