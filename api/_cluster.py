from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import pyarrow as pa
from gangpack.adapters.flat import jobs as flat_jobs
from gangpack.adapters.flat import quotas as flat_quotas
from gangpack.adapters.flat.nodes import node_rows
from gangpack.adapters.flat.table import BadCell, suggestion, text
from gangpack.engine.config import Config
from gangpack.engine.engine import Engine
from gangpack.engine.errors import InputError
from gangpack.engine.model.rows import CORDON, HOSTNAME, MAINTENANCE, Gang, Key, Node, Pod, Row, Taint, source_key
from gangpack.engine.plan import allocations, schemas
from gangpack.engine.plan.columns import rows as rows_of
from gangpack.engine.plan.columns import table_of
from gangpack.engine.storage.store import id_of
from msgspec.structs import replace

from ._arguments import Time, checked_config, duration, names, seconds
from ._plan import Plan
from ._scheduler import Scheduler

#: A job's or a node's name, or several.
Names = str | int | Iterable[str | int]
#: Pod names by job.
_Pods = dict[str, list[str]]


class _State(msgspec.Struct, frozen=True):
    """All that a Cluster keeps beside its engine."""

    borrowing: bool
    #: Counts submissions and restarts.
    serial: int = 0


class _Objects:
    """The names of the engine's objects of one kind."""

    def __init__(self, engine: Engine, kind: str, namespace: str = "") -> None:
        self._store, self._kind, self._namespace = engine.store, kind, namespace

    def __contains__(self, name: object) -> bool:
        return (self._kind, self._namespace, name) in self._store.objects

    def __iter__(self) -> Any:
        return (key[2] for key in self._store.objects if key[0] == self._kind)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def key(self, name: str) -> Key:
        return Key(self._kind, self._namespace, name)

    def rows(self, given: Names, noun: str) -> list[Any]:
        try:
            wanted = list(map(text, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))
        except BadCell as error:
            raise InputError(f"{noun}: {error}") from None
        if unknown := [name for name in wanted if name not in self]:
            raise InputError(f"there is no {noun} {unknown[0]!r}{suggestion(unknown[0], self, 0.8)}")
        return [self._store.objects[self.key(name)][0] for name in dict.fromkeys(wanted)]


def _by_job(table: pa.Table) -> _Pods:
    pods = defaultdict(list)
    for job, pod in rows_of(table, "gang", "pod"):
        pods[job].append(pod)
    return pods


