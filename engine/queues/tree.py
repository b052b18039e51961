"""Queue rows joined into trees. A fault spoils only the queues under it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import asdict, replace

from ..model.rows import DEFAULT_QUEUE, Queue, Quota, Settings, short_kind
from ..model.status import Status, first_status, status_of
from ..storage.store import Id, Store, id_of, kind_in, name_in

MAX_DEPTH = 64
#: The root of all `shares` queues.
ROOT: Id = ("", f"{kind_in(DEFAULT_QUEUE)}/root")


@dataclass(eq=False)
class Branch:
    """A queue in its tree. It never changes once the tree is built."""

    id: Id
    row: Queue
    #: False for a queue that is only named, or that always exists.
    stated: bool = True
    parent: "Branch | None" = None
    children: list["Branch"] = field(default_factory=list)
    depth: int = 0
    #: It has no siblings, nor has any of its ancestors.
    is_alone: bool = True
    status: Status | None = None
    #: The row that says which nodes its pods may use and should prefer, if any does.
    nodes_from: Queue | None = None

    def summary(self) -> tuple[object, ...]:
        """All that its records and its gangs' admissions are made from."""
        parent = self.parent and self.parent.id
        return (
            self.row,
            self.stated,
            parent,
            bool(self.children),
            self.depth,
            self.is_alone,
            self.status,
            self.nodes_from,
        )

    @property
    def title(self) -> str:
        row = self.row
        return f"{short_kind(row.kind)} {row.namespace + '/' if row.namespace else ''}{row.name}"

    def figures(self, quota: Quota) -> tuple[int | None, int | None, int | None]:
        """Capability, deserved and guarantee. A tenant cannot give itself a claim that its ancestors lack."""
        deserved, guarantee = quota.deserved, quota.guarantee
        if self.row.namespace:
            above = (each for branch in self.ancestors() for each in branch.row.quotas)
            most = [each.deserved for each in above if each.resource == quota.resource and each.deserved is not None]
            deserved = None if deserved is None else min([deserved, *most])
            guarantee = 0 if self.status else min([guarantee, *most])
        return quota.capability, deserved, guarantee or None

    def ancestors(self) -> Iterator["Branch"]:
        branch = self.parent
        while branch:
            yield branch
            branch = branch.parent


def _unstated(reference: str, row: Queue | None = None, takes_gangs: bool = False) -> Branch:
    kind, name = kind_in(reference), name_in(reference)
    if row and row.model == "lending":
        return Branch(("", reference), Queue(kind=kind, name=name, takes_gangs=False), stated=False)
    made = Queue(kind=kind, name=name, model="shares", takes_gangs=takes_gangs, preempt_within="lower", reclaim="any")
    return Branch(("", reference), made, stated=False)


def _merged(rows: list[Settings]) -> Settings:
    usable = {f"{row.namespace}/{row.name}": row for row in rows if row.missing is None}
    choices = {key: value for row in usable.values() for key, value in asdict(row).items() if value is not None}
    missing = min((row.missing for row in rows if row.missing and row.missing not in usable), default=None)
    return replace(Settings(name=""), **choices | {"kind": "", "namespace": "", "name": "", "missing": missing})


