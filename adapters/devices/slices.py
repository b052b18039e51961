"""ResourceSlice, DeviceClass and DeviceTaintRule."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import field

from ...engine.devices.kinds import GROUP
from ...engine.errors import InputError
from ...engine.model.quantity import millis
from ...engine.model.rows import Attribute, DeviceClass, DeviceSlice, DeviceTaint, Notice, Offer, Problem, Row, Taint
from ..cache import TemplateCache
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Object, Present, identified, readable_metadata
from ..kubernetes.selectors import TaintFields

_TYPES: tuple[Literal["string", "int", "bool", "version"], ...] = ("string", "int", "bool", "version")


class _Value(Fields):
    whole: int | None = field(default=None, name="int")
    truth: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class _Capacity(Fields):
    value: Any = None


class _Device(Fields):
    name: str = ""
    attributes: dict[str, _Value] = field(default_factory=dict)
    capacity: dict[str, _Capacity] = field(default_factory=dict)
    taints: tuple[TaintFields, ...] = ()
    allow_multiple_allocations: bool = False
    consumes_counters: tuple[Present, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    node_allocatable_resource_mappings: dict[str, Present] | None = None
    #: In v1beta1, it has all but the name.
    basic: "_Device | None" = None


class _Pool(Fields):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Fields):
    driver: str = ""
    pool: _Pool = field(default_factory=_Pool)
    node_name: str = ""
    devices: tuple[_Device, ...] = ()


class _Slice(Object):
    spec: _SliceSpec = field(default_factory=_SliceSpec)


class _Expression(Fields):
    expression: str = ""


class SelectorFields(Fields):
    cel: _Expression = field(default_factory=_Expression)


class _ClassSpec(Fields):
    selectors: tuple[SelectorFields, ...] = ()
    extended_resource_name: str = ""


class _Class(Object):
    spec: _ClassSpec = field(default_factory=_ClassSpec)


class _RuleSelector(Fields):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    #: These two are only in v1alpha3, up to Kubernetes 1.34.
    device_class_name: str | None = None
    selectors: tuple[SelectorFields, ...] = ()


class _RuleSpec(Fields):
    device_selector: _RuleSelector | None = None
    taint: TaintFields | None = None


class _Rule(Object):
    spec: _RuleSpec = field(default_factory=_RuleSpec)


_SLICE = msgspec.json.Decoder(_Slice)
_CLASS = msgspec.json.Decoder(_Class)
_RULE = msgspec.json.Decoder(_Rule)


def convert_slice(document: Document, context: Context) -> list[Row]:
    fields = decode(document, _SLICE)
    name, spec = identified(document, fields.metadata).name, fields.spec
    if not spec.driver or not spec.pool.name:
        raise InputError("spec: needs a driver and a pool.name")
    if not (0 <= spec.pool.generation < 2**63 and 0 < spec.pool.resource_slice_count < 2**31):
        raise InputError("spec.pool: generation must not be negative, and resourceSliceCount must be above 0")
    row = DeviceSlice(
        name=name,
        driver=spec.driver,
        pool=spec.pool.name,
        generation=spec.pool.generation,
        slices=spec.pool.resource_slice_count,
        node=spec.node_name or None,
        devices=tuple(
            [_offer(each, spec, f"spec.devices[{place}]", context.cache) for place, each in enumerate(spec.devices)]
        ),
    )
    return [row]


def _offer(device: _Device, spec: _SliceSpec, path: str, cache: TemplateCache) -> Offer:
    if not device.name:
        raise InputError(f"{path}.name: is missing")
    if device.basic:
        device, path = msgspec.structs.replace(device.basic, name=device.name), f"{path}.basic"
    attributes, capacity = [], []
    for name, given in sorted(device.attributes.items()):
        for kind, value in zip(_TYPES, (given.string, given.whole, given.truth, given.version), strict=True):
            if value is not None:
                text = str(value).lower() if kind == "bool" else str(value)
                attributes.append(cache.shared(Attribute(_qualified(name, spec.driver), kind, text)))
    for name, amount in sorted(device.capacity.items()):
        try:
            millis(amount.value)
        except InputError as error:
            raise InputError(f"{path}.capacity[{name}].value: {error}") from None
        capacity.append(cache.shared(Attribute(_qualified(name, spec.driver), "quantity", str(amount.value or 0))))
    return Offer(
        device.name,
        tuple(attributes),
        tuple(capacity),
        _taints(device.taints),
        device.allow_multiple_allocations,
        _uncovered(device, spec),
    )


def _qualified(name: str, driver: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


def _uncovered(device: _Device, spec: _SliceSpec) -> str | None:
    kind = device.attributes.get("type") or device.attributes.get(f"{spec.driver}/type")
    if "gpu" not in spec.driver or (kind and (kind.string or "").lower() in ("mig", "vfio")):
        return "are not whole GPUs"
    if device.consumes_counters:
        return "consume shared counters"
    if device.binding_conditions:
        return "have binding conditions"
    return "take other resources of their node" if device.node_allocatable_resource_mappings else None


def _taints(taints: Iterable[TaintFields]) -> tuple[Taint, ...]:
    """The API says to read any other effect as none."""
    return tuple(
        Taint(each.key, each.value, "NoExecute" if each.effect == "NoExecute" else "NoSchedule")
        for each in taints
        if each.effect in ("NoSchedule", "NoExecute")
    )


def expressions(selectors: Iterable[SelectorFields], path: str) -> tuple[str, ...]:
    found = tuple(selector.cel.expression for selector in selectors)
    if "" in found:
        raise InputError(f"{path}[{found.index('')}].cel.expression: is missing")
    return found


def convert_class(document: Document, context: Context) -> list[Row]:
    fields = decode(document, _CLASS)
    metadata, spec = identified(document, fields.metadata), fields.spec
    row = DeviceClass(
        name=metadata.name,
        selectors=expressions(spec.selectors, "spec.selectors"),
        resource=spec.extended_resource_name or None,
        created=metadata.created(),
    )
    return [row]


def convert_rule(document: Document, context: Context) -> list[Row]:
    fields = decode(document, _RULE)
    name, selector, taint = identified(document, fields.metadata).name, fields.spec.device_selector, fields.spec.taint
    if selector is None or taint is None:
        return [DeviceTaint(name=name)]
    row = DeviceTaint(
        name=name,
        driver=selector.driver,
        pool=selector.pool,
        device=selector.device,
        taints=_taints([taint]),
        device_class=selector.device_class_name,
        selectors=expressions(selector.selectors, "spec.deviceSelector.selectors"),
    )
    return [row]


def salvage_slice(document: Document, context: Context, problem: Problem) -> list[Row]:
    message = f"{problem.message}; its devices are not used"
    return [Notice(kind=f"{document.kind}.{GROUP}", name=readable_metadata(document).name, message=message)]


def salvage_class(document: Document, context: Context, problem: Problem) -> list[Row]:
    return [DeviceClass(name=readable_metadata(document).name, problem=problem)]


def salvage_rule(document: Document, context: Context, problem: Problem) -> list[Row]:
    """It may have meant any device."""
    row = DeviceTaint(name=readable_metadata(document).name, taints=(Taint("gangpack.io/unreadable-rule"),))
    return [row, Notice(kind=row.kind, name=row.name, message=f"{problem.message}; it taints every device")]
