"""Reads a workload kind from a declaration of where its fields are."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import msgspec

from ...engine.config import PodSetPaths, WorkloadKind
from ...engine.errors import InputError
from ...engine.model.quantity import Quantities, amounts
from ...engine.model.rows import Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind, qualified
from ..kubernetes.annotations import MIN_COUNT, with_minimum
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang, seconds
from ..kubernetes.membership import Controller, Membership, Recognizer, index_of, ordinal
from ..kubernetes.metadata import Condition, Metadata, any_condition, timestamp
from ..kubernetes.podspec import PodSpec, PodTemplate
from ..kubernetes.ports import with_port
from ..kubernetes.priority import priority
from ..volcano import marks as volcano
from . import paths
from .paths import EACH

_CONDITIONS = "status.conditions"
#: The settings that are paths to a field of the whole workload, with the type of that field.
_FIELDS: dict[str, Any] = {
    "minimum": int,
    "minimum_resources": Quantities,
    "suspend": bool,
    "managed_by": str,
    "priority_class": str,
    "volcano_queue": str,
    "run_time": int,
    "start_time": str,
}
#: A pod set that an object has: its declaration, its name, and the entry that it is read from with that one's path.
_Found = tuple[PodSetPaths, str, Any, str]


def _entries_path(pod_set: PodSetPaths) -> str:
    """The path of the list or map that its template is in, or empty."""
    return (pod_set.template or pod_set.pod_spec).rpartition(f".{EACH}.")[0]


class Declared:
    """Owns the decoder that one declaration makes."""

    def __init__(self, declaration: WorkloadKind) -> None:
        self.declaration = each = declaration
        self.name = qualified(each.group, each.kind)
        self.kind = Kind(
            each.group, each.kind, each.plural, each.versions, True, self.convert, invalid_gang, suspend=each.suspend
        )
        self._stated = [(name, path) for name in _FIELDS if (path := getattr(each, name))]
        self._fields = [(path, _FIELDS[name]) for name, path in self._stated]
        self._fields += [(path, str) for path in (*each.finished, *each.staged)]
        if each.finished_conditions:
            self._fields.append((_CONDITIONS, tuple[Condition, ...]))
        #: The pod sets, by the list or map that they are entries of.
        self._sets: dict[str, list[PodSetPaths]] = {}
        for pod_set in each.pod_sets:
            self._sets.setdefault(_entries_path(pod_set), []).append(pod_set)
            self._fields += [(pod_set.template, PodTemplate), (pod_set.pod_spec, PodSpec), (pod_set.name_path, str)]
            self._fields += [(pod_set.count, int), (pod_set.minimum, int)]
        self._get = {path: paths.getter(path) for path in {*self._sets, *dict(self._fields)}}

    @cached_property
    def decoder(self) -> msgspec.json.Decoder[Any]:
        return paths.decoder_of(self._fields)

    def convert(self, document: Document, context: Context) -> list[Row]:
        workload, kind, get = decode(document, self.decoder), self.declaration, self._get
        builder = GangBuilder(document, self.name, workload.metadata, context)
        is_led = False
        for found in self._pod_sets(workload):
            self._add(builder, workload, found, found[0].leads and not is_led)
            is_led |= found[0].leads
        if kind.staged:
            builder.staged = self._has_any(workload, kind.staged)
        finished = (
            not any(each.count for each in builder.pod_sets)
            or (kind.finished and self._has_any(workload, kind.finished))
            or (kind.finished_conditions and any_condition(get[_CONDITIONS](workload) or (), *kind.finished_conditions))
        )
        stated = {name: value for name, path in self._stated if (value := get[path](workload)) is not None}
        fields = self._read(stated, builder) if stated else {}
        gang = builder.gang(independent=not kind.gang, finished=bool(finished), counts_succeeded=kind.gang, **fields)
        if "minimum" in stated and MIN_COUNT not in builder.metadata.annotations:
            gang = with_minimum(gang, checked_count(stated["minimum"], kind.minimum))
        return builder.rows(gang)

    def _has_any(self, workload: Any, values: dict[str, tuple[str, ...]]) -> bool:
        return any(self._get[path](workload) in wanted for path, wanted in values.items())

    def _pod_sets(self, workload: Any) -> Iterator[_Found]:
        """In the order of the declaration, which is that of their ranks."""
        for path, pod_sets in self._sets.items():
            if not path:
                yield from [(each, each.name.lower() or "main", workload, "") for each in pod_sets]
                continue
            entries = list(paths.entries(self._get[path](workload), path))
            if not entries and len(self._sets) == 1:
                raise InputError(f"{path}: is missing or empty")
            name_of, names = self._get[pod_sets[0].name_path], [each.name.lower() for each in pod_sets]
            found: list[list[_Found]] = [[] for _ in pod_sets]
            for key, at, entry in entries:
                name = (name_of(entry) or key).lower()
                if name not in names and "" not in names:
                    raise InputError(f"{at}: is neither {' nor '.join(each.name for each in pod_sets)}")
                place = names.index(name if name in names else "")
                found[place].append((pod_sets[place], name, entry, at))
            for each in found:
                yield from each

    def _field(self, path: str, workload: Any, entry: Any, at: str) -> tuple[Any, str]:
        """A value, and its path for messages."""
        if EACH in path:
            return self._get[path](entry), at + path.partition(EACH)[2]
        return self._get[path](workload), path

    def _add(self, builder: GangBuilder, workload: Any, found: _Found, leads: bool) -> None:
        (pod_set, name, entry, at), kind = found, self.declaration
        template, field = self._field(pod_set.template or pod_set.pod_spec, workload, entry, at)
        if template is None and not at and len(kind.pod_sets) > 1:
            return
        if type(template) is not PodTemplate:
            template = PodTemplate(spec=template or PodSpec())
        if kind.port:
            template = with_port(template, kind.port, kind.port_name, kind.port_container)
        count, count_field = self._field(pod_set.count, workload, entry, at)
        count = checked_count(pod_set.default_count if count is None else count, count_field)
        if count != 1 and "{index}" not in pod_set.pod_name:
            raise InputError(f"{count_field}: must be 1")
        minimum = None
        if pod_set.minimum:
            minimum, minimum_field = self._field(pod_set.minimum, workload, entry, at)
            minimum = minimum and min(count, checked_count(minimum, minimum_field))
        labels = kind.labels | pod_set.labels | (kind.leader_labels if leads and count == 1 else {})
        labels = {
            key: _filled(value, builder, name).replace("{index}", "0")
            for key, value in labels.items()
            if count == 1 or "{index}" not in value
        }
        pod_name = _filled(pod_set.pod_name, builder, name)
        builder.add(name, template, count, field, labels=labels, minimum=minimum, pod_name=pod_name)

    def _read(self, stated: dict[str, Any], builder: GangBuilder) -> dict[str, Any]:
        """The gang's fields, from those that the object states."""
        kind = self.declaration
        if stated.get("suspend"):
            builder.suspended(kind.suspend)
        builder.managed_by(stated.get("managed_by", ""), kind.manager, kind.managed_by)
        fields: dict[str, Any] = {
            "minimum_resources": amounts(stated.get("minimum_resources", {}), kind.minimum_resources),
            "run_time": seconds(stated.get("run_time"), kind.run_time),
            "started": timestamp(stated.get("start_time"), kind.start_time),
        }
        if name := stated.get("priority_class"):
            fields["priority"], fields["priority_class"] = priority(None, name)
        if builder.queue is None and (name := stated.get("volcano_queue")):
            fields["queue"] = volcano.queue_reference(name)
        return fields


