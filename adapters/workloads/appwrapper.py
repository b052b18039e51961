"""AppWrapper: other objects that start together. Each has a stand-in, which is a part of its gang."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import Gang, Locality, Notice, Row
from ...engine.storage.store import kind_in, name_in
from ..context import Context
from ..document import Document
from ..files.lenient import decode, exact
from ..kind import Converter, Kind
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.membership import Controller, Membership
from ..kubernetes.metadata import Fields, Metadata, Object
from ..kubernetes.podspec import PodTemplate
from ..kueue import marks as kueue

_GROUP = "workload.codeflare.dev"
NAME = f"AppWrapper.{_GROUP}"
_LABEL = f"{_GROUP}/appwrapper"


class _PodSet(Fields):
    path: str = ""
    replicas: int = 1


class _Component(Fields):
    template: Raw = Raw(b"{}")
    pod_sets: tuple[_PodSet, ...] = ()


class _Spec(Fields):
    components: tuple[_Component, ...] = ()
    suspend: bool = False
    managed_by: str = ""


class _ComponentStatus(Fields):
    name: str = ""


class _Status(Fields):
    phase: str = ""
    component_status: tuple[_ComponentStatus, ...] = ()


class _AppWrapper(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_AppWrapper)
_OBJECT = msgspec.json.Decoder(Object)
_TEMPLATE = msgspec.json.Decoder(PodTemplate)


def _convert(rows_of: Converter, document: Document, context: Context) -> list[Row]:
    wrapper = decode(document, _DECODER)
    spec, status = wrapper.spec, wrapper.status
    builder = GangBuilder(document, NAME, wrapper.metadata, context)
    name = builder.metadata.name
    if not spec.components:
        raise InputError("spec.components: is missing or empty")
    if spec.suspend:
        builder.suspended("spec.suspend")
    builder.managed_by(spec.managed_by, f"{_GROUP}/appwrapper-controller", "spec.managedBy")
    made = dict(enumerate(each.name for each in status.component_status))
    parts: list[Gang] = []
    # Kueue numbers the pod sets of all components together.
    numbered = 0
    locality: Locality | None = None
    for place, component in enumerate(spec.components):
        at = f"spec.components[{place}]"
        inner = _inner(builder, component, made.get(place) or "", place)
        rows = (
            [_lone_pod(inner, context)] if (inner.api_version, inner.kind) == ("v1", "Pod") else rows_of(inner, context)
        )
        gangs = [row for row in rows if type(row) is Gang and not row.policy]
        for group in (row for row in rows if type(row) is Gang and row.policy and row.locality):
            if group.source or locality not in (None, group.locality):
                builder.report("Unsupported", f"{at}: its levels are for only a part of the wrapper")
            locality = group.locality
        if gangs or not component.pod_sets:
            parts += [_stand_in(builder, gang, numbered) for gang in gangs if not gang.finished]
            builder.notices += [f"{at}: {row.message}" for row in rows if type(row) is Notice]
        else:
            for position, (template, count, path) in enumerate(_declared(inner, component, at), numbered):
                builder.add(f"{name}-{position}", template, count, path, labels={_LABEL: name})
        numbered += len(component.pod_sets) or sum(len(each.pod_sets) for each in gangs)
    if len({part.name for part in parts}) < len(parts):
        raise InputError("spec.components: two of them have the same kind and name")
    finished = status.phase in ("Succeeded", "Failed", "Terminating")
    builder.staged = any(part.staged for part in parts)
    gang = builder.gang(finished=finished, counts_succeeded=True)
    gang = replace(gang, locality=locality or gang.locality)
    return builder.rows(gang, *(() if gang.finished else parts))


def _inner(builder: GangBuilder, component: _Component, made_name: str, place: int) -> Document:
    """The object that the controller will make."""
    at, wrapper = f"spec.components[{place}].template", builder.metadata
    document = replace(builder.document, body=component.template, decoded=None)
    head, body = decode(document, _OBJECT), exact(component.template)
    if not (head.api_version and head.kind) or head.kind == "AppWrapper":
        raise InputError(f"{at}: needs an apiVersion, and a kind other than AppWrapper")
    name = head.metadata.name or made_name or f"{wrapper.name}-{place}"
    labels = head.metadata.labels | {_LABEL: wrapper.name}
    body["metadata"] = {"name": name, "namespace": wrapper.namespace, "labels": labels}
    body["metadata"]["annotations"] = head.metadata.annotations
    origin = f"{document.origin}: AppWrapper {wrapper.namespace}/{wrapper.name}: {at}"
    return replace(
        document, api_version=head.api_version, kind=head.kind, body=msgspec.json.encode(body), origin=origin
    )


def _lone_pod(document: Document, context: Context) -> Gang:
    builder = GangBuilder(document, "Pod", decode(document, _OBJECT).metadata, context)
    builder.add("main", decode(document, _TEMPLATE), 1, "template", pod_name=builder.metadata.name)
    return builder.gang(counts_succeeded=True)


def _part_name(wrapper: str, kind: str, name: str) -> str:
    return f"{wrapper}:{kind.partition('.')[0]}:{name}"


def _stand_in(builder: GangBuilder, gang: Gang, first_number: int) -> Gang:
    """The row that plans a component, and owns it once it exists."""
    wrapper = builder.metadata.name
    # The group that its pods name is another component, or else has nothing to do with the wrapper.
    sets = [replace(each, minimum=None) if gang.group or gang.independent else each for each in gang.pod_sets]
    return replace(
        gang,
        # Pods that would start one by one start together in a wrapper.
        independent=False,
        minimum=None if gang.independent else gang.minimum,
        kind=NAME,
        name=_part_name(wrapper, gang.kind, gang.name),
        source=wrapper,
        group=f"{NAME}/{wrapper}",
        pod_sets=tuple(
            replace(each, labels=each.labels | {_LABEL: wrapper}, admitted_as=f"{wrapper}-{number}")
            for number, each in enumerate(sets, first_number)
        ),
        placeholders=gang.placeholders and builder.placeholders,
    )


def under_stand_ins(rows: Sequence[Row]) -> Sequence[Row]:
    """The rows of any object. Those of a component belong to their stand-ins."""
    first = rows[0] if rows else None
    if type(first) is not Gang or not first.owner or kind_in(first.owner) != NAME or first.kind == kueue.WORKLOAD:
        return rows
    if first.policy:
        # A group rules the wrapper, whose components still start together.
        return [replace(first, independent=False), *rows[1:]]
    wrapper = name_in(first.owner)
    return [
        replace(row, owner=f"{NAME}/{_part_name(wrapper, row.kind, row.name)}", runs_for_owner=True)
        if type(row) is Gang
        else row
        for row in rows
    ]


def _declared(inner: Document, component: _Component, at: str) -> Iterator[tuple[PodTemplate, int, str]]:
    """The pod sets of a kind that gangpack does not read."""
    body = {"template": exact(inner.body)}
    for place, pod_set in enumerate(component.pod_sets):
        value: Any = body
        for step in re.findall(r"[^.\[\]]+", pod_set.path):
            steps = {str(position): each for position, each in enumerate(value)} if isinstance(value, list) else value
            value = steps.get(step) if isinstance(steps, dict) else None
        if not isinstance(value, dict):
            raise InputError(f"{at}.podSets[{place}].path: {pod_set.path!r:.100} leads to no pod template")
        template = decode(replace(inner, body=msgspec.json.encode(value)), _TEMPLATE)
        yield template, checked_count(pod_set.replicas, f"{at}.podSets[{place}].replicas"), f"{at}.{pod_set.path}"


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    """For the pods that no other kind knows."""
    if controller is not None and controller.kind == NAME:
        return Membership((f"{NAME}/{_part_name(controller.name, 'Pod', pod.name)}", controller.reference), index=0)
    if name := pod.labels.get(_LABEL):
        return Membership((f"{NAME}/{name}",), pod.labels.get(f"{kueue.GROUP}/podset"), ignores_name=True)
    return None


def kind(rows_of: Converter) -> Kind:
    """AppWrapper, given what reads its components."""
    return Kind(
        _GROUP,
        "AppWrapper",
        "appwrappers",
        ("v1beta2",),
        True,
        partial(_convert, rows_of),
        invalid_gang,
        suspend="spec.suspend",
    )
