"""Replaces the claims in members' shapes by what they ask of nodes, so that pods with like claims lie in one leaf."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from ...kernels import records
from ..model.rows import Pod, PodSet, Shape, VolumeTemplate
from ..model.status import Status
from ..storage.memo import Dependencies
from ..volumes.catalog import POD, has_volumes
from ..volumes.needs import NO_NEEDS, MountedShape, Needs, with_needs
from ..volumes.volumes import Volumes, questions
from .members import Member, PodSetMembers, conforms, is_unsure
from .names import placeholder_names


def has_claims_per_rank(shape: Shape) -> bool:
    """Whether each placeholder has claims of its own, which may exist already."""
    templates = shape.volume_templates
    return bool(templates) and any(POD in each.claim and not each.ephemeral for each in templates)


def _numbered(prefix: object, first: int, run: Member) -> Iterator[str]:
    return (f"{prefix}{first + rank}" for rank in run.ranks)


def _made_by(template: PodSet | None) -> tuple[VolumeTemplate, ...]:
    return template.shape.volume_templates if template else ()


class Mounter:
    """Looks up the claims of one gang. It owns what keeps the gang waiting, and the shapes that it has made."""

    def __init__(self, volumes: Volumes, namespace: str, asked: Dependencies) -> None:
        self.statuses: list[Status | None] = []
        #: Kinds that the input lacks altogether.
        self.missing: set[str] = set()
        #: For each shape that it has made, one that it was made from.
        self.origins: dict[Shape, Shape] = {}
        self._volumes, self._namespace, self._asked = volumes, namespace, asked
        self._shapes: dict[tuple[Shape, Needs], MountedShape] = {}

    def mount(self, pod_set: PodSetMembers, gang: str) -> None:
        pod_set.members = [each for member in pod_set.members for each in self._mounted(member, pod_set, gang)]
        for member in pod_set.leaving:
            if member.pod and has_volumes(member.shape):
                member.shape = self.bound(member.pod, pod_set.template)

    def bound(self, pod: Pod, template: PodSet | None) -> Shape:
        claims = questions(self._namespace, pod.shape, pod.name, _made_by(template))
        return self._shape(pod.shape, self._volumes.of_bound(claims, self._asked))

    def waiting(self, pod: Pod, template: PodSet | None) -> tuple[Shape, Status | None]:
        """A pod that is as its template said, but for its claims' names, gets the shape of a like placeholder."""
        claims, shape = questions(self._namespace, pod.shape, pod.name, _made_by(template)), pod.shape
        found = self._volumes.of_waiting(claims, pod, self._asked)
        self.missing.update(found.missing)
        if template and conforms(self._shape(shape, NO_NEEDS), self._shape(template.shape, NO_NEEDS)):
            shape = template.shape
        return self._shape(shape, found.needs), found.status

    def _shape(self, shape: Shape, needs: Needs) -> MountedShape:
        if (known := self._shapes.get((shape, needs))) is None:
            known = self._shapes[shape, needs] = with_needs(shape, needs)
            self.origins[known] = shape
        return known

    def _mounted(self, member: Member, pod_set: PodSetMembers, gang: str) -> Iterator[Member]:
        pod, template = member.pod, pod_set.template
        if not has_volumes(member.shape):
            yield member
        elif pod is None:
            assert template
            yield from self._placeholders(member, template, pod_set.unusable, gang)
        elif member.state == records.BOUND:
            yield replace(member, shape=self.bound(pod, template))
        else:
            shape, status = self.waiting(pod, template)
            if status is None:
                yield replace(member, shape=shape)
            elif member.assumed and not is_unsure(member):  # its binding may be on its way
                self.statuses.append(status)
                yield replace(member, shape=member.assumed.shape or shape)
            else:
                pod_set.unusable.append(status)

    def _placeholders(self, run: Member, template: PodSet, unusable: list[Status], gang: str) -> Iterator[Member]:
        def look_up(name: str) -> tuple[Shape, Status | None]:
            claims = questions(self._namespace, run.shape, name, exists=False)
            found = self._volumes.of_waiting(claims, None, self._asked)
            self.missing.update(found.missing)
            return self._shape(run.shape, found.needs), found.status

        if not has_claims_per_rank(run.shape):
            shape, status = look_up("")
            self.statuses.append(status)
            yield replace(run, shape=shape)
            return
        start, (names, first) = 0, placeholder_names(template, run.ranks, gang)
        for (shape, status), alike in groupby(map(look_up, names if first is None else _numbered(names, first, run))):
            end = start + len(list(alike))
            if status:
                unusable += [status] * (end - start)
            else:
                yield replace(run, ranks=run.ranks[start:end], shape=shape)
            start = end
