"""Where a real pod stands in the workload that made it."""

from collections.abc import Callable

from msgspec import Struct

from ...engine.model.rows import Gang
from ..mark_values import INT32_MAX
from .metadata import Metadata


class Controller(Struct, frozen=True, gc=False):
    """A pod's controller, as rows spell it."""

    kind: str
    name: str
    reference: str


def controller_of(pod: Metadata) -> Controller | None:
    if (owner := pod.controller()) is None:
        return None
    kind = owner.row_kind()
    return Controller(kind, owner.name, f"{kind}/{owner.name}")


class Membership(Struct, frozen=True, gc=False):
    """The fields of a Pod row that its controller's labels decide."""

    #: The top-level owner first.
    owners: tuple[str, ...] = ()
    pod_set: str | None = None
    index: int | None = None
    replica: int = 0
    #: The gang that its labels describe, for when no owner is in the input.
    implied: Gang | None = None
    #: None of this came from the pod's name, so it holds for every pod with the same labels, annotations and owners.
    ignores_name: bool = False


#: Recognises the pods of one kind, given a pod's metadata and its controller.
Recognizer = Callable[[Metadata, Controller | None], Membership | None]


def index_of(text: str | None) -> int | None:
    """A pod whose index cannot be read is still a member, without a rank of its own."""
    if text and len(text) <= 10 and text.isascii() and text.isdigit() and int(text) <= INT32_MAX:
        return int(text)
    return None


def ordinal(name: str) -> int | None:
    """The number that ends a pod's name."""
    return index_of(name.rpartition("-")[2])
