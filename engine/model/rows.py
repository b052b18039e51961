"""The rows that every dialect is turned into. The Arrow schemas of a Batch derive from these classes.

A row is keyed by kind, namespace and name. A kind carries its API group as kubectl writes it
(`Job.batch`, `PodGroup.scheduling.volcano.sh`); core kinds are bare (`Pod`). Rows refer to each other
by a *reference*, `kind/name`, which is looked up in the referrer's namespace and then cluster-wide.
Each row is made from one object alone: all joins happen in the engine, so order does not matter.

Amounts are exact integers: CPU in millicores, all else in whole units. Times are Unix seconds.
"""

from typing import Literal, NamedTuple

from msgspec import Struct

from ..config import Strategy

HOSTNAME = "kubernetes.io/hostname"
#: A label that no real node can have. It names the resource that a node's GPUs stand for, if that is not the usual one.
ACCELERATOR = "accelerator resource"
#: The attribute of cards that a kubelet gives to one pod only together.
ZONE = "NUMA zone"
#: Every node of a GKE cluster has this label.
NODE_POOL = "cloud.google.com/gke-nodepool"
#: The key of the taint that stands for a cordon.
#: The node label for a maintenance window, as START/END in Unix seconds.
MAINTENANCE = "gangpack.io/maintenance"
CORDON = "node.kubernetes.io/unschedulable"
#: The key that a Requirement uses to test a node's name instead of a label.
NODE_NAME = "metadata.name"
#: A label that says how a node's GPUs are served. Selectors on it follow from a pod's requests.
SERVED_BY = "gangpack.io/gpus-served-by"
#: A level that stands for the narrowest tier of the domain tree.
LOWEST_TIER = "tier:lowest"
#: The `shares` queue that exists even without a row.
DEFAULT_QUEUE = "Queue.scheduling.volcano.sh/default"
#: A class of this kind ranks a gang in its queue, and leaves the priority of its pods alone.
WORKLOAD_PRIORITY_CLASS = "WorkloadPriorityClass.kueue.x-k8s.io"
MAX_AMOUNT = 2**63 - 1
MAX_PODS_PER_GANG = 1_000_000
#: The most GPUs of a node that are told apart, and the most devices of any kind.
MAX_DEVICES, MAX_INDEXES = 64, 320
#: Of the bits for the devices that a pod holds, those that stand for its own cards.
CARDS = (1 << MAX_DEVICES) - 1
#: Device attributes that name a group of linked GPUs, closest first.
LINKS = ("nvlink", "pcie-root", "numa")

#: Resource names with their amounts, sorted by name, without zeros.
Amounts = tuple[tuple[str, int], ...]
Labels = dict[str, str]


class Key(NamedTuple):
    kind: str
    namespace: str
    name: str


#: Equal to the Key of the same fields. The collector stops tracking it, which counts where there is one for each pod.
PlainKey = tuple[str, str, str]


class Value(Struct, frozen=True, gc=False, cache_hash=True):
    """An immutable part of a row. Equal values are interchangeable, so readers may share them."""


class Problem(Value, frozen=True):
    """Why an object cannot be used as it stands. The message names the file, object and field."""

    reason: Literal["Invalid", "Unsupported", "Held"]
    message: str


class Requirement(Value, frozen=True):
    """One test of a label."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


#: Requirements that must all hold. Empty selects everything.
Selector = tuple[Requirement, ...]


class Taint(Value, frozen=True):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "NoExecute", "PreferNoSchedule"] = "NoSchedule"


class Toleration(Value, frozen=True):
    """An empty key or effect matches any. A null value matches any value."""

    key: str = ""
    value: str | None = None
    effect: str = ""


class NodePreference(Value, frozen=True):
    weight: int
    selector: Selector


class Port(Value, frozen=True):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class Term(Value, frozen=True):
    """A set of pods (or gangs), and the level at which being near them counts.

    Its scope is `namespaces` plus those that `namespace_selector` matches; the reader fills in the owner's own.
    """

    level: str
    selector: Selector
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None


class Preference(Value, frozen=True):
    """A soft term: a positive weight attracts, a negative one repels."""

    weight: int
    term: Term


class Spread(Value, frozen=True):
    """A hard limit on how unevenly the term's pods lie over its level."""

    term: Term
    max_skew: int = 1
    min_domains: int = 1
    honor_selectors: bool = True
    honor_taints: bool = False


