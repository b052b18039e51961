"""What one pod costs, and where it may run."""

from .common import Amounts, NodePreference, Selector, Toleration, Value
from .devices import Cards, ClaimUse
from .volumes import VolumeTemplate


class Port(Value, frozen=True):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class Term(Value, frozen=True):
    """A set of pods (or gangs), and the level at which being near them counts.

    Its scope is `namespaces` plus those that `namespace_selector` matches; the reader fills in the owner's own.
    """

    level: str
    selector: Selector
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None


class Preference(Value, frozen=True):
    """A soft term: a positive weight attracts, a negative one repels."""

    weight: int
    term: Term


class Spread(Value, frozen=True):
    """A hard limit on how unevenly the term's pods lie over its level."""

    term: Term
    max_skew: int = 1
    min_domains: int = 1
    honor_selectors: bool = True
    honor_taints: bool = False


class Shape(Value, frozen=True):
    """What a pod costs and where it may run. Every pod also takes one `pods`, which is not listed."""

    requests: Amounts = ()
    selector: Selector = ()
    #: One of these must hold as well. Null is no restriction; an empty list matches no node.
    any_of: tuple[Selector, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[Port, ...] = ()
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    spread: tuple[Spread, ...] = ()
    #: References to the Volume rows (claims) that the pod mounts.
    volumes: tuple[str, ...] = ()
    node_preferences: tuple[NodePreference, ...] = ()
    pod_preferences: tuple[Preference, ...] = ()
    cards: Cards | None = None
    #: A Scheduler turns these into requests and `cards`.
    claims: tuple[ClaimUse, ...] = ()
    volume_templates: tuple[VolumeTemplate, ...] = ()


#: The shape of a pod whose row gives none.
UNSTATED = Shape()
