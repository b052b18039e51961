"""Node rows in stable slots, with labels and taints as dictionary-encoded columns."""

from array import array
from bisect import insort
from collections.abc import Callable, Hashable
from functools import partial
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from ..model.rows import NODE_NAME, Amounts, Node, Selector, Taint
from ..model.selectors import holds
from ..storage.arrays import Array, Arrays, grown
from ..storage.forking import Mutable
from ..storage.resources import LARGEST, Resources

Item = TypeVar("Item", bound=Hashable)
_FEW = 64


class Column(Mutable, Generic[Item]):
    """One value per slot, or none, which has the code -1."""

    def __init__(self, read: Callable[[list[Node]], list[Item | None]]) -> None:
        self.codes = np.zeros(0, np.int32)
        self.known: dict[Item | None, int] = {None: -1}
        #: By code. It only ever grows.
        self.values: list[Item] = []
        self._sorted = array("i")
        self._read = read

    def update(self, slots: Array, rows: list[Node], size: int) -> bool:
        """Returns whether any code changed."""
        values, known = self._read(rows), self.known
        new = [value for value in dict.fromkeys(values) if value is not None and value not in known]
        known.update(zip(new, count(len(self.values))))
        self.values += new
        if size > len(self.codes):
            self.codes = grown(self.codes, size, fill=-1)
        codes = np.fromiter(map(known.__getitem__, values), np.int32, len(values))
        changed = bool((self.codes[slots] != codes).any())
        self.codes[slots] = codes
        return changed

    def in_order(self: "Column[str]") -> Array:
        """The codes, sorted by their values."""
        new, value_of = range(len(self._sorted), len(self.values)), self.values.__getitem__
        if len(new) > _FEW:
            self._sorted = array("i", sorted([*self._sorted, *new], key=value_of))
        else:
            for code in new:
                insort(self._sorted, code, key=value_of)
        return np.array(self._sorted)

    def table(self, rate: Callable[[Item | None], int]) -> Array:
        """Something about each value, to be indexed by codes."""
        return np.array([*map(rate, self.values), rate(None)])


class _LabelReader:
    def __init__(self, key: str) -> None:
        self.key = key

    def __call__(self, rows: list[Node]) -> list[str | None]:
        key = self.key
        return [row.name for row in rows] if key == NODE_NAME else [row.labels.get(key) for row in rows]


def _read_taints(rows: list[Node]) -> list[tuple[Taint, ...] | None]:
    return [row.taints for row in rows]


def _read_allocatable(rows: list[Node]) -> list[Amounts | None]:
    return [row.allocatable for row in rows]


