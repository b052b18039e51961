"""The few fields of API objects that the live scheduler needs beyond their rows."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field

from ....adapters.kubernetes.annotations import GANG, NODE, PARALLELISM, SUSPENDED
from ....adapters.kueue.marks import GROUP as KUEUE
from ....adapters.kueue.marks import MIN_PARALLELISM


class Part(Struct, rename="camel", gc=False):
    pass


class Identity(Part):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None


class Head(Part):
    """What the server guarantees of any object, however wrong the rest is."""

    metadata: Identity


class Owner(Part):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Annotations(Part):
    suspended: str | None = field(default=None, name=SUSPENDED)
    node: str | None = field(default=None, name=NODE)
    gang: str | None = field(default=None, name=GANG)
    parallelism: str | None = field(default=None, name=PARALLELISM)
    min_parallelism: str | None = field(default=None, name=MIN_PARALLELISM)
    completions_follow: str | None = field(default=None, name=f"{KUEUE}/job-completions-equal-parallelism")


class Metadata(Identity):
    annotations: Annotations = field(default_factory=Annotations)
    labels: dict[str, str] | None = None
    owner_references: list[Owner] | None = None


class Spec(Part):
    node_name: str | None = None
    scheduler_name: str = "default-scheduler"
    scheduling_gates: list[dict[str, Any]] | None = None
    parallelism: Any = None
    managed_by: str | None = None
    #: A DeviceClass's, which goes into allocations.
    config: Any = None


class State(Part):
    phase: str = ""
    conditions: list[dict[str, Any]] | None = None
    nominated_node_name: str | None = None
    active: Any = None


class Details(Part):
    """A pod, workload, group or device class."""

    metadata: Metadata
    spec: Spec = field(default_factory=Spec)
    status: State = field(default_factory=State)

    def condition(self, kind: str) -> dict[str, Any]:
        return next((found for found in self.status.conditions or () if found.get("type") == kind), {})


def timestamp(precision: str = "seconds") -> str:
    """Now, as the API writes it."""
    return datetime.now(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def stamped(details: Details | None, wanted: dict[str, Any]) -> dict[str, Any]:
    """A condition with the time at which it took on its status."""
    found = details.condition(wanted["type"]) if details else {}
    since = found.get("lastTransitionTime") if found.get("status") == wanted["status"] else None
    return wanted | {"lastTransitionTime": since or timestamp()}
