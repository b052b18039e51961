"""Rows that have to do with devices, with the indexes through which joins find them."""

from collections.abc import Hashable, Iterator
from typing import TypeVar

from ..model.rows import (
    Claim,
    DeviceClass,
    DeviceSlice,
    DeviceTaint,
    Gang,
    Key,
    Pod,
    Row,
    Shape,
)
from ..storage.forking import Mutable
from ..storage.memo import Dependents
from .kinds import CLAIM, GROUP

AnyRow = TypeVar("AnyRow", bound=Row)
#: What a join looks rows up by: an object's key, or an entry of an index, such as `("slices of", node)`.
IndexKey = Hashable

SLICES: IndexKey = ("slices",)
TAINTS: IndexKey = ("taints",)
CLASSES: IndexKey = ("classes",)


def class_key(name: str) -> Key:
    return Key(f"DeviceClass.{GROUP}", "", name)


def shapes_of(row: Row) -> tuple[Shape, ...]:
    if type(row) is Pod:
        return (row.shape,)
    return tuple([each.shape for each in row.pod_sets]) if type(row) is Gang else ()


def is_over(row: Row) -> bool:
    return row.state in ("succeeded", "failed") if type(row) is Pod else type(row) is Gang and row.finished


def _index_keys(row: Row) -> Iterator[IndexKey]:
    if type(row) is DeviceSlice:
        yield from (SLICES, ("pool", row.driver, row.pool))
        if row.node:
            yield "slices of", row.node
    elif type(row) is Claim:
        yield from (("claims on", each.driver, each.pool) for each in row.allocation or ())
        if row.makes:
            yield "makers of", row.namespace, row.makes
    elif type(row) is DeviceTaint:
        yield TAINTS
    elif type(row) is DeviceClass:
        yield CLASSES
    elif not is_over(row):
        for shape in shapes_of(row):
            yield from (("users of", row.namespace, use.claim) for use in shape.claims if use.claim)


class Catalog(Mutable):
    """Owns objects as they were given, and indexes of them. Each lookup adds its key to `read`, as a dependency."""

    def __init__(self) -> None:
        self.objects: dict[Key, tuple[Row, ...]] = {}
        self.read: set[IndexKey] = set()
        self._index: Dependents[IndexKey, Key] = Dependents()

    def put(self, key: Key, rows: tuple[Row, ...]) -> set[IndexKey]:
        """Replaces an object's rows, or with none deletes it. Returns the keys whose lookups may now differ."""
        old = self.objects.pop(key, ())
        if rows:
            self.objects[key] = rows
        if old == rows:
            return set()
        before, after = ({entry for row in each for entry in _index_keys(row)} for each in (old, rows))
        self._index.remove(key, before)
        self._index.add(key, after)
        return {key} | before | after

    def get(self, table: type[AnyRow], key: Key) -> AnyRow | None:
        self.read.add(key)
        return next((row for row in self.objects.get(key, ()) if isinstance(row, table)), None)

    def all(self, table: type[AnyRow], index_key: IndexKey) -> list[AnyRow]:
        """In the order of their keys, so that the order of input never shows."""
        self.read.add(index_key)
        keys = sorted(self._index.of([index_key]))
        return [row for key in keys for row in self.objects[key] if isinstance(row, table)]

    def claim(self, namespace: str, name: str) -> Claim | None:
        return self.get(Claim, Key(CLAIM, namespace, name))

    def pool(self, driver: str, pool: str) -> list[DeviceSlice]:
        """The slices of its newest generation."""
        slices = self.all(DeviceSlice, ("pool", driver, pool))
        newest = max((each.generation for each in slices), default=0)
        return [each for each in slices if each.generation == newest]
