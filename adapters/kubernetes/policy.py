"""The scheduling policy that Kubernetes' groups and Jobs share, in its 1.36 and 1.37 forms."""

from typing import Literal

from ...engine.errors import InputError
from ...engine.model.rows import Locality
from .metadata import Fields, Present

NO_CLAIMS = "resourceClaims: gangpack does not allocate claims that a group shares"


class GangPolicy(Fields):
    min_count: int | None = None
    min_group_count: int | None = None


class Policy(Fields):
    basic: Present | None = None
    gang: GangPolicy | None = None


class TopologyKey(Fields):
    key: str = ""


class Constraints(Fields):
    topology: tuple[TopologyKey, ...] = ()


class Disruption(Fields):
    single: Present | None = None
    all: Present | None = None


class Scheduling(Fields):
    scheduling_policy: Policy | None = None
    scheduling_constraints: Constraints | None = None
    disruption_mode: str | Disruption | None = None
    resource_claims: tuple[Present, ...] = ()

    def locality(self, field: str) -> Locality | None:
        keys = self.scheduling_constraints.topology if self.scheduling_constraints else ()
        if not keys:
            return None
        if len(keys) > 1 or not keys[0].key:
            raise InputError(f"{field}.schedulingConstraints.topology: takes one entry, with a key")
        return Locality(keys[0].key, tree="label")

    def disruption(self, field: str) -> Literal["pod", "gang"] | None:
        mode = self.disruption_mode
        if mode is None:
            return None
        if isinstance(mode, Disruption):
            if mode.single and mode.all:
                raise InputError(f"{field}.disruptionMode: has both single and all")
            return "gang" if mode.all else "pod"
        if mode not in ("Pod", "PodGroup"):
            raise InputError(f"{field}.disruptionMode: {mode!r} is neither Pod nor PodGroup")
        return "gang" if mode == "PodGroup" else "pod"


def gang_policy(policy: Policy | None, field: str) -> GangPolicy | None:
    """Null for a `basic` policy."""
    if policy is None or (policy.basic is None) == (policy.gang is None):
        raise InputError(f"{field}: needs exactly one of basic and gang")
    return policy.gang
