"""Changes that actions lay on top of the objects that the API server shows."""

import asyncio
import weakref
from collections.abc import Callable

from msgspec.structs import replace

from ....engine.model.rows import Gang, Key, Pod, PodSetUpdate, Row

Override = Callable[[Row], Row]


def updated(update: PodSetUpdate, row: Row) -> Row:
    """A gang or a waiting pod, with more selectors and tolerations."""
    if type(row) is Gang:
        return replace(row, updates=(*row.updates, update))
    if type(row) is not Pod or row.node is not None:
        return row
    selector, tolerations = row.shape.selector + update.selector, row.shape.tolerations + update.tolerations
    return replace(row, shape=replace(row.shape, selector=selector, tolerations=tolerations))


class Overrides:
    """Owns each object's overrides, by name, and the objects whose rows the scheduler has yet to get."""

    def __init__(self, notify: Callable[[], object]) -> None:
        self._notify = notify
        self._overrides: dict[Key, dict[str, Override]] = {}
        self._dirty: set[Key] = set()

    def override(self, key: Key, name: str, change: Override, seconds: float | None = None) -> None:
        """Alters an object's rows for a while, or until it is deleted."""
        self._overrides.setdefault(key, {})[name] = change
        self._touch(key)
        if seconds is not None:
            # The timer may outlive this process's lead, and must not keep the old copy of the cluster.
            restore = weakref.WeakMethod(self.restore)
            asyncio.get_running_loop().call_later(seconds, lambda: (alive := restore()) and alive(key, name, change))

    def restore(self, key: Key, name: str, change: Override | None = None) -> None:
        overrides = self._overrides.get(key, {})
        if name in overrides and change in (None, overrides[name]):
            del overrides[name]
            if not overrides:
                del self._overrides[key]
            self._touch(key)

    def _touch(self, key: Key) -> None:
        self._dirty.add(key)
        self._notify()
