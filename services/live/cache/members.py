"""The pods that this scheduler has bound, by node."""

from collections.abc import Set

from msgspec import structs

from ....engine.model.rows import Key, Pod
from .ownership import key_of


class Members:
    """Owns those pods as the API server shows them, and the list of those whose node has failed."""

    def __init__(self) -> None:
        #: Active pods whose node has become unready or has gone. The reporter empties it.
        self.endangered: dict[Key, str] = {}
        self._by_node: dict[str, dict[Key, Pod]] = {}
        self._nodes: dict[Key, str] = {}
        self._unready: set[str] = set()

    def nodes(self) -> Set[str]:
        return self._by_node.keys()

    def on(self, node: str) -> list[Pod]:
        return list(self._by_node.get(node, {}).values())

    def put(self, pod: Pod, node_is_gone: bool) -> Pod:
        """Returns the row to plan with. A pod on a deleted node is lost, though it takes a minute to be collected."""
        key, node = key_of(pod), pod.node or ""
        self._nodes[key] = node
        self._by_node.setdefault(node, {})[key] = pod
        if pod.state != "active":
            return pod
        if node_is_gone or node in self._unready:
            self.endangered[key] = "has been deleted" if node_is_gone else "is not ready"
        return structs.replace(pod, state="terminating") if node_is_gone else pod

    def remove(self, key: Key) -> None:
        if (node := self._nodes.pop(key, None)) is not None:
            del self._by_node[node][key]
            if not self._by_node[node]:
                del self._by_node[node]

    def follow_node(self, node: str, ready: bool | None) -> None:
        """Null for a node that has gone."""
        if ready is not False:
            self._unready.discard(node)
        elif node not in self._unready:
            self._unready.add(node)
            self.endangered |= {key_of(pod): "is not ready" for pod in self.on(node) if pod.state == "active"}
