from typing import Any

from numpy.typing import NDArray

def changed_items(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]: ...
