"""Gives a gang's templates, and pods that are only manifests, the shapes that they will have once they are created."""

from collections.abc import Callable

from msgspec.structs import replace

from ..admission.plugins import Admitted, Policies, admit
from ..admission.resource_quotas import Usage
from ..model.rows import Creation, Pod, PodSet, Problem, Shape
from ..storage.memo import Dependencies
from ..storage.store import name_in
from .members import Member
from .objects import Subgroup
from .references import References


class PodCreation:
    """Owns what creating one gang's pods will add to ResourceQuotas."""

    def __init__(self, references: References, asked: Dependencies, on_missing: Callable[[str], None]) -> None:
        #: By the shape that the pods will have.
        self.usages: dict[Shape | None, list[Usage]] = {}
        self._references = references
        self._asked = asked
        self._on_missing = on_missing

    def admit_all(self, subgroup: Subgroup) -> Problem | None:
        """Rewrites the subgroup. Returns why the pods of one of its templates could not be created."""
        row = subgroup.row
        templates = row.pod_sets if subgroup.has_placeholders() else ()
        given = [each.creation for rows in (templates, subgroup.pods) for each in rows if each.creation]
        if not given:
            return None
        policies = self._references.creation.policies.ask(row.namespace, self._asked)
        if not any(policies) and not any(each.runtime_class for each in given):
            return None
        subgroup.pods = [self._admit_pod(pod, policies) if pod.creation else pod for pod in subgroup.pods]
        if not templates:
            return None
        admitted = [
            self._admit(each, each.creation, policies) if each.count else Admitted(each.shape) for each in templates
        ]
        sets = (replace(each, shape=found.shape) for each, found in zip(templates, admitted, strict=True))
        subgroup.row = replace(row, pod_sets=tuple(sets))
        return next((each.refusal for each in admitted if each.refusal), None)

    def _admit_pod(self, pod: Pod, policies: Policies) -> Pod:
        found = self._admit(pod, pod.creation, policies)
        return replace(pod, shape=found.shape, problem=pod.problem or found.refusal)

    def _admit(self, row: Pod | PodSet, creation: Creation | None, policies: Policies) -> Admitted:
        if creation is None:
            return Admitted(row.shape)
        references, runtime = self._references, None
        if creation.runtime_class:
            runtime, problem, missing = references.creation.runtimes.ask(creation.runtime_class, self._asked)
            if problem:
                return Admitted(row.shape, refusal=problem)
            if missing:
                self._on_missing(missing)
        priority = (
            name_in(row.priority_class) if row.priority_class else references.priorities.ask(None, self._asked).name
        )
        found = admit(row.shape, creation, policies, runtime, priority)
        if found.usage:
            self.usages.setdefault(found.shape, []).append(found.usage)
        return found

    def counts(self, member: Member) -> bool:
        """Whether the pod has yet to be created, under a ResourceQuota."""
        return bool(self.usages) and member.shape in self.usages and (member.pod is None or bool(member.pod.creation))