class QueueTree:
    """Owns the branches. It never changes once built."""

    def __init__(self, store: Store) -> None:
        self.branches = {id_of(row): Branch(id_of(row), row) for row in store.all(Queue)}
        self.branches.setdefault(ROOT, _unstated(ROOT[1]))
        self.branches.setdefault(("", DEFAULT_QUEUE), _unstated(DEFAULT_QUEUE, takes_gangs=True))
        self.settings = _merged(list(store.all(Settings)))
        for branch in list(self.branches.values()):
            self._attach(branch)
        self._cut_cycles()
        for branch in sorted(self.branches.values(), key=lambda each: each.id):
            if branch.parent:
                branch.parent.children.append(branch)
        roots = sorted((each for each in self.branches.values() if not each.parent), key=lambda each: each.id)
        #: Parents before children.
        self.order = [branch for each in roots for branch in _subtree(each)]
        for branch in self.order:
            _inherit(branch)
            branch.nodes_from = _nodes_from(branch, self.settings)
        #: The queues whose rules about nodes the settings turn off.
        self.unrestricted = [
            branch.row
            for branch in self.order
            if branch.nodes_from is None and (branch.row.nodes is not None or branch.row.node_limits)
        ]
        #: The queues that divide the cluster among them, parents first.
        self.shares = list(_subtree(root)) if (root := self.branches[ROOT]).row.model == "shares" else []

    def changed_since(self, earlier: "QueueTree") -> set[Id]:
        """The queues that have come, gone or changed."""
        new, old = self.branches, earlier.branches
        if self.settings != earlier.settings:
            return new.keys() | old.keys()
        kept = new.keys() & old.keys()
        return (new.keys() ^ old.keys()) | {each for each in kept if new[each].summary() != old[each].summary()}

    def find(self, namespace: str, reference: str) -> Branch | None:
        return self.branches.get((namespace, reference)) or self.branches.get(("", reference))

    def _attach(self, branch: Branch) -> None:
        row = branch.row
        if row.parent is None:
            branch.parent = self.branches[ROOT] if row.model == "shares" and branch.id != ROOT else None
            return
        parent = self.find(row.namespace, row.parent)
        if parent is None and row.model == "lending":
            parent = self.branches[("", row.parent)] = _unstated(row.parent, row)
        if parent is None or parent.row.model != row.model:
            branch.status = Status("Invalid", f"{branch.title}: its parent {name_in(row.parent)} does not exist")
        elif row.namespace and not parent.row.namespace and not {"*", row.namespace} & set(parent.row.tenants):
            branch.status = Status("Invalid", f"{branch.title}: {parent.title} does not allow its namespace")
        else:
            branch.parent = parent

    def _cut_cycles(self) -> None:
        faults = {}
        for branch in self.branches.values():
            line = list(islice(branch.ancestors(), MAX_DEPTH + 1))
            if branch in line:
                faults[branch] = "its parents form a cycle"
            elif len(set(line)) > MAX_DEPTH:
                faults[branch] = f"it lies more than {MAX_DEPTH} levels deep, or in a cycle"
        for branch, fault in faults.items():
            branch.parent, branch.status = None, Status("Invalid", f"{branch.title}: {fault}")


def _subtree(root: Branch) -> Iterator[Branch]:
    """In preorder."""
    pending = [root]
    while pending:
        yield (branch := pending.pop())
        pending += reversed(branch.children)


def _inherit(branch: Branch) -> None:
    inherited = None
    if parent := branch.parent:
        branch.depth, branch.is_alone = parent.depth + 1, parent.is_alone and len(parent.children) == 1
        inherited = parent.status
    branch.status = first_status((branch.status, status_of(branch.row.problem), _impossible(branch), inherited))


def _nodes_from(branch: Branch, settings: Settings) -> Queue | None:
    row, mode = branch.row, settings.node_restrictions
    if row.model == "shares" and mode == "off":
        return None
    if row.model == "shares" and mode == "inherited" and row.nodes is None and row.inherits_nodes and branch.parent:
        return branch.parent.nodes_from
    return row


def _impossible(branch: Branch) -> Status | None:
    """Limits that contradict those of other queues."""
    row, parent = branch.row, branch.parent
    if parent and _is_tenant_root(branch):
        first = next(each for each in parent.children if each.row.namespace == row.namespace)
        if first is not branch:
            return Status(
                "Invalid", f"{branch.title}: {first.title} is already its namespace's queue in {parent.title}"
            )
    if resource := _overpromised(branch, [each for each in branch.children if not _is_tenant_root(each)]):
        return Status("Invalid", f"{branch.title}: its children are guaranteed more {resource} than it may use")
    # A tenant's own figures must not spoil the queue that it shares with others.
    if parent and _is_tenant_root(branch):
        guaranteed = {quota.resource for quota in row.quotas if quota.guarantee}
        if resource := _overpromised(parent, parent.children, guaranteed):
            fault = f"it and its siblings are guaranteed more {resource} than {parent.title} may use"
            return Status("Invalid", f"{branch.title}: {fault}")
    return None


def _is_tenant_root(branch: Branch) -> bool:
    return bool(branch.row.namespace and branch.parent and not branch.parent.row.namespace)


def _overpromised(branch: Branch, children: list[Branch], among: set[str] | None = None) -> str | None:
    """A resource of which the children are guaranteed more than the branch's capability."""
    for quota in branch.row.quotas:
        if quota.capability is not None and (among is None or quota.resource in among):
            own = (each for child in children for each in child.row.quotas if each.resource == quota.resource)
            if sum(each.guarantee for each in own) > quota.capability:
                return quota.resource
    return None
