"""Changes one pod of a loaded gang where its record lies, if compiling the gang again would change nothing else.

That covers a gang's start, however large it is: pods are made, take their placeholders' places, and are seen bound.
Whatever else happens to a pod changes the gang's structure, and unloads it.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from typing import Any

from msgspec.structs import replace

from ...kernels import pod_ops, records
from ...kernels.core import Kernel
from ..model.rows import Pod, PodSet, Shape
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.memo import Dependencies
from ..storage.store import Id, id_of, name_in
from ..volumes.catalog import has_volumes
from .info import GangInfo, GangStatus
from .members import Member, conforms, rank_of, too_few_pods
from .mounts import Mounter
from .pods import cards_of, flags_of, started_at, time_left, with_named
from .priorities import states_priority
from .spec import Sources
from .structure import Part

_NO_RECORD = -1
#: What `pod_ops.count_members` returns.
_Counts = dict[str, Any]


class Changes(Mutable):
    """Owns the pods of one gang that differ from its GangInfo, which forks and templates share."""

    def __init__(self, info: GangInfo) -> None:
        #: Each with its record. A gang that cannot be tried yet needs none for its new pods.
        self.pods: dict[Id, tuple[Pod, int]] = {}
        self.unbound = info.unbound
        #: Those that have no record.
        self.added = 0
        #: A slice may now hold both pods that a plan has bound and others that could still lose their room.
        self.splits_slices = False

    def merged(self, info: GangInfo) -> GangInfo:
        """The info with these pods in it. Its parts still list the earlier ones."""
        changed = [pod for pod, _ in self.pods.values()]
        return replace(
            info,
            pods=[*(pod for pod in info.pods if id_of(pod) not in self.pods), *changed],
            members=list(self._members(info)),
        )

    def _members(self, info: GangInfo) -> Iterator[tuple[str, Member]]:
        pods = {record: pod for pod, record in self.pods.values()}
        changed, first = sorted(pods), info.first_pod
        for name, member in info.members:
            ranks, start = member.ranks, 0
            for record in changed[bisect_left(changed, first) : bisect_left(changed, first + len(ranks))]:
                at = record - first
                if start < at:
                    yield name, replace(member, ranks=ranks[start:at])
                yield name, replace(member, ranks=ranks[at : at + 1], pod=pods[record])
                start = at + 1
            if start < len(ranks):
                yield name, replace(member, ranks=ranks[start:]) if start else member
            first += len(ranks)


class Updater(Mutable):
    """Decides whether a pod can change in place, and does it. The loader owns the Changes that it fills."""

    def __init__(self, arrays: Arrays, kernel: Kernel, sources: Sources) -> None:
        self._arrays = arrays
        self._kernel = kernel
        self._sources = sources

    def update(self, info: GangInfo, changes: Changes, identity: Id, old: Pod, new: Pod) -> bool:
        """A pod is seen bound where it was assumed, or changes in nothing but its start time or unread labels."""
        gang_status, selected = info.gang_status, self._sources.labels.selected
        if not gang_status or new.state != "active" or (old.node and old.node != new.node):
            return False
        if new.creation != old.creation and (new.creation or self._sources.references.creation.may_alter(old)):
            return False
        same = {field: getattr(old, field) for field in ("node", "started", "devices", "labels", "creation")}
        if replace(new, **same) != old:
            return False
        if selected(old.labels) != selected(new.labels) or (old.labels != new.labels and not info.is_flat):
            return False
        arrays, row = self._arrays, gang_status.row
        index = changes.pods[identity][1] if identity in changes.pods else self._record_of(info, old)
        if index == _NO_RECORD:
            return False
        if new.node:
            record, is_binding = pod_ops.read(self._kernel, index), not old.node
            if record["state"] != (records.ASSUMED if is_binding else records.BOUND):
                return False
            if new.devices != old.devices and (
                not new.devices or with_named(record["cards"], cards_of(new)) != record["cards"]
            ):
                return False
            if is_binding and (
                arrays.node_names[record["node"]] != new.node
                or record["flags"] & records.UNANNOUNCED
                or not self._binding_changes_nothing(info, gang_status, new)
            ):
                return False
            is_known = record["cards"] and (is_binding or new.devices)
            started = started_at(new, row.started)
            flags = record["flags"] | (records.PINNED if is_known else 0)
            pod_ops.update(self._kernel, index, records.BOUND, flags, started, time_left(row, started, new.run_time))
            changes.unbound -= is_binding
        changes.pods[identity] = (new, index)
        return True

    def _record_of(self, info: GangInfo, pod: Pod) -> int:
        return pod_ops.find_text(self._arrays.texts.name, info.first_pod, info.first_pod + info.pod_count, pod.name)

    def _binding_changes_nothing(self, info: GangInfo, gang_status: GangStatus, pod: Pod) -> bool:
        """Whether the pods that still wait, if any do, are planned as before."""
        counts, row = pod_ops.count_members(self._kernel, info.index), gang_status.row
        if not _runs_whole(info, gang_status, counts):
            return False
        return not counts["waiting"] or (
            len(gang_status.parts) == 1
            and not (row.sites or gang_status.parts[0][0].slices)
            and pod.run_time in (None, row.pod_run_time)
            and (pod.may_preempt or not (row.may_preempt and info.priority.may_preempt))
        )

    def add(self, info: GangInfo, changes: Changes, identity: Id, pod: Pod) -> GangInfo | None:
        """A new pod takes a placeholder's record, or joins a gang that stays incomplete. Returns the gang's info."""
        gang_status = info.gang_status
        if not gang_status or not info.is_flat or gang_status.partly or pod.node or pod.state != "active":
            return None
        is_older = pod.created is not None and info.order is not None and pod.created < info.order[2]
        if pod.creation and self._sources.references.creation.may_alter(pod):
            return None
        if pod.problem or (is_older and gang_status.row.created is None):
            return None
        if pod.implied and pod.implied.queue not in (None, gang_status.row.queue):
            return None
        if gang_status.blocked_by:
            return self._add_to_incomplete(info, gang_status, changes, identity, pod)
        index = self._placeholder_for(info, gang_status, pod)
        if index == _NO_RECORD or identity in self._sources.budgets.disrupted:
            return None
        record, counts = pod_ops.read(self._kernel, index), pod_ops.count_members(self._kernel, info.index)
        leaf, _ = gang_status.parts[place := record["part"] - info.first_part]
        is_assumed = record["state"] == records.ASSUMED
        if record["flags"] & records.UNCREATED:
            return None
        if record["state"] > records.WAITING:
            mask = gang_status.options.options[counts["option"]].masks[place]
            if not self._arrays.masks[mask, record["node"]]:
                return None
            if _is_sliced(leaf) and not (is_assumed and _is_rigid(gang_status)):
                return None
        elif pod.index is None or record["state"] != records.WAITING:
            return None  # pods without an index wait in the order of their names
        if (is_assumed and not _runs_whole(info, gang_status, counts)) or not _is_planned_alike(info, pod, counts):
            return None
        if not _has_priority_of(info, pod, leaf, record["own_priority"]):
            return None
        flags = flags_of(pod, not record["flags"] & records.PROTECTED) | records.UNANNOUNCED * is_assumed
        flags |= record["flags"] & records.TIED
        pod_ops.update(self._kernel, index, record["state"], flags, record["started"], record["run_time"])
        texts = self._arrays.texts
        texts.name[index], texts.uid[index], texts.number[index] = pod.name, pod.uid, -1
        changes.pods[identity] = (pod, index)
        changes.splits_slices |= is_assumed and _is_sliced(leaf)
        return info

    def _placeholder_for(self, info: GangInfo, gang_status: GangStatus, pod: Pod) -> int:
        """The record of the pod's rank or, if it has no index, of its pod set's first placeholder."""
        sets, sources = gang_status.row.pod_sets, self._sources
        template = sets[0] if len(sets) == 1 else next((x for x in sets if x.name == (pod.pod_set or "main")), None)
        if template is None or (shape := self._planned_shape(info, pod, template)) is None:
            return _NO_RECORD
        if sources.config.scheduler_names and pod.scheduler not in sources.config.scheduler_names:
            return _NO_RECORD
        rank = -1 if pod.index is None else rank_of(pod, template)
        if rank is None or sources.labels.selected(pod.labels) != sources.labels.selected(template.labels):
            return _NO_RECORD
        for place, (part, _) in enumerate(gang_status.parts):
            if part.pod_set and part.pod_set.name == template.name and part.shape == shape:
                index = pod_ops.find_placeholder(self._kernel, self._arrays.texts.rank, info.first_part + place, rank)
                if index != _NO_RECORD:
                    return index
        return _NO_RECORD

    def _planned_shape(self, info: GangInfo, pod: Pod, template: PodSet) -> Shape | None:
        """That of a placeholder that the pod could replace. Null if it mounts a claim that is new to the gang."""
        if not has_volumes(pod.shape):
            return template.shape if conforms(pod.shape, template.shape) else None
        asked: Dependencies = set()
        shape, status = Mounter(self._sources.references.volumes, pod.namespace, asked).waiting(pod, template)
        return shape if status is None and asked.issubset(info.asked) else None

    def _add_to_incomplete(
        self, info: GangInfo, gang_status: GangStatus, changes: Changes, identity: Id, pod: Pod
    ) -> GangInfo | None:
        row, least = gang_status.row, gang_status.minimum
        size = info.unbound + changes.added
        if gang_status.blocked_by != too_few_pods(size, least) or size + 1 >= least or row.minimum != least:
            return None
        if pod.shape.volume_templates:
            return None
        if row.pod_sets or row.set_minimums or pod_ops.count_members(self._kernel, info.index)["have"]:
            return None
        kind = self._kind(pod)
        others = chain((each for each, _ in reversed(changes.pods.values())), reversed(info.pods))
        if not any(self._kind(other) == kind for other in others):
            return None
        changes.pods[identity] = (pod, _NO_RECORD)
        changes.added += 1
        gang_status = replace(gang_status, blocked_by=too_few_pods(size + 1, least))
        self._arrays.gang_statuses[info.index] = gang_status
        return replace(info, gang_status=gang_status)

    def _kind(self, pod: Pod) -> Pod:
        labels = self._sources.labels.selected(pod.labels)
        return replace(pod, name="", uid=None, index=None, created=None, labels=labels)


def _is_sliced(leaf: Part) -> bool:
    return bool(leaf.pod_set and leaf.pod_set.locality and leaf.pod_set.locality.slices)


def _is_rigid(gang_status: GangStatus) -> bool:
    row = gang_status.row
    if row.minimum is not None:
        return row.minimum >= gang_status.desired
    return not (row.independent or row.set_minimums) and all(each.minimum is None for each in row.pod_sets)


def _runs_whole(info: GangInfo, gang_status: GangStatus, counts: _Counts) -> bool:
    """Whether it has its minimum, has lost none of its members, and waits for no victims."""
    is_repaired = info.order is not None and not info.order[1]
    if gang_status.blocked_by or gang_status.partly or is_repaired or counts["short_since"] != math.inf:
        return False
    return not counts["promised"] and counts["have"] + counts["waiting"] == counts["size"]


def _is_planned_alike(info: GangInfo, pod: Pod, counts: _Counts) -> bool:
    """Whether the pod has its placeholder's run time, and leaves its gang's right to preempt as it is."""
    assert info.gang_status
    if counts["traits"] & records.MAY_PREEMPT and not pod.may_preempt:
        return False
    return pod.run_time == info.gang_status.row.pod_run_time


def _has_priority_of(info: GangInfo, pod: Pod, leaf: Part, own: int) -> bool:
    """Whether the pod has the priority of its placeholder, which is `own`, and leaves its gang's as it is."""
    assert info.gang_status
    priority, template = info.priority, leaf.pod_set and leaf.pod_set.template
    if priority.is_guess() or pod.priority not in (None, own):
        return False
    if template and states_priority(template):
        return pod.priority_class == template.priority_class or not states_priority(pod)
    if pod.priority_class:
        return own == priority.value and name_in(pod.priority_class) == priority.name
    return pod.priority is None or priority.may_preempt
