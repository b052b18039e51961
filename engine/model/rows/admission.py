"""What the API server's admission reads when a pod is created."""

from typing import Literal

from .common import Amounts, Labels, Problem, Row, Selector, Toleration, Value


class Resource(Value, frozen=True):
    """What a container, or a pod as a whole, states for one resource. Unlike null, a 0 keeps defaults away."""

    name: str
    request: int | None = None
    limit: int | None = None


class Container(Value, frozen=True):
    name: str = ""
    role: Literal["app", "init", "sidecar"] = "app"
    resources: tuple[Resource, ...] = ()


class Creation(Value, frozen=True):
    """What the API server's admission will read of a pod that has yet to be created."""

    #: In the order in which they start.
    containers: tuple[Container, ...] = ()
    #: Pod-level resources.
    resources: tuple[Resource, ...] = ()
    overhead: Amounts = ()
    #: A reference to a RuntimeClass row.
    runtime_class: str | None = None
    #: Those of a ResourceQuota's scopes `Terminating` and `CrossNamespacePodAffinity` that it is in.
    scopes: tuple[str, ...] = ()


class Limit(Value, frozen=True):
    """The bounds on one resource, for each container or for each pod."""

    resource: str
    per: Literal["Container", "Pod"] = "Container"
    least: int | None = None
    most: int | None = None
    #: Of the limit to the request, in thousandths.
    max_ratio: int | None = None


class LimitRange(Row, frozen=True, gc=False, kw_only=True):
    """Defaults and bounds for the pods that are created in its namespace."""

    kind: str = "LimitRange"
    namespace: str = "default"
    #: For containers that state no request, or no limit.
    defaults: tuple[Resource, ...] = ()
    limits: tuple[Limit, ...] = ()


class HardLimit(Value, frozen=True):
    """One line of a ResourceQuota, such as `pods`, `limits.cpu` or `requests.nvidia.com/gpu`."""

    name: str
    hard: int = 0
    #: By the pods that exist.
    used: int = 0


class ResourceQuota(Row, frozen=True, gc=False, kw_only=True):
    """How much the pods of its namespace may ask for in all. Past that, no more are created."""

    kind: str = "ResourceQuota"
    namespace: str = "default"
    limits: tuple[HardLimit, ...] = ()
    #: The pods that it counts. Each key is the name of a scope, and only `PriorityClass` has values.
    scopes: Selector = ()


class RuntimeClass(Row, frozen=True, gc=False, kw_only=True):
    """What a pod that names it gains when it is created."""

    kind: str = "RuntimeClass.node.k8s.io"
    node_labels: Labels = {}
    tolerations: tuple[Toleration, ...] = ()
    overhead: Amounts = ()
    problem: Problem | None = None
