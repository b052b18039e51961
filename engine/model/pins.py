"""A DaemonSet's pods differ only in the node affinity that names each pod's own node.

So that they share one Shape, the row of such a bound pod has `OWN_NODE` there, and only tables spell the name out.
"""

from msgspec.structs import replace

from .rows import HOSTNAME, NODE_NAME, Pod, Requirement, Selector, Shape

#: A Shape's `any_of`. Readers refuse this as input, and it matches no node: there is nowhere else for the pod to go.
OWN_NODE: tuple[Selector, ...] = ((Requirement(NODE_NAME, "DoesNotExist", ("but its own",)),),)


def pin(node: str) -> tuple[Selector, ...]:
    return ((Requirement(NODE_NAME, "In", (node,)),),)


def names_one_node(any_of: tuple[Selector, ...]) -> bool:
    return any_of == OWN_NODE or (
        len(any_of) == 1
        and any(
            each.key in (NODE_NAME, HOSTNAME) and (each.operator, len(each.values)) == ("In", 1) for each in any_of[0]
        )
    )


def with_own_node(pods: list[Pod]) -> list[Pod]:
    """The pods, with `OWN_NODE` for those that are pinned to their node and that nothing would recreate elsewhere."""
    shapes: dict[Shape, Shape] = {}

    def unnamed(pod: Pod) -> Pod:
        if pod.node is None or pod.controlled or pod.shape.any_of != pin(pod.node):
            return pod
        shape = replace(pod.shape, any_of=OWN_NODE)
        return replace(pod, shape=shapes.setdefault(shape, shape))

    return [unnamed(pod) if pod.shape.any_of else pod for pod in pods]


def with_node_named(pod: Pod) -> Pod:
    if pod.node is None or pod.shape.any_of != OWN_NODE:
        return pod
    return replace(pod, shape=replace(pod.shape, any_of=pin(pod.node)))
