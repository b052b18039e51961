"""Why a gang waits, in words, from the numbers that its turn recorded."""

from typing import NamedTuple

from ...kernels import records
from ..admission.resource_quotas import resource_of
from ..gangs.info import GangStatus
from ..gangs.structure import Part
from ..model.quantity import quantity
from ..model.rows import MAINTENANCE, NODE_NAME, ZONE, short_kind
from ..model.status import Status
from ..nodes.cards import accelerator_of, demand_of
from ..storage.store import kind_in, name_in
from ..volumes.needs import needs_of
from ..volumes.supply import is_free_volumes
from .exclusions import exclusion
from .snapshot import Snapshot


class Outcome(NamedTuple):
    have: float
    need: float
    expected_start: float
    each: float
    total: float
    largest: float
    scarce: int
    cycle: int
    clock: int
    placed: int
    running: int
    part: int
    subject: int
    lowest: int
    highest: int
    option: int
    reason: int
    never: int
    has_full_quota: int
    nominated: int
    listed: int


assert Outcome._fields == records.OUTCOME_DTYPE.names


def level_title(level: str) -> str:
    """A label or tier as people would call it."""
    if level.startswith("tier:"):
        return f"tier-{level.removeprefix('tier:')} domain"
    short = level.rpartition("/")[2].removeprefix("gce-topology-")
    return "node" if short in ("hostname", "metadata.name") else short


def _pods(count: float, part: Part, gang_status: GangStatus, more: bool = False) -> str:
    text = f"{count:.0f} {'more ' * more}pod" + "s" * (count != 1)
    return f"{text} of pod set {part.name}" if part.name and len(gang_status.parts) > 1 else text


def _quota(outcome: Outcome, gang_status: GangStatus, snapshot: Snapshot) -> str:
    if outcome.subject < 0:
        return f"queue {gang_status.admission.name} has too little quota for any {outcome.need:.0f} of its pods"
    if (left := snapshot.quota_left[outcome.scarce]) < outcome.need:
        outcome = outcome._replace(have=left, subject=snapshot.ceilings[outcome.scarce])
    queue, (flavor, resource) = snapshot.quota_nodes[outcome.subject]
    title = f"{short_kind(kind_in(queue[1]))} {name_in(queue[1])}"
    if queue != gang_status.admission.queue:
        title += f", which {gang_status.admission.name} is under,"
    if flavor is None and gang_status.admission.lending and resource not in gang_status.admission.without_flavor:
        return f"{title} has no quota for {resource}"
    where = f" in flavor {name_in(flavor)}" if flavor else ""
    need, have = quantity(resource, outcome.need), quantity(resource, outcome.have)
    return f"it needs {need} {resource}{where}, and {title} has {have} left"


def _topology(outcome: Outcome, part: Part, gang_status: GangStatus) -> str:
    pods = _pods(outcome.need, part, gang_status)
    levels = dict.fromkeys(
        each.locality.required for each, _ in gang_status.parts if each.locality and each.locality.required
    )
    level = part.locality.required if part.locality else None
    if level is None and part.locality and not part.slices and not gang_status.row.anti_affinity:
        level = part.locality.preferred  # it is held as required
    rules = [f"slices of {each.size} in one {level_title(each.level)}" for each in part.slices]
    if gang_status.row.anti_affinity or any(link.kind == records.AVOID_OTHER_GANGS for link in part.tagging.links):
        rules.append("its distance from other gangs")
    keeping = f" with {' and '.join(rules)}" if rules else ""
    if outcome.have < 0:
        within = f" within one {' and one '.join(map(level_title, levels))}" if levels else ""
        return f"its parts fit one by one, but not together{within}{keeping}"
    if level is None:
        return f"it needs {pods}{keeping}, and {outcome.have:.0f} fit"
    if outcome.subject < 0:
        return f"its running pods are not in one {level_title(level)} ({level})"
    if outcome.running and (outcome.part == 0 or outcome.subject > 0):
        home, pods = f"the {level_title(level)} of its running pods", _pods(outcome.need, part, gang_status, more=True)
        return f"it needs {pods} in {home}{keeping}, which has room for {outcome.have:.0f}"
    return f"it needs {pods} in one {level_title(level)}{keeping}, and the best has room for {outcome.have:.0f}"


def _hard_limit(outcome: Outcome, snapshot: Snapshot) -> str:
    _, quota, limit = snapshot.hard_limits[outcome.subject]
    need, left = (quantity(resource_of(limit), each) for each in (outcome.need, outcome.have))
    return f"creating its pods takes {need} {limit}, and ResourceQuota {quota} has {left} left"


def _resource(index: int, part: Part, snapshot: Snapshot) -> str:
    names = (accelerator_of(leaf.shape) for leaf, _ in part.walk() if leaf.shape and index == records.GPU)
    return next(filter(None, names), snapshot.resources[index])


