"""The network rules that a PodGroup and a Job share: `networkTopology` and `topologyAffinity`."""

from typing import Any

from msgspec import field

from ...engine.errors import InputError
from ...engine.model.rows import Locality, Preference, Term
from ..kubernetes.builder import GangBuilder
from ..kubernetes.metadata import Fields
from ..kubernetes.selectors import LabelSelector, label_selector
from ..kubernetes.terms import weight
from ..mark_values import INT32_MAX
from ..queue_fields import choice
from .marks import tier_level, tier_locality

_HARD = {"hard": True, "soft": False}
_ANTI_AFFINITY = "spec.topologyAffinity.podGroupAntiAffinity"


class NetworkTopology(Fields):
    mode: str = ""
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""


class _Term(Fields):
    pod_group_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    topology_tier: int | None = None
    topology_tier_name: str = ""
    weight: int = 0


class _Terms(Fields):
    required: tuple[_Term, ...] = ()
    preferred: tuple[_Term, ...] = ()


class _Affinity(Fields):
    pod_group_anti_affinity: _Terms = field(default_factory=_Terms)
    pod_group_affinity: Any = None
    sub_group_affinity: Any = None
    sub_group_anti_affinity: Any = None


class NetworkRules(Fields):
    network_topology: NetworkTopology | None = None
    topology_affinity: _Affinity | None = None


def checked_tier(tier: int, field: str) -> int:
    if not 0 <= tier <= INT32_MAX:
        raise InputError(f"{field}: {tier} is not from 0 to {INT32_MAX}")
    return tier


def locality(topology: NetworkTopology | None, builder: GangBuilder, field: str) -> Locality | None:
    if topology is None:
        return None
    hard = choice(topology.mode, _HARD, f"{field}.mode")
    level = _level(topology.highest_tier_allowed, topology.highest_tier_name, f"{field}.highestTierAllowed")
    if hard and level is None:
        builder.notices.append(f"{field}: is hard but names no tier, so closeness is only preferred")
    return tier_locality(hard, level)


def gang_fields(spec: NetworkRules, builder: GangBuilder) -> dict[str, Any]:
    fields: dict[str, Any] = {"locality": locality(spec.network_topology, builder, "spec.networkTopology")}
    affinity, namespace = spec.topology_affinity, builder.metadata.namespace
    if affinity is None:
        return fields
    if affinity.pod_group_affinity or affinity.sub_group_affinity or affinity.sub_group_anti_affinity:
        builder.report("Unsupported", "spec.topologyAffinity: gangpack evaluates only podGroupAntiAffinity")
    terms = affinity.pod_group_anti_affinity
    fields["anti_affinity"] = tuple(
        _term(term, namespace, f"{_ANTI_AFFINITY}.required[{position}]") for position, term in enumerate(terms.required)
    )
    preferences = []
    for position, term in enumerate(terms.preferred):
        path = f"{_ANTI_AFFINITY}.preferred[{position}]"
        preferences.append(Preference(-weight(term.weight, path), _term(term, namespace, path)))
    return fields | {"preferences": tuple(preferences)}


def _level(tier: int | None, name: str, field: str) -> str | None:
    if tier is not None and name:
        raise InputError(f"{field}: cannot be combined with a tier's name")
    return tier_level(None if tier is None else checked_tier(tier, field), name)


def _term(term: _Term, namespace: str, field: str) -> Term:
    level = _level(term.topology_tier, term.topology_tier_name, f"{field}.topologyTier")
    if level is None:
        raise InputError(f"{field}: needs topologyTier or topologyTierName")
    if term.pod_group_selector is None:
        raise InputError(f"{field}.podGroupSelector: is missing")
    selector = label_selector(term.pod_group_selector, f"{field}.podGroupSelector")
    if term.namespace_selector is None:
        return Term(level, selector, (namespace,))
    return Term(level, selector, (), label_selector(term.namespace_selector, f"{field}.namespaceSelector"))
