"""LeaderWorkerSet: one gang per replica, named like its leader pod."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import field
from msgspec.structs import replace

from ...engine.errors import InputError
from ...engine.model.rows import MAX_PODS_PER_GANG, Gang, Locality, Problem, Row
from ..context import Context
from ..document import Document
from ..files.lenient import decode
from ..kind import Kind
from ..kubernetes.builder import GangBuilder, checked_count, invalid_gang
from ..kubernetes.membership import Controller, Membership, index_of, ordinal
from ..kubernetes.metadata import Fields, Metadata, Object, text_at, untyped
from ..kubernetes.podspec import PodTemplate
from ..kubernetes.volume_spec import ClaimTemplate, made_for
from ..kueue import marks as kueue
from ..volcano import marks as volcano
from . import exclusive

NAME = "LeaderWorkerSet.leaderworkerset.x-k8s.io"
MAX_REPLICAS = 10_000

_PREFIX = "leaderworkerset.sigs.k8s.io"
_SET_LABEL = f"{_PREFIX}/name"
_GROUP_INDEX = f"{_PREFIX}/group-index"
_GROUP_KEY = f"{_PREFIX}/group-key"
_WORKER_INDEX = f"{_PREFIX}/worker-index"
_SUBGROUP_INDEX = f"{_PREFIX}/subgroup-index"
_SUBGROUP_KEY = f"{_PREFIX}/subgroup-key"
_SIZE = f"{_PREFIX}/size"
_EXCLUSIVE = f"{_PREFIX}/exclusive-topology"
_SUBGROUP_EXCLUSIVE = f"{_PREFIX}/subgroup-exclusive-topology"
_AT = "spec.leaderWorkerTemplate"


class _SubGroupPolicy(Fields):
    sub_group_size: int = 0
    sub_group_policy_type: str = "LeaderWorker"


class _Group(Fields):
    size: int = 1
    leader_template: PodTemplate | None = None
    worker_template: PodTemplate = field(default_factory=PodTemplate)
    sub_group_policy: _SubGroupPolicy | None = None
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class _Spec(Fields):
    replicas: int = 1
    startup_policy: str = "LeaderCreated"
    leader_worker_template: _Group = field(default_factory=_Group)


class _LeaderWorkerSet(Object):
    spec: _Spec = field(default_factory=_Spec)


class _Part(NamedTuple):
    """A pod set that every replica has."""

    name: str
    template: PodTemplate
    field: str
    first: int
    size: int
    #: Set where subgroups are exclusive.
    subgroup: int | None = None


_DECODER = msgspec.json.Decoder(_LeaderWorkerSet)


def convert(document: Document, context: Context) -> list[Row]:
    lws = decode(document, _DECODER)
    metadata, replicas, group = lws.metadata, lws.spec.replicas, lws.spec.leader_worker_template
    if not 0 <= replicas <= MAX_REPLICAS:
        raise InputError(f"spec.replicas: {replicas} is not from 0 to the limit of {MAX_REPLICAS}")
    checked_count(replicas * checked_count(group.size, f"{_AT}.size", 1), "spec.replicas times size")
    parts = list(_parts(group, metadata))
    if len(parts) > 2 and len(parts) * replicas > exclusive.MAX_POD_SETS:
        raise InputError(f"spec.replicas: more exclusive subgroups than the limit of {exclusive.MAX_POD_SETS}")
    gangs = []
    # With no replicas one finished row remains, for its StatefulSet to name as its owner.
    for index in range(max(replicas, 1)):
        builder = GangBuilder(document, NAME, metadata, context)
        # Exclusive workers are made only once their leader has a node, whose domain they are told.
        builder.staged = lws.spec.startup_policy == "LeaderReady" or _EXCLUSIVE in metadata.annotations
        gangs.append(_replica(builder, group, parts, index, finished=not replicas))
    return builder.rows(*gangs)


def _parts(group: _Group, metadata: Metadata) -> Iterator[_Part]:
    workers = (group.worker_template, f"{_AT}.workerTemplate")
    leader = (group.leader_template, f"{_AT}.leaderTemplate") if group.leader_template else workers
    policy = group.sub_group_policy
    width = _subgroup_size(policy, group.size) if policy else 0
    if exclusive.level_of(metadata.annotations, _SUBGROUP_EXCLUSIVE):
        if policy is None:
            raise InputError(f"{_SUBGROUP_EXCLUSIVE}: needs {_AT}.subGroupPolicy")
        if group.size // width > exclusive.MAX_POD_SETS:
            raise InputError(f"{_AT}.size: more exclusive subgroups than the limit of {exclusive.MAX_POD_SETS}")
        yield _Part("leader", *leader, 0, 1, None if policy.sub_group_policy_type == "LeaderExcluded" else 0)
        # The leader takes a place in the first subgroup, unless the workers alone divide evenly into larger ones.
        is_counted = (group.size - 1) % width or (width == 1 and policy.sub_group_policy_type != "LeaderExcluded")
        for subgroup, start in enumerate(range(0 if is_counted else 1, group.size, width)):
            if (first := max(start, 1)) < start + width:
                yield _Part(f"worker-{subgroup}", *workers, first, start + width - first, subgroup)
    elif group.leader_template is None and (kueue.queue(metadata.labels) or _has_slices(group.worker_template)):
        # Kueue's name for it. Elsewhere a pod could not tell that its replica has only one template.
        yield _Part("main", *workers, 0, group.size)
    else:
        yield _Part("leader", *leader, 0, 1)
        yield _Part("worker", *workers, 1, group.size - 1)


def _has_slices(template: PodTemplate) -> bool:
    locality = kueue.locality(template.metadata.annotations)
    return locality is not None and bool(locality.slices)


def _subgroup_size(policy: _SubGroupPolicy, size: int) -> int:
    width, excluded = policy.sub_group_size, policy.sub_group_policy_type == "LeaderExcluded"
    if not 1 <= width <= size or ((size - 1) % width and (excluded or size % width)):
        counts = f"the {size - 1} workers" + ("" if excluded else f" or the {size} pods")
        raise InputError(f"{_AT}.subGroupPolicy.subGroupSize: {width} does not divide {counts}")
    return width


def _replica(builder: GangBuilder, group: _Group, parts: list[_Part], index: int, finished: bool) -> Gang:
    metadata = builder.metadata
    name = f"{metadata.name}-{index}"
    key = exclusive.unique_key(metadata.namespace, name)
    level = exclusive.level_of(metadata.annotations, _EXCLUSIVE)
    sublevel = metadata.annotations.get(_SUBGROUP_EXCLUSIVE, "")
    for part in parts:
        template, labels = part.template, {_SET_LABEL: metadata.name, _GROUP_INDEX: str(index), _GROUP_KEY: key}
        # A level that a template names holds for all the pods made from it.
        siblings = [other for other in parts if other.template is template]
        locality = builder.locality(template, sum(other.size for other in siblings), part.field)
        if locality and len(siblings) > 1:
            locality = replace(locality, group=locality.group or "worker")
        if part.name == "leader":
            labels[_WORKER_INDEX] = "0"
        if level:
            template = exclusive.apart(template, level, _GROUP_KEY, key)
        if part.subgroup is not None:
            subkey = exclusive.unique_key(name, str(part.subgroup))
            labels |= {_SUBGROUP_INDEX: str(part.subgroup), _SUBGROUP_KEY: subkey}
            template = exclusive.apart(template, sublevel, _SUBGROUP_KEY, subkey)
            if locality:
                template = exclusive.together(template, sublevel, _SUBGROUP_KEY, subkey)
            else:
                locality = Locality(sublevel, tree="label", group=f"subgroup-{part.subgroup}")
                if _mixes_localities(builder, parts, part):
                    template = exclusive.together(template, sublevel, _SUBGROUP_KEY, subkey)
        builder.add(
            part.name,
            template,
            part.size,
            part.field,
            labels=labels,
            pod_name=name if part.name == "leader" else name + "-{index}",
            first_index=part.first,
            locality=locality,
            claims=made_for("{pod}", group.volume_claim_templates, f"{_AT}.volumeClaimTemplates"),
        )
    fields: dict[str, Any] = {"locality": Locality(level, tree="label")} if level else {}
    if builder.queue is None and (queue := volcano.named_queue(metadata.annotations)):
        fields["queue"] = queue
    return builder.gang(name=name, source=metadata.name, finished=finished, **fields)


def _mixes_localities(builder: GangBuilder, parts: list[_Part], part: _Part) -> bool:
    """Whether a part shares its subgroup with one whose template names a level, and so is held there by affinity."""
    others = [other for other in parts[:2] if other.subgroup == part.subgroup]
    return any(builder.locality(other.template, None, other.field) for other in others)


def salvage(document: Document, context: Context, problem: Problem) -> Sequence[Gang]:
    (row,) = invalid_gang(document, context, problem)
    replicas = index_of(text_at(untyped(document), "spec", "replicas")) or 1
    count = replicas if replicas <= MAX_REPLICAS else 1
    return [replace(row, name=f"{row.name}-{index}", source=row.name) for index in range(count)]


def replica_of(child: Metadata) -> str | None:
    """The gang of one of its StatefulSets. That of the leaders spans all replicas, and counts as the first's."""
    controller = child.controller()
    if controller is not None and controller.row_kind() == NAME:
        return f"{NAME}/{controller.name}-0"
    name = child.labels.get(_SET_LABEL)
    return f"{NAME}/{name}-{child.labels.get(_GROUP_INDEX, '0')}" if name else None


