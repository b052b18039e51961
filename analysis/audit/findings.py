"""What a check reports, and what the checks have in common."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Literal, NamedTuple, TypeVar, get_args

from ...engine.plan.words import counted, some

Item = TypeVar("Item")
Value = TypeVar("Value", bound=Hashable)
Check = Literal[
    "missing-level",
    "two-parents",
    "reused-names",
    "bad-hypernode",
    "loop",
    "overlap",
    "disagreement",
    "mixed-models",
    "missing-rdma",
    "broken-level",
    "under-minimum",
    "drift",
    "absent",
    "unlisted",
]
CHECKS: tuple[Check, ...] = get_args(Check)


class Finding(NamedTuple):
    check: Check
    subject: str
    message: str
    #: The nodes that it puts in doubt.
    suspects: Collection[str] = ()


def grouped(items: Iterable[Item], key: Callable[[Item], Value | None]) -> dict[Value, list[Item]]:
    """Leaves out the items whose key is null."""
    groups: dict[Value, list[Item]] = {}
    for item in items:
        if (value := key(item)) is not None:
            groups.setdefault(value, []).append(item)
    return groups


def outvoted(groups: dict[Value, list[str]]) -> list[str]:
    """The members of all but the largest group. On a tie none can be trusted."""
    sizes = Counter(map(len, groups.values()))
    trusted = max(sizes) if sizes[max(sizes)] == 1 else None
    return [name for names in groups.values() if len(names) != trusted for name in names]


def tally(groups: dict[str, list[str]]) -> str:
    """As in `a (3 nodes), b (1 node)`."""
    ordered = sorted(groups, key=lambda value: (-len(groups[value]), value))
    return some(f"{value} ({counted(len(groups[value]), 'node')})" for value in ordered)