def _pieces(outcome: Outcome, part: Part, gang_status: GangStatus, snapshot: Snapshot) -> tuple[str, str, str]:
    """Of the scarce resource: what the pods ask, what all nodes have, and the most that one has."""
    resource = _resource(outcome.scarce, part, snapshot)
    each, total, largest = (quantity(resource, amount) for amount in (outcome.each, outcome.total, outcome.largest))
    least = "at least " * (part.shape is None)
    asked = f"{_pods(outcome.need, part, gang_status)} with {least}{each} {resource}" + " each" * (outcome.need != 1)
    return asked, total, largest


def _link(part: Part) -> str:
    """The end of a message about cards, where a pod cannot take just any."""
    key = part.shape.cards.linked_by if part.shape and part.shape.cards else None
    if key == ZONE:
        return " (under single-numa-node, a pod's GPUs must be in one NUMA zone)"
    return f" (a pod's GPUs must be in one {key} group)" if key else ""


def _fragmentation(outcome: Outcome, part: Part, gang_status: GangStatus, snapshot: Snapshot) -> str:
    if outcome.have < 0:
        return f"enough is free in total, but its {outcome.need:.0f} pods do not fit on the nodes together"
    room = f"room for {outcome.have:.0f}"
    if outcome.scarce < 0:
        pods = _pods(outcome.need, part, gang_status)
        if part.shape and demand_of(part.shape):
            return f"it needs {pods}, and the free resources and the devices that its claims select leave {room}"
        apart = "enough of each resource is free, but on different nodes or cards"
        return f"it needs {pods}; {apart}, which leaves {room}{_link(part)}"
    asked, total, largest = _pieces(outcome, part, gang_status, snapshot)
    place = "card" if outcome.each < 1 else "node"
    rest = f", which leaves {room}" if outcome.have else ""
    return f"it needs {asked}; there are {total} free, but at most {largest} on one {place}{rest}"


def _too_large(outcome: Outcome, part: Part, gang_status: GangStatus, snapshot: Snapshot) -> str:
    if outcome.scarce < 0:
        pods, has_claims = _pods(outcome.need, part, gang_status), part.shape and demand_of(part.shape)
        if outcome.have:
            nodes = "the ready nodes" + (", with the devices that its claims select," if has_claims else "")
            return f"it needs {pods}, and {nodes} hold {outcome.have:.0f} when empty{_link(part)}"
        devices = "devices" if has_claims else "cards"
        return f"it needs {pods}, and no ready node has all the resources and {devices} that one asks for{_link(part)}"
    asked, total, largest = _pieces(outcome, part, gang_status, snapshot)
    if not outcome.largest and snapshot.resources[outcome.scarce] == "pods":
        return "no ready node takes any pod: a node's allocatable must state `pods`, such as 110"
    if outcome.largest < outcome.each:
        return f"it needs {asked}, and no ready node has " + (f"more than {largest}" if outcome.largest else "any")
    return f"it needs {asked}, and the ready nodes have {total}, which hold {outcome.have:.0f} of them when empty"


def _selectors(outcome: Outcome, part: Part, gang_status: GangStatus, snapshot: Snapshot) -> str:
    pods = _pods(outcome.need, part, gang_status)
    limits = "volumes, selectors" if part.shape and needs_of(part.shape).choices else "selectors"
    text = f"it needs {pods}, and the nodes that its {limits} and tolerations allow hold {outcome.have:.0f} when empty"
    if outcome.subject < 0:
        return text
    rule, nodes = gang_status.options.options[outcome.option].rules[outcome.part], snapshot.nodes
    requests = part.shape.requests if part.shape else ()
    example = exclusion(nodes, nodes.rows[outcome.subject], rule, requests, snapshot.resources[records.GPU])
    return f"{text} (for example, {example})"


def _node_limits(pods: str, outcome: Outcome, gang_status: GangStatus) -> tuple[str, str]:
    admission = gang_status.admission
    limits = [f"{quantity(x.resource, x.amount)} {x.resource} in {x.value}" for x in admission.node_limits]
    cause = (
        f"the limits of queue {admission.name} in node groups ({', '.join(limits[:4])}{', ...' * (len(limits) > 4)})"
    )
    has_rules = any(
        link.kind < records.PREFER and not link.limit for x, _ in gang_status.parts for link in x.tagging.links
    )
    room = "no way to place them together" if outcome.have < 0 else f"room for {outcome.have:.0f}"
    if has_rules:
        return "Constraints", f"it needs {pods}, and host ports, rules between pods or {cause} leave {room}"
    return "Quota", f"it needs {pods}, and {cause} leave {room}"


