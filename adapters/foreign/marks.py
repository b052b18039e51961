"""What other schedulers' labels and annotations say about a workload, a pod template or a pod.

A bad value raises InputError, which names the label or annotation.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from ...engine.errors import InputError
from ...engine.model.rows import MAX_PODS_PER_GANG, Amounts, Locality, Slice
from ..mark_values import Marks, decoded, number

KAI_GROUP = "PodGroup.scheduling.run.ai"
GROVE_GANG = "PodGang.scheduler.grove.io"
KOORDINATOR_GROUP = "PodGroup.scheduling.sigs.k8s.io"
#: These gangs have no object of their own, so their kinds exist only in references.
_KOORDINATOR_GANG = "Gang.koordinator.sh"
_APPLICATION = "Application.yunikorn.apache.org"

KAI_GROUP_NAME = "pod-group-name"
KAI_MINIMUM = "kai.scheduler/batch-min-member"
_KAI_SUBGROUP = "kai.scheduler/subgroup-name"
_KAI_REQUIRED = "kai.scheduler/topology-required-placement"
_KAI_PREFERRED = "kai.scheduler/topology-preferred-placement"
_KAI_SEGMENT_SIZE = "kai.scheduler/segment-size"
_KAI_SEGMENT_REQUIRED = "kai.scheduler/segment-topology-required-placement"
_KAI_SEGMENT_PREFERRED = "kai.scheduler/segment-topology-preferred-placement"
_KAI_PREEMPTIBILITY = "kai.scheduler/preemptibility"
_GROVE_GANG_NAME = "grove.io/podgang"
_GROVE_CLIQUE = "grove.io/podclique"
_GROUP_LABEL = "pod-group.scheduling.sigs.k8s.io"
_GANG_NAME = "gang.scheduling.koordinator.sh/name"
_GANG_MINIMUM = "gang.scheduling.koordinator.sh/min-available"
_GANG_GROUPS = "gang.scheduling.koordinator.sh/groups"
_NETWORK = "gang.scheduling.koordinator.sh/network-topology-spec"
_APP_ID = "yunikorn.apache.org/app-id"
_TASK_GROUP = "yunikorn.apache.org/task-group-name"
_TASK_GROUPS = "yunikorn.apache.org/task-groups"
_PLACEHOLDERS = ("yunikorn.apache.org/placeholder", "internal.yunikorn.apache.org/placeholder")
_ALLOW_PREEMPTION = "yunikorn.apache.org/allow-preemption"

LEVEL_KEYS = frozenset((_KAI_REQUIRED, _KAI_PREFERRED, _KAI_SEGMENT_REQUIRED, _KAI_SEGMENT_PREFERRED, _NETWORK))
#: All that is read here.
KEYS = LEVEL_KEYS | {
    *(KAI_MINIMUM, _KAI_SUBGROUP, _KAI_SEGMENT_SIZE, _KAI_PREEMPTIBILITY, _GROVE_GANG_NAME, _GROVE_CLIQUE),
    *(f"{_GROUP_LABEL}/name", f"{_GROUP_LABEL}/min-available", _GANG_NAME, _GANG_MINIMUM, _GANG_GROUPS),
    *(_APP_ID, _TASK_GROUP, _TASK_GROUPS, *_PLACEHOLDERS, _ALLOW_PREEMPTION),
}


class _TaskGroup(Struct, rename="camel"):
    name: str
    min_member: int = 0


class _Gather(Struct, rename="camel"):
    layer: str
    strategy: Literal["MustGather", "PreferGather"] = "PreferGather"
    pod_count_multiple: int = 1


class _Network(Struct, rename="camel"):
    gather_strategy: tuple[_Gather, ...] = ()


_TASK_GROUP_LIST = msgspec.json.Decoder(list[_TaskGroup])
_NETWORK_SPEC = msgspec.json.Decoder(_Network)
_NAMES = msgspec.json.Decoder(list[str])


class Member(Struct, frozen=True, gc=False):
    """A pod's place in a gang that only marks describe."""

    group: str
    #: The pods that the gang needs. Null if it is left to other pods to say.
    minimum: int | None
    pod_set: str | None = None
    set_minimums: Amounts = ()


def part_name(group: str, part: str) -> str:
    """The name of the row for a part of a group. No object's name holds a colon."""
    return f"{group}:{part}"


def named_group(labels: Marks, annotations: Marks) -> str | None:
    """A reference to a group object, or to a part of one. Grove's pods name KAI's group if KAI schedules them."""
    if name := annotations.get(KAI_GROUP_NAME):
        kind, part = KAI_GROUP, labels.get(_KAI_SUBGROUP)
    elif name := labels.get(_GROVE_GANG_NAME):
        kind, part = GROVE_GANG, labels.get(_GROVE_CLIQUE)
    elif name := labels.get(_GROUP_LABEL):
        kind, part = KOORDINATOR_GROUP, None
    else:
        return None
    return f"{kind}/{part_name(name, part) if part else name}"


