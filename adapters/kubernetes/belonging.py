"""Which gang a pod is in, and where in it."""

from collections.abc import Iterable

from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import DEFAULT_SCHEDULER, Gang, Pod
from ..cache import TemplateCache, fingerprint
from ..foreign import marks as foreign
from ..kueue import marks as kueue
from ..volcano import marks as volcano
from . import annotations as own
from .groups import named_group
from .membership import Membership, Recognizer, controller_of
from .metadata import Metadata, OwnerReference
from .podspec import PodSpec

_NO_WORKLOAD = Membership(ignores_name=True)


class Belonging:
    """Owns the workload kinds whose pods it recognises, the most specific first."""

    def __init__(self, recognizers: Iterable[Recognizer]) -> None:
        self._recognizers = tuple(recognizers)

    def base_row(self, metadata: Metadata, spec: PodSpec, cache: TemplateCache) -> Pod:
        """A row without a name, with the fields that a pod's labels, annotations, owners and group decide."""
        marks = (metadata.namespace, metadata.labels, metadata.annotations, metadata.owner_references)
        key = fingerprint(
            (marks, spec.scheduler_name, spec.priority_class_name, spec.scheduling_group, spec.workload_ref)
        )
        row: Pod | None = cache.get(key, len(key))
        if row is None:
            member = self.membership(metadata)
            row = _base_row(metadata, spec, member, cache)
            # The gang of a lone pod has the pod's name.
            if member.ignores_name and (row.implied is None or row.implied.kind != row.kind):
                cache.put(key, row, len(key))
        return row

    def membership(self, metadata: Metadata) -> Membership:
        controller, member = controller_of(metadata), _NO_WORKLOAD
        for recognize in self._recognizers:
            if found := recognize(metadata, controller):
                member = found
                break
        labels, annotations = metadata.labels, metadata.annotations
        marked = kueue.pod_workload(labels, annotations) if annotations else None
        # A pod group's Workload finds its pods through the group.
        if marked is None or kueue.pod_group(labels, annotations):
            return member
        return replace(member, owners=(*member.owners, marked[0]), pod_set=member.pod_set or marked[1])


def _base_row(metadata: Metadata, spec: PodSpec, member: Membership, cache: TemplateCache) -> Pod:
    labels, annotations = metadata.labels, metadata.annotations
    controller, scheduler = metadata.controller(), spec.scheduler_name or DEFAULT_SCHEDULER
    wanted = own.wishes(annotations)
    group = named_group(spec, labels, annotations)
    pod_set, index, locality = member.pod_set, member.index, kueue.locality(annotations)
    implied, has_foreign = None, not (foreign.KEYS.isdisjoint(annotations) and foreign.KEYS.isdisjoint(labels))
    if group is not None:
        if group.startswith(volcano.POD_GROUP) and not member.owners:
            pod_set, index = volcano.role(labels, annotations), volcano.index(labels, annotations)
    elif wanted and own.POD_GROUP in annotations:
        implied = _own_group(metadata, wanted, scheduler)
        group = f"{implied.kind}/{implied.name}"
    elif joined := kueue.member(metadata.namespace, labels, annotations):
        implied, locality = joined.implied, joined.locality
        # Kueue also marks the pods of a StatefulSet as a group, which stands in only while their owner is absent.
        if not member.owners:
            group, pod_set, index = joined.group, joined.pod_set, joined.index
    elif has_foreign and (marked := foreign.member(labels, annotations)):
        group, pod_set = marked.group, pod_set or marked.pod_set
        implied = _foreign_group(metadata, marked, bool(member.owners))
    elif member.implied is not None:
        # Without its owner's row it is not known which pods share a template, so those that ask alike stay together.
        implied = member.implied
        locality = locality and replace(locality, group=locality.group or locality.required or locality.preferred)
    else:
        implied = kueue.lone_gang(metadata.namespace, metadata.name, labels, annotations)
        implied = implied or volcano.lone_gang(metadata.namespace, metadata.name, annotations, scheduler)
    if wanted and own.POD_GROUP not in annotations:
        locality = wanted.locality(locality)
    return Pod(
        namespace=cache.shared(metadata.namespace),
        name="",
        labels=cache.labels(labels),
        group=group,
        owners=cache.shared(member.owners),
        implied=implied,
        pod_set=pod_set,
        index=index,
        replica=member.replica,
        locality=locality and cache.shared(locality),
        scheduler=cache.shared(scheduler),
        preemptable=_is_preemptable(metadata, controller, spec)
        and (wanted is None or wanted.preemptable)
        and (not has_foreign or foreign.preemptable(labels, annotations)),
        # The pods of a DaemonSet, and static pods, come back only on the same node.
        controlled=controller is not None and controller.kind not in ("DaemonSet", "Node"),
    )


def _is_preemptable(metadata: Metadata, controller: OwnerReference | None, spec: PodSpec) -> bool:
    """Deleting a static pod's mirror frees nothing."""
    if controller is not None and controller.kind == "Node":
        return False
    is_spared = volcano.is_critical(
        metadata.namespace, spec.priority_class_name, spec.scheduler_name, metadata.annotations
    )
    return volcano.preemptable(metadata.labels, metadata.annotations) and not is_spared


def _foreign_group(metadata: Metadata, marked: foreign.Member, has_owner: bool) -> Gang | None:
    """Null for a pod that leaves it to the others to describe their group."""
    if marked.minimum is None:
        return None
    kind, _, name = marked.group.partition("/")
    locality = foreign.gang_locality(metadata.annotations)
    return Gang(
        kind=kind,
        namespace=metadata.namespace,
        name=name,
        minimum=marked.minimum,
        set_minimums=() if has_owner else marked.set_minimums,
        locality=locality,
    )


def _own_group(metadata: Metadata, wanted: own.Wishes, scheduler: str) -> Gang:
    if wanted.size is None:
        raise InputError(f"{own.POD_GROUP_SIZE}: is missing, but the pod is in a group")
    if wanted.minimum is not None and wanted.minimum > wanted.size:
        raise InputError(f"{own.MIN_COUNT}: {wanted.minimum} is more than the group's size of {wanted.size}")
    gang = Gang(
        kind=own.POD_GROUP_KIND,
        namespace=metadata.namespace,
        name=metadata.annotations[own.POD_GROUP],
        queue=kueue.queue(metadata.labels) or volcano.queue(metadata.annotations, scheduler),
        priority_class=kueue.priority_class(metadata.labels),
        minimum=wanted.size,
    )
    return own.annotated(gang, metadata.annotations)
