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
from ..kubernetes.metadata import Fields, Metadata, Object, Present, describe, identified, located, readable_metadata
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


class _Request(_Exactly):
    """In v1beta1, the fields of `exactly` are its own."""

    name: str = ""
    exactly: _Exactly | None = None
    first_available: tuple[Present, ...] = ()


class _Constraint(Fields):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""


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
        requests = [_request(each, f"{path}.requests[{place}]") for place, each in enumerate(devices.requests)]
        fields = {"requests": tuple(requests), "matches": _matches(devices, path)}
        if metadata.deletion_timestamp:
            message = f"{describe(document, metadata)}: metadata.deletionTimestamp: it is being deleted"
            fields["problem"] = Problem("Held", message)
    except _Unsupported as error:
        fields["problem"] = Problem("Unsupported", f"{describe(document, metadata)}: {error}")
    return Claim(kind=kind, namespace=metadata.namespace, name=metadata.name, **fields, **held)


def _request(request: _Request, path: str) -> DeviceRequest:
    exactly = request.exactly or request
    if request.first_available:
        raise _Unsupported(f"{path}.firstAvailable: gangpack does not choose between requests")
    if not request.name or not exactly.device_class_name:
        raise InputError(f"{path}: needs a name and exactly.deviceClassName")
    path += ".exactly" * (exactly is not request)
    if exactly.allocation_mode not in ("", "ExactCount"):
        raise _Unsupported(f"{path}.allocationMode: gangpack allocates only exact counts")
    if exactly.admin_access:
        raise _Unsupported(f"{path}.adminAccess: gangpack does not allocate devices that others may hold")
    if exactly.capacity:
        raise _Unsupported(f"{path}.capacity: gangpack does not allocate parts of a device through claims")
    if not 0 <= exactly.count <= MAX_DEVICES:
        raise InputError(f"{path}.count: {exactly.count} is not from 1 to the limit of {MAX_DEVICES}")
    return DeviceRequest(
        request.name,
        exactly.device_class_name,
        exactly.count or 1,
        expressions(exactly.selectors, f"{path}.selectors"),
        tolerations([each for each in exactly.tolerations if each.effect != "None"], f"{path}.tolerations"),
    )


def _matches(devices: _Devices, path: str) -> tuple[DeviceMatch, ...]:
    names = {request.name for request in devices.requests}
    if len(names) < len(devices.requests):
        raise InputError(f"{path}.requests: two have the same name")
    for place, each in enumerate(devices.constraints):
        if not each.match_attribute:
            raise _Unsupported(f"{path}.constraints[{place}]: gangpack evaluates only matchAttribute")
        if "/" not in each.match_attribute:
            raise InputError(f"{path}.constraints[{place}].matchAttribute: needs a domain, as in example.com/name")
        if unknown := set(each.requests) - names:
            raise InputError(f"{path}.constraints[{place}].requests: there is no request {min(unknown)!r}")
    return tuple(DeviceMatch(each.match_attribute, each.requests) for each in devices.constraints)
