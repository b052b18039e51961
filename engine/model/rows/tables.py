"""A Batch's tables, and the object that each row belongs to."""

from .admission import LimitRange, ResourceQuota, RuntimeClass
from .common import Key, PlainKey, Row
from .devices import Claim, DeviceClass, DeviceSlice, DeviceTaint, NodeZones
from .gangs import Gang, Pod
from .nodes import Domain, Node, Topology
from .policies import Budget, Flavor, Namespace, PriorityClass, Queue, Route, Settings
from .volumes import AttachLimits, StorageCapacity, StorageClass, Volume, VolumeDriver


class Notice(Row, frozen=True, gc=False, kw_only=True):
    """A warning about an object. It lasts as long as the object does."""

    message: str


#: A Batch's tables, by name.
TABLES: dict[str, type[Row]] = {
    "nodes": Node,
    "pods": Pod,
    "gangs": Gang,
    "namespaces": Namespace,
    "priority_classes": PriorityClass,
    "topologies": Topology,
    "domains": Domain,
    "flavors": Flavor,
    "queues": Queue,
    "routes": Route,
    "volumes": Volume,
    "storage_classes": StorageClass,
    "volume_drivers": VolumeDriver,
    "storage_capacities": StorageCapacity,
    "attach_limits": AttachLimits,
    "device_slices": DeviceSlice,
    "device_classes": DeviceClass,
    "node_zones": NodeZones,
    "device_taints": DeviceTaint,
    "claims": Claim,
    "budgets": Budget,
    "settings": Settings,
    "notices": Notice,
    "limit_ranges": LimitRange,
    "resource_quotas": ResourceQuota,
    "runtime_classes": RuntimeClass,
}


def plain_key(row: Row) -> PlainKey:
    """The object that a row was made from. Applying an object replaces all of its rows."""
    return row.kind, row.namespace, row.source or row.name if type(row) is Gang else row.name


def source_key(row: Row) -> Key:
    return Key._make(plain_key(row))


def short_kind(kind: str) -> str:
    return kind.partition(".")[0]
