"""The engine: rows in, plans out."""

import math
from collections.abc import Iterable

import numpy as np

from ..kernels import records
from ..kernels.core import Kernel
from .cache.cache import Cache
from .cache.forgetting import forget
from .cache.garbage import Collector
from .config import Config
from .gangs.assumptions import Assumptions
from .gangs.read_back import remember
from .model.rows import Gang, Key, Node, Pod, Row, source_key
from .plan.outcomes import Page, next_page
from .plan.snapshot import Snapshot, take_snapshot
from .plan.warnings import Warnings
from .queues.history import History
from .scoring.link import ScorerLink
from .scoring.scorers import scorer_for
from .storage.arrays import Array
from .storage.forking import Mutable, forked
from .storage.store import Id, Store, id_of


class Engine(Mutable):
    def __init__(self, config: Config, partial: bool = False) -> None:
        self.config = config
        self.store = Store()
        self.history = History(config.history_half_life)
        self.cache = Cache(self.store, config, self.history, partial)
        self.now = math.nan
        #: Whether unused records are freed. A short-lived copy may do without.
        self.compacts = True
        self._scorer = ScorerLink(scorer) if (scorer := scorer_for(config)) else None
        self._partial = partial
        self._collector = Collector(self.history)
        #: What each history account held when the last cycle ended.
        self._allocated: Array | None = None
        self._page: Page | None = None
        #: Gangs with slices that lost pods in the last cycle, and so have to be arranged anew.
        self._torn: set[Id] = set()
        self.cache.sync()
        self.warnings = Warnings()

    def change(self, rows: Iterable[Row] = (), deleted: Iterable[Key] = ()) -> None:
        """Replace the objects that the rows were made from, and delete others."""
        objects: dict[Key, tuple[Row, ...]] = dict.fromkeys(deleted, ())
        for row in rows:
            key = source_key(row)
            objects[key] = (*objects[key], row) if key in objects else (row,)
        known, known_before = self.store.objects, len(self.store.objects)
        for key, new in objects.items():
            old = known.get(key, ())
            if old == new:
                continue
            for row in old:
                self._index(row, False)
            for row in new:
                self._index(row, True)
                if self._scorer and not old:
                    self._scorer.see(row)
            if new:
                known[key] = new
            else:
                del known[key]
        self.cache.sync()
        while self.cache.loader.unload_refused():
            self.cache.sync()
        if len(known) > 2 * known_before + 100:
            self._collector.keep_all(self.cache)
        elif self.compacts:
            self._collector.collect(self.cache, self._allocated)
        self.warnings = self.warnings.updated(self.store, self.cache)

    def _index(self, row: Row, present: bool) -> None:
        if type(row) is Pod:
            self.store.index_pod(id_of(row), row, present)
        elif type(row) is Gang:
            self.store.index_gang(id_of(row), row, present)
        elif type(row) is not Node:
            self.store.index_other(row, present)
        self.cache.notice(row, present)

    def rebuild(self) -> None:
        """Derive everything afresh from the store, keeping what cycles have decided and rows do not show yet."""
        assumptions = Assumptions()
        for info in map(self.cache.loader.info, self.cache.loader.loaded):
            remember(self.cache.arrays, info, assumptions)
        old_indexes = {root: previous.index for root, previous in assumptions.gangs.items()}
        for previous in assumptions.gangs.values():
            previous.index = -1
        self.cache = Cache(self.store, self.config, self.history, self._partial)
        self.cache.loader.assumptions, self._page = assumptions, None
        for rows in self.store.objects.values():
            for row in rows:
                self.cache.notice(row, True)
        self.cache.sync()
        self._renumber_preemptors(old_indexes)
        self._collector.keep_all(self.cache)

    def _renumber_preemptors(self, old_indexes: dict[Id, int]) -> None:
        info, pods = self.cache.loader.loaded, self.cache.arrays.pods
        renumbered = {old: info[root].index for root, old in old_indexes.items() if root in info}
        preemptors = pods.rows["preemptor"][: pods.size]
        victims = np.flatnonzero(preemptors >= 0)
        preemptors[victims] = [renumbered.get(old, -1) for old in preemptors[victims].tolist()]

    def fork(self) -> "Engine":
        copies: dict[int, object] = {}
        copies[id(self.cache.kernel)] = Kernel(forked(self.cache.arrays, copies))
        twin = forked(self, copies)
        twin.reset_kernel()
        return twin

    def reset_kernel(self) -> None:
        """The arrays are a copy, or have been rolled back, so all that the kernel has derived from them is void."""
        self.cache.kernel.reset()
        self.cache.cluster.trees_changed = True
        self.cache.sync()

    def schedule(self, now: float | None, budget: float = math.inf) -> tuple[Snapshot, Warnings]:
        cache, lists = self.cache, self.cycle(now, budget)
        self._page = next_page(cache.arrays, lists[0], cache.kernel.tried(), self._page)
        return take_snapshot(cache, *lists, self.now, self._page), self.warnings

    def cycle(self, now: float | None, budget: float = math.inf) -> tuple[Array, Array, Array, Array]:
        """The indexes of the gangs, bound pods and nominated pods that a plan would list, and its evictions."""
        cache, arrays = self.cache, self.cache.arrays
        if now is not None and not now <= self.now:
            self.now = now
        arrays.header["now"] = self.now
        if self._torn:
            for root in sorted(self._torn):
                cache.loader.unload(root)
            cache.sync()
        waiting = cache.loader.waiting.gangs()
        settings = cache.queues.settings
        by_history = self.config.history if settings.history is None else settings.history
        if by_history:
            self.history.half_life = settings.history_half_life or self.config.history_half_life
            self.history.advance(self.now, self._held_by_account() if self._allocated is None else self._allocated)
            waiting = self._by_past_use(waiting)
        lists = self.run(waiting, budget)
        self._torn = self._sliced_victims(lists[3]) if len(lists[3]) else set()
        if by_history:
            self._allocated = self._held_by_account()
        return lists

    def run(self, gangs: Array, budget: float = math.inf) -> tuple[Array, Array, Array, Array]:
        """A cycle over these gangs alone. If a signal handler raises in it, what it decided is taken back."""
        cache = self.cache
        kept = self._scorer.attach(cache) if self._scorer else None
        try:
            listed, bindings, nominations, evictions, raised = cache.kernel.cycle(gangs, budget)
        finally:
            if self._scorer and kept is not None:
                self._scorer.detach(cache, kept)
        if raised is None:
            return listed, bindings, nominations, evictions
        try:
            self._take_back(take_snapshot(cache, listed, bindings, nominations, evictions, self.now))
            raise raised
        finally:
            del raised  # its traceback holds this frame

    def _take_back(self, snapshot: Snapshot) -> None:
        tables = (snapshot.bindings.table, snapshot.nominations.table, snapshot.evictions)
        columns = ([table[name].to_pylist() for name in ("namespace", "pod", "gang")] for table in tables)
        self.forget([pod for each in columns for pod in zip(*each, strict=True)])

    def _sliced_victims(self, evictions: Array) -> set[Id]:
        arrays = self.cache.arrays
        gangs = set(arrays.pods.rows["gang"][evictions["pod"]].tolist()) - {-1}
        gang_statuses = (arrays.gang_statuses[gang] for gang in gangs)
        return {each.id for each in gang_statuses if any(part.slices for part, _ in each.parts)}

    def _held_by_account(self) -> Array:
        arrays = self.cache.arrays
        pods, needs = arrays.pods.rows[: arrays.pods.size], arrays.needs.rows[: arrays.needs.size]
        resource = self.cache.resources.index(self.cache.queues.settings.history_resource or self.config.gpu_resource)
        requests = arrays.requests.rows[: arrays.requests.size]
        sums = np.concatenate(([0], np.cumsum(needs["amount"] * (needs["index"] == resource))))
        amounts = sums[requests["first"] + requests["count"]] - sums[requests["first"]]
        if resource == records.GPU:
            amounts = requests["thousandths"] / 1000
        accounts = arrays.texts.account[: len(pods)]
        running = (pods["state"] >= records.LEAVING) & (pods["state"] <= records.ASSUMED) & (accounts >= 0)
        return np.bincount(accounts[running], amounts[pods["request"][running]], len(self.history.usage))

    def _by_past_use(self, waiting: Array) -> Array:
        """Within a priority: the namespace that has used least of its queue first, then the one that holds least.

        Fractions of a resource-second do not count, so that old use is forgotten in the end.
        """
        arrays, queues = self.cache.arrays, self.cache.queues.settings.history_queues
        gangs = arrays.gangs.rows[waiting]
        parts = arrays.parts.rows[gangs["root"]]
        has_pods = parts["end_pod"] > parts["first_pod"]
        accounts = np.where(has_pods, arrays.texts.account[parts["first_pod"] * has_pods], -1)
        if queues is not None:
            counted = [self.cache.quota_nodes.queue(each) for each in self.cache.queues.branches if each[1] in queues]
            accounts = np.where(np.isin(gangs["queue"], counted), accounts, -1)
        usage, held = (
            np.append(each, 0.0)[accounts] for each in (np.floor(self.history.usage), self._held_by_account())
        )
        return waiting[np.lexsort((held, usage, self.cache.loader.waiting.bands()))]

    def forget(self, pods: Iterable[tuple[str, str, str | None]]) -> None:
        """Take back what plans said about pods, given by namespace, name and gang."""
        forget(self.cache, pods)