class Device(Value, frozen=True):
    """One GPU of a node. Its place in the node's list is its index."""

    name: str = ""
    #: In MiB. 0 is unknown, and holds no pod that asks for memory.
    memory: int = 0
    healthy: bool = True
    #: The most pods that may share it. 0 is any number.
    slots: int = 0
    #: Sorted by key. The keys of LINKS say which devices of a node are close together.
    attributes: tuple[tuple[str, str], ...] = ()


class Demand(Value, frozen=True):
    """All that a pod's claims ask of a node's devices. A Scheduler makes it, and no table has it."""

    #: As the kernels read it.
    words: bytes
    #: The pod's name for the claim, and the name of the request, for each request in `words`.
    requests: tuple[tuple[str | None, str], ...] = ()
    #: The GPUs that it gets at least, and those that it may get beyond them.
    gpus: int = 0
    more_gpus: int = 0
    #: The most devices of each class.
    classes: Amounts = ()
    #: Pods that have the same share claims, and so a node.
    group: str = ""
    #: So many of the requests, from the first on, are of claims that pods share.
    shared_requests: int = 0
    #: A bit for each device that its other claims have already. Those of shared claims begin at MAX_INDEXES.
    allocated: int = 0


class Cards(Value, frozen=True):
    """Which of a node's GPUs a pod takes, and how much of each.

    With any of the three amounts it shares `count` distinct cards. Otherwise it takes the whole GPUs of its requests.
    """

    count: int = 1
    #: Thousandths of a card's compute.
    milli: int = 0
    #: MiB, plus thousandths of the card's memory.
    memory: int = 0
    memory_milli: int = 0
    #: On the devices' attributes.
    selector: Selector = ()
    #: An attribute that must have one value on all of them.
    linked_by: str | None = None
    demand: Demand | None = None


class ClaimUse(Value, frozen=True):
    """A pod's use of devices through a claim. Both names are in the pod's namespace."""

    claim: str | None = None
    #: Stands in while the claim does not exist.
    template: str | None = None
    #: The claim was made to answer the pod's requests for extended resources.
    extended: bool = False
    #: What the pod calls it. Plans otherwise give its place in the pod's list.
    name: str | None = None


class VolumeSpec(Value, frozen=True):
    """What a claim asks of a volume, or what a volume offers."""

    #: The name of a StorageClass row. Null is the default class, and empty is none.
    storage_class: str | None = None
    #: In bytes.
    storage: int = 0
    access_modes: tuple[str, ...] = ()
    #: A raw device, not a file system.
    block: bool = False
    attributes_class: str = ""
    #: On a volume's labels.
    selector: Selector = ()
    #: The one volume that a claim asks for by name.
    volume: str | None = None


class VolumeTemplate(Value, frozen=True):
    """A claim that a controller makes for a pod. It stands in while the claim does not exist."""

    #: The claim's name. `{pod}` is filled in.
    claim: str
    spec: VolumeSpec = VolumeSpec()
    #: The claim comes and goes with its pod, and no other pod's will do.
    ephemeral: bool = False


