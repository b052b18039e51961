"""Rows that have to do with devices, with the indexes through which joins find them."""

import re
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple, TypeVar

from ..model.rows import (
    MAX_DEVICES,
    Claim,
    DeviceClass,
    DeviceId,
    DeviceSlice,
    DeviceTaint,
    Gang,
    Key,
    Offer,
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
EXTENDED_CLASSES: IndexKey = ("extended classes",)
_NUMBERS = re.compile(r"([0-9]{1,18})")


class Listed(NamedTuple):
    """A GPU that a node's slices offer."""

    identity: DeviceId
    offer: Offer
    #: All slices of its pool are present.
    complete: bool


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
    elif type(row) is DeviceTaint:
        yield TAINTS
    elif type(row) is DeviceClass:
        if row.resource:
            yield EXTENDED_CLASSES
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

    def gpus(self, node: str) -> list[Listed]:
        """In the order of their indexes."""
        found: dict[DeviceId, Listed] = {}
        for driver, pool in {(each.driver, each.pool) for each in self.all(DeviceSlice, ("slices of", node))}:
            slices = self.pool(driver, pool)
            names = [offer.name for each in slices for offer in each.devices]
            complete = all(each.slices == len(slices) for each in slices) and len(set(names)) == len(names)
            for each in slices:
                for offer in each.devices if each.node == node else ():
                    if uncovered(each, offer) is None:
                        identity = DeviceId(driver, pool, offer.name)
                        found[identity] = Listed(identity, offer, complete)
        return sorted(found.values(), key=_natural_order)

    def holders(self, gpus: list[Listed]) -> dict[DeviceId, list[Claim]]:
        """The claims whose allocations list each device of these pools."""
        found: dict[DeviceId, list[Claim]] = {}
        for driver, pool in {(each.identity.driver, each.identity.pool) for each in gpus}:
            for claim in self.all(Claim, ("claims on", driver, pool)):
                for identity in set(claim.allocation or ()):
                    if (identity.driver, identity.pool) == (driver, pool):
                        found.setdefault(identity, []).append(claim)
        return found

    def location(self, held: Collection[DeviceId]) -> tuple[str, tuple[int, ...]] | None:
        """The node and indexes of some devices. Null unless they are all GPUs of one node."""
        some = min(held, key=str, default=None)
        for each in self.pool(some.driver, some.pool) if some else ():
            if some and each.node and any(offer.name == some.device for offer in each.devices):
                gpus = self.gpus(each.node)[:MAX_DEVICES]
                indexes = tuple(index for index, gpu in enumerate(gpus) if gpu.identity in held)
                return (each.node, indexes) if len(indexes) == len(set(held)) else None
        return None

    def left_behind(self, claim: Claim) -> tuple[str, tuple[int, ...]] | None:
        """The location of a claim whose pods have ended, which Kubernetes is about to release."""
        if not claim.reserved_for or not all(each.startswith("pods/") for each in claim.reserved_for):
            return None
        if self.all(Pod, ("users of", claim.namespace, claim.name)):
            return None
        return self.location(claim.allocation or ())

    def sole_user(self, claim: Claim) -> Pod | Gang | None:
        """The one pod that uses a claim, or before it exists its workload. Null if there are none or several."""
        users = self.all(Row, ("users of", claim.namespace, claim.name))
        pods = [row for row in users if type(row) is Pod]
        workloads = [row for row in users if type(row) is Gang and not row.policy]
        # An owned row repeats the templates of its owner.
        workloads = [row for row in workloads if row.owner is None] or workloads
        wanted = sum(
            each.count
            for row in workloads
            for each in row.pod_sets
            if any(use.claim == claim.name for use in each.shape.claims)
        )
        if len(pods) > 1 or wanted > 1 or (wanted and pods and not (pods[0].owners or pods[0].group)):
            return None
        if pods:
            return pods[0] if all(each == f"pods/{pods[0].name}" for each in claim.reserved_for) else None
        return workloads[0] if workloads and not claim.reserved_for else None


def uncovered(source: DeviceSlice, offer: Offer) -> str | None:
    """Why gangpack does not allocate a device, as the end of "devices that"."""
    if offer.uncovered is None and source.node is None:
        return "belong to no one node"
    return offer.uncovered or ("allow several allocations" if offer.shareable else None)


def _natural_order(listed: Listed) -> tuple[object, ...]:
    identity = listed.identity
    parts = [int(part) if place % 2 else part for place, part in enumerate(_NUMBERS.split(identity.device))]
    return identity.driver, identity.pool, parts, identity.device
