"""NodeResourceTopology: a node's NUMA zones, and whether its kubelet keeps each pod in one."""

from typing import Any

import msgspec

from ...engine.model.quantity import amounts
from ...engine.model.rows import NodeZones, Notice, Problem, Row, Zone
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes.metadata import Fields, Object, identified, readable_metadata

_GROUP, _KIND = "topology.node.k8s.io", "NodeResourceTopology"


class _Attribute(Fields):
    name: str = ""
    value: str = ""


class _Resource(Fields):
    name: str = ""
    allocatable: Any = 0
    available: Any = 0


class _Zone(Fields):
    type: str = ""
    resources: tuple[_Resource, ...] = ()


class _Topology(Object):
    attributes: tuple[_Attribute, ...] = ()
    #: Older exporters state the policy here.
    topology_policies: tuple[str, ...] = ()
    zones: tuple[_Zone, ...] = ()


_DECODER = msgspec.json.Decoder(_Topology)


def _zone(zone: _Zone, at: str) -> Zone:
    """CPU and memory are left out, as they change with every pod."""
    devices = [each for each in zone.resources if "/" in each.name]
    capacity, available = ({x.name: getattr(x, field) for x in devices} for field in ("allocatable", "available"))
    return Zone(amounts(capacity, f"{at}.resources"), amounts(available, f"{at}.resources"))


def convert(document: Document, context: Context) -> list[Row]:
    given = decode(document, _DECODER)
    policies = [each.value for each in given.attributes if each.name == "topologyManagerPolicy"]
    is_single = any(
        each.startswith(("single-numa-node", "SingleNUMANode")) for each in policies or given.topology_policies
    )
    zones = (_zone(each, f"zones[{place}]") for place, each in enumerate(given.zones) if each.type == "Node")
    return [NodeZones(name=identified(document, given.metadata).name, zones=tuple(zones) if is_single else ())]


def salvage(document: Document, context: Context, problem: Problem) -> list[Row]:
    message = f"{problem.message}; its node is planned without NUMA zones"
    return [Notice(kind=f"{_KIND}.{_GROUP}", name=readable_metadata(document).name, message=message)]


KIND = Kind(_GROUP, _KIND, "noderesourcetopologies", ("v1alpha2", "v1alpha1"), False, convert, salvage)
