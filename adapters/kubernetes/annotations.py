"""gangpack's own annotations, for what a dialect has no way to say."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ...engine.devices.marks import POD_KEYS as CARD_KEYS
from ...engine.errors import InputError
from ...engine.model.rows import MAX_PODS_PER_GANG, Gang, Locality, PodSet
from ..mark_values import flag, number

GROUP = "gangpack.io"
#: A group of bare pods has no object of its own, so this kind exists only in references.
POD_GROUP_KIND = f"PodGroup.{GROUP}"

REQUIRED = f"{GROUP}/required-topology"
PREFERRED = f"{GROUP}/preferred-topology"
BALANCED = f"{GROUP}/balanced"
MIN_COUNT = f"{GROUP}/min-count"
STEP = f"{GROUP}/step"
PREEMPTABLE = f"{GROUP}/preemptable"
DISRUPTION = f"{GROUP}/disruption-mode"
POD_GROUP = f"{GROUP}/pod-group"
POD_GROUP_SIZE = f"{GROUP}/pod-group-size"
#: The live scheduler writes these: it has suspended the workload, and it has lowered the Job's parallelism from this.
SUSPENDED, PARALLELISM = f"{GROUP}/suspended", f"{GROUP}/parallelism"
#: The scheduling gate of pods that wait for gangpack to choose their node, and the annotation that then names it.
GATE, NODE = f"{GROUP}/placement", f"{GROUP}/node"
#: On a ProvisioningRequest, the gang that it is for.
GANG = f"{GROUP}/gang"

_KEYS = (REQUIRED, PREFERRED, BALANCED, MIN_COUNT, STEP, PREEMPTABLE, DISRUPTION, POD_GROUP, POD_GROUP_SIZE, *CARD_KEYS)
_MODES: dict[str | None, Literal["pod", "gang"] | None] = {None: None, "pod": "pod", "gang": "gang"}


class Wishes(Struct, frozen=True, gc=False):
    required: str | None
    preferred: str | None
    balanced: bool
    minimum: int | None
    step: int | None
    preemptable: bool
    disruption: Literal["pod", "gang"] | None
    size: int | None

    def locality(self, base: Locality | None) -> Locality | None:
        """Adds to what the dialect asks for. A required level is never replaced."""
        if not (self.required or self.preferred or self.balanced):
            return base
        base = base or Locality()
        if self.required and base.required and self.required != base.required:
            raise InputError(f"{REQUIRED}: {self.required!r} conflicts with the required level {base.required!r}")
        preferred = self.preferred or base.preferred
        if self.balanced and not preferred:
            raise InputError(f"{BALANCED}: needs a preferred level at the same place")
        required = self.required or base.required
        return replace(base, required=required, preferred=preferred, balanced=self.balanced or base.balanced)


def wishes(annotations: Mapping[str, str]) -> Wishes | None:
    """Null without any of gangpack's annotations. A misspelt one is an error, since it may be a hard rule."""
    found = False
    for key, value in annotations.items():
        if key.startswith("gangpack.io/") and key not in (SUSPENDED, PARALLELISM, NODE):
            found = True
            if key not in _KEYS:
                raise InputError(f"{key}: is none of {', '.join(known.partition('/')[2] for known in _KEYS)}")
            if not value:
                raise InputError(f"{key}: is empty")
    if not found:
        return None
    mode = annotations.get(DISRUPTION)
    if mode not in _MODES:
        raise InputError(f"{DISRUPTION}: {mode!r} is neither pod nor gang")
    return Wishes(
        annotations.get(REQUIRED),
        annotations.get(PREFERRED),
        bool(flag(annotations, BALANCED)),
        number(annotations, MIN_COUNT, 0, MAX_PODS_PER_GANG),
        number(annotations, STEP, 1, MAX_PODS_PER_GANG),
        flag(annotations, PREEMPTABLE) is not False,
        _MODES[mode],
        number(annotations, POD_GROUP_SIZE, 1, MAX_PODS_PER_GANG),
    )


def resized(pod_set: PodSet, minimum: int | None, step: int | None) -> PodSet:
    """A minimum above the count is lowered, since the count of a Job falls as its pods complete."""
    if minimum is not None:
        pod_set = replace(pod_set, minimum=min(minimum, pod_set.count))
    if step is not None:
        if pod_set.minimum is None and pod_set.count % step and not pod_set.done:
            raise InputError(f"{STEP}: {step} does not divide the count of {pod_set.count}, and there is no minimum")
        if 0 < pod_set.count < step and not pod_set.done:
            raise InputError(f"{STEP}: {step} is more than the count of {pod_set.count}")
        pod_set = replace(pod_set, step=step if pod_set.minimum is not None and step <= pod_set.count else 1)
    return pod_set


def with_minimum(gang: Gang, minimum: int) -> Gang:
    """The gang, needing this many pods in all. A set of one stays needed: it is a leader or a launcher."""
    sets = gang.pod_sets
    if len(sets) == 1:
        return replace(gang, pod_sets=(resized(sets[0], minimum, None),), minimum=None, independent=False)
    if sets:
        minimum = min(minimum, sum(each.count for each in sets))
    sets = tuple(replace(each, minimum=0) if each.count > 1 and each.minimum is None else each for each in sets)
    return replace(gang, pod_sets=sets, minimum=minimum, independent=False)


def annotated(gang: Gang, annotations: Mapping[str, str]) -> Gang:
    """The gang with the annotations of its workload or group applied."""
    wanted = wishes(annotations) if annotations else None
    if wanted is None:
        return gang
    if wanted.minimum is not None:
        gang = with_minimum(gang, wanted.minimum)
    sets = gang.pod_sets
    if wanted.step is not None:
        if not sets:
            raise InputError(f"{STEP}: needs an object with a pod template")
        sets = tuple(resized(each, None, wanted.step) if each.count > 1 else each for each in sets)
    return replace(
        gang,
        pod_sets=sets,
        independent=gang.independent and wanted.step is None,
        locality=wanted.locality(gang.locality),
        preemptable=gang.preemptable and wanted.preemptable,
        disruption=wanted.disruption or gang.disruption,
    )
