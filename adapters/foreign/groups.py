"""KAI's PodGroup, Grove's PodGang and Koordinator's PodGroup: each is a tree of groups with minimums and levels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import Gang, Locality, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.metadata import Fields, Object, dig, text_at, untyped
from ..kubernetes.priority import priority
from .marks import GROVE_GANG, KAI_GROUP, KOORDINATOR_GROUP, part_name


class _KaiLevels(Fields):
    required_topology_level: str = ""
    preferred_topology_level: str = ""


class _KaiPart(Fields):
    name: str = ""
    parent: str = ""
    min_member: int | None = None
    min_sub_group: int | None = None
    topology_constraint: _KaiLevels = field(default_factory=_KaiLevels)


class _KaiSpec(_KaiPart):
    queue: str = ""
    priority_class_name: str = ""
    preemptibility: str = ""
    sub_groups: tuple[_KaiPart, ...] = ()


class _KaiGroup(Object):
    spec: _KaiSpec = field(default_factory=_KaiSpec)


class _Pack(Fields):
    required: str = ""
    preferred: str = ""


class _GroveLevels(Fields):
    pack_constraint: _Pack = field(default_factory=_Pack)


class _GrovePart(Fields):
    name: str = ""
    min_replicas: int = 0
    pod_group_names: tuple[str, ...] = ()
    topology_constraint: _GroveLevels = field(default_factory=_GroveLevels)

    def locality(self) -> Locality | None:
        pack = self.topology_constraint.pack_constraint
        return _locality(pack.required, pack.preferred)


class _GroveSpec(_GrovePart):
    podgroups: tuple[_GrovePart, ...] = ()
    topology_constraint_group_configs: tuple[_GrovePart, ...] = ()
    priority_class_name: str = ""


class _GroveGang(Object):
    spec: _GroveSpec = field(default_factory=_GroveSpec)


class _Part(NamedTuple):
    name: str
    #: Empty for a part directly under the whole.
    parent: str
    #: Of its Gang row.
    fields: dict[str, Any]


_KAI = msgspec.json.Decoder(_KaiGroup)
_GROVE = msgspec.json.Decoder(_GroveGang)


def convert_kai(document: Document, context: Context) -> list[Row]:
    group = decode(document, _KAI)
    spec, builder = group.spec, GangBuilder(document, KAI_GROUP, group.metadata, context)
    if spec.queue:
        builder.notices.append(f"spec.queue: the quota of KAI's queue {spec.queue} is not applied")
    parents = {each.parent for each in spec.sub_groups}
    parts = [
        _Part(each.name, each.parent, _kai_fields(each, each.name in parents, f"spec.subGroups[{position}]"))
        for position, each in enumerate(spec.sub_groups)
    ]
    whole = _kai_fields(spec, bool(parts), "spec")
    if whole.get("minimum") == 0:
        whole["independent"] = True
    if spec.preemptibility == "non-preemptible":
        whole["preemptable"] = False
    return _tree(builder, spec.priority_class_name, whole, parts)


def _kai_fields(part: _KaiPart, has_parts: bool, path: str) -> dict[str, Any]:
    """Beside parts, `minMember` says nothing that their own minimums do not."""
    levels = part.topology_constraint
    fields = {"locality": _locality(levels.required_topology_level, levels.preferred_topology_level)}
    if not has_parts:
        return fields | {
            "minimum": checked_count(1 if part.min_member is None else part.min_member, f"{path}.minMember")
        }
    if part.min_sub_group is None:
        return fields
    return fields | {"minimum_groups": checked_count(part.min_sub_group, f"{path}.minSubGroup")}


def convert_koordinator(document: Document, context: Context) -> list[Row]:
    """Of KAI's fields it has `minMember`. Its levels are in an annotation."""
    group = decode(document, _KAI)
    builder = GangBuilder(document, KOORDINATOR_GROUP, group.metadata, context)
    return _tree(builder, "", _kai_fields(group.spec, False, "spec"), [])


def convert_grove(document: Document, context: Context) -> list[Row]:
    gang = decode(document, _GROVE)
    spec = gang.spec
    # A set of groups may have the name of a group.
    sets = {f"set-{position}:": each for position, each in enumerate(spec.topology_constraint_group_configs)}
    parents = {group: name for name, each in sets.items() for group in each.pod_group_names}
    parts = [_Part(name, "", {"locality": each.locality()}) for name, each in sets.items()]
    for position, each in enumerate(spec.podgroups):
        minimum = checked_count(each.min_replicas, f"spec.podgroups[{position}].minReplicas")
        parts.append(_Part(each.name, parents.get(each.name, ""), {"minimum": minimum, "locality": each.locality()}))
    builder = GangBuilder(document, GROVE_GANG, gang.metadata, context)
    return _tree(builder, spec.priority_class_name, {"locality": spec.locality()}, parts)


def _locality(required: str, preferred: str) -> Locality | None:
    return Locality(required or None, preferred or None) if required or preferred else None


def _tree(builder: GangBuilder, priority_class: str, fields: dict[str, Any], parts: list[_Part]) -> list[Row]:
    names = {each.name for each in parts}
    if "" in names or len(names) < len(parts):
        raise InputError("spec: the name of one of its groups is missing or used twice")
    if unknown := sorted({each.parent for each in parts} - names - {""}):
        raise InputError(f"spec.subGroups: the parent {unknown[0]} is none of them")
    fields["priority"], fields["priority_class"] = priority(None, priority_class)
    whole = builder.gang(policy=True, **fields)
    rows = [_part_row(whole, each.name, each.parent, **each.fields) for each in parts]
    return builder.rows(whole, *rows)


def _part_row(whole: Gang, name: str, parent: str, **fields: Any) -> Gang:
    return Gang(
        kind=whole.kind,
        namespace=whole.namespace,
        name=part_name(whole.name, name),
        source=whole.name,
        group=f"{whole.kind}/{part_name(whole.name, parent) if parent else whole.name}",
        policy=True,
        preemptable=whole.preemptable,
        **fields,
    )


def salvage(document: Document, context: Context, problem: Problem) -> Sequence[Gang]:
    """The pods of its parts still find it."""
    (whole,) = invalid_gang(document, context, problem)
    spec = dig(untyped(document), "spec")
    parts = dig(spec, "subGroups") or dig(spec, "podgroups")
    names = dict.fromkeys(text_at(part, "name") for part in parts) if isinstance(parts, list) else {}
    return [replace(whole, policy=True), *(_part_row(whole, name, "") for name in names)]
