"""What all rows share: keys, amounts, selectors and taints."""

from typing import Literal, NamedTuple

from msgspec import Struct

HOSTNAME = "kubernetes.io/hostname"
#: The key that a Requirement uses to test a node's name instead of a label.
NODE_NAME = "metadata.name"
MAX_AMOUNT = 2**63 - 1

#: Resource names with their amounts, sorted by name, without zeros.
Amounts = tuple[tuple[str, int], ...]
Labels = dict[str, str]


class Key(NamedTuple):
    kind: str
    namespace: str
    name: str


#: Equal to the Key of the same fields. The collector stops tracking it, which counts where there is one for each pod.
PlainKey = tuple[str, str, str]


class Value(Struct, frozen=True, gc=False, cache_hash=True):
    """An immutable part of a row. Equal values are interchangeable, so readers may share them."""


class Problem(Value, frozen=True):
    """Why an object cannot be used as it stands. The message names the file, object and field."""

    reason: Literal["Invalid", "Unsupported", "Held"]
    message: str


class Requirement(Value, frozen=True):
    """One test of a label."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


#: Requirements that must all hold. Empty selects everything.
Selector = tuple[Requirement, ...]


class Taint(Value, frozen=True):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "NoExecute", "PreferNoSchedule"] = "NoSchedule"


class Toleration(Value, frozen=True):
    """An empty key or effect matches any. A null value matches any value."""

    key: str = ""
    value: str | None = None
    effect: str = ""


class NodePreference(Value, frozen=True):
    weight: int
    selector: Selector


class Row(Struct, frozen=True, gc=False, kw_only=True):
    kind: str
    namespace: str = ""
    name: str
