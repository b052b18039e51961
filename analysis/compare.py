"""Running gangs beside what gangpack would have done with each, had it come last."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ..engine.devices.kinds import CLAIM
from ..engine.engine import Engine
from ..engine.gangs.info import GangInfo
from ..engine.model.rows import Claim, Gang, Key, Pod, Row, short_kind, source_key
from ..engine.plan import schemas
from ..engine.plan.columns import rows, table_of
from ..engine.plan.gang_rows import gang_table
from ..engine.plan.messages import level_title
from ..engine.plan.snapshot import take_snapshot
from ..engine.storage.store import Id, id_of
from ..kernels import records, what_if
from .audit.gangs import Partitions, broken_levels, is_under_minimum
from .usage.domains import default_tree
from .usage.gpus import Waste


class _Trial(NamedTuple):
    nodes: list[int]
    reason: str | None
    message: str | None
    #: What each placement adds to the GPUs that no pod can use: the actual one, and gangpack's.
    stranded: float
    planned_stranded: float


def comparison(fork: Engine, pods: Collection[tuple[str, str]] | None, now: float | None) -> pa.Table:
    """With `pods`, only their gangs. Each gang is taken off its nodes, planned, and put back."""
    fork.advance(now)
    loader = fork.cache.loader
    chosen = loader.loaded if pods is None else {loader.root_of_pod((space, f"Pod/{name}")) for space, name in pods}
    comparer = _Comparer(fork, fork.now)
    return table_of(schemas.COMPARISON, [row for root in sorted(filter(None, chosen)) for row in comparer.rows(root)])


class _Comparer:
    """Owns a fork, which it leaves after each gang as it found it."""

    def __init__(self, fork: Engine, now: float) -> None:
        self._engine, self._cache, self._now = fork, fork.cache, now
        self._waste, self._tree = Waste(fork.cache, fork.config), default_tree(fork.cache)
        self._partitions: Partitions = {}

    def rows(self, root: Id) -> Iterator[tuple[Any, ...]]:
        cache = self._cache
        if root not in cache.loader.loaded:
            return
        info, nodes = cache.loader.info(root), cache.cluster.nodes
        pods = [pod for pod in info.pods if pod.state == "active" and pod.node and nodes.exists(pod.node)]
        row: Pod | Gang | None = info.gang_status.row if info.gang_status else next(iter(pods), None)
        gpus, is_gang = self._gpus(info), isinstance(row, Gang) and not row.independent
        if row is None or not pods or not (gpus or is_gang):
            return
        is_partial = is_under_minimum(info)
        began = max(pod.started or pod.created or -math.inf for pod in pods)
        seconds = gpus * max(0.0, self._now - began) if math.isfinite(self._now - began) else None
        broken, actual = (
            len(broken_levels(cache, info, self._partitions)),
            [nodes.slots[pod.node or ""] for pod in pods],
        )
        trial = self._try(info, pods, actual)
        yield (
            *(row.namespace, row.name, short_kind(row.kind), [pod.name for pod in pods], gpus),
            *(self._spans(actual), broken, is_partial, seconds if is_partial else 0.0, trial.stranded),
            *(self._spans(trial.nodes), trial.planned_stranded, trial.reason, trial.message),
        )

    def _gpus(self, info: GangInfo) -> float:
        arrays = self._cache.arrays
        pods = arrays.pods.rows[info.first_pod : info.first_pod + info.pod_count]
        return float(arrays.requests.rows["thousandths"][pods["request"][pods["state"] == records.BOUND]].sum() / 1000)

    def _spans(self, nodes: Sequence[int]) -> dict[str, int]:
        tree = self._tree
        positions = tree.position[list(nodes)]
        levels = enumerate((*tree.levels, tree.names), 1) if nodes else ()
        return {level_title(level.name): len(set(tree.domain_at(at, positions).tolist())) for at, level in levels}

    def _try(self, info: GangInfo, pods: list[Pod], actual: list[int]) -> _Trial:
        engine, cache, waste = self._engine, self._cache, self._waste
        given = [each for key in self._keys(pods) for each in engine.devices.given_rows(engine.store.objects, key)]
        stranded = waste.on(actual)
        engine.apply([self._unplaced(each) for each in given])
        stranded -= waste.on(actual)
        roots = {cache.loader.root_of_pod(id_of(pod)) for pod in pods}
        gangs = [each.index for root in roots if root and (each := cache.loader.info(root)).order]
        settings = what_if.relax_policy(cache.kernel, False)
        snapshot = take_snapshot(cache, *engine.run(np.array(sorted(gangs), np.int32)), engine.now)
        what_if.restore_policy(cache.kernel, settings)
        nodes, planned = snapshot.bindings.nodes.tolist(), snapshot.bindings.table
        reason = message = None
        if not nodes:
            reason, message = next(rows(gang_table(snapshot), "reason", "message"), (None, None))
        planned_stranded = waste.on(nodes)
        engine.forget(list(rows(planned, "namespace", "pod", "gang")))
        planned_stranded -= waste.on(nodes)
        engine.apply(given)
        return _Trial(nodes, reason, message, round(stranded, 3), round(planned_stranded, 3))

    def _keys(self, pods: list[Pod]) -> set[Key]:
        """The pods, and the claims that only they use."""
        engine, keys = self._engine, set(map(source_key, pods))
        users = {f"pods/{pod.name}" for pod in pods}
        for pod in [engine.devices.given_row(engine.store.objects, key) for key in keys]:
            for use in pod.shape.claims if isinstance(pod, Pod) else ():
                key = Key(CLAIM, pods[0].namespace, use.claim or "")
                claim = engine.devices.given_row(engine.store.objects, key)
                if isinstance(claim, Claim) and users.issuperset(claim.reserved_for):
                    keys.add(key)
        return keys

    def _unplaced(self, row: Row) -> Row:
        if isinstance(row, Claim):
            return replace(row, allocation=None, reserved_for=())
        if not isinstance(row, Pod):
            return row
        names = self._engine.config.scheduler_names
        return replace(row, node=None, devices=(), started=None, scheduler=names[0] if names else row.scheduler)
