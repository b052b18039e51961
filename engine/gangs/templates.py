"""Most gangs and lone pods differ from an earlier one only in name, age, run time and node. Those copy its records."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from ...kernels import pod_ops, records
from ...kernels.core import Kernel
from ..model.rows import Gang, Pod
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.store import Id
from .info import GangInfo
from .members import Member
from .names import write_names
from .writer import Writer, run_time_of, started_at

_MOST_TEMPLATES = 4096


class Template(NamedTuple):
    info: GangInfo
    gang: bytes
    parts: bytes
    pods: bytes
    account: int
    #: For each member, the name that plans give its pod set.
    set_names: list[str]


def template_key(row: Gang | Pod) -> Gang | Pod:
    """The row without what a copy may differ in. Labels count only where they are selected, which rules out a copy."""
    if isinstance(row, Pod):
        return replace(
            row, name="", uid=None, labels=None, created=None, started=None, run_time=None, owners=(),
            node=bool(row.node),
        )  # fmt: skip
    pod_sets = tuple([replace(each, labels=None, pod_name=None) for each in row.pod_sets])
    return replace(row, name="", uid=None, labels=None, created=None, run_time=None, source=None, pod_sets=pod_sets)


class Templates(Mutable):
    def __init__(self, arrays: Arrays, kernel: Kernel, quota_nodes: QuotaNodes, writer: Writer) -> None:
        self.known: dict[Gang | Pod, Template] = {}
        self._arrays = arrays
        self._kernel = kernel
        self._quota_nodes = quota_nodes
        self._writer = writer

    def clear(self) -> None:
        """Call this when anything that gangs refer to may have changed."""
        self.known.clear()

    def keep(self, key: Gang | Pod, info: GangInfo) -> None:
        """Call this while the records are as they were written."""
        gang_status, arrays = info.gang_status, self._arrays
        if not info.pod_count or info.mark_count or (gang_status and gang_status.blocked_by):
            return
        if len(self.known) >= _MOST_TEMPLATES:
            self.known.clear()
        gang = parts = b""
        if gang_status:
            gang = arrays.gangs.bytes_of(info.index, 1)
            parts = arrays.parts.bytes_of(info.first_part, len(gang_status.parts))
        names = [part.name for part, _ in gang_status.parts for _ in part.members] if gang_status else ["main"]
        pods = arrays.pods.bytes_of(info.first_pod, info.pod_count)
        self.known[key] = Template(info, gang, parts, pods, int(arrays.texts.account[info.first_pod]), names)

    def copy_resident(self, template: Template, identity: Id, pod: Pod) -> GangInfo:
        arrays = self._arrays
        index = arrays.pods.take()
        pod_ops.stamp(self._kernel, b"", b"", template.pods, -1, 0, index, 0.0, started_at(pod, None), run_time_of(pod))
        texts = arrays.texts
        texts.namespace[index], texts.gang[index], texts.account[index] = pod.namespace, pod.name, -1
        texts.name[index], texts.uid[index], texts.number[index] = pod.name, pod.uid, -1
        member = Member((0,), pod.shape, pod.labels, pod, pod.node, records.BOUND)
        self._writer.placements.append((index, member))
        return GangInfo(identity, [], [pod], template.info.asked, [pod.labels], index, 1, members=[("main", member)])

    def copy_gang(self, template: Template, identity: Id, row: Gang | Pod) -> GangInfo:
        arrays, model = self._arrays, template.info
        gang_status = model.gang_status
        assert gang_status
        assert model.order
        index, first_part = arrays.gangs.take(), arrays.parts.take(len(gang_status.parts))
        first_pod = first = arrays.pods.take(model.pod_count)
        created = math.inf if row.created is None else row.created
        pod_ops.stamp(
            self._kernel,
            template.gang,
            template.parts,
            template.pods,
            index,
            first_part,
            first,
            created,
            math.nan,
            run_time_of(row),
        )
        texts, end = arrays.texts, first + model.pod_count
        texts.namespace[first:end], texts.gang[first:end] = row.namespace, row.name
        texts.account[first:end] = template.account
        if isinstance(row, Pod):
            ((pod_set, member),) = model.members
            members = [(pod_set, Member(member.ranks, row.shape, row.labels, row))]
            head, templates, labels = replace(gang_status.row, name=row.name), {}, [row.labels]
        else:
            members, head, templates = model.members, row, {each.name: each for each in row.pod_sets}
            labels = [row.labels, *[each.labels for each in row.pod_sets]]
        for (pod_set, member), name in zip(members, template.set_names, strict=True):
            first = write_names(texts, first, member, name, templates.get(pod_set), row.name)
        gang_status = arrays.gang_statuses[index] = replace(gang_status, id=identity, row=head)
        if model.demand and gang_status.admission.queue:
            self._quota_nodes.add_demand(gang_status.admission.queue, model.demand, 1)
        return replace(
            model,
            id=identity,
            gangs=[] if isinstance(row, Pod) else [identity],
            pods=[row] if isinstance(row, Pod) else [],
            labels=labels,
            first_pod=first_pod,
            members=members,
            index=index,
            first_part=first_part,
            gang_status=gang_status,
            order=(model.order[0], model.order[1], created, row.name, row.namespace, head.kind),
        )
