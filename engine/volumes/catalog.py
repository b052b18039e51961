"""The storage objects, with the indexes that joins between them need."""

from collections import Counter
from typing import TypeVar

from ..model.rows import (
    AttachLimits,
    Row,
    Shape,
    StorageCapacity,
    StorageClass,
    Volume,
    VolumeDriver,
    VolumeSpec,
    VolumeTemplate,
)
from ..storage.forking import Mutable
from ..storage.store import AnyRow, Id, id_of, link, name_in
from .pools import Pool, PoolName, count, size_of, smallest

Name = TypeVar("Name")
CLAIM = "PersistentVolumeClaim"
#: Stands for a pod's name in that of its claim.
POD = "{pod}"
#: The rows that a VolumeCatalog keeps.
ROWS = frozenset((Volume, StorageClass, VolumeDriver, StorageCapacity, AttachLimits))


def has_volumes(shape: Shape) -> bool:
    return bool(shape.volumes or shape.volume_templates)


def claim_name(template: VolumeTemplate, pod: str) -> str:
    return template.claim.replace(POD, pod)


def claims_of(shape: Shape, pod: str) -> dict[str, VolumeTemplate | None]:
    """The names of a pod's claims, each with the template that it is made from."""
    return dict.fromkeys(map(name_in, shape.volumes)) | {claim_name(each, pod): each for each in shape.volume_templates}


def is_unbound(row: Volume) -> bool:
    return row.kind == CLAIM and row.uses is None and row.spec is not None


class VolumeCatalog(Mutable):
    """Owns the rows of claims, volumes, classes, drivers, capacities and attach limits."""

    def __init__(self) -> None:
        self.classes: dict[str, StorageClass] = {}
        self.drivers: dict[str, VolumeDriver] = {}
        #: By class.
        self.capacities: dict[str, dict[Id, StorageCapacity]] = {}
        #: By node, and how many nodes limit each driver.
        self.limits: dict[str, AttachLimits] = {}
        self.limited: Counter[str] = Counter()
        self.pools: dict[PoolName, Pool] = {}
        self._volumes: dict[Id, Volume] = {}
        #: The volumes that name each claim.
        self._kept_for: dict[str, set[Id]] = {}

    def put(self, row: Row, present: bool) -> None:
        """A row comes or goes. One that changes goes and then comes."""
        if type(row) is Volume:
            self._put_volume(row, present)
        elif type(row) is StorageClass:
            _put(self.classes, row.name, row, present)
        elif type(row) is VolumeDriver:
            _put(self.drivers, row.name, row, present)
        elif type(row) is StorageCapacity:
            _put(self.capacities.setdefault(row.storage_class, {}), id_of(row), row, present)
            if not self.capacities[row.storage_class]:
                del self.capacities[row.storage_class]
        elif type(row) is AttachLimits:
            _put(self.limits, row.name, row, present)
            for each in row.limits:
                count(self.limited, each.driver, present)

    def _put_volume(self, row: Volume, present: bool) -> None:
        _put(self._volumes, id_of(row), row, present)
        if row.kind == CLAIM or row.spec is None:
            return
        if row.holder:
            link(self._kept_for, row.holder, id_of(row), present)
        if (name := PoolName.of(row.spec)) not in self.pools:
            self.pools[name] = Pool()
        self.pools[name].put(row, row.spec, present)
        if not self.pools[name]:
            del self.pools[name]

    def find(self, namespace: str, reference: str) -> Volume | None:
        return self._volumes.get((namespace, reference)) or self._volumes.get(("", reference))

    def class_name(self, spec: VolumeSpec) -> str:
        """Empty if it has none."""
        if spec.storage_class is not None:
            return spec.storage_class
        defaults = (each for each in self.classes.values() if each.default)
        newest = min(defaults, key=lambda each: (-(each.created or 0), each.name), default=None)
        return newest.name if newest else ""

    def pool_name(self, spec: VolumeSpec) -> PoolName:
        return PoolName.of(spec)._replace(storage_class=self.class_name(spec))

    def kept_for(self, namespace: str, name: str, uid: str | None, spec: VolumeSpec) -> Volume | None:
        """The volume that names an unbound claim, and that a controller is therefore about to bind to it."""
        volumes = (self._volumes[each] for each in self._kept_for.get(f"{namespace}/{name}", ()))
        return smallest(
            each
            for each in volumes
            if each.holder_uid in (None, uid)
            and each.spec
            and PoolName.of(each.spec) == self.pool_name(spec)
            and size_of(each) >= spec.storage
        )


def _put(table: dict[Name, AnyRow], name: Name, row: AnyRow, present: bool) -> None:
    if present:
        table[name] = row
    else:
        table.pop(name, None)
