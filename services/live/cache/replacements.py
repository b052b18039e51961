"""Keeps the room of a gang's lost member until its replacement comes."""

import time
from collections.abc import Iterator
from statistics import mode
from typing import NamedTuple

from msgspec import structs

from ....engine.model.rows import Gang, Key, Pod, Shape, is_policy_part
from .ownership import Ownership, key_of, referred

#: Starts the uid of a lost pod that was never seen.
_GUESS = "guess:"


def is_lost(before: Pod | None, now: Pod | None) -> bool:
    """Whether a member has ended without success. One that is first seen so may have ended under another leader."""
    if before is None:
        return now is not None and now.node is not None and now.state in ("terminating", "failed")
    return (
        before.node is not None and before.state == "active" and (now is None or now.state in ("terminating", "failed"))
    )


def makers_of(ownership: Ownership, pod: Pod) -> list[Gang]:
    """The workloads whose templates could stand in for the pod."""
    rows = ownership.gangs_above(pod)
    if any(map(is_policy_part, rows)):  # Subgroups take their place.
        return []
    return [row for row in rows if (row.pod_sets or row.template) and row.placeholders]


def lost_unseen(ownership: Ownership) -> Iterator[Pod]:
    """Stands for what running gangs have lost while no scheduler watched, by the pods that they still have."""
    for key in ownership.running:
        row = ownership.gangs.get(key)
        if row is None or not row.pod_sets:
            yield from _lost_from_group(ownership, key, row)
        elif not row.independent:
            needed = (each.count if each.minimum is None or row.group else each.minimum for each in row.pod_sets)
            if ownership.active[key] < (row.minimum or sum(needed)):
                yield from ownership.members(key)[:1]


def _lost_from_group(ownership: Ownership, key: Key, row: Gang | None) -> Iterator[Pod]:
    """Each is taken to be like most of the others. That is a guess, so it evicts nobody."""
    if row and (row.minimum or 0) <= ownership.made[key]:  # Most groups are whole, and need no look at their pods.
        return
    members = [pod for pod in ownership.members(key) if pod.node and referred(pod.group or "", pod.namespace) == key]
    if not members or (row := row or members[0].implied) is None or row.independent:
        return
    if (lost := min((row.minimum or 0) - ownership.made[key], len(members))) > 0:
        members.sort(key=key_of)
        shapes = [_without_own_claims(pod.shape) for pod in members]
        model = structs.replace(members[shapes.index(shape := mode(shapes))], shape=shape, index=None)
        for number in range(lost):
            yield structs.replace(model, uid=f"{_GUESS}{model.uid}.{number}", may_preempt=False)


def _without_own_claims(shape: Shape) -> Shape:
    """They would tie another pod to this one's node."""
    claims = tuple(structs.replace(use, claim=None) for use in shape.claims if use.template)
    ephemeral = tuple(each for each in shape.volume_templates if each.ephemeral)
    return structs.replace(shape, claims=claims, volumes=(), volume_templates=ephemeral)


class _StandIn(NamedTuple):
    pod: Pod
    until: float


class StandIns:
    """Owns the waiting pods that stand for replacements in groups that have no pod template."""

    def __init__(self, ownership: Ownership, timeout: float) -> None:
        self._ownership, self._timeout = ownership, timeout
        self.by_group: dict[Key, list[_StandIn]] = {}
        self._lost: list[Pod] = []

    def add(self, lost: Pod) -> None:
        if lost.group and lost.controlled:
            self._lost.append(lost)

    def is_guessing(self, member: Pod) -> bool:
        """Whether its group is short for a cause that was not seen. A member may just have succeeded, and gone."""
        listed = self.by_group.get(referred(member.group or "", member.namespace), ())
        return any(_GUESS in each.pod.name for each in listed)

    def changes(self) -> tuple[list[Pod], list[Pod]]:
        """The stand-ins to apply and those to delete, now that the pods are counted."""
        lost, self._lost, now = self._lost, [], time.monotonic()
        before = {each.pod.name: each.pod for listed in self.by_group.values() for each in listed}
        for pod in lost:
            # No real pod can have this name.
            name = f"replacement:{pod.uid}"
            waiting = structs.replace(pod, name=name, uid=None, node=None, devices=(), state="active", started=None)
            if name not in before:
                group = referred(pod.group or "", pod.namespace)
                self.by_group.setdefault(group, []).append(_StandIn(waiting, now + self._timeout))
        self.by_group = {key: kept for key in self.by_group if (kept := list(self._still_needed(key, now)))}
        after = {each.pod.name: each.pod for listed in self.by_group.values() for each in listed}
        return [after[name] for name in after.keys() - before], [before[name] for name in before.keys() - after]

    def _still_needed(self, group: Key, now: float) -> Iterator[_StandIn]:
        ownership, listed = self._ownership, [each for each in self.by_group[group] if each.until > now]
        if not listed:
            return
        row = ownership.gangs.get(group) or listed[0].pod.implied
        parts = ownership.gangs_under((group.namespace, row.source)) if row and row.source else ()
        if ownership.running.keys().isdisjoint((group, *parts)):
            return
        missing = ((row and row.minimum) or 0) - ownership.active[group]
        if missing < len(listed):
            came = {(pod.pod_set, pod.index) for pod in ownership.members(group) if pod.node is None}
            listed.sort(key=lambda each: (each.pod.pod_set, each.pod.index) in came)
        yield from listed[: max(0, missing)]
