"""The NumPy arrays that kernels work on. Any of them may move when it grows, which `Moves` notes."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...kernels import records
from .forking import Mutable
from .runs import Interned, Runs

Array = NDArray[Any]
_FIRST_SIZE = 16
#: The 64-bit words of a set of devices, as in `device_state.pxd`.
DEVICE_WORDS = 5
#: Larger tables grow by a quarter, since the kernels reserve scratch space for every spare record too.
_DOUBLES_UP_TO = 1 << 19


def grown(array: Array, *shape: int, fill: object = 0) -> Array:
    larger = np.zeros(shape, array.dtype) if fill == 0 else np.full(shape, fill, array.dtype)
    array = array[: shape[0]]
    if array.dtype.names and array.ndim == 1:
        # Copying records field by field is many times slower.
        larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    else:
        larger[tuple(slice(size) for size in array.shape)] = array
    return larger


class Moves(Mutable):
    """Owns the one flag that tells the kernel to look up its arrays again."""

    def __init__(self) -> None:
        self.any = True


class Table(Runs):
    """Owns an array of records, which are handed out in runs."""

    def __init__(self, moves: Moves, dtype: DTypeLike) -> None:
        super().__init__()
        self.rows: Array = np.zeros(_FIRST_SIZE, dtype)
        self._moves = moves
        self._blank = dict.fromkeys(self.rows.dtype.names or (), 0)

    def _make_room(self) -> None:
        if self.size > len(self.rows):
            self._moves.any = True
            self._grow(2 * self.size if self.size <= _DOUBLES_UP_TO else self.size * 5 // 4)

    def _grow(self, size: int) -> None:
        self.rows = grown(self.rows, size)

    def trim(self) -> None:
        """Give up most of the room that is kept for more records."""
        if (size := self.size + self.size // 16 + _FIRST_SIZE) < len(self.rows):
            self._moves.any = True
            self._grow(size)

    def record(self, **fields: object) -> tuple[Any, ...]:
        """A record to assign to `rows`. Fields that are not given are 0."""
        return tuple((self._blank | fields).values())

    def add(self, record: object) -> int:
        index = self.take()
        self.rows[index] = record
        return index

    def bytes_of(self, first: int, count: int) -> bytes:
        size = self.rows.itemsize
        return self.rows.view(np.uint8)[first * size : (first + count) * size].tobytes()

    def extend(self, items: list[Any]) -> int:
        first = self.take(len(items))
        if items:
            self.rows[first : first + len(items)] = items
        return first


class PodTexts(Mutable):
    """What plans say about each pod record. A placeholder's name is its text followed by its number."""

    def __init__(self) -> None:
        self.namespace, self.name, self.uid, self.gang, self.pod_set = (np.full(_FIRST_SIZE, None) for _ in range(5))
        self.number, self.rank, self.account = (np.zeros(_FIRST_SIZE, np.int32) for _ in range(3))

    def name_of(self, index: int) -> str:
        number = self.number[index]
        return f"{self.name[index]}{number if number >= 0 else ''}"

    def grow(self, size: int) -> None:
        for name, array in vars(self).items():
            setattr(self, name, grown(array, size, fill=None if array.dtype == object else 0))


class PodTable(Table):
    """Owns the pod records, their texts and the devices that they hold."""

    def __init__(self, moves: Moves) -> None:
        super().__init__(moves, records.POD_DTYPE)
        self.texts = PodTexts()
        #: Has no rows until some pod has claims.
        self.holdings: Array = np.zeros((0, 2 * DEVICE_WORDS), np.uint64)

    def devices_of(self, pods: slice | list[int]) -> list[int]:
        """For each, a bit for each device that it holds. Its own cards come first."""
        cards: list[int] = self.rows["cards"][pods].tolist()
        if not len(self.holdings):
            return cards
        others = (int.from_bytes(each.tobytes(), "little") for each in self.holdings[pods])
        return [own | other for own, other in zip(cards, others, strict=True)]

    def make_room_for_devices(self) -> None:
        if len(self.holdings) != len(self.rows):
            self.holdings = grown(self.holdings, len(self.rows), 2 * DEVICE_WORDS)
            self._moves.any = True

    def _grow(self, size: int) -> None:
        super()._grow(size)
        self.texts.grow(size)
        if len(self.holdings):
            self.make_room_for_devices()


class GangTable(Table):
    """Owns the gang records, and what cycles and plans keep beside each."""

    def __init__(self, moves: Moves) -> None:
        super().__init__(moves, records.GANG_DTYPE)
        self.outcomes: Array = np.zeros(_FIRST_SIZE, records.OUTCOME_DTYPE)
        self.unschedulable: Array = np.zeros(_FIRST_SIZE, records.UNSCHEDULABLE_DTYPE)
        #: A GangStatus for each record that is in use.
        self.statuses: Array = np.full(_FIRST_SIZE, None)

    def _grow(self, size: int) -> None:
        super()._grow(size)
        self.outcomes, self.unschedulable = grown(self.outcomes, size), grown(self.unschedulable, size)
        self.statuses = grown(self.statuses, size, fill=None)


