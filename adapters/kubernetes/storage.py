"""The kinds of storage.k8s.io: StorageClass, CSIDriver, CSIStorageCapacity and CSINode."""

from typing import Any

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.quantity import amounts
from ...engine.model.rows import (
    AttachLimit,
    AttachLimits,
    Problem,
    Requirement,
    StorageCapacity,
    StorageClass,
    VolumeDriver,
)
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from .metadata import Fields, Metadata, Object, identified, readable_metadata
from .selectors import LabelSelector, label_selector
from .volumes import MIGRATED

_GROUP = "storage.k8s.io"
_DEFAULT = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_DRIVERS = {"": None, "kubernetes.io/no-provisioner": None} | {old: driver for _, old, driver in MIGRATED}


class _LabelValues(Fields):
    key: str = ""
    values: tuple[str, ...] = ()


class _Topology(Fields):
    match_label_expressions: tuple[_LabelValues, ...] = ()


class _Class(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()


class _DriverSpec(Fields):
    attach_required: bool = True
    storage_capacity: bool = False


class _Driver(Object):
    spec: _DriverSpec = field(default_factory=_DriverSpec)


class _Capacity(Object):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Any = None
    maximum_volume_size: Any = None


class _Allocatable(Fields):
    count: int | None = None


class _NodeDriver(Fields):
    name: str = ""
    allocatable: _Allocatable = field(default_factory=_Allocatable)


class _NodeSpec(Fields):
    drivers: tuple[_NodeDriver, ...] = ()


class _Node(Object):
    spec: _NodeSpec = field(default_factory=_NodeSpec)


_CLASS = msgspec.json.Decoder(_Class)
_DRIVER = msgspec.json.Decoder(_Driver)
_CAPACITY = msgspec.json.Decoder(_Capacity)
_NODE = msgspec.json.Decoder(_Node)


def _class_row(metadata: Metadata, **fields: Any) -> list[StorageClass]:
    default = any(metadata.annotations.get(key) == "true" for key in _DEFAULT)
    return [StorageClass(name=metadata.name, default=default, created=metadata.created(), **fields)]


def convert_class(document: Document, context: Context) -> list[StorageClass]:
    given = decode(document, _CLASS)
    if (mode := given.volume_binding_mode) not in ("Immediate", "WaitForFirstConsumer"):
        raise InputError(f"volumeBindingMode: {mode!r} is neither Immediate nor WaitForFirstConsumer")
    terms = [term.match_label_expressions for term in given.allowed_topologies]
    if not all(each.key and each.values for term in terms for each in term):
        raise InputError("allowedTopologies: each expression needs a key and values")
    any_of = (tuple(Requirement(x.key, "In", tuple(sorted(set(x.values)))) for x in term) for term in terms if term)
    return _class_row(
        identified(document, given.metadata),
        driver=_DRIVERS.get(given.provisioner, given.provisioner),
        waits=mode != "Immediate",
        any_of=tuple(any_of) if terms else None,
    )


def salvage_class(document: Document, context: Context, problem: Problem) -> list[StorageClass]:
    return _class_row(readable_metadata(document), problem=problem)


def convert_driver(document: Document, context: Context) -> list[VolumeDriver]:
    driver = decode(document, _DRIVER)
    name, spec = identified(document, driver.metadata).name, driver.spec
    return [VolumeDriver(name=name, attaches=spec.attach_required, reports_capacity=spec.storage_capacity)]


def convert_capacity(document: Document, context: Context) -> list[StorageCapacity]:
    given = decode(document, _CAPACITY)
    metadata, nodes = identified(document, given.metadata), given.node_topology
    largest = given.capacity if given.maximum_volume_size is None else given.maximum_volume_size
    at = "capacity" if given.maximum_volume_size is None else "maximumVolumeSize"
    row = StorageCapacity(
        namespace=metadata.namespace,
        name=metadata.name,
        storage_class=given.storage_class_name,
        selector=label_selector(nodes, "nodeTopology") if nodes else (),
        # Without a topology no node reaches it.
        storage=dict(amounts({"storage": largest}, at)).get("storage", 0) if nodes else 0,
    )
    return [row]


def convert_node(document: Document, context: Context) -> list[AttachLimits]:
    node, limits = decode(document, _NODE), []
    for position, driver in enumerate(node.spec.drivers):
        if (count := driver.allocatable.count) is not None:
            if not 0 <= count < 2**31:
                raise InputError(f"spec.drivers[{position}].allocatable.count: {count} is not a number of volumes")
            limits.append(AttachLimit(driver.name, count))
    return [AttachLimits(name=identified(document, node.metadata).name, limits=context.cache.shared(tuple(limits)))]


KINDS = (
    Kind(_GROUP, "StorageClass", "storageclasses", ("v1",), False, convert_class, salvage_class),
    Kind(_GROUP, "CSIDriver", "csidrivers", ("v1",), False, convert_driver),
    Kind(_GROUP, "CSIStorageCapacity", "csistoragecapacities", ("v1",), True, convert_capacity),
    Kind(_GROUP, "CSINode", "csinodes", ("v1",), False, convert_node),
)
