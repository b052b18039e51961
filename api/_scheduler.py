import os
import threading
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa
from gangpack.adapters.files.atomic import write_atomically
from gangpack.adapters.reader import Reader, read_keys
from gangpack.analysis.usage.capacity import Shapes, capacity_table, summary_table
from gangpack.analysis.usage.gpus import gpu_table
from gangpack.analysis.usage.queues import queue_table
from gangpack.engine.config import Config
from gangpack.engine.engine import Engine
from gangpack.engine.errors import InputError
from gangpack.engine.model.batch import Batch
from gangpack.engine.plan.allocations import allocations

from ._arguments import Time, checked_config, duration, names, optional_text, planned_pods, seconds, shapes_of
from ._plan import Plan

if TYPE_CHECKING:
    from gangpack.analysis.audit.audit import Audit
    from gangpack.analysis.explain.explain import Explanation
    from gangpack.analysis.forecast import Forecast
    from gangpack.analysis.scaling.scale_up import ScaleUp


class Scheduler:
    """A cluster's state, kept up to date by `apply` and `delete`. Calls from several threads take turns.

    With `partial`, references to a kind of which there is no object at all give a warning instead of a refusal.
    """

    def __init__(self, config: Config | None = None, *, partial: bool = False) -> None:
        self._take(Engine(checked_config(config), partial))

    def _take(self, engine: Engine) -> None:
        self._config = engine.config
        self._reader = Reader(self._config)
        self._own_engine = engine
        self._lock = threading.Lock()

    @property
    def _engine(self) -> Engine:
        """Read this under the lock. It first repairs what an interrupted call has left."""
        self._own_engine.recover()
        return self._own_engine

    def apply(self, *sources: object) -> None:
        """Add or update objects: paths, bytes, dicts, `kubernetes` client models or a Batch. All or nothing."""
        rows = self._reader.read(*sources).rows()
        with self._lock:
            self._engine.apply(rows)

    def delete(self, *sources: object) -> None:
        """Delete objects. Only their kind, namespace and name count; unknown ones are ignored."""
        keys = read_keys(*sources)
        with self._lock:
            self._engine.apply(deleted=keys)

    def replace(self, *sources: object) -> None:
        """Apply these objects and delete all others."""
        rows = self._reader.read(*sources).rows()
        with self._lock:
            self._engine.replace(rows)

    def schedule(self, now: Time = None, *, budget: float | None = None) -> Plan:
        """Run one cycle. Its bindings are assumed from then on. Without `now`, time stands still.

        After `budget` seconds no more gangs are tried. If Ctrl-C ends the call, what it had placed is taken back.
        """
        time, limit = seconds(now), duration("budget", budget)
        with self._lock:
            engine = self._engine
            plan = Plan(*engine.schedule(time, limit))
            engine.deliver()
            return plan

    def forget(self, rows: object) -> None:
        """Take back a plan, or some rows of its bindings, nominations or evictions."""
        pods = planned_pods(rows)
        with self._lock:
            self._engine.forget(pods)

    def allocations(self) -> pa.Table:
        """Who holds what now, with the columns of `bindings`: pods that run, are assumed, or have yet to end."""
        with self._lock:
            return allocations(self._engine.cache)

    def fork(self) -> Self:
        """An independent copy, with the same objects and assumptions, to try things on."""
        twin = object.__new__(type(self))
        with self._lock:
            vars(twin).update(vars(self), _own_engine=self._engine.fork(), _lock=threading.Lock())
        return twin

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that `load` needs to go on from here. The file is never left half written."""
        write_atomically(Path(path), self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote."""
        loaded = object.__new__(cls)
        loaded.__setstate__(Path(path).read_bytes(), os.fspath(path))
        return loaded

    def __getstate__(self) -> bytes:
        from gangpack.engine.saving import dump

        with self._lock:
            return dump(self._engine, self._own_state())

    def __setstate__(self, state: bytes, origin: str = "pickle") -> None:
        from gangpack.engine.saving import load

        engine, own_state = load(state, origin)
        self._take(engine)
        self._restore_own_state(own_state, origin)

    def _own_state(self) -> bytes:
        """What a subclass keeps beside the engine."""
        return b""

    def _restore_own_state(self, state: bytes, origin: str) -> None:
        if state:
            raise InputError(f"{origin}: it is a saved Cluster, so use Cluster.load")

    def _shapes(self, shapes: Iterable[Mapping[str, Any]] | None) -> Shapes:
        if shapes is None:
            return None
        given = shapes_of(shapes, self._config.gpu_resource)
        return [(self._engine.devices.restricted(shape), is_bare) for shape, is_bare in given]

    def capacity(self, shapes: Iterable[Mapping[str, Any]] | None = None, *, level: str | None = None) -> pa.Table:
        """How many pods of each shape fit in each domain, or in those of one level.

        A shape is a dict of resources or a pod spec. The default is the shapes of the waiting pods.
        """
        with self._lock:
            return capacity_table(self._engine.cache, self._shapes(shapes), optional_text("level", level))

    def capacity_summary(self, shapes: Iterable[Mapping[str, Any]] | None = None) -> pa.Table:
        """`capacity` summed up by level: its domains, those with room for a pod, and the most pods in one."""
        with self._lock:
            return summary_table(self._engine.cache, self._shapes(shapes))

    def occupancy(self) -> pa.Table:
        """Each node's GPUs, how many of them pods hold or have been given, and the gangs of those pods."""
        from gangpack.analysis.simulation.occupancy import occupancy

        with self._lock:
            return occupancy(self._engine)

    def gpus(self) -> pa.Table:
        """Free GPUs per model and domain, and how many of them are stranded or fragmented."""
        with self._lock:
            return gpu_table(self._engine.cache, self._config)

    def queues(self) -> pa.Table:
        """The queue tree, with one row per queue, flavor and resource."""
        with self._lock:
            return queue_table(self._engine.cache)

    def defrag(self, gang: str | None = None, level: str | None = None, *, now: Time = None) -> pa.Table:
        """The cheapest moves that would let a waiting gang start, or else free whole domains (by default nodes)."""
        from gangpack.analysis.defrag.defrag import defrag_table

        return defrag_table(
            self.fork()._engine, optional_text("gang", gang), optional_text("level", level), seconds(now)
        )

    def explain(self, gang: str | None = None, *, given: object = None, now: Time = None) -> "Explanation":
        """What the next cycle would do with a gang (or a pod's gang), why, and which changes would let it start.

        `given` is a source that is applied first, to ask about a job that is not submitted yet. Nothing changes.
        """
        from gangpack.analysis.explain.explain import explain

        rows = [] if given is None else self._reader.read(given).rows()
        twin = self.fork()
        twin._engine.apply(rows)
        return explain(twin._engine, optional_text("gang", gang), rows, seconds(now))

    def forecast(self, now: Time = None, *, run_time: float | None = None, exact: bool = False) -> "Forecast":
        """When each waiting gang will start. `run_time` is assumed for pods with GPUs that state none."""
        from gangpack.analysis.forecast import forecast

        return forecast(self.fork()._engine, seconds(now), duration("run_time", run_time), exact)

    def scale_up(self, queue: str | None = None, *, templates: object = None, now: Time = None) -> "ScaleUp":
        """The new nodes that would start all waiting gangs, or one queue's. `templates` has a Node per new pool."""
        from gangpack.analysis.scaling.scale_up import scale_up

        nodes = [] if templates is None else self._reader.read(templates).rows()
        return scale_up(self.fork()._engine, optional_text("queue", queue), nodes, seconds(now))

    def compare(self, pods: object = None, *, now: Time = None) -> pa.Table:
        """Each running gang, beside where gangpack would put it now. `pods` are rows that name a pod of each."""
        from gangpack.analysis.compare import comparison

        chosen = None if pods is None else [pod[:2] for pod in planned_pods(pods)]
        return comparison(self.fork()._engine, chosen, seconds(now))

    def audit(self, *, inventory: object = None, since: object = None, ignore: Collection[str] = ()) -> "Audit":
        """Faults in the topology, its hardware and the running gangs, but for the checks named in `ignore`.

        `inventory` is a CSV file or Arrow table of nodes, and `since` an earlier source, to compare the cluster with.
        """
        from gangpack.analysis.audit.audit import audit
        from gangpack.analysis.audit.inventory_file import read_inventory

        earlier = None
        if since is not None:
            earlier = Scheduler(self._config, partial=True)
            earlier.apply(since)
        listed = None if inventory is None else read_inventory(inventory)
        return audit(self.fork()._engine, listed, earlier._engine if earlier else None, names("ignore", ignore))

    def topology(self, tree: str | None = None) -> pa.Table:
        """Each node's domains in one tree: `labels`, `hypernodes`, or the name of a Topology."""
        from gangpack.analysis.audit.places import place_table

        with self._lock:
            return place_table(self._engine, optional_text("tree", tree))

    def history(self) -> bytes:
        """Past use by each namespace, for `restore_history`."""
        with self._lock:
            return self._engine.history.dump()

    def restore_history(self, data: bytes) -> None:
        with self._lock:
            self._engine.history.restore(data)

    def save_history(self, path: str | os.PathLike[str]) -> None:
        """Write `history()` to a file, which is never left half written."""
        write_atomically(Path(path), self.history())


def read(*sources: object, config: Config | None = None) -> Batch:
    """Turn objects into a Batch of Arrow tables."""
    return Reader(checked_config(config)).read(*sources)


def schedule(*sources: object, config: Config | None = None, now: Time = None) -> Plan:
    """Plan once for an export of a cluster, which may lack its queues or priority classes."""
    scheduler = Scheduler(config, partial=True)
    scheduler.apply(*sources)
    return scheduler.schedule(now)
