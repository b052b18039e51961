"""The cluster that a study runs on: its layout, and the queues that came with it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from ...engine.config import Config
from ...engine.engine import Engine
from ...engine.errors import InputError
from ...engine.model.rows import (
    MAINTENANCE,
    MAX_AMOUNT,
    Domain,
    Flavor,
    Node,
    Queue,
    Quota,
    Route,
    Row,
    Settings,
    Topology,
)
from .layout import EVEN_LEVELS, Layout, even_nodes, is_schedulable, layout_of
from .study import Study


class World(NamedTuple):
    layout: Layout
    gpu_resource: str
    #: The manifests' own queues, with what they refer to. Empty if they have none.
    queueing: tuple[Row, ...]

    def tenants(self) -> list[str]:
        """The names of those queues that take gangs."""
        return sorted({row.name for row in self.queueing if type(row) is Queue and row.takes_gangs})

    def resized(self, nodes: int) -> "World":
        """Quotas grow and shrink with the GPUs."""
        layout = self.layout.resized(nodes)
        ratio = layout.total / self.layout.total
        return World(layout, self.gpu_resource, tuple(_scaled(row, ratio) for row in self.queueing))


def _scaled(row: Row, ratio: float) -> Row:
    def scaled(quota: Quota) -> Quota:
        amounts = {key: value for key, value in structs.asdict(quota).items() if isinstance(value, int)}
        return structs.replace(quota, **{key: min(round(value * ratio), MAX_AMOUNT) for key, value in amounts.items()})

    return structs.replace(row, quotas=tuple(map(scaled, row.quotas))) if type(row) is Queue else row


def world_of(study: Study, rows: Sequence[Row] | None, config: Config) -> World:
    """`rows` are those of the cluster's manifests, or null for the study's even cluster. It starts empty."""
    if rows is None:
        rows, levels = list(even_nodes(study.cluster, config.gpu_resource)), EVEN_LEVELS
    else:
        levels = config.levels
    nodes = [_in_service(row) for row in rows if type(row) is Node and _is_usable(row, config.gpu_resource)]
    if not nodes:
        raise InputError(f"cluster: no node is ready, is not cordoned and has {config.gpu_resource}")
    engine = Engine(Config(gpu_resource=config.gpu_resource))
    engine.change([*nodes, *(row for row in rows if type(row) is Domain)])
    layout, _ = layout_of(engine.cache, levels, [row for row in rows if type(row) is Topology])
    if not any(type(row) is Queue for row in rows):
        return World(layout, config.gpu_resource, ())
    if study.quotas:
        raise InputError("quotas: the cluster's manifests already have queues")
    return World(layout, config.gpu_resource, tuple(filter(None, map(_queueing, rows))))


def _is_usable(node: Node, gpu_resource: str) -> bool:
    return is_schedulable(node) and gpu_resource in dict(node.allocatable)


def _in_service(node: Node) -> Node:
    """A replay has a clock of its own."""
    return structs.replace(node, labels={key: value for key, value in node.labels.items() if key != MAINTENANCE})


def _queueing(row: Row) -> Row | None:
    """Traces have neither namespaces nor admission checks, and every flavor has the layout's topology."""
    if type(row) is Queue:
        return structs.replace(row, namespace_selector=(), checks=())
    if type(row) is Flavor:
        return structs.replace(row, topology=None)
    return row if type(row) in (Route, Settings) else None
