"""Which devices a request may take. The engine sees that as one attribute, which only those devices have."""

import hashlib
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from ..errors import InputError
from ..model.rows import Device, Offer, Taint, Toleration, Value
from ..model.selectors import passes
from .marks import MODEL

if TYPE_CHECKING:
    from .cel import Program

#: The first requirement of a bound vGPU pod, which lists the uuids of its cards.
HELD = "held"
#: Starts the key of an attribute that a vGPU card has if its type holds one of the words that follow.
TYPE_FILTER = "type contains "


class Selection(Value, frozen=True):
    device_class: str
    expressions: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    #: Attributes that must be equal on all devices of a pod.
    same: tuple[str, ...] = ()

    def selects(self, driver: str, offer: Offer) -> bool:
        return all(program(expression).matches(driver, offer) for expression in self.expressions)

    def value(self, driver: str, offer: Offer, taints: tuple[Taint, ...], links: dict[str, str]) -> str | None:
        """Null if the device will not do. Devices with equal values may go to one pod."""
        if (taints and not passes(self.tolerations, taints)) or not self.selects(driver, offer):
            return None
        if not self.same:
            return ""
        values = {each.name: f"{each.type} {each.value!r}" for each in offer.attributes} | links
        return ", ".join(values[name] for name in self.same) if values.keys() >= set(self.same) else None


@lru_cache(maxsize=1024)
def attribute_of(selection: Selection) -> str:
    return f"class {selection.device_class} {hashlib.sha256(msgspec.json.encode(selection)).hexdigest()[:16]}"


@lru_cache(maxsize=1024)
def program(expression: str) -> "Program":
    """Raises InputError with the cause alone."""
    try:
        from .cel import Program
    except ImportError:
        raise InputError("needs the CEL library: pip install '.[dra]'") from None
    return Program(expression)


@lru_cache(maxsize=1024)
def fault_in(expressions: tuple[str, ...]) -> str | None:
    for expression in expressions:
        try:
            program(expression)
        except InputError as error:
            return f"the selector {expression!r:.80} {error}"
    return None


def has_type(device: Device, key: str) -> bool:
    model = dict(device.attributes).get(MODEL, "").upper()
    return any(word in model for word in key.removeprefix(TYPE_FILTER).split(","))
