"""Adds nodes to a fork until one cycle starts all the waiting gangs that nodes can help."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from ...engine.engine import Engine
from ...engine.errors import InputError
from ...engine.model.rows import HOSTNAME, Node, Queue, Row, Topology, source_key
from ...engine.nodes.levels import ZONES
from ...engine.plan import schemas
from ...engine.plan.columns import table_of
from ...engine.plan.messages import level_title
from ...engine.plan.words import some
from ...engine.storage.resources import LARGEST
from ...engine.storage.store import Id
from ..sandbox import Sandbox
from ..usage.domains import default_tree
from .pools import Fabric, Pool, pool_name, pools_of
from .rounds import Place, Round

NOTHING, NODES, QUOTA, BOTH, OTHER = "nothing", "nodes", "quota", "nodes and quota", "something else"
_MOST_ROUNDS = 12


class ScaleUp(NamedTuple):
    #: The nodes to add, by pool and narrowest domain.
    nodes: pa.Table
    #: What each waiting gang needs in order to start.
    gangs: pa.Table


def scale_up(fork: Engine, queue: str | None, templates: Sequence[Row], now: float | None) -> ScaleUp:
    box = Sandbox(fork, now)
    nodes = box.cache.cluster.nodes
    existing = sorted((nodes.rows[slot] for slot in nodes.present.nonzero()[0].tolist()), key=lambda row: row.name)
    given = _resolved(fork, templates)
    levels, gpu = _levels(box, given), fork.config.gpu_resource
    fabric = Fabric(existing, levels)
    pools = [Pool(pool_name(each, gpu), each, [fabric.path_of(each)], is_given=True) for each in given]
    backlog = _Backlog(box, fabric, [*pools, *pools_of(box.cache, existing, fabric, gpu)], _chosen(box, queue))
    backlog.start_all(NOTHING, NODES)
    within_quota = set(backlog.added)
    if backlog.left:
        box.put([_without_limits(each) for each in fork.store.all(Queue)])
        backlog.start_all(QUOTA, BOTH)
    return ScaleUp(backlog.node_table(within_quota), backlog.gang_table())


def _resolved(engine: Engine, templates: Sequence[Row]) -> list[Node]:
    """As the engine would have them, with their accelerators and any slices that come with them."""
    nodes = [row for row in templates if type(row) is Node]
    if templates and not nodes:
        raise InputError("templates: there is no Node among them")
    if taken := [each.name for each in nodes if source_key(each) in engine.store.objects]:
        raise InputError(f"templates: Node {taken[0]}: metadata.name: the cluster has a node of this name")
    engine.apply(templates)
    resolved = [row for each in nodes for row in engine.store.objects[source_key(each)] if type(row) is Node]
    engine.apply(deleted=list(map(source_key, nodes)))
    return resolved


def _levels(box: Sandbox, templates: list[Node]) -> list[str]:
    """The default tree's levels above the host. A pool at zero may have none of them yet."""
    levels = [level.name for level in default_tree(box.cache).levels]
    topologies = sorted(box.engine.store.all(Topology), key=lambda row: row.name)
    stated = box.engine.config.levels or next((row.levels for row in topologies), ())
    if len(set(levels) - {*ZONES, HOSTNAME}) < len(set(stated) - {HOSTNAME}):
        levels = list(stated)
    elif templates and not set(levels) - {HOSTNAME}:
        levels = list(box.cache.references.finder.likely_levels(templates[0].labels))
    return [each for each in levels if level_title(each) not in ("node", "host")]


def _chosen(box: Sandbox, queue: str | None) -> list[Id]:
    statuses = [each for each in box.arrays.gang_statuses[box.engine.in_order()].tolist() if box.waits(each.id)]
    if queue is None:
        return [each.id for each in statuses]
    branches = [each for each in box.cache.queues.branches.values() if each.row.name == queue]
    if not branches and all(each.admission.route != queue for each in statuses):
        known = sorted(each.row.name for each in box.cache.queues.branches.values())
        raise InputError(f"queue: there is no queue {queue!r}" + (f"; there are {some(known)}" if known else ""))
    under = {each.id for each in box.cache.queues.order if any(x in branches for x in (each, *each.ancestors()))}
    return [each.id for each in statuses if each.admission.queue in under or each.admission.route == queue]


def _without_limits(queue: Queue) -> Queue:
    quotas = (replace(each, nominal=LARGEST, capability=None) for each in queue.quotas)
    return replace(queue, quotas=tuple(quotas))


class _Backlog:
    """Owns the nodes to add, and what each gang needs."""

    def __init__(self, box: Sandbox, fabric: Fabric, pools: list[Pool], gangs: list[Id]) -> None:
        self._box, self._fabric, self._pools = box, fabric, pools
        self.added: dict[str, Place] = {}
        #: Those that had pods waiting after the last round.
        self.left = gangs
        self._needs = dict.fromkeys(gangs, OTHER)
        self._titles: dict[Id, tuple[object, ...]] = {}

    def start_all(self, on_old_nodes: str, on_new_nodes: str) -> None:
        """A gang may choose new nodes that were meant for a later one, so each answer is tried from the start."""
        for _ in range(_MOST_ROUNDS):
            trial = Round(Sandbox(self._box.engine.fork()), self._fabric, self._pools, list(self._needs), self.added)
            trial.run()
            for root in (each for each in self.left if each in trial.started):
                is_new = root in trial.on_new_nodes
                if is_new or self._needs[root] in (OTHER, NOTHING):
                    self._needs[root] = on_new_nodes if is_new else on_old_nodes
            self.left, self._titles = [root for root in self.left if root in trial.left], trial.titles
            if not trial.taken:
                return
            self.added |= trial.taken

    def node_table(self, within_quota: set[str]) -> pa.Table:
        """New domains are numbered afresh, as some that were offered stay empty."""
        gpu, names = self._box.engine.config.gpu_resource, dict[str, str]()
        numbers: Counter[str] = Counter()
        counts: dict[Place, list[bool]] = {}
        for node, place in sorted(self.added.items()):
            counts.setdefault(place, []).append(node in within_quota)
        for value in (x for _, path in counts for x in path if x.startswith("new-") and x not in names):
            numbers[stem := value.rpartition("-")[0]] += 1
            names[value] = f"{stem}-{numbers[stem]}"
        lines = [
            (
                *(pool.name, "/".join(names.get(value, value) for value in path) or None, len(nodes)),
                *(len(nodes) * dict(pool.template.allocatable).get(gpu, 0), sum(nodes)),
            )
            for (pool, path), nodes in counts.items()
        ]
        return table_of(schemas.NEW_NODES, lines)

    def gang_table(self) -> pa.Table:
        lines = [
            (*self._titles[x][:4], needs, *self._titles[x][4:]) for x, needs in self._needs.items() if x in self._titles
        ]
        return table_of(schemas.BACKLOG, lines)
