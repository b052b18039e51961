"""KAI's Topology and Koordinator's ClusterNetworkTopology, which give levels the names that their gangs use."""

import msgspec
from msgspec import field

from ...engine.errors import InputError
from ...engine.model.rows import HOSTNAME, Notice, Problem, Topology
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import qualified
from ..kubernetes.metadata import Fields, Object, identified, readable_metadata

_MOST_LEVELS = 16


class _Level(Fields):
    node_label: str = ""
    alias: str = ""


class _Layer(Fields):
    topology_layer: str = ""
    parent_topology_layer: str = ""
    label_key: tuple[str, ...] = ()


class _Spec(Fields):
    levels: tuple[_Level, ...] = ()
    network_topology_spec: tuple[_Layer, ...] = ()


class _Topology(Object):
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_Topology)


def _kind(document: Document) -> str:
    return qualified(document.api_version.rpartition("/")[0], document.kind)


def convert(document: Document, context: Context) -> list[Topology]:
    given = decode(document, _DECODER)
    levels = given.spec.levels or _widest_first(given.spec.network_topology_spec)
    labels = tuple(each.node_label for each in levels)
    if "" in labels or not 1 <= len(set(labels)) == len(labels) <= _MOST_LEVELS:
        raise InputError(f"spec: needs 1 to {_MOST_LEVELS} levels, each with a label of its own")
    aliases = tuple((each.alias, each.node_label) for each in levels if each.alias)
    return [
        Topology(kind=_kind(document), name=identified(document, given.metadata).name, levels=labels, aliases=aliases)
    ]


def _widest_first(layers: tuple[_Layer, ...]) -> tuple[_Level, ...]:
    """The layer of single nodes has no label. Of another's labels, the first is taken."""
    names = {each.topology_layer for each in layers}
    under = {each.parent_topology_layer if each.parent_topology_layer in names else "": each for each in layers}
    levels: list[_Level] = []
    while layer := under.pop(levels[-1].alias if levels else "", None):
        levels.append(_Level(layer.label_key[0] if layer.label_key else HOSTNAME, layer.topology_layer))
    if len(levels) < len(layers):
        raise InputError("spec.networkTopologySpec: its layers do not form one chain")
    return tuple(levels)


def salvage(document: Document, context: Context, problem: Problem) -> list[Topology | Notice]:
    row = Topology(kind=_kind(document), name=readable_metadata(document).name, problem=problem)
    return [row, Notice(kind=row.kind, name=row.name, message=problem.message)]
