"""Room that a cycle gave a gang and that no row shows yet. It is carried over whenever the gang is loaded again."""

import math
from dataclasses import dataclass, field

from ..model.rows import Shape
from ..storage.forking import Mutable
from ..storage.store import Id

#: For each pod set, a flavor's reference per resource group.
Flavors = dict[str, tuple[str, ...]]
#: For each pod on a node: its uid, that node, its cards, and whether those are more than a guess. Rows seldom say.
Seats = dict[Id, tuple[str | None, str, int, bool]]


@dataclass(slots=True)
class AssumedPod:
    node: str
    state: int
    shape: Shape
    uid: str | None
    started: float
    preemptor: int
    unannounced: bool
    cards: int


@dataclass(slots=True)
class GangState:
    """What a gang remembers."""

    #: By pod set and rank.
    placeholders: dict[tuple[str, int], AssumedPod] = field(default_factory=dict)
    flavors: Flavors = field(default_factory=dict)
    waiting_since: float = math.nan
    short_since: float = math.nan
    expected_start: float = math.inf
    index: int = -1
    uid: str | None = None
    #: The most of its pods that were seen to have succeeded. They may be cleared away while the others finish.
    succeeded: int = 0


@dataclass
class Assumptions(Mutable):
    pods: dict[Id, AssumedPod] = field(default_factory=dict)
    gangs: dict[Id, GangState] = field(default_factory=dict)
    seats: Seats = field(default_factory=dict)


def covers(held: Shape, wanted: Shape) -> bool:
    """Whether room that was found for one shape serves another, as far as the node's labels are not concerned."""
    room = dict(held.requests)
    return (
        held.cards == wanted.cards
        and all(amount <= room.get(name, 0) for name, amount in wanted.requests)
        and all(
            set(getattr(wanted, rule)) <= set(getattr(held, rule))
            for rule in ("ports", "affinity", "anti_affinity", "spread")
        )
    )
