"""Most gangs and lone pods differ from an earlier one only in name, age, run time and node. Those are compiled once."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ...kernels import pod_ops, records
from ...kernels.core import Kernel
from ..model.rows import Gang, Pod
from ..queues.quota import QuotaNodes
from ..storage.arrays import Arrays
from ..storage.forking import Mutable
from ..storage.memo import Dependencies
from ..storage.store import Id
from .assumptions import HeldCards
from .info import GangInfo
from .limits import weight_of
from .members import Member, PodSetMembers, run_time_of
from .mounts import Mounter, has_claims_per_rank
from .names import placeholder_names
from .objects import GangObjects, Subgroup
from .pods import Members, PodRun, PodTemplate, PodWriter, pod_key, run_of
from .spec import GangSpec, Sources

_MOST_TEMPLATES = 4096
#: Stands for the gang of a pod that has none.
_NO_GANG = Gang(name="")
_FIRST_RANK = (0,)
#: Of the pods that hold room.
_STATES = {"active": records.BOUND, "terminating": records.LEAVING}


class GangTemplate(NamedTuple):
    """A waiting gang of one row, as it was written."""

    info: GangInfo
    gang: bytes
    parts: bytes
    runs: list[PodRun]
    #: Towards the limit on placeholders.
    weight: int


class Templates(Mutable):
    """Owns the compiled forms of lone pods and of gangs of one row. Any of them may be dropped at any time."""

    def __init__(
        self, arrays: Arrays, kernel: Kernel, quota_nodes: QuotaNodes, sources: Sources, pods: PodWriter
    ) -> None:
        self._gangs: dict[Hashable, GangTemplate] = {}
        self._bound_pods: dict[Hashable, tuple[PodTemplate, Dependencies]] = {}
        self._arrays = arrays
        self._kernel = kernel
        self._quota_nodes = quota_nodes
        self._sources = sources
        self._pods = pods

    def clear(self) -> None:
        """Call this when anything that gangs refer to may have changed."""
        self._gangs.clear()
        self._bound_pods.clear()

    def load_bound_pods(self, pods: dict[Id, Pod], cards: HeldCards) -> Iterator[tuple[GangInfo, bool]]:
        """Pods in no gang need only their own records. Says of each whether a selector might read its labels."""
        sources, known, runs = self._sources, self._bound_pods, self._pods.runs
        take_pod, take_marks = self._arrays.pods.take, self._arrays.marks.take
        for identity, pod in pods.items():
            if (state := _STATES.get(pod.state)) is None:
                yield GangInfo(identity, (), (pod,), frozenset(), ()), False
                continue
            member = Member(_FIRST_RANK, pod.shape, pod.labels, pod, pod.node, state)
            of_volumes: Dependencies | None = None
            if pod.shape.volumes or pod.shape.volume_templates:
                member.shape = Mounter(sources.references.volumes, pod.namespace, of_volumes := set()).bound(pod, None)
            key = (pod.namespace, alike := pod_key(sources, member))
            template, asked = known.get(key) or self._compile_bound_pod(key, identity, pod, member)
            asked = asked | of_volumes if of_volumes else asked
            index, marks = take_pod(), len(template.tags)
            mark = take_marks(marks) if marks else 0
            run = run_of(template, member, _NO_GANG, cards, index, mark, None)
            run.gang_name = pod.name
            runs.append(run)
            members = (("main", member),)
            yield GangInfo(identity, (), (pod,), asked, (), index, 1, mark, marks, members), bool(alike[0])

    def _compile_bound_pod(
        self, key: Hashable, identity: Id, pod: Pod, member: Member
    ) -> tuple[PodTemplate, Dependencies]:
        objects = GangObjects(identity, Subgroup(replace(_NO_GANG, namespace=pod.namespace)))
        spec = GangSpec(objects, self._sources, None, {})
        template = self._pods.template(spec, Members(PodSetMembers("main", None, None), [member]), member)
        self._make_room()
        self._bound_pods[key] = (template, spec.asked)
        return template, spec.asked

    def key(self, identity: Id, row: Gang | Pod) -> Hashable:
        maintenance = self._sources.maintenance
        common = self._common(identity, row)
        return (common, maintenance.selector(run_time_of(row))) if maintenance.windows else common

    def _common(self, identity: Id, row: Gang | Pod) -> Hashable:
        """The row without what a copy may differ in."""
        selected = self._sources.labels.selected
        if isinstance(row, Pod):
            name = row.name if identity in self._sources.budgets.disrupted or row.shape.volume_templates else ""
            return replace(
                row, name=name, uid=None, labels=selected(row.labels), created=None, started=None, run_time=None,
                owners=(),
            )  # fmt: skip
        pod_sets = tuple([replace(each, labels=selected(each.labels), pod_name=None) for each in row.pod_sets])
        # Subgroups are formed by labels that no selector of a term or budget need name.
        name = row.name if row.subgroups or any(has_claims_per_rank(each.shape) for each in pod_sets) else ""
        return replace(
            row, name=name, uid=None, labels=selected(row.labels), created=None, run_time=None, source=None,
            pod_sets=pod_sets, position=0,
        )  # fmt: skip

    def keep(self, key: Hashable, info: GangInfo) -> None:
        """Call this right after the gang has been written."""
        gang_status, arrays = info.gang_status, self._arrays
        # The records of held quota belong to one gang.
        if info.pod_count and gang_status and not gang_status.blocked_by and not gang_status.row.assignments:
            self._make_room()
            gang = arrays.gangs.bytes_of(info.index, 1)
            parts = arrays.parts.bytes_of(info.first_part, len(gang_status.parts))
            runs = self._pods.runs[-len(info.members) :]
            self._gangs[key] = GangTemplate(
                info, gang, parts, runs, weight_of(gang_status.row.pod_sets, info.pod_count)
            )

    def _make_room(self) -> None:
        if len(self._gangs) + len(self._bound_pods) >= _MOST_TEMPLATES:
            self.clear()

    def find(self, key: Hashable) -> GangTemplate | None:
        return self._gangs.get(key)

    def copy(self, template: GangTemplate, identity: Id, row: Gang | Pod) -> GangInfo:
        """Write a gang from its template."""
        arrays, model = self._arrays, template.info
        gang_status, order = model.gang_status, model.order
        assert gang_status
        assert order
        created = math.inf if row.created is None else row.created
        head = replace(gang_status.row, name=row.name) if isinstance(row, Pod) else row
        info = replace(
            model,
            id=identity,
            first_pod=arrays.pods.take(model.pod_count),
            first_mark=arrays.marks.take(model.mark_count) if model.mark_count else 0,
            index=arrays.gangs.take(),
            first_part=arrays.parts.take(len(gang_status.parts)),
            gang_status=replace(gang_status, id=identity, row=head),
            order=(order[0], order[1], created, head.position, row.name, row.namespace, head.kind),
        )
        if isinstance(row, Pod):
            info.pods = (row,)
            info.members = (("main", replace(model.members[0][1], labels=row.labels, pod=row)),)
        else:
            info.gangs, info.labels = (identity,), [row.labels, *[each.labels for each in row.pod_sets]]
        run_time = run_time_of(row)
        pod_ops.copy_gang(
            self._kernel, template.gang, template.parts, info.index, info.first_part, info.first_pod, created, run_time
        )
        self._copy_runs(template, info, row, run_time)
        arrays.gang_statuses[info.index] = info.gang_status
        if model.demand and gang_status.admission.queue:
            self._quota_nodes.add_demand(gang_status.admission.queue, model.demand, 1)
        return info

    def _copy_runs(self, template: GangTemplate, info: GangInfo, row: Gang | Pod, run_time: float) -> None:
        model = template.info
        for original, (set_name, _) in zip(template.runs, model.members, strict=True):
            run = replace(
                original,
                first=original.first + info.first_pod - model.first_pod,
                first_mark=original.first_mark + info.first_mark - model.first_mark,
                part=original.part + info.first_part - model.first_part,
                gang=info.index,
                gang_name=row.name,
                run_time=run_time,
            )
            if isinstance(row, Pod):
                run.name, run.uid = row.name, row.uid
            else:
                sets = row.pod_sets
                pod_set = sets[0] if len(sets) == 1 else next(each for each in sets if each.name == set_name)
                run.name, run.first_index = placeholder_names(pod_set, run.ranks, row.name)
            self._pods.runs.append(run)
