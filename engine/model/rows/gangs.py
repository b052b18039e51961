"""Gangs, their pod sets and their pods."""

from typing import Literal

from msgspec import Struct

from .admission import Creation
from .common import Amounts, Labels, Problem, Row, Selector, Toleration, Value
from .shapes import UNSTATED, Preference, Shape, Term

MAX_PODS_PER_GANG = 1_000_000
DEFAULT_SCHEDULER = "default-scheduler"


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
    scheduler: str = DEFAULT_SCHEDULER
    #: False if its pods will be marked as never to be evicted.
    preemptable: bool = True
    #: Null leaves `shape` as it is, whatever the LimitRanges and ResourceQuotas of its namespace say.
    creation: Creation | None = None
    #: Its pods' own priority, or a reference to their PriorityClass row. It counts against pods in no queue.
    priority: int | None = None
    priority_class: str | None = None
    #: In a template, the count that an amendment's is raised to.
    fewest: int = 0
    #: In a part of a gang, its name in the gang's `assignments`, `sites` and `updates`.
    admitted_as: str | None = None
    #: How much lower `count` is than at its start, because pods have completed.
    completed: int = 0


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
    #: Its own pod sets then only amend those of the same name: a count above 0, requests or containers, `pod_name`,
    #: the values that `selector` asks for, all `tolerations`, and a `scheduler` other than the default.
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
    #: It runs its owner's pod sets of the same names, which ask for no more pods than it still does.
    runs_for_owner: bool = False


def is_policy_part(row: Gang | None) -> bool:
    """Whether it is one of the groups into which a policy divides its pods."""
    return bool(row and row.policy and row.source and row.group)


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
    scheduler: str = DEFAULT_SCHEDULER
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
