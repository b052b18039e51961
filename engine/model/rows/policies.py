"""Who goes first and who may be evicted: queues, quotas, priorities and budgets."""

from typing import Literal

from ...config import Strategy
from .common import Labels, NodePreference, Problem, Row, Selector, Taint, Toleration, Value

#: The `shares` queue that exists even without a row.
DEFAULT_QUEUE = "Queue.scheduling.volcano.sh/default"
#: A class of this kind ranks a gang in its queue, and leaves the priority of its pods alone.
WORKLOAD_PRIORITY_CLASS = "WorkloadPriorityClass.kueue.x-k8s.io"


class Namespace(Row, frozen=True, gc=False, kw_only=True):
    kind: str = "Namespace"
    labels: Labels = {}
    #: Pairs of queue references: gangs here that name the first go to the second.
    redirects: tuple[tuple[str, str], ...] = ()


class PriorityClass(Row, frozen=True, gc=False, kw_only=True):
    kind: str = "PriorityClass.scheduling.k8s.io"
    value: int = 0
    default: bool = False
    may_preempt: bool = True
    problem: Problem | None = None
    #: Gangs in `lending` queues take it, ahead of their pods' priority, unless they name a class of this kind.
    queue_default: bool = False


class Flavor(Row, frozen=True, gc=False, kw_only=True):
    """A class of nodes that quota is counted in."""

    kind: str = "ResourceFlavor.kueue.x-k8s.io"
    node_labels: Labels = {}
    #: Pods must tolerate these to use the flavor.
    taints: tuple[Taint, ...] = ()
    #: Pods gain these.
    tolerations: tuple[Toleration, ...] = ()
    #: A reference to a Topology row.
    topology: str | None = None
    problem: Problem | None = None


class Quota(Value, frozen=True):
    """One queue's figures for one resource. `lending` queues use the first three, `shares` queues the last three."""

    resource: str
    #: A reference to a Flavor row.
    flavor: str | None = None
    nominal: int = 0
    borrowing_limit: int | None = None
    lending_limit: int | None = None
    capability: int | None = None
    deserved: int | None = None
    guarantee: int = 0


class ResourceGroup(Value, frozen=True):
    """Resources that come from one flavor, and references to the flavors to try, in order."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class NodeLimit(Value, frozen=True):
    """The most of a resource that a queue's pods may request on the nodes with one value of a label."""

    key: str
    value: str
    resource: str
    amount: int


class Queue(Row, frozen=True, gc=False, kw_only=True):
    """A node of the queue tree. Only leaves take gangs."""

    kind: str = "ClusterQueue.kueue.x-k8s.io"
    #: `lending`: nominal quota that is lent and borrowed; a parent that is only named exists, with none of its own.
    #: `shares`: ceilings and shares of the cluster; a null parent is the root that always exists.
    model: Literal["lending", "shares"] = "lending"
    parent: str | None = None
    #: False for a row that only ever has children.
    takes_gangs: bool = True
    quotas: tuple[Quota, ...] = ()
    resource_groups: tuple[ResourceGroup, ...] = ()
    weight: float = 1.0
    priority: int = 0
    #: Nothing passes a gang that waits.
    strict: bool = False
    #: Namespaces whose gangs it takes. Null takes none.
    namespace_selector: Selector | None = ()
    #: Namespaces whose own queues may name it as their parent; `*` is all.
    tenants: tuple[str, ...] = ()
    #: Its pods run only on nodes that match one of these. Null is no restriction.
    nodes: tuple[Selector, ...] | None = None
    node_preferences: tuple[NodePreference, ...] = ()
    #: Admission checks, each with the flavor that it applies to (empty for all).
    checks: tuple[tuple[str, str], ...] = ()
    #: Look for a later flavor that needs no borrowing, before borrowing.
    avoid_borrowing: bool = False
    #: Look for a later flavor that needs no preemption, before preempting.
    avoid_preemption: bool = True
    preempt_within: Literal["never", "lower", "lower_or_newer"] = "never"
    #: Whom it may evict from other queues that are over their quota.
    reclaim: Literal["never", "lower", "any"] = "never"
    #: It may evict lower priorities up to this one from other queues even while it borrows. Null forbids that.
    borrow_preempt_below: int | None = None
    reclaimable: bool = True
    #: `Held` for a stop policy; `Invalid` for a closed or malformed queue.
    problem: Problem | None = None
    #: When every flavor needs one or the other, preempt before borrowing.
    prefer_preemption: bool = False
    #: Without `nodes` of its own it takes its parent's, where the settings say so.
    inherits_nodes: bool = True
    node_limits: tuple[NodeLimit, ...] = ()
    #: With fair sharing it may evict its own work in order to borrow, even if `reclaim` is `never`.
    preempt_to_borrow: bool = False