def implied_group(labels: Marks, annotations: Marks) -> str | None:
    """A reference to the gang that marks put a pod in. It never raises, so a bad pod still holds its gang back."""
    if name := labels.get(f"{_GROUP_LABEL}/name") or annotations.get(_GANG_NAME):
        return f"{_KOORDINATOR_GANG}/{name}"
    if not (_TASK_GROUP in annotations or _TASK_GROUPS in annotations):
        return None
    if any(annotations.get(key) == "true" for key in _PLACEHOLDERS):
        return None
    names = (
        labels.get(_APP_ID),
        annotations.get(_APP_ID),
        labels.get("applicationId"),
        labels.get("spark-app-selector"),
    )
    # YuniKorn puts a namespace's pods without an id into one application.
    return f"{_APPLICATION}/{next(filter(None, names), 'autogen')}"


def member(labels: Marks, annotations: Marks) -> Member | None:
    if (group := implied_group(labels, annotations)) is None:
        return None
    if group.startswith(_KOORDINATOR_GANG):
        minimum = number(labels, f"{_GROUP_LABEL}/min-available", 1, MAX_PODS_PER_GANG)
        return Member(group, minimum or number(annotations, _GANG_MINIMUM, 1, MAX_PODS_PER_GANG))
    own, groups = annotations.get(_TASK_GROUP) or None, decoded(annotations, _TASK_GROUPS, _TASK_GROUP_LIST)
    if groups is None:
        return Member(group, None, own)
    minimums = {each.name: each.min_member for each in groups}
    if min(minimums.values(), default=0) < 0 or sum(minimums.values()) > MAX_PODS_PER_GANG:
        raise InputError(f"{_TASK_GROUPS}: minMember is not from 0 to {MAX_PODS_PER_GANG} in all")
    # Spark's executors are made by its driver, which therefore cannot wait for them.
    total = 1 if "spark-role" in labels else sum(minimums.values())
    return Member(group, total, own, tuple(sorted(pair for pair in minimums.items() if pair[1])))


def locality(annotations: Marks) -> Locality | None:
    required, preferred = annotations.get(_KAI_REQUIRED) or None, annotations.get(_KAI_PREFERRED) or None
    if network := decoded(annotations, _NETWORK, _NETWORK_SPEC):
        layers = {each.strategy: each.layer for each in network.gather_strategy}
        required, preferred = layers.get("MustGather") or required, layers.get("PreferGather") or preferred
    slices: tuple[Slice, ...] = ()
    level = annotations.get(_KAI_SEGMENT_REQUIRED) or annotations.get(_KAI_SEGMENT_PREFERRED)
    # Without a size, a LeaderWorkerSet's subgroups are the segments, which `unfollowed` reports.
    if level and (size := number(annotations, _KAI_SEGMENT_SIZE, 1, MAX_PODS_PER_GANG)):
        slices = (Slice(level, size, bool(annotations.get(_KAI_SEGMENT_REQUIRED))),)
    return Locality(required, preferred, slices=slices) if required or preferred or slices else None


def gang_locality(annotations: Marks) -> Locality | None:
    """Segments belong to a pod set."""
    found = locality(annotations)
    return Locality(found.required, found.preferred) if found and (found.required or found.preferred) else None


def preemptable(labels: Marks, annotations: Marks) -> bool:
    return labels.get(_KAI_PREEMPTIBILITY) != "non-preemptible" and annotations.get(_ALLOW_PREEMPTION) != "false"


def unfollowed(annotations: Marks) -> str | None:
    """A hard rule that takes a form that gangpack cannot evaluate."""
    if len(set(decoded(annotations, _GANG_GROUPS, _NAMES) or ())) > 1:
        return f"{_GANG_GROUPS}: gangpack does not bundle gangs; give their pods one gang name"
    if annotations.get(_KAI_SEGMENT_REQUIRED) and _KAI_SEGMENT_SIZE not in annotations:
        return f"{_KAI_SEGMENT_REQUIRED}: gangpack needs {_KAI_SEGMENT_SIZE} beside it"
    rules = (decoded(annotations, _NETWORK, _NETWORK_SPEC) or _Network()).gather_strategy
    if any(each.pod_count_multiple > 1 for each in rules) or sum(each.strategy == "MustGather" for each in rules) > 1:
        return f"{_NETWORK}: gangpack follows one layer with MustGather, and no podCountMultiple"
    return None