def member(pod: Metadata, controller: Controller | None) -> Membership | None:
    labels, annotations = pod.labels, pod.annotations
    if _SET_LABEL not in labels:
        return None
    index = index_of(labels.get(_WORKER_INDEX))
    index = ordinal(pod.name) if index is None else index
    leader = pod.name if index == 0 else pod.name.rpartition("-")[0]
    name = f"{labels[_SET_LABEL]}-{labels[_GROUP_INDEX]}" if _GROUP_INDEX in labels else leader
    pod_set = "leader" if index == 0 else "worker"
    if _SUBGROUP_EXCLUSIVE in annotations:
        pod_set += "" if index == 0 else f"-{labels.get(_SUBGROUP_INDEX, '0')}"
    elif "main" in (labels.get(f"{kueue.GROUP}/podset"), annotations.get(f"{kueue.GROUP}/role-hash")):
        pod_set = "main"
    size = index_of(annotations.get(_SIZE))
    implied = None
    if size and size <= MAX_PODS_PER_GANG:
        implied = Gang(kind=NAME, namespace=pod.namespace, name=name, minimum=size, queue=kueue.queue(labels))
    return Membership((f"{NAME}/{name}",), pod_set, index, implied=implied)


KIND = Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "leaderworkersets", ("v1",), True, convert, salvage)
