"""LimitRange."""

import msgspec
from msgspec import field

from ...engine.model.quantity import Quantities, all_amounts, all_millis
from ...engine.model.rows import MAX_AMOUNT, Limit, LimitRange
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.creation import stated
from ..kubernetes.metadata import Fields, Object, identified


class _Item(Fields):
    type: str = ""
    default: Quantities = field(default_factory=dict)
    default_request: Quantities = field(default_factory=dict)
    min: Quantities = field(default_factory=dict)
    max: Quantities = field(default_factory=dict)
    max_limit_request_ratio: Quantities = field(default_factory=dict)


class _Spec(Fields):
    limits: tuple[_Item, ...] = ()


class _LimitRange(Object):
    spec: _Spec = field(default_factory=_Spec)


_DECODER = msgspec.json.Decoder(_LimitRange)


def convert(document: Document, context: Context) -> list[LimitRange]:
    given = decode(document, _DECODER)
    metadata = identified(document, given.metadata)
    bounds: list[Limit] = []
    requests: dict[str, int] = {}
    limits: dict[str, int] = {}
    for position, item in enumerate(given.spec.limits):
        if item.type not in ("Container", "Pod"):
            continue
        path = f"spec.limits[{position}]"
        least, most = all_amounts(item.min, f"{path}.min"), all_amounts(item.max, f"{path}.max")
        ratios = all_millis(item.max_limit_request_ratio, f"{path}.maxLimitRequestRatio")
        for name in sorted({*least, *most, *ratios}):
            ratio = min(ratios[name], MAX_AMOUNT) if name in ratios else None
            bounds.append(
                Limit(name, "Pod" if item.type == "Pod" else "Container", least.get(name), most.get(name), ratio)
            )
        if item.type == "Container":
            # The API server takes a missing default from the bounds, when it stores the LimitRange.
            default = most | all_amounts(item.default, f"{path}.default")
            limits |= default
            requests |= least | default | all_amounts(item.default_request, f"{path}.defaultRequest")
    defaults = stated(requests, limits)
    return [LimitRange(namespace=metadata.namespace, name=metadata.name, defaults=defaults, limits=tuple(bounds))]
