from collections.abc import Callable
from typing import Any

class Expansion:
    own_values: int
    own_characters: int
    repeated_values: int
    repeated_characters: int
    is_finite: bool
    def __init__(self, value: object, unfold: Callable[[Any], object]) -> None: ...
