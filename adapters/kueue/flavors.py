"""Topology and ResourceFlavor."""

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.rows import HOSTNAME, Flavor, Problem, Topology
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Object, identified, readable_metadata
from ..kubernetes.selectors import TaintFields, TolerationFields, taints, tolerations
from .marks import TOPOLOGY

_MAX_LEVELS = 16


class _Level(Fields):
    node_label: str = ""


class _TopologySpec(Fields):
    levels: tuple[_Level, ...] = ()


class _Topology(Object):
    spec: _TopologySpec = field(default_factory=_TopologySpec)


class _FlavorSpec(Fields):
    node_labels: dict[str, str] = field(default_factory=dict)
    node_taints: tuple[TaintFields, ...] = ()
    tolerations: tuple[TolerationFields, ...] = ()
    topology_name: str = ""


class _Flavor(Object):
    spec: _FlavorSpec = field(default_factory=_FlavorSpec)


_TOPOLOGY = msgspec.json.Decoder(_Topology)
_FLAVOR = msgspec.json.Decoder(_Flavor)


def convert_topology(document: Document, context: Context) -> list[Topology]:
    topology = decode(document, _TOPOLOGY)
    levels = tuple(level.node_label for level in topology.spec.levels)
    if not 1 <= len(levels) <= _MAX_LEVELS:
        raise InputError(f"spec.levels: has {len(levels)} entries, not from 1 to {_MAX_LEVELS}")
    for position, label in enumerate(levels):
        if not label or label in levels[:position]:
            raise InputError(f"spec.levels[{position}].nodeLabel: is missing or used twice")
    if HOSTNAME in levels[:-1]:
        raise InputError(f"spec.levels: {HOSTNAME} can only be the last")
    return [Topology(name=identified(document, topology.metadata).name, levels=levels)]


def salvage_topology(document: Document, context: Context, problem: Problem) -> list[Topology]:
    return [Topology(name=readable_metadata(document).name, problem=problem)]


def convert_flavor(document: Document, context: Context) -> list[Flavor]:
    flavor = decode(document, _FLAVOR)
    spec = flavor.spec
    row = Flavor(
        name=identified(document, flavor.metadata).name,
        node_labels=spec.node_labels,
        taints=taints(spec.node_taints, "spec.nodeTaints"),
        tolerations=tolerations(spec.tolerations, "spec.tolerations"),
        topology=f"{TOPOLOGY}/{spec.topology_name}" if spec.topology_name else None,
    )
    return [row]


def salvage_flavor(document: Document, context: Context, problem: Problem) -> list[Flavor]:
    return [Flavor(name=readable_metadata(document).name, problem=problem)]
