"""Most gangs and lone pods differ from an earlier one only in name, age, run time and node. Those copy its records."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from ...kernels import records
from ...kernels.core import Kernel
from ..model.rows import Gang, Pod
from ..queues.quota import Cells
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.store import Id
from .info import Loaded
from .members import Member
from .names import write_names
from .writer import Writer, run_time_of, started_at

_MOST_STENCILS = 4096


class Stencil(NamedTuple):
    loaded: Loaded
    gang: bytes
    parts: bytes
    pods: bytes
    account: int
    #: For each member, the name that plans give its pod set.
    set_names: list[str]


def likeness(row: Gang | Pod) -> Gang | Pod:
    """The row without what a copy may differ in. Labels count only where they are selected, which rules out a copy."""
    if isinstance(row, Pod):
        return replace(
            row, name="", uid=None, labels=None, created=None, started=None, run_time=None, owners=(),
            node=bool(row.node),
        )  # fmt: skip
    pod_sets = tuple([replace(each, labels=None, pod_name=None) for each in row.pod_sets])
    return replace(row, name="", uid=None, labels=None, created=None, run_time=None, source=None, pod_sets=pod_sets)


class Stencils(Mutable):
    def __init__(self, arrays: Arrays, kernel: Kernel, cells: Cells, writer: Writer) -> None:
        self.known: dict[Gang | Pod, Stencil] = {}
        self._arrays = arrays
        self._kernel = kernel
        self._cells = cells
        self._writer = writer

    def clear(self) -> None:
        """Call this when anything that gangs refer to may have changed."""
        self.known.clear()

    def keep(self, key: Gang | Pod, loaded: Loaded) -> None:
        """Call this while the records are as they were written."""
        summary, arrays = loaded.summary, self._arrays
        if not loaded.pod_count or loaded.mark_count or (summary and summary.verdict):
            return
        if len(self.known) >= _MOST_STENCILS:
            self.known.clear()
        gang = parts = b""
        if summary:
            gang = arrays.gangs.bytes_of(loaded.index, 1)
            parts = arrays.parts.bytes_of(loaded.first_part, len(summary.parts))
        names = [part.name for part, _ in summary.parts for _ in part.members] if summary else ["main"]
        pods = arrays.pods.bytes_of(loaded.first_pod, loaded.pod_count)
        self.known[key] = Stencil(loaded, gang, parts, pods, int(arrays.texts.account[loaded.first_pod]), names)

    def copy_resident(self, stencil: Stencil, identity: Id, pod: Pod) -> Loaded:
        arrays = self._arrays
        index = arrays.pods.take()
        arrays.bind(self._kernel)
        self._kernel.stamp(b"", b"", stencil.pods, -1, 0, index, 0.0, started_at(pod, None), run_time_of(pod))
        texts = arrays.texts
        texts.namespace[index], texts.gang[index], texts.account[index] = pod.namespace, pod.name, -1
        texts.name[index], texts.uid[index], texts.number[index] = pod.name, pod.uid, -1
        member = Member((0,), pod.shape, pod.labels, pod, pod.node, records.BOUND)
        self._writer.placements.append((index, member))
        return Loaded(identity, [], [pod], stencil.loaded.asked, [pod.labels], index, 1, members=[("main", member)])

    def copy_gang(self, stencil: Stencil, identity: Id, row: Gang | Pod) -> Loaded:
        arrays, model = self._arrays, stencil.loaded
        summary = model.summary
        assert summary
        assert model.order
        index, first_part = arrays.gangs.take(), arrays.parts.take(len(summary.parts))
        first_pod = first = arrays.pods.take(model.pod_count)
        created = math.inf if row.created is None else row.created
        arrays.bind(self._kernel)
        self._kernel.stamp(
            stencil.gang, stencil.parts, stencil.pods, index, first_part, first, created, math.nan, run_time_of(row)
        )
        texts, end = arrays.texts, first + model.pod_count
        texts.namespace[first:end], texts.gang[first:end] = row.namespace, row.name
        texts.account[first:end] = stencil.account
        if isinstance(row, Pod):
            ((pod_set, member),) = model.members
            members = [(pod_set, Member(member.ranks, row.shape, row.labels, row))]
            head, templates, labels = replace(summary.row, name=row.name), {}, [row.labels]
        else:
            members, head, templates = model.members, row, {each.name: each for each in row.pod_sets}
            labels = [row.labels, *[each.labels for each in row.pod_sets]]
        for (pod_set, member), name in zip(members, stencil.set_names, strict=True):
            first = write_names(texts, first, member, name, templates.get(pod_set), row.name)
        summary = arrays.summaries[index] = replace(summary, id=identity, row=head)
        if model.demand and summary.admission.queue:
            self._cells.add_demand(summary.admission.queue, model.demand, 1)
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
            summary=summary,
            order=(model.order[0], model.order[1], created, row.name, row.namespace, head.kind),
        )
