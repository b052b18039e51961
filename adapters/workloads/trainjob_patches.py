"""What a TrainJob changes in the pod templates of its runtime. Each version of the API has its own form for that."""

from collections.abc import Iterator

import msgspec
from msgspec import field

from ...engine.model.rows import Labels, Shape
from ..document import Document
from ..files.lenient import decode
from ..kubernetes.metadata import Fields, dig, untyped
from ..kubernetes.selectors import TolerationFields, match_labels, tolerations

_UNREAD_FIELDS = ("affinity", "schedulingGates", "persistentVolumeClaim", "ephemeral")
_UNREAD_MARKS = ("topology", "gangpack.io/", "gpu-", "scheduling.")
_PATCHES = ("annotations", "podSpecOverrides", "podTemplateOverrides", "runtimePatches")
_READ = ("nodeSelector", "tolerations")


class _Patch(Fields):
    """A patch, or any step on the way from it to a pod spec."""

    name: str = ""
    target_jobs: tuple["_Patch", ...] = ()
    replicated_jobs: tuple["_Patch", ...] = ()
    training_runtime_spec: "_Patch | None" = None
    template: "_Patch | None" = None
    spec: "_Patch | None" = None
    node_selector: Labels = field(default_factory=dict)
    tolerations: tuple[TolerationFields, ...] = ()

    def steps(self, jobs: tuple[str, ...] = ()) -> Iterator[tuple[str, "_Patch"]]:
        """Each step, with each replicated job that it applies to."""
        jobs = tuple(each.name for each in self.target_jobs) or jobs
        yield from ((job, self) for job in jobs)
        for inner in filter(None, (self.training_runtime_spec, self.template, self.spec)):
            yield from inner.steps(jobs)
        for inner in self.replicated_jobs:
            yield from inner.steps((inner.name,))


class _Patches(Fields):
    pod_spec_overrides: tuple[_Patch, ...] = ()
    pod_template_overrides: tuple[_Patch, ...] = ()
    runtime_patches: tuple[_Patch, ...] = ()


class _Patched(Fields):
    spec: _Patches = field(default_factory=_Patches)


_PATCHED = msgspec.json.Decoder(_Patched)


def shapes(document: Document) -> dict[str, Shape]:
    """By replicated job, its new selectors and tolerations. As in a strategic merge, those replace earlier ones."""
    spec = decode(document, _PATCHED).spec
    labels: dict[str, Labels] = {}
    tolerated: dict[str, tuple[TolerationFields, ...]] = {}
    for patch in (*spec.pod_spec_overrides, *spec.pod_template_overrides, *spec.runtime_patches):
        for job, step in patch.steps():
            if step.node_selector or step.tolerations:
                labels[job] = labels.get(job, {}) | step.node_selector
                tolerated[job] = step.tolerations or tolerated.get(job, ())
    return {
        job: Shape(
            selector=match_labels(labels[job]),
            tolerations=tolerations(tolerated[job], f"spec: the patch of {job}: tolerations"),
        )
        for job in labels
    }


def first_unread(document: Document) -> str | None:
    """Names a change that bears on where pods go, and that `shapes` leaves out."""
    job = untyped(document)
    for name in _PATCHES:
        pending = [dig(job, "spec", name)]
        while pending:
            value = pending.pop()
            if isinstance(value, list):
                pending += value
            elif isinstance(value, dict):
                for key, item in value.items():
                    if item and (key in _UNREAD_FIELDS or any(mark in key for mark in _UNREAD_MARKS)):
                        return f"spec.{name}: a change to {key}"
                pending += [item for key, item in value.items() if key not in _READ]
    return None
