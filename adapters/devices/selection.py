"""Which devices a request may take. The engine sees that as one attribute, which only those devices have."""

import hashlib
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec

from ...engine.errors import InputError
from ...engine.model.rows import Offer, Taint, Toleration, Value
from ...engine.model.selectors import passes

if TYPE_CHECKING:
    from .cel import Program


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
