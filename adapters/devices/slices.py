"""ResourceSlice, DeviceClass and DeviceTaintRule."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import field

from ...engine.devices.kinds import GROUP
from ...engine.errors import InputError
from ...engine.model.quantity import millis
from ...engine.model.rows import (
    MAX_AMOUNT,
    Attribute,
    Counter,
    DeviceClass,
    DeviceSlice,
    DeviceTaint,
    Notice,
    Offer,
    Problem,
    Row,
    Taint,
)
from ..cache import TemplateCache
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, Object, Present, identified, readable_metadata
from ..kubernetes.selectors import TaintFields

#: How the `type` of a GPU driver's other devices starts.
_NOT_WHOLE = ("mig", "vfio")


class _Value(Fields):
    whole: int | None = field(default=None, name="int")
    truth: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None
    ints: tuple[Any, ...] = ()
    bools: tuple[Any, ...] = ()
    strings: tuple[Any, ...] = ()
    versions: tuple[Any, ...] = ()


class _Capacity(Fields):
    value: Any = None


class _Counters(Fields):
    """A set of counters, or what a device consumes of one."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Capacity] = field(default_factory=dict)


class _Basic(Fields):
    attributes: dict[str, _Value] = field(default_factory=dict)
    capacity: dict[str, _Capacity] = field(default_factory=dict)
    taints: tuple[TaintFields, ...] = ()
    allow_multiple_allocations: bool = False
    consumes_counters: tuple[_Counters, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    node_allocatable_resource_mappings: dict[str, Present] | None = None


class _Device(_Basic):
    name: str = ""
    #: v1beta1 has the other fields in here.
    basic: _Basic | None = None


class _Pool(Fields):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Fields):
    driver: str = ""
    pool: _Pool = field(default_factory=_Pool)
    node_name: str = ""
    devices: tuple[_Device, ...] = ()
    shared_counters: tuple[_Counters, ...] = ()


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
    offers = []
    for place, each in enumerate(spec.devices):
        try:
            offers.append(_offer(each.name, each.basic or each, spec.driver, context.cache))
        except InputError as error:
            raise InputError(f"spec.devices[{place}].{error}") from None
    row = DeviceSlice(
        name=name,
        driver=spec.driver,
        pool=spec.pool.name,
        generation=spec.pool.generation,
        slices=spec.pool.resource_slice_count,
        node=spec.node_name or None,
        devices=tuple(offers),
        counters=context.cache.converted(_counters, spec.shared_counters, "spec.sharedCounters"),
    )
    return [row]


def _offer(name: str, device: _Basic, driver: str, cache: TemplateCache) -> Offer:
    """An error names the field within the device."""
    if not name:
        raise InputError("name: is missing")
    attributes, has_lists = [], False
    for key, each in sorted(device.attributes.items()):
        if attribute := _attribute(driver, key, each.string, each.whole, each.truth, each.version):
            attributes.append(attribute)
        else:
            has_lists |= bool(each.ints or each.bools or each.strings or each.versions)
    return Offer(
        name,
        tuple(attributes),
        cache.converted(_capacity, driver, device.capacity) if device.capacity else (),
        _taints(device.taints) if device.taints else (),
        device.allow_multiple_allocations,
        "have lists as attributes" if has_lists else _uncovered(device),
        _type(device, driver),
        cache.converted(_counters, device.consumes_counters, "consumesCounters") if device.consumes_counters else (),
    )


@lru_cache(maxsize=4096)
def _attribute(
    driver: str, name: str, string: str | None, whole: int | None, truth: bool | None, version: str | None
) -> Attribute | None:
    name = _qualified(name, driver)
    if string is not None:
        return Attribute(name, "string", string)
    if whole is not None:
        return Attribute(name, "int", str(whole))
    if truth is not None:
        return Attribute(name, "bool", str(truth).lower())
    return None if version is None else Attribute(name, "version", version)


def _capacity(driver: str, capacity: dict[str, _Capacity]) -> tuple[Attribute, ...]:
    for name, amount in capacity.items():
        _thousandths(amount, f"capacity[{name}]")
    return tuple(
        Attribute(_qualified(name, driver), "quantity", str(each.value or 0)) for name, each in sorted(capacity.items())
    )


def _counters(sets: tuple[_Counters, ...], path: str) -> tuple[Counter, ...]:
    found = []
    for place, each in enumerate(sets):
        for name, amount in sorted(each.counters.items()):
            at = f"{path}[{place}].counters[{name}]"
            if not 0 <= (thousandths := _thousandths(amount, at)) <= MAX_AMOUNT:
                raise InputError(f"{at}.value: is negative or too large")
            found.append(Counter(each.counter_set or each.name, name, thousandths))
    return tuple(found)


def _thousandths(amount: _Capacity, path: str) -> int:
    try:
        return millis(amount.value)
    except InputError as error:
        raise InputError(f"{path}.value: {error}") from None


def _qualified(name: str, driver: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


def _type(device: _Basic, driver: str) -> Literal["gpu", "gpu-part", "other"]:
    if "gpu" not in driver:
        return "other"
    stated = device.attributes.get("type") or device.attributes.get(f"{driver}/type")
    return "gpu-part" if stated and (stated.string or "").lower().startswith(_NOT_WHOLE) else "gpu"


def _uncovered(device: _Basic) -> str | None:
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