def _room(outcome: Outcome, part: Part, gang_status: GangStatus, snapshot: Snapshot) -> tuple[str, str]:
    pods, have = _pods(outcome.need, part, gang_status), f"{outcome.have:.0f}"
    match outcome.reason:
        case records.SELECTORS:
            return "Constraints", _selectors(outcome, part, gang_status, snapshot)
        case records.CAPACITY if outcome.subject < 0:
            return "Capacity", _too_large(outcome, part, gang_status, snapshot)
        case records.CAPACITY:
            resource = _resource(outcome.subject, part, snapshot)
            need, free = quantity(resource, outcome.need), quantity(resource, outcome.have)
            return "Capacity", f"it needs {need} {resource}, and the nodes that it may use have {free} free"
        case records.FRAGMENTATION:
            return "Fragmentation", _fragmentation(outcome, part, gang_status, snapshot)
        case records.POD_RULES if gang_status.admission.node_limits:
            return _node_limits(pods, outcome, gang_status)
        case records.POD_RULES if outcome.have < 0:
            return (
                "Constraints",
                f"{_rules(gang_status)} leave no way to place its {outcome.need:.0f} pods together",
            )
        case records.POD_RULES:
            return "Constraints", f"it needs {pods}, and {_rules(gang_status)} leave room for {have}"
        case records.SEARCH_LIMIT if outcome.subject > 0:
            return "SearchLimit", f"it fits in none of the first {outcome.subject} combinations of flavors"
        case records.SEARCH_LIMIT:
            return (
                "SearchLimit",
                f"the search for a layout of its {outcome.need:.0f} pods reached its limit (search_limit)",
            )
    return "Topology", _topology(outcome, part, gang_status)


def _is_about_empty_nodes(outcome: Outcome) -> bool:
    return outcome.reason == records.SELECTORS or (outcome.reason == records.CAPACITY and outcome.subject < 0)


def _rules(gang_status: GangStatus) -> str:
    """The gang's rules between pods, by their names in a pod spec."""
    found: list[str] = []
    for part, _ in gang_status.parts:
        if shape := part.shape:
            found += ["host ports"] * bool(shape.ports) + ["volumes that pods share"] * bool(needs_of(shape).rules)
            found += ["claims that pods share"] * bool((demand := demand_of(shape)) and demand.group)
            found += [f"pod affinity on {each.level}" for each in shape.affinity]
            found += [f"pod anti-affinity on {each.level}" for each in shape.anti_affinity]
            found += [f"spread over {each.term.level}" for each in shape.spread]
            avoided = {link.level for link in part.tagging.links if link.kind == records.AVOID and link.level}
            own = {each.level for each in shape.anti_affinity} | {each.level for each in needs_of(shape).rules}
            found += [f"other pods' anti-affinity on {level}" for level in sorted(avoided - own)]
    found += [f"spreading over {each.level}" for each in gang_status.row.spreading if each.required]
    return "rules between pods" + (f" ({', '.join(dict.fromkeys(found))})" if found else "")


def explanation(
    outcome: Outcome, gang_status: GangStatus, snapshot: Snapshot, names: dict[int, str], outdated: bool = False
) -> Status:
    """`names` has, by its index, the name of each gang in the plan that another is queued behind.

    An `outdated` outcome still shows that the gang cannot start, but others may have taken more room since.
    """
    if gang_status.blocked_by:
        return gang_status.blocked_by
    if outcome.reason == records.QUEUED:
        other = names.get(outcome.subject, "another gang")
        text = (
            f"the room that it would take is reserved for {other}"
            if outcome.have
            else f"its queue is strict, and {other} is ahead of it"
        )
        return Status("Queued", text)
    if outcome.reason == records.OUT_OF_TIME:
        return Status("SearchLimit", "the cycle's time budget ran out before its turn")
    if outcome.reason == records.QUOTA:
        reason, message = "Quota", _quota(outcome, gang_status, snapshot)
    elif outcome.reason == records.RESOURCE_QUOTA:
        reason, message = "Quota", _hard_limit(outcome, snapshot)
    elif outcome.reason > records.QUOTA:
        reason, message = _room(outcome, gang_status.parts[outcome.part][0], gang_status, snapshot)
        if outdated and not _is_about_empty_nodes(outcome):
            message = f"when it was last tried: {message}"
    elif outcome.reason == records.BLOCKED or not outcome.running:
        return Status("Capacity", "its pods, or the room held for them, went to a gang that may preempt it")
    else:
        return gang_status.partly or Status("Incomplete", "too few pods wait to make its next step in size")
    if not outcome.never or outcome.running:
        return Status(reason, message)
    return Status(reason, f"{message}; {_outlook(outcome, gang_status)}")


def _outlook(outcome: Outcome, gang_status: GangStatus) -> str:
    """For a gang that would not fit on empty nodes."""
    selector = [each for rule in gang_status.options.options[outcome.option].rules for each in rule.selector]
    if any(each.key == MAINTENANCE for each in selector):
        return "it cannot fit before a maintenance window has passed"
    if any((each.key, each.operator) == (NODE_NAME, "NotIn") for each in selector):
        return "it cannot fit while it avoids nodes by name"
    needs = (needs_of(part.shape) for part, _ in gang_status.parts if part.shape)
    if any(is_free_volumes(name) for each in needs for name, _ in each.total()):
        return "it cannot fit with the volumes that are free now"
    return "it can never fit"
