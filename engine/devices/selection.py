"""Which devices a request may take."""

from functools import lru_cache
from typing import TYPE_CHECKING

from ..errors import InputError
from ..model.rows import Device, Offer, Toleration, Value
from .marks import MODEL

if TYPE_CHECKING:
    from .cel import Program

#: The first requirement of a bound vGPU pod, which lists the uuids of its cards.
HELD = "held"
#: Starts the key of an attribute that a vGPU card has if its type holds one of the words that follow.
TYPE_FILTER = "type contains "


class Selection(Value, frozen=True):
    expressions: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    #: It takes every device that the expressions select on a node, or none.
    all: bool = False
    #: It answers requests for this extended resource, on the nodes that do not list that themselves.
    resource: str | None = None

    def selects(self, driver: str, offer: Offer) -> bool | None:
        """Null if an expression fails."""
        for expression in self.expressions:
            if not (result := program(expression).matches(driver, offer)):
                return result
        return True


class Compared(Value, frozen=True):
    """An attribute that some constraint compares between devices."""

    attribute: str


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
