"""Node rows in stable slots, with labels and taints as dictionary-encoded columns."""

from array import array
from bisect import insort
from collections.abc import Callable, Hashable
from functools import partial
from itertools import count
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from ...kernels import node_ops
from ...kernels.encoding import encode, look_up
from ..model.rows import NODE_NAME, Amounts, Node, Selector, Taint
from ..model.selectors import holds
from ..storage.arrays import Array, Arrays, grown
from ..storage.forking import Mutable
from ..storage.resources import LARGEST, Resources
from .frozen import FrozenNodes

Item = TypeVar("Item", bound=Hashable)
#: Up to here, changes are followed one by one.
FEW = 64


class Column(Mutable, Generic[Item]):
    """Owns one value per slot as a code, with -1 for none, and the values behind the codes."""

    def __init__(self, read: Callable[[list[Node]], list[Item | None]]) -> None:
        self.codes = np.zeros(0, np.int32)
        self.known: dict[Item | None, int] = {None: -1}
        #: By code. Trees share this list, so it is only appended to or replaced.
        self.values: list[Item] = []
        self._sorted = array("i")
        self._read = read
        self._values_in_use = 0

    def update(self, slots: Array, rows: list[Node], size: int) -> bool:
        """Returns whether any code changed."""
        codes = encode(self._read(rows), self.known, self.values)
        if size > len(self.codes):
            self.codes = grown(self.codes, size, fill=-1)
        changed = self.codes[slots].tobytes() != codes.tobytes()
        self.codes[slots] = codes
        if len(self.values) > 2 * self._values_in_use + FEW:
            self._drop_unused_values()
        return changed

    def _drop_unused_values(self) -> None:
        kept = np.flatnonzero(np.bincount(self.codes + 1)[1:])
        self._values_in_use = len(kept)
        if len(kept) == len(self.values):
            return
        recoded = np.full(len(self.values) + 1, -1, np.int32)
        recoded[kept] = np.arange(len(kept))
        in_order = recoded[np.array(self._sorted, np.intp)]
        self.codes, self._sorted = recoded[self.codes], array("i", in_order[in_order >= 0].tolist())
        self.values = [self.values[code] for code in kept.tolist()]
        self.known = dict(zip([None, *self.values], count(-1)))

    def in_order(self: "Column[str]") -> Array:
        """The codes, sorted by their values."""
        new, value_of = range(len(self._sorted), len(self.values)), self.values.__getitem__
        if len(new) > FEW:
            self._sorted = array("i", sorted([*self._sorted, *new], key=value_of))
        else:
            for code in new:
                insort(self._sorted, code, key=value_of)
        return np.array(self._sorted)

    def table(self, rate: Callable[[Item | None], int]) -> Array:
        """Something about each value, to be indexed by codes."""
        return np.array([*map(rate, self.values), rate(None)])

    def rated(self, rate: Callable[[Item | None], int], slots: Array | slice) -> Array:
        """Something about the value in each of some slots."""
        codes = self.codes[slots]
        if 0 < len(codes) <= len(self.values):
            return np.array([rate(self.values[code] if code >= 0 else None) for code in codes.tolist()])
        found: Array = self.table(rate)[codes]
        return found


class _LabelReader:
    """Reads one label, or the name, of each node."""

    def __init__(self, key: str) -> None:
        self.key = key

    def __call__(self, rows: list[Node]) -> list[str | None]:
        key = self.key
        return [row.name for row in rows] if key == NODE_NAME else look_up([row.labels for row in rows], key)


def _read_taints(rows: list[Node]) -> list[tuple[Taint, ...] | None]:
    return [row.taints for row in rows]


def _read_allocatable(rows: list[Node]) -> list[Amounts | None]:
    return [row.allocatable for row in rows]