class Route(Row, frozen=True, gc=False, kw_only=True):
    """A namespace's own name for a queue."""

    kind: str = "LocalQueue.kueue.x-k8s.io"
    namespace: str = "default"
    queue: str
    problem: Problem | None = None


class Budget(Row, frozen=True, gc=False, kw_only=True):
    """How many of the selected pods may still be evicted."""

    kind: str = "PodDisruptionBudget.policy"
    namespace: str = "default"
    selector: Selector = ()
    allowed: int = 0
    #: Pods that are already counted.
    disrupted: tuple[str, ...] = ()


class Transformation(Value, frozen=True):
    """Has `lending` queues charge other resources for one that a pod requests."""

    input: str
    #: Each with its amount, which may be negative, per unit of the input. The unit of CPU is a core here.
    outputs: tuple[tuple[str, float], ...] = ()
    #: The input is charged as well.
    retain: bool = True
    #: A resource whose amount also multiplies the outputs, if the pod requests it.
    multiply_by: str | None = None


class Settings(Row, frozen=True, gc=False, kw_only=True):
    """Choices for queues that come with the input. Null leaves a choice as it is."""

    kind: str = "ConfigMap"
    rules: Literal["proportion", "capacity"] | None = None
    drf: bool | None = None
    preempt: bool | None = None
    reclaim: bool | None = None
    #: A queue with no node restriction may use only nodes that match this.
    unrestricted_nodes: Selector | None = None
    history: bool | None = None
    history_half_life: float | None = None
    history_resource: str | None = None
    #: Queue references that history applies to. Null is all.
    history_queues: tuple[str, ...] | None = None
    #: The `namespace/name` of settings that this row could not give. Until a row gives them, nothing is evicted.
    missing: str | None = None
    #: `lending` queues charge no resource whose name starts with one of these.
    excluded_prefixes: tuple[str, ...] | None = None
    transformations: tuple[Transformation, ...] | None = None
    #: Pairs of a device class, and the resource that `lending` queues charge for its devices.
    device_class_mappings: tuple[tuple[str, str], ...] | None = None
    #: A `lending` queue lets pass the resources that it has no quota for.
    ignore_undeclared: bool | None = None
    #: `preempt`, or `reclaim`, takes no pod that its gang needs for its minimum.
    preempt_spares_minimum: bool | None = None
    reclaim_spares_minimum: bool | None = None
    #: `shares` queues never break a disruption budget.
    keep_budgets: bool | None = None
    #: Under capacity rules, how many ancestors may claim for a queue, and have to be over their share for a victim.
    ancestor_reclaim_level: int | None = None
    #: Whose `nodes` and `node_preferences` hold for a `shares` queue. `off` turns off `node_limits` too. Null is `own`.
    node_restrictions: Literal["off", "own", "inherited"] | None = None
    #: Turns on the setting of the same name. Its strategies then replace those of the config, unless they are null.
    fair_sharing: bool | None = None
    preemption_strategies: tuple[Strategy, ...] | None = None
