"""When each node last changed in a way that may spoil a placement on it."""


class NodeChanges:
    """Owns a clock that counts such changes, and its reading at each known node's last."""

    def __init__(self) -> None:
        self.clock = 0
        self._last: dict[str, int] = {}

    def since(self, node: str, clock: int) -> bool:
        """Whether the node has changed or gone, or somebody else has put a pod on it or taken some of its devices."""
        return node not in self._last or self._last[node] > clock

    def add(self, node: str) -> None:
        self.clock += 1
        self._last[node] = self.clock

    def note(self, node: str | None) -> None:
        if node in self._last:
            self.add(node)

    def remove(self, node: str) -> None:
        del self._last[node]