class Arrays(Mutable):
    """Owns every array that kernels read or write, but for their scratch space."""

    def __init__(self) -> None:
        self._moves = moves = Moves()
        self.header = np.zeros(1, records.HEADER_DTYPE)
        self.free = np.zeros((4, _FIRST_SIZE), np.int64)
        self.allocatable = np.zeros((4, _FIRST_SIZE), np.int64)
        self.first_pod = np.full(_FIRST_SIZE, -1, np.int32)
        self.node_names = np.full(_FIRST_SIZE, None)
        self.masks = np.zeros((1, _FIRST_SIZE), np.uint8)
        self.scores = np.zeros((1, _FIRST_SIZE), np.int32)
        self.keys = np.zeros((1, _FIRST_SIZE), np.int32)
        self.node_cards = np.zeros(_FIRST_SIZE, records.NODE_CARDS_DTYPE)
        self.cards = np.zeros((_FIRST_SIZE, 1), records.CARD_DTYPE)
        self.card_filters = np.zeros((1, _FIRST_SIZE), np.uint64)
        self.card_groups = np.zeros((records.LINK_KEYS, _FIRST_SIZE, 1), np.uint64)
        #: Each node's Inventory, and its NodeDevices record.
        self.inventories = np.full(_FIRST_SIZE, None)
        self.node_devices = np.zeros((_FIRST_SIZE, 1 + DEVICE_WORDS), np.uint64)
        self.device_words = Table(moves, np.uint64)
        self.asks = Table(moves, records.ASK_DTYPE)
        self.mask_freed_at = Table(moves, np.int64)
        self.key_is_node = Table(moves, np.int32)
        self.lists = Table(moves, np.int32)
        self.needs = Table(moves, records.NEED_DTYPE)
        self.requests = Table(moves, records.REQUEST_DTYPE)
        self.charges = Table(moves, records.CHARGE_DTYPE)
        self.tags = Table(moves, records.TAG_DTYPE)
        self.marks = Table(moves, records.MARK_DTYPE)
        self.rules = Table(moves, records.RULE_DTYPE)
        self.pods = PodTable(moves)
        self.parts = Table(moves, records.PART_DTYPE)
        self.fits = Table(moves, records.FIT_DTYPE)
        self.options = Table(moves, records.OPTION_DTYPE)
        self.gangs = GangTable(moves)
        self.quota_nodes = Table(moves, records.QUOTA_NODE_DTYPE)
        self.queues = Table(moves, records.QUEUE_DTYPE)
        self.hard_limits = Table(moves, records.HARD_LIMIT_DTYPE)
        self.budgets = Table(moves, records.BUDGET_DTYPE)
        self.texts = self.pods.texts
        self.known_lists: Interned[tuple[int, ...]] = Interned(self.lists)

    @property
    def moved(self) -> bool:
        return self._moves.any

    @moved.setter
    def moved(self, value: bool) -> None:
        self._moves.any = value

    @property
    def outcomes(self) -> Array:
        return self.gangs.outcomes

    @property
    def unschedulable(self) -> Array:
        return self.gangs.unschedulable

    @property
    def gang_statuses(self) -> Array:
        return self.gangs.statuses

    def make_room_for_nodes(self, count: int) -> None:
        if count > len(self.first_pod):
            size = -(-max(count, len(self.first_pod) * 5 // 4) // 64) * 64
            self.first_pod = grown(self.first_pod, size, fill=-1)
            self.node_names = grown(self.node_names, size, fill=None)
            self.inventories = grown(self.inventories, size, fill=None)
            self.node_devices = grown(self.node_devices, size, 1 + DEVICE_WORDS)
            for name in ("free", "allocatable", "masks", "scores", "keys", "card_filters", "card_groups"):
                array = getattr(self, name)
                setattr(self, name, grown(array, len(array), size, *array.shape[2:]))
            self.node_cards, self.cards = grown(self.node_cards, size), grown(self.cards, size, self.cards.shape[1])
            self.moved = True

    def make_room_for_cards(self, count: int) -> None:
        if count > self.cards.shape[1]:
            self.cards = grown(self.cards, len(self.cards), count)
            self.card_groups = grown(self.card_groups, *self.card_groups.shape[:2], count)
            self.moved = True

    @property
    def card_free(self) -> Array:
        """The thousandths that are free of each node's cards; -1 for a card that is missing or unhealthy."""
        cards, bits = self.cards, np.uint64(1) << np.arange(self.cards.shape[1], dtype=np.uint64)
        used = np.maximum(cards["milli"], cards["memory"] * np.int64(1000) // np.maximum(cards["size"], 1))
        held = self.node_cards["owned"] | self.node_cards["withheld"]
        free = np.where(held[:, None] & bits, 0, np.maximum(1000 - used, 0))
        return np.where(self.node_cards["healthy"][:, None] & bits, free, -1).astype(np.int32)

    def make_row(self, name: str, row: int, spare: int = 0) -> None:
        """Makes sure that one of the arrays over nodes has this row."""
        array = getattr(self, name)
        if row >= len(array):
            setattr(self, name, grown(array, row + 1 + spare, *array.shape[1:]))
            self.moved = True

    def list_of(self, items: tuple[int, ...]) -> int:
        """Where `lists` holds the items, behind their count."""
        if (first := self.known_lists.first.get(items)) is None:
            first = self.known_lists.add(items, len(items) + 1)
            self.lists.rows[first : first + len(items) + 1] = (len(items), *items)
        return first
