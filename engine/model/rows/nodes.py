"""Nodes, and how they are arranged."""

from .common import Amounts, Labels, Problem, Row, Selector, Taint
from .devices import Device, Inventory

#: A label that no real node can have. It names the resource that a node's GPUs stand for, if that is not the usual one.
ACCELERATOR = "accelerator resource"
#: Every node of a GKE cluster has this label.
NODE_POOL = "cloud.google.com/gke-nodepool"
#: The node label for a maintenance window, as START/END in Unix seconds.
MAINTENANCE = "gangpack.io/maintenance"
#: The key of the taint that stands for a cordon.
CORDON = "node.kubernetes.io/unschedulable"
#: A level that stands for the narrowest tier of the domain tree.
LOWEST_TIER = "tier:lowest"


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
