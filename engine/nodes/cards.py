"""Each node's single GPUs, and what shapes ask of them."""

import numpy as np

from ...kernels import node_ops, pod_ops, records
from ...kernels.core import Kernel
from ..model.rows import ACCELERATOR, LINKS, MAX_DEVICES, ZONE, Amounts, Cards, Demand, Device, Selector, Shape
from ..model.selectors import matches
from ..storage.arrays import DEVICE_WORDS, Array, Arrays
from ..storage.forking import Mutable
from ..storage.runs import Interned, Runs, Sweep
from .columns import Nodes
from .holdings import Renumbering, renumbered, renumbering

WHOLE = 1000
#: The inventory of a node without slices: an id, two empty sets, and neither entries nor counters.
_NO_DEVICES = (1).to_bytes(8 * (3 + 2 * DEVICE_WORDS), "little")


def is_fraction(cards: Cards | None) -> bool:
    return cards is not None and bool(cards.milli or cards.memory or cards.memory_milli)


def accelerator_of(shape: Shape) -> str | None:
    """The resource that its request for GPUs only stands for."""
    return next((each.values[0] for each in shape.selector if each.key == ACCELERATOR), None)


def as_asked(shape: Shape, gpu: str) -> Amounts:
    """Its requests, without one that stands for another."""
    return tuple(pair for pair in shape.requests if pair[0] != gpu) if accelerator_of(shape) else shape.requests


def demand_of(shape: Shape) -> Demand | None:
    return shape.cards.demand if shape.cards else None


