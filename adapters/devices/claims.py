"""ResourceClaim and ResourceClaimTemplate."""

from typing import Any

import msgspec
from msgspec import field

from ...engine.devices.kinds import CLAIM, TEMPLATE
from ...engine.errors import InputError
from ...engine.model.rows import MAX_DEVICES, Claim, DeviceId, DeviceMatch, DeviceRequest, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Metadata, Object, describe, identified, located, readable_metadata
from ..kubernetes.selectors import TolerationFields, tolerations
from .slices import SelectorFields, expressions


class _Exactly(Fields):
    device_class_name: str = ""
    selectors: tuple[SelectorFields, ...] = ()
    allocation_mode: str = ""
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[TolerationFields, ...] = ()
    capacity: dict[str, Any] | None = None


class _Subrequest(_Exactly):
    name: str = ""


class _Request(_Subrequest):
    """v1beta1 has the fields of `exactly` in the request itself."""

    exactly: _Exactly | None = None
    first_available: tuple[_Subrequest, ...] = ()


class _Constraint(Fields):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Devices(Fields):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[_Constraint, ...] = ()


class _Spec(Fields):
    devices: _Devices = field(default_factory=_Devices)


class _Result(Fields):
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class _Results(Fields):
    results: tuple[_Result, ...] = ()


class _Allocation(Fields):
    devices: _Results = field(default_factory=_Results)


class _Consumer(Fields):
    resource: str = "pods"
    name: str = ""


class _Status(Fields):
    allocation: _Allocation | None = None
    reserved_for: tuple[_Consumer, ...] = ()


class _Held(Fields):
    status: _Status = field(default_factory=_Status)


class _Claim(Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class _TemplateSpec(Fields):
    spec: _Spec = field(default_factory=_Spec)


class _Template(Object):
    spec: _TemplateSpec = field(default_factory=_TemplateSpec)


class _Unsupported(Exception):
    pass


_CLAIM = msgspec.json.Decoder(_Claim)
_HELD = msgspec.json.Decoder(_Held)
_TEMPLATE = msgspec.json.Decoder(_Template)


def convert_claim(document: Document, context: Context) -> list[Row]:
    claim = decode(document, _CLAIM)
    return [_row(document, CLAIM, claim.metadata, claim.spec.devices, "spec.devices", _held(claim.status))]


def convert_template(document: Document, context: Context) -> list[Row]:
    template = decode(document, _TEMPLATE)
    return [_row(document, TEMPLATE, template.metadata, template.spec.spec.devices, "spec.spec.devices", {})]


def salvage(document: Document, context: Context, problem: Problem) -> list[Row]:
    """A claim still holds its devices, which must be readable."""
    metadata, is_claim = readable_metadata(document), document.kind == "ResourceClaim"
    try:
        held = _held(decode(document, _HELD).status) if is_claim else {}
    except InputError as error:
        raise InputError(located(document, str(error))) from None
    namespace, name = metadata.namespace, metadata.name
    return [Claim(kind=CLAIM if is_claim else TEMPLATE, namespace=namespace, name=name, problem=problem, **held)]


def _held(status: _Status) -> dict[str, Any]:
    if status.allocation is None:
        return {}
    results = status.allocation.devices.results
    return {
        "allocation": tuple(DeviceId(each.driver, each.pool, each.device) for each in results if not each.admin_access),
        "reserved_for": tuple(f"{each.resource}/{each.name}" for each in status.reserved_for),
    }


def _row(
    document: Document, kind: Any, metadata: Metadata, devices: _Devices, path: str, held: dict[str, Any]
) -> Claim:
    metadata = identified(document, metadata)
    fields: dict[str, Any] = {}
    try:
        is_flat = document.api_version.endswith("/v1beta1")
        requests = tuple(
            alternative
            for place, each in enumerate(devices.requests)
            for alternative in _alternatives(each, f"{path}.requests[{place}]", is_flat)
        )
        fields = {"requests": requests, "matches": _matches(devices, requests, path)}
        if metadata.deletion_timestamp:
            message = f"{describe(document, metadata)}: metadata.deletionTimestamp: it is being deleted"
            fields["problem"] = Problem("Held", message)
    except _Unsupported as error:
        fields["problem"] = Problem("Unsupported", f"{describe(document, metadata)}: {error}")
    return Claim(kind=kind, namespace=metadata.namespace, name=metadata.name, **fields, **held)


def _alternatives(request: _Request, path: str, is_flat: bool) -> list[DeviceRequest]:
    exactly = (request if request.device_class_name else None) if is_flat else request.exactly
    if not request.name or "/" in request.name or bool(exactly) == bool(request.first_available):
        field = "deviceClassName" if is_flat else "exactly"
        raise InputError(f"{path}: needs a name without a slash, and either {field} or firstAvailable")
    if exactly:
        return [_request(request.name, exactly, path if is_flat else f"{path}.exactly")]
    if not all(each.name for each in request.first_available):
        raise InputError(f"{path}.firstAvailable: each needs a name")
    return [
        _request(f"{request.name}/{each.name}", each, f"{path}.firstAvailable[{place}]")
        for place, each in enumerate(request.first_available)
    ]


def _request(name: str, exactly: _Exactly, path: str) -> DeviceRequest:
    if not exactly.device_class_name:
        raise InputError(f"{path}.deviceClassName: is missing")
    if exactly.allocation_mode not in ("", "ExactCount", "All"):
        raise _Unsupported(f"{path}.allocationMode: gangpack knows only ExactCount and All")
    if exactly.admin_access:
        raise _Unsupported(f"{path}.adminAccess: gangpack does not allocate devices that others may hold")
    if exactly.capacity:
        raise _Unsupported(f"{path}.capacity: gangpack does not allocate parts of a device's capacity")
    if not 0 <= exactly.count <= MAX_DEVICES:
        raise InputError(f"{path}.count: {exactly.count} is not from 1 to the limit of {MAX_DEVICES}")
    return DeviceRequest(
        name,
        exactly.device_class_name,
        exactly.count or 1,
        expressions(exactly.selectors, f"{path}.selectors"),
        tolerations([each for each in exactly.tolerations if each.effect != "None"], f"{path}.tolerations"),
        all=exactly.allocation_mode == "All",
    )


def _matches(devices: _Devices, requests: tuple[DeviceRequest, ...], path: str) -> tuple[DeviceMatch, ...]:
    parents, names = {each.name for each in devices.requests}, {each.name for each in requests}
    if len(parents) < len(devices.requests) or len(names) < len(requests):
        raise InputError(f"{path}.requests: two have the same name")
    matches = []
    for place, each in enumerate(devices.constraints):
        at, attribute = f"{path}.constraints[{place}]", each.match_attribute or each.distinct_attribute
        if bool(each.match_attribute) == bool(each.distinct_attribute):
            raise _Unsupported(f"{at}: gangpack evaluates one of matchAttribute and distinctAttribute")
        if "/" not in attribute:
            raise InputError(f"{at}: its attribute needs a domain, as in example.com/name")
        if unknown := set(each.requests) - parents - names:
            raise InputError(f"{at}.requests: there is no request {min(unknown)!r}")
        matches.append(DeviceMatch(attribute, each.requests, distinct=bool(each.distinct_attribute)))
    return tuple(matches)