class Cluster(Scheduler):
    """A Scheduler that takes flat tables of nodes and jobs. What a plan binds runs, until the job finishes.

    `levels` are columns of the nodes, widest first, and `quotas` are GPUs by queue. With `borrowing`, a queue may use
    the idle quota of others until they want it back.
    """

    def __init__(
        self,
        nodes: object,
        levels: Iterable[str] = (),
        quotas: Mapping[Any, int | None] | None = None,
        *,
        borrowing: bool = False,
        config: Config | None = None,
    ) -> None:
        config = checked_config(config)
        given = names("levels", levels)
        if given and given[-1] in ("node", "name"):
            given[-1] = HOSTNAME
        super().__init__(replace(config, levels=tuple(given) or config.levels, repair_timeout=None))
        self._state = _State(bool(borrowing))
        self.set_quotas({} if quotas is None else quotas)
        self.add_nodes(nodes)

    def _own_state(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    def _restore_own_state(self, state: bytes, origin: str) -> None:
        try:
            self._state = msgspec.msgpack.decode(state, type=_State)
        except msgspec.DecodeError:
            raise InputError(f"{origin}: it is not a saved Cluster; for a Scheduler, use Scheduler.load") from None

    @property
    def _nodes(self) -> _Objects:
        return _Objects(self._engine, "Node")

    @property
    def _jobs(self) -> _Objects:
        return _Objects(self._engine, flat_jobs.KIND, flat_jobs.NAMESPACE)

    def _known(self) -> flat_jobs.Known:
        labels = {*self._engine.cache.cluster.nodes.label_keys, *self._config.levels}
        return flat_jobs.Known(self._jobs, self._nodes, labels, _Objects(self._engine, flat_quotas.KIND))

    def _add_jobs(self, rows: list[Any]) -> None:
        self._state = replace(self._state, serial=self._state.serial + len(rows))
        self._engine.apply(rows)

    def submit(self, jobs: object) -> None:
        """Queue jobs behind all earlier ones of their priority, in the order of their rows."""
        with self._lock:
            self._add_jobs(flat_jobs.job_rows(jobs, self._known(), self._config.gpu_resource, self._state.serial))

    def adopt(self, jobs: object, now: Time = None) -> None:
        """Add jobs that run already. Their column `nodes` lists each pod's node, and `started` defaults to `now`."""
        with self._lock:
            known, gpu = self._known(), self._config.gpu_resource
            rows = flat_jobs.running_job_rows(jobs, known, gpu, self._state.serial, seconds(now))
            nodes = self._nodes.rows({row.node for row in rows if isinstance(row, Pod) and row.node}, "node")
            if failed := sorted(node.name for node in nodes if not node.ready):
                raise InputError(f"jobs: column nodes: node {failed[0]!r} has failed; restore it first")
            self._add_jobs(rows)

    def schedule(self, now: Time = None, *, budget: float | None = None) -> Plan:
        """Run one cycle. Start the plan's `bindings`, and stop its `evictions`, which go back to the queue.

        Their room counts as free at once, so the next cycle binds this plan's `nominations`.
        """
        time, limit = seconds(now), duration("budget", budget)
        with self._lock:
            engine = self._engine
            snapshot, warnings = engine.schedule(time, limit)
            engine.deliver()
            if snapshot.evictions.num_rows:
                snapshot.evictions = pa.concat_tables((snapshot.evictions, self._take_off(_by_job(snapshot.evictions))))
            return Plan(snapshot, warnings)

    def finish(self, jobs: Names) -> None:
        """Remove jobs, whether they run or wait, and free what they hold."""
        with self._lock:
            rows = self._jobs.rows(jobs, "job")
            self._engine.apply(deleted=[key for job in rows for key in (source_key(job), *self._adopted(job))])

    cancel = finish

    def requeue(self, jobs: Names) -> None:
        """Free what these jobs hold, and let them wait in their old places."""
        with self._lock:
            self._restart(self._jobs.rows(jobs, "job"))

    def _adopted(self, job: Gang) -> list[Key]:
        return [source_key(pod) for pod in self._engine.cache.loader.loaded[id_of(job)].pods]

    def _restart(self, jobs: list[Gang], rows: Iterable[Row] = (), deleted: Iterable[Key] = ()) -> None:
        """A job with a new uid keeps nothing that a plan gave it."""
        self._state = replace(self._state, serial=self._state.serial + 1)
        anew = [replace(job, uid=f"{job.position}.{self._state.serial}") for job in jobs]
        self._engine.apply([*anew, *rows], [*deleted, *(key for job in jobs for key in self._adopted(job))])

    def _take_off(self, lost: _Pods, rows: Iterable[Row] = (), deleted: Iterable[Key] = ()) -> pa.Table:
        """Jobs lose these pods, along with a change to nodes. One that is left under its minimum goes back whole.

        Returns the evictions of the other pods of those.
        """
        whole, pods, released = [], [], []
        for job in self._jobs.rows(lost, "job"):
            (pod_set,), gone = job.pod_sets, set(lost[job.name])
            held = rows_of(allocations.of_gang(self._engine.cache, id_of(job)), "pod", "node")
            if len(left := [each for each in held if each[0] not in gone]) < (pod_set.minimum or pod_set.count):
                whole.append(job)
                released += [(job.namespace, pod, None, job.name, node, None, "Released") for pod, node in left]
            else:
                pods += [(job.namespace, pod, job.name) for pod in lost[job.name]]
        if pods:
            self._engine.forget(pods)
        self._restart(whole, rows, [*deleted, *(Key("Pod", namespace, pod) for namespace, pod, _ in pods)])
        return table_of(schemas.EVICTIONS, released)

    def add_nodes(self, nodes: object) -> None:
        with self._lock:
            self._engine.apply(node_rows(nodes, self._config.levels, self._config.gpu_resource, self._nodes))

    def drain_node(self, nodes: Names) -> list[str]:
        """Place nothing more on these nodes. Returns the jobs that still run there."""
        with self._lock:
            rows = self._nodes.rows(nodes, "node")
            self._engine.apply([replace(node, taints=(Taint(CORDON),)) for node in rows])
            return list(self._jobs_on(rows))

    def fail_node(self, nodes: Names) -> list[str]:
        """The nodes are down until they are restored. Returns the jobs that lost pods.

        An elastic job goes on if it still has its minimum. Any other goes back whole, and keeps its place in the queue.
        """
        with self._lock:
            rows = self._nodes.rows(nodes, "node")
            self._take_off(hit := self._jobs_on(rows), [replace(node, ready=False) for node in rows])
            return list(hit)

    def remove_node(self, nodes: Names) -> list[str]:
        """Like `fail_node`, for good."""
        with self._lock:
            rows = self._nodes.rows(nodes, "node")
            self._take_off(hit := self._jobs_on(rows), deleted=map(source_key, rows))
            return list(hit)

    def restore_node(self, nodes: Names) -> None:
        """Undo `drain_node` and `fail_node`."""
        with self._lock:
            self._engine.apply([replace(node, ready=True, taints=()) for node in self._nodes.rows(nodes, "node")])

    def set_maintenance(self, nodes: Names, start: Time, end: Time) -> None:
        """Keep the jobs that would run between these times off the nodes. With None for both, the window is off."""
        first, last = seconds(start), seconds(end)
        if (first is None) != (last is None) or (first is not None and last is not None and first >= last):
            raise InputError("start, end: give both, the start first, or neither")
        with self._lock:
            rows = self._nodes.rows(nodes, "node")
            window = {} if first is None else {MAINTENANCE: f"{first}/{last}"}
            others = ({key: value for key, value in x.labels.items() if key != MAINTENANCE} for x in rows)
            self._engine.apply([replace(x, labels=labels | window) for x, labels in zip(rows, others, strict=True)])

    def _jobs_on(self, nodes: list[Node]) -> _Pods:
        """In the order of their submission."""
        pods: _Pods = defaultdict(list)
        for node in nodes:
            for job, names_there in _by_job(allocations.on_node(self._engine.cache, node.name)).items():
                pods[job] += names_there
        jobs = sorted(self._jobs.rows(pods, "job"), key=lambda job: job.position)
        return {job.name: pods[job.name] for job in jobs}

    def set_quotas(self, quotas: Mapping[Any, int | None]) -> None:
        """Add queues, or change their GPUs. None is no limit. Lowering a quota evicts nobody by itself."""
        with self._lock:
            self._engine.apply(flat_quotas.queue_rows(quotas, self._config.gpu_resource, self._state.borrowing))
