"""The engine: rows in, plans out."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..kernels import records
from ..kernels.core import Kernel
from .cache.cache import Cache
from .cache.forgetting import PodName, forget
from .cache.garbage import Collector
from .config import Config
from .devices.resolver import DeviceResolver
from .gangs.assumptions import Assumptions
from .model.echoes import completed
from .model.rows import Key, Row, Shape, plain_key
from .plan.allocations import placeholder_of
from .plan.damage import damage_after
from .plan.outcomes import Page, next_page
from .plan.overfull import Overfull
from .plan.snapshot import Snapshot, take_snapshot
from .plan.warnings import Warnings
from .queues.history import History
from .queues.response_ratio import by_response_ratio
from .scoring.link import ScorerLink
from .scoring.scorers import scorer_for
from .storage.arrays import Array
from .storage.forking import Mutable, forked
from .storage.store import Id, Objects, Store, by_object


class Engine(Mutable):
    """Owns the device resolver, the store that it feeds, the cache that is derived from the store, and the clock.

    An exception such as KeyboardInterrupt can end a call at any point. So each call that changes something first notes
    how to repair what it may leave, and `recover` does that.
    """

    def __init__(self, config: Config, partial: bool = False) -> None:
        self.config = config
        self.devices = DeviceResolver(config.gpu_resource, config.accelerators)
        self.store = Store()
        self.history = History(config.history_half_life)
        self.cache = Cache(self.store, config, self.history, partial)
        self.now = math.nan
        #: Whether unused records are freed. A short-lived copy may do without.
        self.compacts = True
        self._scorer = ScorerLink(scorer) if (scorer := scorer_for(config)) else None
        self.partial = partial
        self._collector = Collector(self.history)
        #: What each history account held when the last cycle ended.
        self._allocated: Array | None = None
        self._page: Page | None = None
        #: Gangs with slices that lost pods in the last cycle, and so have to be arranged anew.
        self._torn: set[Id] = set()
        self._repair: Callable[[Engine], None] | None = None
        #: The result of the last cycle, until its plan has reached the caller.
        self._undelivered: list[list[Any]] = []
        self.cache.sync()
        self.warnings, self._overfull = Warnings(), Overfull()

    def replace(self, rows: Sequence[Row]) -> None:
        """Apply rows and delete all other objects, also the claims, slices and classes that never reach the store."""
        others = (self.store.objects.keys() | self.devices.keys()).difference(map(plain_key, rows))
        self.apply(rows, set(map(Key._make, others)))

    def apply(self, rows: Sequence[Row] = (), deleted: Collection[Key] = ()) -> None:
        """Like `change`, for rows as the adapters make them, whose devices are not resolved yet."""
        replaced: dict[Key, tuple[Row, ...]] = {}
        given = functools.partial(self.devices.given_row, self.store.objects)
        rows = completed(rows, given, functools.partial(placeholder_of, self.cache))
        # Until `change` notes its own repair, only the resolver has changed.
        self._repair = functools.partial(Engine._restore_devices, replaced=replaced)
        self.change(*self.devices.resolve(rows, deleted, self.store.objects, replaced))

    def _restore_devices(self, replaced: dict[Key, tuple[Row, ...]]) -> None:
        self.devices = self.devices.restored(replaced, self.store.objects)

    def change(self, rows: Sequence[Row] = (), deleted: Iterable[Key] = ()) -> None:
        """Replace the objects that the rows were made from, and delete others."""
        objects, known = by_object(rows, deleted), self.store.objects
        self._repair = functools.partial(Engine._finish_change, objects=objects)
        known_before = len(known)
        if self._scorer:
            for row in chain.from_iterable(new for key, new in objects.items() if key not in known):
                self._scorer.see(row)
        gone, come = self.store.replace(objects)
        if gone:
            self.cache.notice(self.store.index(gone, False), False)
        if come:
            self.cache.notice(self.store.index(come, True), True)
        self.cache.sync()
        while self.cache.loader.unload_refused():
            self.cache.sync()
        if len(known) > 2 * known_before + 100:
            self._collector.keep_all(self.cache)
        elif self.compacts:
            self._collector.collect(self.cache, self._allocated)
        self.warnings = self.warnings.updated(self.store, self.cache, self._overfull)
        self._repair = None

    def recover(self) -> None:
        """Call this first after any call that raised.

        A `forget` is finished, and so is a change that has reached the store. A cycle is taken back.
        """
        if self._repair:
            self.cache.kernel.use_scorer(0, None, None, None, None)
            self._repair(self)
            self._repair = None

    def _finish_change(self, objects: Objects) -> None:
        self.store.replace(objects)
        self.rebuild()

    def rebuild(self) -> None:
        """Derive everything afresh from the store, keeping what cycles have decided and rows do not show yet."""
        old, store = self.cache, Store()
        store.objects = self.store.objects
        cache = Cache(store, self.config, self.history, self.partial)
        cache.loader.take_over(old.loader.all_assumptions(), old.arrays.gangs.size)
        # Nothing but `objects` and the assumptions is read again if this is interrupted.
        self.cache, self.store, self._page = cache, store, None
        cache.notice(store.index(list(chain.from_iterable(store.objects.values())), True), True)
        cache.sync()
        self._overfull = Overfull()
        self.warnings = Warnings().updated(store, cache, self._overfull)
        self._collector.keep_all(cache)

    def given_rows(self) -> Iterator[Row]:
        """The rows as they were applied."""
        return chain.from_iterable(self.devices.given(self.store.objects))

    def mix(self) -> Mapping[Shape, int]:
        """The pods that the scorer has learned to expect."""
        return self._scorer.seen if self._scorer else {}

    def resume(self, rows: Sequence[Row], assumptions: Assumptions, mix: Mapping[Shape, int], now: float) -> None:
        """Make a new engine go on from where another was."""
        self.now = now
        self.cache.loader.take_over(assumptions, len(assumptions.gangs))
        self.apply(rows)
        if self._scorer:
            self._scorer.seen = Counter(mix)

    def fork(self) -> "Engine":
        copies: dict[int, object] = {}
        copies[id(self.cache.kernel)] = Kernel(forked(self.cache.arrays, copies))
        twin = forked(self, copies)
        twin.reset_kernel()
        return twin

    def reset_kernel(self, often: bool = False) -> None:
        """The arrays are a copy, or have been rolled back, so all that the kernel has derived from them is void."""
        self.cache.kernel.reset(often)
        self.cache.cluster.trees_changed = True
        self.cache.sync()

    def schedule(self, now: float | None, budget: float = math.inf) -> tuple[Snapshot, Warnings]:
        """A cycle and its plan. `recover` takes that back unless `deliver` is called first."""
        self._undelivered, self._repair = [], Engine._take_back
        cache, lists = self.cache, self.cycle(now, budget)
        tried = cache.kernel.tried()
        self._page = next_page(cache.arrays, lists[0], tried, self._page)
        self.warnings = self.warnings.with_damage(damage_after(cache, tried))
        return take_snapshot(cache, *lists, self.now, self._page), self.warnings

    def deliver(self) -> None:
        self._repair = None

    def cycle(self, now: float | None, budget: float = math.inf) -> tuple[Array, Array, Array, Array]:
        """The indexes of the gangs, bound pods and nominated pods that a plan would list, and its evictions."""
        cache = self.cache
        self.advance(now)
        if torn := self._torn | cache.loader.torn_by_adoption():
            for root in sorted(torn):
                cache.loader.unload(root)
            cache.sync()
        settings = cache.queues.settings
        if by_history := self._goes_by_history():
            self.history.half_life = settings.history_half_life or self.config.history_half_life
            self.history.advance(self.now, self._held_by_account() if self._allocated is None else self._allocated)
        waiting = self.in_order()
        lists = self.run(waiting, budget)
        self._torn = self._sliced_victims(lists[3]) if len(lists[3]) else set()
        if by_history:
            self._allocated = self._held_by_account()
        return lists

    def advance(self, now: float | None) -> None:
        """Time never goes back."""
        if now is not None and not now <= self.now:
            self.now = now
        self.cache.set_time(self.now)

    def _goes_by_history(self) -> bool:
        stated = self.cache.queues.settings.history
        return self.config.history if stated is None else stated

    def in_order(self) -> Array:
        """The gangs that take part in a cycle. Each queue takes its own in this order."""
        waiting = self.cache.loader.waiting
        gangs = waiting.gangs()
        if self.config.order == "response-ratio" and len(gangs) > 1:
            gangs = by_response_ratio(self.cache.arrays, gangs, waiting.bands(), self.now)
        return self._by_past_use(gangs) if self._goes_by_history() else gangs

    def run(self, gangs: Array, budget: float = math.inf) -> tuple[Array, Array, Array, Array]:
        """A cycle over these gangs alone."""
        cache = self.cache
        kept = self._scorer.attach(cache) if self._scorer else None
        # No signal handler runs between the kernel's return and `extend`, so the result cannot be lost.
        self._undelivered = []
        self._undelivered.extend(map(list, map(cache.kernel.cycle, [gangs], [budget])))
        if self._scorer and kept is not None:
            self._scorer.detach(cache, kept)
        (result,) = self._undelivered
        if result[-1] is not None:
            raise result.pop()  # what a signal handler raised in the kernel
        listed, bindings, nominations, evictions, _ = result
        return listed, bindings, nominations, evictions

    def _take_back(self) -> None:
        if not self._undelivered:
            self.rebuild()
            return
        listed, bindings, nominations, evictions, *_ = self._undelivered[0]
        snapshot = take_snapshot(self.cache, listed, bindings, nominations, evictions, self.now)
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

    def forget(self, pods: Sequence[PodName]) -> None:
        """Take back what plans said about pods."""
        self._repair = functools.partial(Engine._finish_forgetting, pods=pods)
        forget(self.cache, pods)
        self._repair = None

    def _finish_forgetting(self, pods: Sequence[PodName]) -> None:
        self.rebuild()
        self.forget(pods)