class Nodes(Mutable):
    """A slot outlives its node, and exists before it, for the sake of the pods that are bound there."""

    def __init__(self, arrays: Arrays, resources: Resources) -> None:
        self.rows: list[Node] = []
        self.slots: dict[str, int] = {}
        self.absent: set[int] = set()
        self.taints = Column(_read_taints)
        self.present = np.zeros(0, np.bool_)
        self.ready = np.zeros(0, np.bool_)
        #: Every label that some node has, or has had.
        self.label_keys: set[str] = set()
        #: The slots that `sync` has yet to look at.
        self.changed: set[int] = set()
        self._labels: dict[str, Column[str]] = {}
        self._arrays = arrays
        self._resources = resources

    def __len__(self) -> int:
        return len(self.rows)

    def slot(self, name: str) -> int:
        if (slot := self.slots.get(name)) is None:
            slot = self.slots[name] = len(self.rows)
            self.rows.append(Node(name=name, ready=False))
            self.absent.add(slot)
            self.changed.add(slot)
        return slot

    def put(self, row: Node) -> None:
        slot = self.slots.setdefault(row.name, len(self.rows))
        if slot == len(self.rows):
            self.rows.append(row)
        else:
            self.rows[slot] = row
            self.absent.discard(slot)
        self.changed.add(slot)

    def remove(self, name: str) -> None:
        self.put(Node(name=name, ready=False))
        self.absent.add(self.slots[name])

    def exists(self, name: str) -> bool:
        return name in self.slots and self.slots[name] not in self.absent

    def label(self, key: str) -> Column[str]:
        if (column := self._labels.get(key)) is None:
            column = self._labels[key] = Column(_LabelReader(key))
            column.update(np.arange(len(self)), self.rows, len(self))
        return column

    def distinct(self, key: str) -> int:
        """How many values the label has."""
        return int(np.count_nonzero(np.bincount(self.label(key).codes + 1)[1:]))

    def selected(self, selector: Selector, slots: Array | slice) -> Array:
        """Which of the slots hold a node that meets every requirement."""
        result: Array = self.present[slots].copy()
        for requirement in selector:
            column = self.label(requirement.key)
            codes = column.codes[slots]
            if requirement.operator in ("Gt", "Lt"):
                result &= column.table(partial(holds, requirement))[codes]
            elif requirement.operator in ("In", "NotIn"):
                wanted = [column.known[value] for value in requirement.values if value in column.known]
                found = codes == wanted[0] if len(wanted) == 1 else np.isin(codes, wanted)
                result &= found == (requirement.operator == "In")
            else:
                result &= (codes >= 0) == (requirement.operator == "Exists")
        return result

    def weight(self) -> int:
        """Slots and values are never taken back. Each set of taints is looked at whenever a node changes."""
        labels = sum(len(column.known) for column in self._labels.values())
        return len(self.absent) + len(self.label_keys) + labels + 16 * len(self.taints.known)

    def newcomers(self) -> list[Node]:
        """The nodes whose slots nothing refers to yet."""
        return self.rows[len(self.ready) :]

    def group_newcomers(self, levels: tuple[str, ...]) -> None:
        """Give nodes that share a domain neighbouring slots, so that they share cache lines too."""
        first, rows = len(self.ready), self.newcomers()
        columns = [Column(_LabelReader(key)) for key in reversed(levels)]
        if not columns or max(self.absent, default=-1) >= first:
            return
        for column in columns:
            column.update(np.arange(len(rows)), rows, len(rows))
        self.rows[first:] = rows = [rows[at] for at in np.lexsort([each.codes for each in columns]).tolist()]
        self.slots.update(zip([row.name for row in rows], range(first, len(self)), strict=True))

    def sync(self) -> tuple[Array, set[str]]:
        """Bring the columns up to date. Returns the slots that changed and the labels that did."""
        order = sorted(self.changed)
        slots, rows, size = np.array(order, np.intp), [self.rows[slot] for slot in order], len(self)
        self.changed = set()
        self._arrays.make_room_for_nodes(size)
        if size > len(self.ready):
            self.present, self.ready = grown(self.present, size), grown(self.ready, size)
        self.present[slots] = [slot not in self.absent for slot in order] if self.absent else True
        self.ready[slots] = [row.ready for row in rows]
        self._arrays.node_names[slots] = [row.name for row in rows]
        self.label_keys.update(*(row.labels for row in rows))
        self.taints.update(slots, rows, size)
        self._sync_amounts(slots, rows)
        return slots, {key for key, column in self._labels.items() if column.update(slots, rows, size)}

    def _sync_amounts(self, slots: Array, rows: list[Node]) -> None:
        sizes = Column(_read_allocatable)
        sizes.update(np.arange(len(rows)), rows, len(rows))
        entries = [
            (self._resources.index(name), code, min(amount, LARGEST - 1))
            for code, amounts in enumerate(sizes.values)
            for name, amount in amounts
        ]
        table = np.zeros((len(self._arrays.free), len(sizes.known)), np.int64)
        for resource, code, amount in entries:
            table[resource, code] = amount
        amounts = table[:, sizes.codes]
        for place in [place for place, row in enumerate(rows) if row.devices]:
            amounts[0, place] = sum(device.healthy for device in rows[place].devices)
        self._arrays.free[:, slots] += amounts - self._arrays.allocatable[:, slots]
        self._arrays.allocatable[:, slots] = amounts