class NodeChanges(NamedTuple):
    """What differs since the last `sync`, of all that masks, trees and counts are made from."""

    slots: Array
    #: The labels whose columns changed.
    labels: set[str]
    #: Whether nodes came or went, and whether any taints or readiness changed.
    presence: bool
    taints: bool
    #: Whether any allocatable amount changed, and for each slot whether one rose.
    resized: bool
    larger: Array


class Nodes(Mutable):
    """Owns the node rows, their slots and columns, and the allocatable amounts.

    A slot outlives its node, and exists before it, for the sake of the pods that are bound there. Once it has neither,
    another name may take it.
    """

    def __init__(self, arrays: Arrays, resources: Resources) -> None:
        self.rows: list[Node] = []
        self.slots: dict[str, int] = {}
        self.absent: set[int] = set()
        self.taints = Column(_read_taints)
        self.present = np.zeros(0, np.bool_)
        self.ready = np.zeros(0, np.bool_)
        #: Every label that some node has, and some that nodes had.
        self.label_keys: set[str] = set()
        #: The slots that `sync` has yet to look at, with the rows that it last saw there.
        self.changed: dict[int, Node | None] = {}
        self._labels: dict[str, Column[str]] = {}
        #: Columns that were read to group the first nodes, until `sync` takes them on.
        self._read_ahead: dict[str, Column[str]] = {}
        #: The slots that can be reused, under the names that they still have in trees.
        self._vacant: dict[str, int] = {}
        self._keys_in_use = 0
        self._frozen: FrozenNodes | None = None
        self._arrays = arrays
        self._resources = resources

    def __len__(self) -> int:
        """How many slots the columns cover."""
        return len(self.ready)

    def slot(self, name: str) -> int:
        """The slot for a name, whether there is such a node or not."""
        if (slot := self.slots.get(name)) is None:
            self.remove(name)
            return self.slots[name]
        return slot

    def put(self, row: Node) -> None:
        if (slot := self.slots.get(row.name)) is None:
            slot = self.slots[row.name] = self._take_vacant(row.name) if self._vacant else len(self.rows)
        if slot == len(self.rows):
            self.changed[slot] = None
            self.rows.append(row)
        else:
            self.changed.setdefault(slot, self.rows[slot])
            self.rows[slot] = row
            self.absent.discard(slot)

    def put_all(self, rows: list[Node]) -> None:
        if self.rows:
            for row in rows:
                self.put(row)
        else:  # The first nodes take their slots together.
            named = {row.name: row for row in rows}
            self.rows += named.values()
            self.slots.update(zip(named, count(), strict=False))
            self.changed.update(dict.fromkeys(range(len(named))))

    def _take_vacant(self, name: str) -> int:
        return self._vacant.pop(name) if name in self._vacant else self._vacant.popitem()[1]

    def remove(self, name: str) -> None:
        self.put(Node(name=name, ready=False))
        self.absent.add(self.slots[name])

    def release_slots(self) -> None:
        """Let other names take the slots that have neither a node nor pods. Every pod must be on its node."""
        if len(self.absent) > len(self._vacant):
            empty = np.flatnonzero(~self.present & (self._arrays.first_pod[: len(self)] < 0))
            for name in self.slots.keys() & self._arrays.node_names[empty].tolist():
                self._vacant[name] = self.slots.pop(name)

    def frozen(self) -> FrozenNodes:
        """The rows, as far as any mask has read them."""
        if self._frozen is None:
            self._frozen = FrozenNodes(self.rows)
        return self._frozen

    def exists(self, name: str) -> bool:
        return name in self.slots and self.slots[name] not in self.absent

    def label(self, key: str) -> Column[str]:
        if (column := self._labels.get(key)) is None:
            column = Column(_LabelReader(key))
            # Gangs can name any label, so only those that nodes have are worth keeping.
            if key in self.label_keys or key == NODE_NAME:
                column.update(np.arange(len(self)), self.rows[: len(self)], len(self))
                self._labels[key], self._frozen = column, None
            else:
                column.codes = np.full(len(self), -1, np.int32)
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
                result &= column.rated(partial(holds, requirement), slots)
            elif requirement.operator in ("In", "NotIn"):
                wanted = [column.known[value] for value in requirement.values if value in column.known]
                found = codes == wanted[0] if len(wanted) == 1 else np.isin(codes, wanted)
                result &= found == (requirement.operator == "In")
            else:
                result &= (codes >= 0) == (requirement.operator == "Exists")
        return result

    def newcomers(self) -> list[Node]:
        """The nodes whose slots nothing refers to yet."""
        return self.rows[len(self) :]

    def group_newcomers(self, levels: tuple[str, ...]) -> None:
        """Give nodes that share a domain neighbouring slots, so that they share cache lines too."""
        first, rows = len(self), self.newcomers()
        columns = {key: Column(_LabelReader(key)) for key in reversed(levels)}
        if not columns or max(self.absent, default=-1) >= first:
            return
        for column in columns.values():
            column.update(np.arange(len(rows)), rows, len(rows))
        order = np.lexsort([each.codes for each in columns.values()])
        if first == 0:
            self._read_ahead = columns
            for column in columns.values():
                column.codes = column.codes.take(order)
        self.rows[first:] = rows = [rows[at] for at in order.tolist()]
        self.slots.update(zip([row.name for row in rows], range(first, len(self.rows)), strict=True))

    def _looks_different(self, slot: int, old: Node) -> bool:
        """Whether its row has changed in more than labels that nothing reads."""
        new = self.rows[slot]
        return (
            self.present[slot] == (slot in self.absent)
            or replace(old, labels=new.labels) != new
            or not self.label_keys.issuperset(new.labels)
            or any(old.labels.get(key) != new.labels.get(key) for key in self._labels)
        )

    def sync(self) -> NodeChanges | None:
        """Bring the columns up to date. Returns what changed, unless nothing did."""
        order = sorted([slot for slot, old in self.changed.items() if old is None or self._looks_different(slot, old)])
        self.changed = {}
        if not order:
            return None
        self._frozen = None
        slots, rows, size = np.array(order, np.intp), [self.rows[slot] for slot in order], len(self.rows)
        self._arrays.make_room_for_nodes(size)
        if grew := size > len(self):
            self.present, self.ready = grown(self.present, size), grown(self.ready, size)
        present, ready = [slot not in self.absent for slot in order], [row.ready for row in rows]
        presence = grew or self.present[slots].tolist() != present
        taints = self.taints.update(slots, rows, size) or self.ready[slots].tolist() != ready
        self.present[slots], self.ready[slots] = present, ready
        self._arrays.node_names[slots] = [row.name for row in rows]
        labels = {key for key, column in self._labels.items() if column.update(slots, rows, size)}
        labels |= self._sync_label_keys(rows)
        self._labels, self._read_ahead = self._labels | self._read_ahead, {}
        added = self._sync_amounts(slots, rows)
        return NodeChanges(slots, labels, presence, taints, bool(added.any()), added.max(axis=0) > 0)

    def _sync_label_keys(self, rows: list[Node]) -> set[str]:
        """Returns the labels that are new, or have been forgotten."""
        changed = set[str]().union(*[row.labels for row in rows]) - self.label_keys
        self.label_keys |= changed
        if len(rows) == len(self.rows):
            self._keys_in_use = len(self.label_keys)
        elif len(self.label_keys) > 2 * self._keys_in_use + FEW:
            unused = self.label_keys.difference(*(row.labels for row in self.rows)) - {NODE_NAME}
            self.label_keys -= unused
            self._labels = {key: column for key, column in self._labels.items() if key not in unused}
            self._keys_in_use, changed = len(self.label_keys), changed | unused
        return changed

    def _sync_amounts(self, slots: Array, rows: list[Node]) -> Array:
        """Returns what was added to each resource of each slot."""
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
        return node_ops.set_allocatable(self._arrays, slots, amounts)
