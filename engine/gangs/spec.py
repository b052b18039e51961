"""Everything about one gang that is decided before its records are written."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from ...kernels import records
from ..admission.hard_limits import HardLimits
from ..config import Config
from ..model.rows import Gang, Labels, Pod, Shape
from ..model.status import Status, first_status, status_of
from ..queues.admission import NO_QUEUE, Admission
from ..storage.forking import Mutable
from ..storage.memo import Dependencies
from ..volumes.catalog import has_volumes
from ..volumes.needs import needs_of
from .assumptions import Assumptions, GangState, HeldCards
from .budgets import Budgets
from .costs import Costs
from .creation import PodCreation
from .flavors import Picked, Wants, flavors_of_running, resources_of
from .labels import LabelIndex
from .maintenance import Maintenance
from .members import Member, PodSetMembers, Roster, is_unsure, run_time_of, sites_of, too_few_pods, updated
from .mounts import Mounter
from .objects import GangObjects, Subgroup
from .outline import Outline, PartSpec
from .priorities import Priorities
from .references import Priority, References
from .structure import Builder, Part
from .tags import Scope, Tagging, Tags

#: Seconds by which the clocks of kubelets and the API server may differ.
_CLOCK_SKEW = 60


@dataclass
class Sources(Mutable):
    """What gangs are compiled against. It owns nothing itself."""

    config: Config
    references: References
    tags: Tags
    budgets: Budgets
    labels: LabelIndex
    costs: Costs
    hard_limits: HardLimits
    maintenance: Maintenance


@dataclass(slots=True)
class GangSpec:
    """Owns one gang's members and parts while it is compiled. `gather`, then `build`."""

    objects: GangObjects
    sources: Sources
    previous: GangState | None
    cards: HeldCards
    asked: Dependencies = field(default_factory=set)
    #: Kinds that it refers to and that the input lacks altogether.
    missing: set[str] = field(default_factory=set)
    statuses: list[Status | None] = field(default_factory=list)
    pod_sets: list[PodSetMembers] = field(default_factory=list)
    admission: Admission = NO_QUEUE
    priorities: Priorities = field(init=False)
    creation: PodCreation = field(init=False)
    #: That by which it preempts pods in no queue.
    own_priority: Priority = field(init=False)
    created: float = math.inf
    is_revoked: bool = False
    #: The longest that it would run if it started now.
    run_time: float = math.inf
    root: Part = field(init=False)
    #: In preorder, each with its parent's place.
    parts: list[tuple[Part, int]] = field(default_factory=list)
    _pod_sets: dict[int, list[PodSetMembers]] = field(default_factory=dict)
    _taggings: dict[Hashable, Tagging] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.priorities = Priorities(self.sources.references, self.asked, self.missing.add)
        self.creation = PodCreation(self.sources.references, self.asked, self.missing.add)

    @property
    def priority(self) -> Priority:
        return self.priorities.gang

    @property
    def row(self) -> Gang:
        return self.objects.root.row

    def gather(self, assumptions: Assumptions) -> None:
        """Find the members and what the gang's references mean."""
        row, references = self.row, self.sources.references
        subgroups = self.objects.subgroups() if self.objects.root.children else [self.objects.root]
        queue = row.queue or next((each.row.queue for each in subgroups if each.row.queue), None)
        if queue:
            self.admission = references.queues.ask((row.namespace, queue), self.asked)
            self.missing.update(self.admission.missing)
        pods = [pod for subgroup in subgroups for pod in subgroup.pods]
        self.priorities.rank(self.objects, self.admission.lending)
        times = [row.created] if row.created is not None else [pod.created for pod in pods]
        self.created = min((each for each in times if each is not None), default=math.inf)
        self.statuses += [self.objects.status, self.priority.status]
        roster = Roster(assumptions, self.previous, self.sources.config.scheduler_names, self._labels_of)
        for subgroup in subgroups:
            prefix = "" if subgroup is self.objects.root else f"{subgroup.row.name}/"
            refusal = self.creation.admit_all(subgroup)
            self._pod_sets[id(subgroup)] = pod_sets = roster.pod_sets(subgroup, prefix)
            if refusal and any(member.pod is None for each in pod_sets for member in each.members):
                self.statuses.append(status_of(refusal))
            self.pod_sets += pod_sets
        self.run_time = run_time_of(row)
        if self.run_time == math.inf and all(member.pod for each in self.pod_sets for member in each.members):
            self.run_time = max(map(run_time_of, pods), default=math.inf)
        if any(has_volumes(member.shape) for each in self.pod_sets for member in (*each.members, *each.leaving)):
            self._mount()
        if self.previous and self.previous.is_revoked and row.admitted:
            self._revoke()

    def _mount(self) -> None:
        mounter, usages = Mounter(self.sources.references.volumes, self.row.namespace, self.asked), self.creation.usages
        for pod_set in self.pod_sets:
            mounter.mount(pod_set, self.row.name)
        self.statuses += mounter.statuses
        self.missing |= mounter.missing
        usages.update({made: usages[given] for made, given in mounter.origins.items() if given in usages})

    def _revoke(self) -> None:
        """Its quota has gone to its preemptor. The admission counts again only once the gang runs again."""
        if any(member.state == records.BOUND for pod_set in self.pod_sets for member in pod_set.members):
            return
        assignments = tuple(replace(each, amount=0) for each in self.row.assignments)
        self.objects.root.row, self.is_revoked = replace(self.row, admitted=False, assignments=assignments), True

    def _labels_of(self, node: str) -> Labels | None:
        return self.sources.references.nodes.ask(node, self.asked)

    def build(self) -> None:
        """Arrange the members in parts. Call it again if members have given up their room."""
        self.root = self._build(Builder(self.tagging, self.sources.config.gpu_resource), self.objects.root, False, 1)
        self.parts = []
        self._flatten(self.root, -1, 1)
        self.own_priority = self.priorities.as_preemptor(self.parts)
        self.statuses.append(self.own_priority.status)
        # A stop policy ends admissions. It takes none back.
        if (status := self.admission.status) and not (
            status.reason == "Held" and (self.row.admitted or self.is_under_repair())
        ):
            self.statuses.append(status)
        if not self.root.is_met(Part.size):
            unusable = first_status(status for pod_set in self.pod_sets for status in pod_set.unusable)
            self.statuses.append(unusable or self._shortfall())

    def _build(self, builder: Builder, subgroup: Subgroup, ruled: bool, depth: int) -> Part:
        row, inner = subgroup.row, []
        if subgroup.children and depth <= records.MAX_NESTING:
            rules = row.minimum is not None or row.independent
            # A policy keeps its own minimum, and so does a part that the same object describes.
            inner = [
                self._build(builder, each, rules and not each.row.policy and each.row.source != row.name, depth + 1)
                for each in subgroup.children
            ]
        if row.minimum and not row.independent and (subgroup.children or not row.counts_succeeded):
            row = replace(row, minimum=max(0, row.minimum - self._completed(subgroup)))
        return builder.subgroup(row, self._pod_sets[id(subgroup)], inner, ruled)

    def _completed(self, group: Subgroup) -> int:
        """The members of a group that have succeeded in this run, and so will not come back.

        It leaves out what `Builder` discounts, which sees only the group's own pod sets.
        """
        count, ended = 0, []
        for each in (group, *group.descendants()):
            if each is not group and each.row.pod_sets and not each.row.finished:
                count += sum([x.discounted + x.template.completed for x in self._pod_sets[id(each)] if x.template])
            elif each is not group or not (each.row.counts_succeeded or each.row.pod_sets):
                ended += [pod for pod in each.pods if pod.state == "succeeded"]
        return count + self._of_this_run(ended)

    def _of_this_run(self, ended: list[Pod]) -> int:
        """The pods of an earlier run had started before those that now run were made."""
        running = [x.pod for each in self.pod_sets for x in each.members if x.pod and x.node] if ended else []
        if not running:
            return 0
        since = min(min(pod.created or -math.inf, pod.started or math.inf) for pod in running) - _CLOCK_SKEW
        return sum([pod.started is None or pod.started >= since for pod in ended])

    def succeeded(self) -> int:
        """Its pods that have succeeded, without those of an earlier run of its group."""
        count = sum([each.succeeded for each in self.pod_sets])
        if not count or self.row.counts_succeeded or self.row.pod_sets:
            return count
        former = (each for each in self.objects.subgroups() if each.row.finished or not each.row.pod_sets)
        ended = [pod for each in former for pod in each.pods if pod.state == "succeeded"]
        return count - len(ended) + self._of_this_run(ended)

    def is_under_repair(self) -> bool:
        held, admitted = self.root.held(), self.objects.admitted_pods
        return 0 < held < (admitted or math.inf) and not self.row.independent and not self.root.is_met(Part.held)

    def _flatten(self, part: Part, parent: int, depth: int) -> None:
        if depth == records.MAX_NESTING:
            self.statuses.append(Status("Unsupported", f"its groups are nested {records.MAX_NESTING} or more deep"))
        place = len(self.parts)
        self.parts.append((part, parent))
        for child in part.children:
            self._flatten(child, place, depth + 1)

    def _shortfall(self) -> Status:
        if self.root.size() < self.root.least():
            return too_few_pods(self.root.size(), self.root.least())
        for part, _ in reversed(self.parts):
            if part.name and part.size() < part.minimum:
                return Status(
                    "Incomplete", f"{part.size()} of the {part.minimum} pods that pod set {part.name} needs exist"
                )
        return Status("Incomplete", "too few of its groups have all the pods that they need")

    def tagging(self, member: Member) -> Tagging:
        row, sources, staying = self.row, self.sources, member.state != records.LEAVING
        key = (member.shape, sources.labels.selected(member.labels), staying)
        if (tagging := self._taggings.get(key)) is None:
            scope = Scope(row.namespace, partial(sources.references.namespaces.ask, row.namespace, self.asked))
            tagging = sources.tags.tagging(member.shape, member.labels, row, scope, staying)
            if row.spreading and (
                row.independent or not any(x.pod and x.pod.node for y in self.pod_sets for x in y.members)
            ):
                tagging = sources.tags.spread_out(tagging, row)
            if self.admission.node_limits:
                amounts = dict(sources.costs.quota(member.shape, self.asked))
                tagging = sources.tags.limited(tagging, self.admission.queue, self.admission.node_limits, amounts)
            self._taggings[key] = tagging
        return tagging

    def flavors_depend_on_node(self, pod_set: PodSetMembers) -> bool:
        """False only if `flavors_on_node` is the same for all nodes."""
        given = {each.flavor for each in self.row.assignments if each.pod_set == pod_set.admitted_as}
        return any(
            len(group.offers) > 1 and given.isdisjoint(each.reference for each in group.offers)
            for group in self.admission.groups
        )

    def flavors_on_node(self, pod_set: PodSetMembers, node: str) -> Picked:
        remembered = self.previous.flavors.get(pod_set.name, ()) if self.previous else ()
        labels = partial(self._labels_of, node)
        return flavors_of_running(self.admission, self.row, pod_set.admitted_as, remembered, labels)

    def outline(self) -> tuple[Outline, list[str]]:
        """The gang as the option writer sees it, and the pod set behind each of its `wants`."""
        places: dict[str, int] = {}
        shapes: list[list[Shape]] = []
        pod_sets: list[tuple[PodSetMembers, bool]] = []
        specs: list[PartSpec] = []
        levelled: list[bool] = []
        in_service = self.sources.maintenance.selector(self.run_time)
        for part, parent in self.parts:
            levelled.append(bool(part.locality or part.slices or (parent >= 0 and levelled[parent])))
            if part.shape is None or part.pod_set is None:
                specs.append(PartSpec(parent, part.locality))
                continue
            own = part.pod_set.locality
            place = places.setdefault(part.pod_set.name, len(places))
            if place == len(shapes):
                shapes.append([])
                pod_sets.append((part.pod_set, levelled[-1] or bool(own and own.needs_topology)))
            shape = updated(self.row, part.pod_set, part.shape) if self.row.updates else part.shape
            if in_service:
                shape = replace(shape, selector=shape.selector + in_service)
            shapes[place].append(shape)
            choices = needs_of(part.shape).choices + sites_of(self.row, part.pod_set)
            balanced = bool((own and own.balanced) or (self.row.locality and self.row.locality.balanced))
            tree = own.tree if own else "topology"
            specs.append(
                PartSpec(parent, part.locality, shape, part.tagging, choices, place, part.slices, tree, balanced)
            )
        states = {member.state for pod_set in self.pod_sets for member in pod_set.members if member.node}
        is_promised = min(states, default=0) >= records.NOMINATED and not self.row.assignments
        wants = tuple(
            Wants(tuple(dict.fromkeys(found)), names_levels, self._fixed_flavors(pod_set), is_promised)
            for found, (pod_set, names_levels) in zip(shapes, pod_sets, strict=True)
        )
        passed = self.row.checks_passed or self.row.admitted
        return Outline(tuple(specs), wants, passed, not any(levelled) and self.is_under_repair()), list(places)

    def _fixed_flavors(self, pod_set: PodSetMembers) -> Picked | None:
        if not self.admission.groups:
            return None
        # Only pods that wait for room that is held for them tie an independent set to flavors.
        node = next(
            (each.node for each in pod_set.members if each.node and (not self.row.independent or is_unsure(each))), None
        )
        if node is None and not any(each.pod_set == pod_set.admitted_as for each in self.row.assignments):
            return None
        requests = {
            name
            for each in pod_set.members
            for name in resources_of(each.shape, self.admission, self.sources.config.gpu_resource)
        }
        offers = zip(self.flavors_on_node(pod_set, node or ""), self.admission.groups, strict=True)
        return tuple(None if group.resources.isdisjoint(requests) else offer for offer, group in offers)
