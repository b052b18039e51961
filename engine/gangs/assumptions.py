"""Room that a cycle gave a gang and that no row shows yet. It is carried over whenever the gang is loaded again."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ..model.rows import Shape
from ..nodes.holdings import Renumbering, renumbered
from ..storage.forking import Mutable
from ..storage.store import Id
from ..volumes.needs import needs_of

#: For each pod set, a flavor's reference per resource group.
Flavors = dict[str, tuple[str, ...]]


class PodCards(NamedTuple):
    """The cards that a pod held on its node. Rows seldom say."""

    uid: str | None
    node: str
    cards: int
    #: False if they were guessed.
    is_known: bool


HeldCards = dict[Id, PodCards]


class AssumedPod(Struct, frozen=True, gc=False):
    """A pod or placeholder that a cycle has placed, nominated or evicted."""

    node: str
    state: int
    #: Null after a restore, when it is whatever the pod compiles to.
    shape: Shape | None
    uid: str | None
    started: float
    preemptor: int
    unannounced: bool
    cards: int


@dataclass(slots=True)
class GangState:
    """What earlier cycles decided about a gang as a whole."""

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
    #: A cycle has evicted it, and so ended the admission that another controller gave it.
    is_revoked: bool = False
    #: The index of the gang that last evicted it, and its own priority then.
    evicted_by: int = -1
    priority: int = 0
    #: Its last turn found that it can never fit.
    never_fits: bool = False


@dataclass
class Assumptions(Mutable):
    """Owns what cycles decided about gangs that are unloaded, until their records are written again."""

    pods: dict[Id, AssumedPod] = field(default_factory=dict)
    gangs: dict[Id, GangState] = field(default_factory=dict)
    cards: HeldCards = field(default_factory=dict)

    def renumber(self, moved: dict[str, Renumbering]) -> None:
        """The devices of these nodes have other indexes now."""

        def renumber(table: dict[Any, AssumedPod]) -> None:
            for key, each in [pair for pair in table.items() if pair[1].node in moved]:
                table[key] = replace(each, cards=renumbered(each.cards, moved[each.node]))

        renumber(self.pods)
        for gang in self.gangs.values():
            renumber(gang.placeholders)
        for pod, held in [pair for pair in self.cards.items() if pair[1].node in moved]:
            self.cards[pod] = held._replace(cards=renumbered(held.cards, moved[held.node]))


def covers(held: Shape | None, wanted: Shape) -> bool:
    """Whether room that was found for one shape serves another, leaving aside the node's labels."""
    if held is None:
        return True
    room = dict(held.requests)
    return (
        held.cards == wanted.cards
        and needs_of(held).covers(needs_of(wanted))
        and all(amount <= room.get(name, 0) for name, amount in wanted.requests)
        and all(
            set(getattr(wanted, rule)) <= set(getattr(held, rule))
            for rule in ("ports", "affinity", "anti_affinity", "spread")
        )
    )
