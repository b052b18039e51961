"""Writes one tree in the forms that other schedulers read: a Kueue Topology, HyperNodes, or node labels."""

import re
from collections import Counter
from hashlib import sha256
from typing import Any

from ..engine.errors import InputError
from ..engine.model.rows import HOSTNAME

#: For each node, its domain at each level, widest first.
Places = dict[str, dict[str, str | None]]
_Domain = tuple[str | None, ...]

_PREFIX = "topology.gangpack.io/"
_DNS_NAME = re.compile(r"(?=.{1,253}\Z)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LABEL_PART = re.compile(r"(?=.{1,63}\Z)[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)
_MOST_LEVELS, _MOST_TIER_NAME = 16, 253


def _levels(places: Places) -> list[str]:
    if levels := list(next(iter(places.values()), ())):
        return levels
    raise InputError("no topology was found to convert; list its node labels under `levels` in the config")


def _stand_in(*parts: str | None) -> str:
    """A valid name and label value, which differs for parts that differ."""
    stem = re.sub("[^a-z0-9]+", "-", "-".join(filter(None, parts)).lower())[-50:].strip("-")
    return f"{stem}-{sha256(repr(parts).encode()).hexdigest()[:12]}".lstrip("-")


def to_topology(places: Places, name: str) -> list[dict[str, Any]]:
    """The levels are node labels."""
    labels = [*_levels(places), HOSTNAME]
    if not _DNS_NAME.fullmatch(name):
        raise InputError(f"name: {name!r} is not a valid name for an object")
    if len(labels) > _MOST_LEVELS:
        raise InputError(f"a Topology has at most {_MOST_LEVELS} levels, and this needs {len(labels)}")
    for label in labels:
        prefix, slash, rest = label.rpartition("/")
        if not _LABEL_PART.fullmatch(rest) or (slash and not _DNS_NAME.fullmatch(prefix)):
            raise InputError(f"level {label!r} is not a valid label key")
    spec = {"levels": [{"nodeLabel": label} for label in labels]}
    return [{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Topology", "metadata": {"name": name}, "spec": spec}]


def to_hypernodes(places: Places) -> list[dict[str, Any]]:
    """A domain is its whole path, so equal values under two parents become two HyperNodes."""
    levels = _levels(places)
    members: dict[_Domain, dict[str | _Domain, None]] = {}
    for node, domains in places.items():
        path = tuple(domains.values())
        inner: str | _Domain = node
        for depth in reversed(range(len(path))):
            if path[depth] is not None:
                members.setdefault(path[: depth + 1], {})[inner] = None
                inner = path[: depth + 1]
    uses = Counter(domain[-1] for domain in members)
    names = {
        domain: value
        if (value := domain[-1]) and uses[value] == 1 and _DNS_NAME.fullmatch(value)
        else _stand_in(*domain)
        for domain in members
    }

    def member(each: str | _Domain) -> dict[str, Any]:
        kind, name = ("Node", each) if isinstance(each, str) else ("HyperNode", names[each])
        return {"type": kind, "selector": {"exactMatch": {"name": name}}}

    return [
        {
            "apiVersion": "topology.volcano.sh/v1alpha1",
            "kind": "HyperNode",
            "metadata": {"name": names[domain]},
            "spec": {
                "tier": len(levels) + 1 - len(domain),
                "tierName": levels[len(domain) - 1][-_MOST_TIER_NAME:],
                "members": list(map(member, members[domain])),
            },
        }
        for domain in sorted(members, key=len, reverse=True)
    ]


def as_labels(places: Places) -> Places:
    """Tiers as labels under a prefix of their own, so that no label of anyone else is overwritten.

    Kueue needs every level on every node. A node or domain that skips a tier gets a domain to itself there.
    """
    levels = _levels(places)
    titles = [level.rpartition("/")[2] for level in levels]
    if len(set(titles)) < len(titles) or not all(map(_LABEL_PART.fullmatch, titles)):
        titles = [f"tier-{number}" for number in range(len(titles), 0, -1)]
    labelled: Places = {}
    for node, domains in places.items():
        if any(domains.values()):
            values: list[str] = []
            inner = ("node", node)
            for value in reversed(domains.values()):
                inner = ("under", value) if value else inner
                values.append(
                    _stand_in(*inner) if not value else value if _LABEL_PART.fullmatch(value) else _stand_in(value)
                )
            labelled[node] = {_PREFIX + title: value for title, value in zip(titles, reversed(values), strict=True)}
    return labelled


def to_nodes(places: Places) -> list[dict[str, Any]]:
    """Nodes with nothing but these labels, for `kubectl apply --server-side`."""
    return [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": node, "labels": labels}}
        for node, labels in places.items()
    ]
