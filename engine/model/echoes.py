"""A binding that comes back as a row of `pods` says where the pod is, and often no more."""

from collections.abc import Callable, Sequence

from msgspec import structs

from .rows import UNSTATED, Key, Pod, Row

_BLANK = Pod(name="")


def completed(
    rows: Sequence[Row], given: Callable[[Key], Row | None], planned: Callable[[Pod], Pod | None]
) -> Sequence[Row]:
    """Such a row keeps what the earlier one, or its placeholder, said, so that it does not give the room away."""
    places = [at for at, row in enumerate(rows) if type(row) is Pod and row.shape is UNSTATED and row.node]
    if not places:
        return rows
    whole = list(rows)
    for at in places:
        echo = rows[at]
        assert type(echo) is Pod
        before = given(Key(echo.kind, echo.namespace, echo.name))
        if before is None and not (echo.owners or echo.group):
            before = planned(echo)
        if type(before) is Pod and (before.uid is None or echo.uid in (None, before.uid)):
            stated = {name: value for name, value in structs.asdict(echo).items() if value != getattr(_BLANK, name)}
            whole[at] = structs.replace(before, **stated)
    return whole
