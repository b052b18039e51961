"""Everything about one gang that is decided before its records are written."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

from ...kernels import records
from ..config import Config
from ..model.rows import Gang, Labels, Pod, Selector, Shape
from ..model.selectors import matches
from ..model.status import Verdict, first_verdict, verdict_of
from ..queues.admission import NO_QUEUE, Admission
from ..storage.forking import Mutable
from ..storage.memo import Asked
from .assumptions import Carried, Past, Seats
from .flavors import Picked, Wants, flavors_of_running, resources_of
from .members import Crew, Member, Roster, is_unsure, sites_of
from .objects import Family, Section
from .options import Outline, Spec
from .references import Rank, References
from .structure import Builder, Part
from .tags import Scope, Tagging, Tags


@dataclass
class Sources(Mutable):
    config: Config
    references: References
    tags: Tags


@dataclass(slots=True)
class Blueprint:
    family: Family
    sources: Sources
    past: Past | None
    seats: Seats
    asked: Asked = field(default_factory=set)
    #: Kinds that it refers to and that the input lacks altogether.
    missing: set[str] = field(default_factory=set)
    verdicts: list[Verdict | None] = field(default_factory=list)
    crews: list[Crew] = field(default_factory=list)
    admission: Admission = NO_QUEUE
    rank: Rank = Rank()  # noqa: RUF009 (a tuple)
    created: float = math.inf
    root: Part = field(init=False)
    #: In preorder, each with its parent's place.
    parts: list[tuple[Part, int]] = field(default_factory=list)
    _crews: dict[int, list[Crew]] = field(default_factory=dict)

    @property
    def row(self) -> Gang:
        return self.family.root.row

    def gather(self, carried: Carried) -> None:
        """Find the members and what the gang's references mean."""
        row, references = self.row, self.sources.references
        sections = self.family.sections() if self.family.root.sections else [self.family.root]
        queue = row.queue or next((each.row.queue for each in sections if each.row.queue), None)
        if queue:
            self.admission = references.queues.ask((row.namespace, queue), self.asked)
            self.missing.update(self.admission.missing)
        pods = [pod for section in sections for pod in section.pods]
        self.rank = self._rank(sections, pods)
        times = [row.created] if row.created is not None else [pod.created for pod in pods]
        self.created = min((each for each in times if each is not None), default=math.inf)
        self.verdicts += [self.family.verdict, self.rank.verdict]
        roster = Roster(carried, self.past, self.sources.config.scheduler_names, self._obstacle, self._labels_of)
        for section in sections:
            prefix = "" if section is self.family.root else f"{section.row.name}/"
            self._crews[id(section)] = crews = roster.crews(section, prefix)
            self.crews += crews

    def _labels_of(self, node: str) -> Labels | None:
        return self.sources.references.nodes.ask(node, self.asked)

    def _obstacle(self, pod: Pod) -> Verdict | None:
        """What keeps one waiting pod from being planned, though the rest of its gang might be."""
        if not pod.shape.volumes:
            return verdict_of(pod.problem)
        mounts = [self.sources.references.mounts.ask((pod.namespace, each), self.asked) for each in pod.shape.volumes]
        return first_verdict([verdict_of(pod.problem), *(mount.verdict for mount in mounts)])

    def _rank(self, sections: list[Section], pods: list[Pod]) -> Rank:
        """The first row's that states one, else its highest pod's, else the default."""
        for section in sections:
            if section.row.priority is not None or section.row.priority_class:
                rank = self.rank_of(section.row)
                if rank.is_guess() and (stated := [pod.priority for pod in pods if pod.priority is not None]):
                    return rank._replace(priority=max(stated))
                return rank
        stating = {
            (pod.priority, pod.priority_class): pod for pod in pods if pod.priority is not None or pod.priority_class
        }
        ranks = [self.rank_of(pod) for pod in stating.values()] or [self.rank_of(self.row)]
        return max(ranks, key=lambda rank: (rank.verdict is not None, rank.priority))

    def rank_of(self, row: Gang | Pod) -> Rank:
        rank = self.sources.references.ranks.ask(row.priority_class, self.asked)
        if row.priority is not None:
            return Rank(row.priority, rank.may_preempt or not row.priority_class, rank.name)
        if rank.missing:
            self.missing.add(rank.missing)
        return rank

    def build(self) -> None:
        """Arrange the members in parts. Call it again if holds have changed."""
        builder = Builder(self.tagging, self.sources.config.gpu_resource)

        def build(section: Section, ruled: bool, depth: int) -> Part:
            row = section.row
            rules = row.minimum is not None or row.independent
            inner = [
                build(each, rules and not each.row.policy, depth + 1)
                for each in (section.sections if depth <= records.MAX_NESTING else ())
            ]
            return builder.section(row, self._crews[id(section)], inner, ruled)

        self.root = build(self.family.root, False, 1)
        self.parts = []
        self._flatten(self.root, -1, 1)
        # A stop policy ends admissions. It takes none back.
        if (verdict := self.admission.verdict) and not (
            verdict.reason == "Held" and (self.row.admitted or self.is_under_repair())
        ):
            self.verdicts.append(verdict)
        if not self.root.is_met(Part.size):
            unusable = first_verdict(verdict for crew in self.crews for verdict in crew.unusable)
            self.verdicts.append(unusable or Verdict("Incomplete", self._shortfall()))

    def is_under_repair(self) -> bool:
        return self.root.held() > 0 and not self.row.independent and not self.root.is_met(Part.held)

    def _flatten(self, part: Part, parent: int, depth: int) -> None:
        if depth == records.MAX_NESTING:
            self.verdicts.append(Verdict("Unsupported", f"its groups are nested {records.MAX_NESTING} or more deep"))
        place = len(self.parts)
        self.parts.append((part, parent))
        for child in part.children:
            self._flatten(child, place, depth + 1)

    def _shortfall(self) -> str:
        if self.root.size() < self.root.least():
            return f"{self.root.size()} of the {self.root.least()} pods that it needs exist"
        for part, _ in reversed(self.parts):
            if part.name and part.size() < part.minimum:
                return f"{part.size()} of the {part.minimum} pods that pod set {part.name} needs exist"
        return "too few of its groups have all the pods that they need"

    def mounts(self, shape: Shape, waits: bool) -> tuple[tuple[tuple[Selector, ...], ...], tuple[Hashable, ...]]:
        mounts = [self.sources.references.mounts.ask((self.row.namespace, each), self.asked) for each in shape.volumes]
        if waits:
            self.verdicts += [mount.verdict for mount in mounts]
            self.missing.update(mount.missing for mount in mounts if mount.missing)
        choices = tuple(each for mount in mounts for each in mount.choices)
        return choices, tuple(each for mount in mounts for each in mount.exclusive)

    def tagging(self, member: Member) -> Tagging:
        row, references = self.row, self.sources.references
        claims = self.mounts(member.shape, False)[1] if member.shape.volumes else ()
        scope = Scope(row.namespace, partial(references.namespaces.ask, row.namespace, self.asked))
        return self.sources.tags.tagging(
            member.shape, member.labels, row, claims, scope, member.state != records.LEAVING
        )

    def budgets(self, member: Member) -> tuple[int, ...]:
        guards = self.sources.references.guards.ask(self.row.namespace, self.asked)
        name = member.pod.name if member.pod else None
        return tuple(
            each.record for each in guards if name not in each.disrupted and matches(each.selector, member.labels)
        )

    def flavors_on_node(self, crew: Crew, node: str) -> Picked:
        remembered = self.past.flavors.get(crew.name, ()) if self.past else ()
        labels = partial(self._labels_of, node)
        if self.row.independent:
            # Its pods may have different flavors, and only the latest are remembered.
            offers = (offer for group in self.admission.groups for offer in group.offers)
            remembered = tuple(
                each.reference
                for each in offers
                if each.reference in remembered and matches(each.selector, labels() or {})
            )
        return flavors_of_running(self.admission, self.row, crew.name, remembered, labels)

    def outline(self) -> tuple[Outline, list[str]]:
        """The gang as the option writer sees it, and the pod set behind each of its `wants`."""
        places: dict[str, int] = {}
        shapes: list[list[Shape]] = []
        crews: list[tuple[Crew, bool]] = []
        specs: list[Spec] = []
        levelled: list[bool] = []
        for part, parent in self.parts:
            levelled.append(bool(part.locality or part.slices or (parent >= 0 and levelled[parent])))
            if part.shape is None or part.crew is None:
                specs.append(Spec(parent, part.locality))
                continue
            own = part.crew.locality
            place = places.setdefault(part.crew.name, len(places))
            if place == len(shapes):
                shapes.append([])
                crews.append((part.crew, levelled[-1] or bool(own and own.needs_topology)))
            shapes[place].append(part.shape)
            choices = self.mounts(part.shape, True)[0] if part.shape.volumes else ()
            choices += sites_of(self.row, part.crew)
            balanced = bool((own and own.balanced) or (self.row.locality and self.row.locality.balanced))
            tree = own.tree if own else "topology"
            specs.append(
                Spec(parent, part.locality, part.shape, part.tagging, choices, place, part.slices, tree, balanced)
            )
        wants = tuple(
            Wants(tuple(dict.fromkeys(found)), names_levels, self._fixed_flavors(crew))
            for found, (crew, names_levels) in zip(shapes, crews, strict=True)
        )
        passed = self.row.checks_passed or self.row.admitted
        return Outline(tuple(specs), wants, passed, not any(levelled) and self.is_under_repair()), list(places)

    def _fixed_flavors(self, crew: Crew) -> Picked | None:
        if not self.admission.groups:
            return None
        # Only pods that wait for room that is held for them tie an independent set to flavors.
        node = next(
            (each.node for each in crew.members if each.node and (not self.row.independent or is_unsure(each))), None
        )
        if node is None and not any(each.pod_set == crew.name for each in self.row.assignments):
            return None
        requests = {
            name for each in crew.members for name in resources_of(each.shape, self.sources.config.gpu_resource)
        }
        offers = zip(self.flavors_on_node(crew, node or ""), self.admission.groups, strict=True)
        return tuple(None if group.resources.isdisjoint(requests) else offer for offer, group in offers)
