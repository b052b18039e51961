from typing import Any

from numpy.typing import NDArray

def text_buffers(
    texts: NDArray[Any], rows: NDArray[Any], numbers: NDArray[Any] | None = None
) -> tuple[NDArray[Any] | None, NDArray[Any], NDArray[Any]]: ...
def bit_lists(masks: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]: ...
