from typing import Any, TypeVar

from numpy.typing import NDArray

_Item = TypeVar("_Item")

def encode(items: list[_Item | None], known: dict[_Item | None, int], values: list[_Item]) -> NDArray[Any]: ...
def look_up(mappings: list[dict[str, str]], key: str) -> list[str | None]: ...