def thousandths(shape: Shape, gpu: str, smallest_card: int) -> int:
    """The part of a GPU that a pod counts for. Its card is not known yet, so memory is measured by the smallest."""
    whole = next((amount for name, amount in shape.requests if name == gpu), 0)
    cards = shape.cards
    if whole or cards is None or not is_fraction(cards):
        return WHOLE * whole
    memory = cards.memory_milli + -(-WHOLE * cards.memory // max(1, smallest_card))
    return cards.count * min(WHOLE, max(cards.milli, memory))


def _bits(flags: list[bool]) -> int:
    return sum(flag << place for place, flag in enumerate(flags))


class CardTable(Mutable):
    """Owns what each node's cards are, and the asks, filters and groups of cards that requests share."""

    def __init__(self, arrays: Arrays, nodes: Nodes) -> None:
        self._arrays = arrays
        self._nodes = nodes
        #: The slots whose nodes list their devices.
        self._listed: dict[int, tuple[Device, ...]] = {}
        self._smallest: int | None = None
        #: By name, the nodes whose devices the last `sync` gave other indexes.
        self.moved: dict[str, Renumbering] = {}
        self._filters: Interned[Selector] = Interned(Runs())
        self._keys: Interned[str] = Interned(Runs())
        self._asks: Interned[Cards] = Interned(arrays.asks)
        self._words: Interned[bytes] = Interned(arrays.device_words)
        for key in LINKS:
            self._keys.add(key)
        self._place(_NO_DEVICES)

    def _place(self, words: bytes) -> int:
        """Where the kernels find an inventory or a demand."""
        if (first := self._words.first.get(words)) is None:
            first = self._words.add(words, len(words) // 8)
            self._arrays.device_words.rows[first : first + len(words) // 8] = np.frombuffer(words, np.uint64)
            if words is not _NO_DEVICES:
                self._arrays.pods.make_room_for_devices()
        return first

    def demand_of(self, ask: int) -> Demand | None:
        return self._asks.key_at(ask).demand if ask >= 0 else None

    def ask(self, cards: Cards) -> int:
        if (index := self._asks.first.get(cards)) is None:
            index, asks = self._asks.add(cards), self._arrays.asks
            asks.rows[index] = asks.record(
                cards=cards.count,
                milli=cards.milli,
                memory=cards.memory,
                memory_milli=cards.memory_milli,
                filter=self._filter(cards.selector) if cards.selector else -1,
                linked_by=self._key(cards.linked_by) if cards.linked_by else -1,
                link_is_optional=cards.linked_by == ZONE,
                demand=self._place(cards.demand.words) if cards.demand else -1,
            )
        return index

    def footprint(self) -> int:
        return (
            len(self._asks)
            + len(self._words)
            + 8 * (len(self._filters) + len(self._keys)) * (1 + len(self._nodes) // 256)
        )

    def sweep(self, sweep: Sweep, asks: Array) -> None:
        """Free all but these asks, and the filters and groups that only the others used."""
        self._asks.sweep(sweep, asks)
        kept = self._arrays.asks.rows[self._asks.firsts()]
        inventories = self._arrays.node_devices[:, 0].astype(np.intp)
        self._words.sweep(sweep, kept["demand"], inventories, np.zeros(1, np.intp))
        self._filters.sweep(sweep, kept["filter"])
        for _, index in self._keys.sweep(sweep, kept["linked_by"], np.arange(len(LINKS))):
            self._arrays.card_groups[index] = 0

    def smallest_memory(self, _: None = None) -> int:
        if self._smallest is None:
            kinds = {id(devices): devices for devices in self._listed.values()}.values()
            self._smallest = min((each.memory for devices in kinds for each in devices if each.memory), default=0)
        return self._smallest

    def _filter(self, selector: Selector) -> int:
        if (index := self._filters.first.get(selector)) is None:
            index = self._filters.add(selector)
            self._arrays.make_row("card_filters", index, spare=index)
            self._arrays.card_filters[index] = 2**64 - 1 if matches(selector, {}) else 0
            for devices, slots in self._by_kind(list(self._listed)):
                self._write_filter(selector, devices, slots)
        return index

    def _key(self, key: str) -> int:
        if (index := self._keys.first.get(key)) is None:
            index = self._keys.add(key)
            self._arrays.make_row("card_groups", index)
            for devices, slots in self._by_kind(list(self._listed)):
                self._write_groups(key, devices, slots)
        return index

    def _by_kind(self, slots: list[int]) -> list[tuple[tuple[Device, ...], list[int]]]:
        kinds: dict[tuple[Device, ...], list[int]] = {}
        for slot in slots:
            kinds.setdefault(self._listed.get(slot, ()), []).append(slot)
        return list(kinds.items())

    def _write_filter(self, selector: Selector, devices: tuple[Device, ...], slots: list[int] | Array) -> None:
        flags = [matches(selector, dict(device.attributes)) for device in devices]
        self._arrays.card_filters[self._filters.first[selector], slots] = _bits(
            flags or [matches(selector, {})] * MAX_DEVICES
        )

    def _write_groups(self, key: str, devices: tuple[Device, ...], slots: list[int]) -> None:
        values = [dict(device.attributes).get(key) for device in devices]
        groups = [0 if value is None else _bits([other == value for other in values]) for value in values]
        padding = [0] * (self._arrays.cards.shape[1] - len(groups))
        self._arrays.card_groups[self._keys.first[key], slots] = np.array(groups + padding, np.uint64)

    def sync(self, slots: Array, kernel: Kernel) -> bool:
        """Follow nodes whose allocatable amounts are already up to date. Returns whether any cards changed."""
        arrays, rows, listed = self._arrays, self._nodes.rows, self._listed
        candidates = [slot for slot in slots.tolist() if rows[slot].devices or slot in listed]
        detailed = [slot for slot in candidates if rows[slot].devices != listed.get(slot, ())]
        counts = arrays.allocatable[records.GPU, slots]
        # A node with more GPUs than this (time slices, say) has only their number.
        counts = np.where(counts > MAX_DEVICES, 0, counts).astype(np.uint64)
        healthy = np.where(counts == 64, np.uint64(2**64 - 1), (np.uint64(1) << counts % np.uint64(64)) - np.uint64(1))
        plain = np.ones(len(slots), np.bool_)
        if listed or detailed:
            plain[:] = [not rows[slot].devices for slot in slots.tolist()]
        differs = plain & (arrays.node_cards["healthy"][slots] != healthy)
        inventories = [rows[slot].inventory for slot in slots.tolist()]
        if any(inventories) or len(arrays.pods.holdings):
            places = np.array([self._place(each.words) if each else 0 for each in inventories], np.uint64)
            differs |= places != arrays.node_devices[slots, 0]
            pairs = zip(slots.tolist(), map(renumbering, arrays.inventories[slots], inventories), strict=True)
            self.moved = {rows[slot].name: indexes for slot, indexes in pairs if indexes is not None}
            differs |= np.isin(slots, [self._nodes.slots[name] for name in self.moved])
            arrays.inventories[slots], arrays.node_devices[slots, 0] = inventories, places
        if not detailed and not differs.any():
            return False
        changed = slots[differs | np.isin(slots, detailed)].astype(np.int32)
        arrays.make_room_for_cards(max([int(counts.max()), *(len(rows[slot].devices) for slot in detailed)]))
        removed = node_ops.vacate(kernel, changed[arrays.first_pod[changed] >= 0])
        for pod, held in zip(removed, arrays.pods.devices_of(removed), strict=True) if self.moved else ():
            record = arrays.pods.rows[pod]
            is_named = record["flags"] & records.PINNED and record["state_before"] == records.BOUND
            if not is_named and (indexes := self.moved.get(rows[record["node"]].name)) is not None:
                pod_ops.give_devices(kernel, pod, renumbered(held, indexes))
        for slot in detailed:
            listed[slot], self._smallest = rows[slot].devices, None
            if not listed[slot]:
                del listed[slot]
        for devices, members in self._by_kind(detailed):
            self._write_devices(devices, members)
        arrays.node_cards["healthy"][slots[plain]] = healthy[plain]
        for selector in self._filters.first:
            self._write_filter(selector, (), slots[plain])
        node_ops.reseat(kernel, changed, removed)
        return True

    def _write_devices(self, devices: tuple[Device, ...], slots: list[int]) -> None:
        arrays = self._arrays
        padding = [0] * (arrays.cards.shape[1] - len(devices))
        arrays.cards["size"][slots] = [device.memory for device in devices] + padding
        arrays.cards["slots"][slots] = [device.slots for device in devices] + padding
        arrays.node_cards["healthy"][slots] = _bits([device.healthy for device in devices])
        arrays.node_cards["linked"][slots] = any(key in LINKS for device in devices for key, _ in device.attributes)
        for selector in self._filters.first:
            self._write_filter(selector, devices, slots)
        for key in self._keys.first:
            self._write_groups(key, devices, slots)