class Shape(Value, frozen=True):
    """What a pod costs and where it may run. Every pod also takes one `pods`, which is not listed."""

    requests: Amounts = ()
    selector: Selector = ()
    #: One of these must hold as well. Null is no restriction; an empty list matches no node.
    any_of: tuple[Selector, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[Port, ...] = ()
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    spread: tuple[Spread, ...] = ()
    #: References to the Volume rows (claims) that the pod mounts.
    volumes: tuple[str, ...] = ()
    node_preferences: tuple[NodePreference, ...] = ()
    pod_preferences: tuple[Preference, ...] = ()
    cards: Cards | None = None
    #: A Scheduler turns these into requests and `cards`.
    claims: tuple[ClaimUse, ...] = ()
    volume_templates: tuple[VolumeTemplate, ...] = ()


#: The shape of a pod whose row gives none.
UNSTATED = Shape()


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


class Slice(Value, frozen=True):
    """Every run of `size` ranks shares one domain of `level`."""

    level: str
    size: int
    required: bool = True


class Locality(Value, frozen=True):
    """How close together some pods must, and should, be."""

    required: str | None = None
    preferred: str | None = None
    #: What levels mean. `topology`: a label, and a domain is its whole path in the flavor's or the default
    #: topology. `label`: a label whose value alone is the domain. `tiers`: a tier's name or `tier:N` of Domain rows.
    tree: Literal["topology", "label", "tiers"] = "topology"
    #: Widest first; each size divides the one before.
    slices: tuple[Slice, ...] = ()
    #: Pod sets that name the same group meet their required and preferred levels together.
    group: str | None = None
    #: When several preferred domains are needed, fill them evenly.
    balanced: bool = False
    #: Use only flavors that have a topology, even though no level is named.
    needs_topology: bool = False


class PodSet(Struct, frozen=True, gc=False, kw_only=True):
    """Pods that a controller makes from one template. Those that do not exist yet are planned as placeholders."""

    name: str = "main"
    shape: Shape = Shape()
    #: Pods wanted at once, not counting those that have completed.
    count: int = 1
    #: Null means `count`.
    minimum: int | None = None
    #: The set runs only at multiples of this.
    step: int = 1
    #: Ranks that have completed, as inclusive ranges. Placeholders take the lowest other ranks.
    done: tuple[tuple[int, int], ...] = ()
    #: Pods per replica, where pods are indexed in two steps: rank = replica * replica_size + index.
    replica_size: int = 0
    #: A placeholder's name. `{index}` and `{replica}` are filled in. Null means `<gang>-<set>-{index}`.
    pod_name: str | None = None
    #: The index of rank 0, in pod names and in the `index` of real pods.
    first_index: int = 0
    #: The labels that its pods will carry.
    labels: Labels = {}
    locality: Locality | None = None
    scheduler: str = "default-scheduler"
    #: False if its pods will be marked as never to be evicted.
    preemptable: bool = True
    #: Null leaves `shape` as it is, whatever the LimitRanges and ResourceQuotas of its namespace say.
    creation: Creation | None = None
    #: Its pods' own priority, or a reference to their PriorityClass row. It counts against pods in no queue.
    priority: int | None = None
    priority_class: str | None = None
    #: In a template, the count that an amendment's is raised to.
    fewest: int = 0


class Subgroups(Value, frozen=True):
    """Splits a gang's pods into one group per distinct value of `keys`."""

    name: str
    selector: Selector = ()
    keys: tuple[str, ...] = ()
    #: The pods that a group needs, and the groups that the gang needs.
    size: int = 1
    minimum: int = 0
    locality: Locality | None = None


class Spreading(Value, frozen=True):
    """Keeps a gang out of the domains that already hold too large a share of the gangs like it in its namespace."""

    #: A node label.
    level: str
    #: In thousandths of the pods of the gangs that are counted.
    max_share: int
    required: bool = True
    #: The labels of the gangs that are counted.
    selector: Selector = ()


class Progress(Value, frozen=True):
    """How far a row has got with the ranks of its owner's pod set that it runs."""

    pod_set: str
    first_rank: int
    size: int
    #: The pods that it still wants at once.
    remaining: int
    #: Its own indexes that have completed, as inclusive ranges.
    done: tuple[tuple[int, int], ...] = ()


class ImpliedGroup(Value, frozen=True):
    """What a workload's templates say of a group that has no object of its own."""

    minimum: int | None = None
    locality: Locality | None = None


class Assignment(Value, frozen=True):
    """A flavor that another controller has already given to a pod set's resource."""

    pod_set: str
    resource: str
    flavor: str
    #: The quota that the whole pod set holds there, whether or not its pods run.
    amount: int = 0


class Site(Value, frozen=True):
    """The nodes that another controller has already given to a pod set: those that match one of the selectors."""

    pod_set: str
    any_of: tuple[Selector, ...]


class PodSetUpdate(Value, frozen=True):
    """What another controller adds to the pods of an admitted pod set. An empty name stands for every pod set."""

    pod_set: str
    selector: Selector = ()
    tolerations: tuple[Toleration, ...] = ()


class Row(Struct, frozen=True, gc=False, kw_only=True):
    kind: str
    namespace: str = ""
    name: str


class Gang(Row, frozen=True, gc=False, kw_only=True):
    """A workload, or a policy for pods that name it. Rows joined by `owner` or `group` are planned as one gang.

    A row whose `owner` exists adds no placeholders. If it is a `policy`, the fields that it sets override the owner's.
    A row with a `group` is a part of that one, with its own minimum and locality, and waits until it exists.
    """

    kind: str = "Gang"
    namespace: str = "default"
    uid: str | None = None
    #: The object's name, where one object makes several gangs.
    source: str | None = None
    owner: str | None = None
    group: str | None = None
    policy: bool = False
    labels: Labels = {}
    created: float | None = None
    #: A reference to a Queue or Route row.
    queue: str | None = None
    priority: int | None = None
    #: A reference to a PriorityClass row, used when `priority` is null.
    priority_class: str | None = None
    pod_sets: tuple[PodSet, ...] = ()
    #: A reference to the Gang row whose pod sets it uses, and whose problem, priority and locality fill in for its own.
    #: Its own pod sets then only amend those of the same name: a count above 0, requests or containers, `pod_name`.
    template: str | None = None
    #: False waits for real pods, and holds no room for those that do not exist yet.
    placeholders: bool = True
    #: Its controller makes some pods only once others run, so they never all wait at once.
    staged: bool = False
    #: Pods needed in total. Null means every pod set's minimum, or with no pod sets, every pod.
    minimum: int | None = None
    #: Its pods do not depend on each other: each starts, and may be evicted, alone.
    independent: bool = False
    #: Pods needed per pod set name, for pods that come without a template.
    set_minimums: Amounts = ()
    #: Parts (rows that name this one as their `group`) needed. Null means all.
    minimum_groups: int | None = None
    #: The gang starts only if this much is free and within quota.
    minimum_resources: Amounts = ()
    #: Succeeded pods count towards the minimum.
    counts_succeeded: bool = False
    #: Levels over all its pods. Slices are not allowed here.
    locality: Locality | None = None
    subgroups: tuple[Subgroups, ...] = ()
    #: Other gangs, by their labels, that it must not share a domain with. Levels are read as `tiers`.
    anti_affinity: tuple[Term, ...] = ()
    preferences: tuple[Preference, ...] = ()
    #: Whether eviction takes single pods or all of them. Null means single pods.
    disruption: Literal["pod", "gang"] | None = None
    may_preempt: bool = True
    preemptable: bool = True
    #: The longest that it will run, in seconds.
    run_time: float | None = None
    #: The longest that any one of its pods will run, counted from that pod's own start.
    pod_run_time: float | None = None
    started: float | None = None
    #: It has its quota from another controller: it is charged, but not checked.
    admitted: bool = False
    assignments: tuple[Assignment, ...] = ()
    #: They hold for a pod set until one of its pods is bound. Replacements may go elsewhere.
    sites: tuple[Site, ...] = ()
    #: Its queue's admission checks have all passed.
    checks_passed: bool = False
    #: It asks for nothing more.
    finished: bool = False
    problem: Problem | None = None
    updates: tuple[PodSetUpdate, ...] = ()
    #: Its stated minimum is 0. It starts with `minimum` pods, but no policy spares them for that.
    no_minimum: bool = False
    #: A reference to an earlier `policy` row that this one takes over from, once it is `admitted`.
    replaces: str | None = None
    #: They hold until the gang has its first pod on a node.
    spreading: tuple[Spreading, ...] = ()
    #: Stands in for the row that `group` names.
    implied_group: ImpliedGroup | None = None
    progress: Progress | None = None
    #: Its controller makes no pods until it is resumed.
    suspended: bool = False
    #: Orders gangs of equal priority and creation time, ahead of their names.
    position: int = 0


class Pod(Row, frozen=True, gc=False, kw_only=True):
    """A pod that exists. With a `node`, it holds capacity until it has succeeded or failed."""

    kind: str = "Pod"
    namespace: str = "default"
    uid: str | None = None
    labels: Labels = {}
    #: A row with a `node` and a null or no shape only amends the pod of its name, or else takes its pod set's shape.
    shape: Shape = UNSTATED
    node: str | None = None
    #: The indexes of the GPUs that it holds there, where that is known.
    devices: tuple[int, ...] = ()
    state: Literal["active", "terminating", "succeeded", "failed"] = "active"
    #: A gang that it belongs to, and waits for.
    group: str | None = None
    #: Gangs that it belongs to if they exist; the first that does counts. Used when there is no `group`.
    owners: tuple[str, ...] = ()
    #: A gang that has no object of its own: the one that `group` names, or else this pod's when no owner exists.
    implied: Gang | None = None
    #: Null means its gang's only pod set, or else `main`.
    pod_set: str | None = None
    index: int | None = None
    replica: int = 0
    #: Used when its gang has no template for its pod set.
    locality: Locality | None = None
    scheduler: str = "default-scheduler"
    priority: int | None = None
    priority_class: str | None = None
    may_preempt: bool = True
    preemptable: bool = True
    #: A controller would recreate it.
    controlled: bool = False
    created: float | None = None
    started: float | None = None
    run_time: float | None = None
    problem: Problem | None = None
    #: Set only for a manifest that the API server has not admitted yet.
    creation: Creation | None = None


class DeviceId(Value, frozen=True):
    driver: str
    pool: str
    device: str


class Inventory(Value, frozen=True):
    """The devices in a node's slices. A Scheduler makes it, and no table has it."""

    #: As the kernels read it.
    words: bytes
    #: These have the indexes from 0 on, and the others those from MAX_DEVICES on.
    gpus: tuple[DeviceId, ...] = ()
    others: tuple[DeviceId, ...] = ()


class Node(Row, frozen=True, gc=False, kw_only=True):
    """A machine. A cordon is the taint `node.kubernetes.io/unschedulable`."""

    kind: str = "Node"
    labels: Labels = {}
    #: Without `pods` it holds nothing.
    allocatable: Amounts = ()
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    #: Empty means as many equal GPUs as it has allocatable. Otherwise its healthy devices are its GPUs.
    devices: tuple[Device, ...] = ()
    inventory: Inventory | None = None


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


class Topology(Row, frozen=True, gc=False, kw_only=True):
    """Node labels, widest first."""

    kind: str = "Topology.kueue.x-k8s.io"
    levels: tuple[str, ...] = ()
    problem: Problem | None = None
    #: Pairs of another name for a level, and its label.
    aliases: tuple[tuple[str, str], ...] = ()


class Domain(Row, frozen=True, gc=False, kw_only=True):
    """A part of the tier tree, which lists its members. Lower tiers are closer."""

    kind: str = "HyperNode.topology.volcano.sh"
    tier: int = 1
    tier_name: str | None = None
    children: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    #: RE2 patterns, searched for anywhere in a node's name.
    node_patterns: tuple[str, ...] = ()
    node_selectors: tuple[Selector, ...] = ()
    problem: Problem | None = None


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


class Volume(Row, frozen=True, gc=False, kw_only=True):
    """A claim or a volume: a pod that mounts it obeys its limits and those of the row it `uses`."""

    kind: str = "PersistentVolume"
    uses: str | None = None
    #: Null is no restriction.
    any_of: tuple[Selector, ...] | None = None
    #: At most one pod may mount it.
    exclusive: bool = False
    problem: Problem | None = None
    uid: str | None = None
    labels: Labels = {}
    #: A claim that has this and `uses` nothing is not bound yet.
    spec: VolumeSpec | None = None
    #: A volume's CSI driver.
    driver: str | None = None
    #: A volume without a CSI driver is attached to its node all the same.
    attached: bool = False
    #: A volume may go to any claim that it suits.
    free: bool = False
    #: The node that was selected for an unbound claim.
    node: str | None = None
    #: The claim that a volume is bound to or kept for, as `namespace/name`; or the name of the pod that owns a claim.
    holder: str | None = None
    holder_uid: str | None = None


class StorageClass(Row, frozen=True, gc=False, kw_only=True):
    kind: str = "StorageClass.storage.k8s.io"
    #: Its provisioner. Null if only existing volumes can be bound.
    driver: str | None = None
    #: Its claims are bound only once a pod that mounts them has a node.
    waits: bool = False
    #: The nodes for which it provisions. Null is no restriction.
    any_of: tuple[Selector, ...] | None = None
    #: The newest of those that have this serves claims that name no class.
    default: bool = False
    created: float | None = None
    problem: Problem | None = None


class VolumeDriver(Row, frozen=True, gc=False, kw_only=True):
    """A CSI driver. One without a row has these defaults."""

    kind: str = "CSIDriver.storage.k8s.io"
    #: It attaches volumes to nodes, so that one that is `ReadWriteOnce` serves one node at a time.
    attaches: bool = True
    #: It provisions only where a StorageCapacity row says that it can.
    reports_capacity: bool = False


class StorageCapacity(Row, frozen=True, gc=False, kw_only=True):
    """The largest volume of a class that can be provisioned for some nodes."""

    kind: str = "CSIStorageCapacity.storage.k8s.io"
    storage_class: str
    selector: Selector = ()
    #: In bytes.
    storage: int = 0


class AttachLimit(Value, frozen=True):
    driver: str
    volumes: int


class AttachLimits(Row, frozen=True, gc=False, kw_only=True):
    """How many volumes the node of this name can have attached."""

    kind: str = "CSINode.storage.k8s.io"
    #: Other drivers have none.
    limits: tuple[AttachLimit, ...] = ()


class Attribute(Value, frozen=True):
    """A fact about a device. The name has a domain, as in `gpu.nvidia.com/productName`."""

    name: str
    type: Literal["string", "int", "bool", "version", "quantity"] = "string"
    value: str = ""


class Counter(Value, frozen=True):
    """An amount that the partitions of a device draw on, or what one of them draws."""

    counter_set: str
    name: str
    thousandths: int


class Offer(Value, frozen=True):
    """A device as its driver lists it."""

    name: str
    attributes: tuple[Attribute, ...] = ()
    capacity: tuple[Attribute, ...] = ()
    taints: tuple[Taint, ...] = ()
    #: Several claims may hold it at once.
    shareable: bool = False
    #: Why it is not allocated, as the end of "devices that".
    uncovered: str | None = None
    #: Only a whole GPU counts as the GPU resource.
    type: Literal["gpu", "gpu-part", "other"] = "gpu"
    consumes: tuple[Counter, ...] = ()


class DeviceSlice(Row, frozen=True, gc=False, kw_only=True):
    """Some of a pool's devices. A pool counts once all `slices` of its newest generation are present."""

    kind: Literal["ResourceSlice.resource.k8s.io"] = "ResourceSlice.resource.k8s.io"
    driver: str
    pool: str
    generation: int = 0
    slices: int = 1
    #: Null for devices that several nodes reach.
    node: str | None = None
    devices: tuple[Offer, ...] = ()
    counters: tuple[Counter, ...] = ()


class DeviceClass(Row, frozen=True, gc=False, kw_only=True):
    kind: Literal["DeviceClass.resource.k8s.io"] = "DeviceClass.resource.k8s.io"
    #: CEL expressions that must all hold.
    selectors: tuple[str, ...] = ()
    #: Its devices also answer requests for this resource.
    resource: str | None = None
    created: float | None = None
    problem: Problem | None = None


class DeviceTaint(Row, frozen=True, gc=False, kw_only=True):
    """Taints for the devices of slices. Null matches any driver, pool or device."""

    kind: str = "DeviceTaintRule.resource.k8s.io"
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    taints: tuple[Taint, ...] = ()
    #: The devices must also be of this class, and pass these CEL expressions.
    device_class: str | None = None
    selectors: tuple[str, ...] = ()


class Zone(Value, frozen=True):
    capacity: Amounts = ()
    available: Amounts = ()


class NodeZones(Row, frozen=True, gc=False, kw_only=True):
    """The kubelet of the node of this name admits a pod only if one of these zones has all its GPUs."""

    kind: str = "NodeResourceTopology.topology.node.k8s.io"
    #: Empty under a policy that admits any pod.
    zones: tuple[Zone, ...] = ()


class DeviceRequest(Value, frozen=True):
    """Requests named `a/x`, `a/y` and so on are alternatives, of which the first that fits is served."""

    name: str
    device_class: str
    count: int = 1
    #: CEL expressions that must hold as well as those of the class.
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    #: It takes every device of the node that it selects, whatever `count` says.
    all: bool = False


class DeviceMatch(Value, frozen=True):
    """An attribute that must be equal on the devices of some requests. Empty means all requests."""

    attribute: str
    requests: tuple[str, ...] = ()
    #: It must differ on all of them instead.
    distinct: bool = False


class Claim(Row, frozen=True, gc=False, kw_only=True):
    """A claim for devices, or a template from which each pod gets one."""

    kind: Literal[
        "ResourceClaim.resource.k8s.io", "ResourceClaimTemplate.resource.k8s.io", "ComputeDomain.resource.nvidia.com"
    ] = "ResourceClaim.resource.k8s.io"
    namespace: str = "default"
    requests: tuple[DeviceRequest, ...] = ()
    matches: tuple[DeviceMatch, ...] = ()
    #: The devices that it holds. Null until it is allocated.
    allocation: tuple[DeviceId, ...] | None = None
    #: Its consumers, as `pods/NAME`.
    reserved_for: tuple[str, ...] = ()
    problem: Problem | None = None
    #: It stands in for the template of this name, which its controller will make.
    makes: str | None = None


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


class Notice(Row, frozen=True, gc=False, kw_only=True):
    """A warning about an object. It lasts as long as the object does."""

    message: str


#: A Batch's tables, by name.
TABLES: dict[str, type[Row]] = {
    "nodes": Node,
    "pods": Pod,
    "gangs": Gang,
    "namespaces": Namespace,
    "priority_classes": PriorityClass,
    "topologies": Topology,
    "domains": Domain,
    "flavors": Flavor,
    "queues": Queue,
    "routes": Route,
    "volumes": Volume,
    "storage_classes": StorageClass,
    "volume_drivers": VolumeDriver,
    "storage_capacities": StorageCapacity,
    "attach_limits": AttachLimits,
    "device_slices": DeviceSlice,
    "device_classes": DeviceClass,
    "node_zones": NodeZones,
    "device_taints": DeviceTaint,
    "claims": Claim,
    "budgets": Budget,
    "settings": Settings,
    "notices": Notice,
    "limit_ranges": LimitRange,
    "resource_quotas": ResourceQuota,
    "runtime_classes": RuntimeClass,
}


def plain_key(row: Row) -> PlainKey:
    """The object that a row was made from. Applying an object replaces all of its rows."""
    return row.kind, row.namespace, row.source or row.name if type(row) is Gang else row.name


def source_key(row: Row) -> Key:
    return Key._make(plain_key(row))


def short_kind(kind: str) -> str:
    return kind.partition(".")[0]
