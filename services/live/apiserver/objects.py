"""The few fields of API objects that the live scheduler needs beyond their rows."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field


class Part(Struct, rename="camel", gc=False):
    pass


class Identity(Part):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class Head(Part):
    """What the server guarantees of any object, however wrong the rest is."""

    metadata: Identity


class Owner(Part):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Metadata(Identity):
    labels: dict[str, str] | None = None
    owner_references: list[Owner] | None = None


class RunPolicy(Part):
    suspend: bool | None = None


class Spec(Part):
    node_name: str | None = None
    scheduler_name: str = "default-scheduler"
    scheduling_gates: list[dict[str, Any]] | None = None
    suspend: bool | None = None
    run_policy: RunPolicy | None = None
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

    @property
    def suspended(self) -> bool:
        return bool(self.spec.suspend or (self.spec.run_policy and self.spec.run_policy.suspend))

    def condition(self, kind: str) -> dict[str, Any]:
        return next((found for found in self.status.conditions or () if found.get("type") == kind), {})


def timestamp(precision: str = "seconds") -> str:
    """Now, as the API writes it."""
    return datetime.now(UTC).isoformat(timespec=precision).replace("+00:00", "Z")