def _filled(pattern: str, builder: GangBuilder, pod_set: str) -> str:
    return pattern.replace("{name}", builder.metadata.name).replace("{set}", pod_set)


def checked(declaration: WorkloadKind) -> Declared:
    """A config's declaration, whose paths may contradict each other."""
    declared = Declared(declaration)
    try:
        _ = declared.decoder
    except InputError as error:
        raise InputError(f"config: workload_kinds: {declaration.kind}: {error}") from None
    return declared


def recognizer(kinds: Iterable[Declared]) -> Recognizer:
    """Recognises the pods of all these kinds."""
    by_name = {each.name: each.declaration for each in kinds}
    by_label = [(kind.name_label, name) for name, kind in by_name.items() if kind.name_label]

    def member(pod: Metadata, controller: Controller | None) -> Membership | None:
        if controller is not None and controller.kind in by_name:
            return _membership(by_name[controller.kind], pod, (controller.reference,))
        for label, name in by_label:
            if owner := pod.labels.get(label):
                owners = (f"{name}/{owner}", *([controller.reference] if controller else ()))
                return _membership(by_name[name], pod, owners)
        return None

    return member


def _membership(kind: WorkloadKind, pod: Metadata, owners: tuple[str, ...]) -> Membership:
    pod_set = pod.labels.get(kind.pod_set_label, kind.pod_sets[-1].name).lower() if kind.pod_set_label else None
    if kind.gang and not kind.index_label:
        return Membership(owners, pod_set or None, ordinal(pod.name))
    return Membership(owners, pod_set or None, index_of(pod.labels.get(kind.index_label)), ignores_name=True)
