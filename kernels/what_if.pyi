from typing import Any

from numpy.typing import NDArray

from .core import Kernel

def room(kernel: Kernel, request: int, emptied: bool) -> NDArray[Any]: ...
def share(kernel: Kernel, queue: int) -> float: ...
