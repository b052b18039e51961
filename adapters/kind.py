"""What a dialect says about each kind that it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from ..engine.model.rows import Problem, Row
from .context import Context
from .document import Document

Converter = Callable[[Document, Context], Sequence[Row]]
Salvager = Callable[[Document, Context, Problem], Sequence[Row]]


def qualified(group: str, kind: str) -> str:
    """A kind as rows spell it."""
    return f"{kind}.{group}" if group else kind


@dataclass(frozen=True)
class Kind:
    #: Empty for the core group.
    group: str
    kind: str
    plural: str
    #: The preferred one first.
    versions: tuple[str, ...]
    namespaced: bool
    #: Raises InputError with `field: message`. The registry adds the file and the object.
    convert: Converter
    #: Makes the rows of an object that `convert` refused. Without it, the refusal stands.
    salvage: Salvager | None = None
    #: The decoder that `convert` starts with, for a kind that is numerous. Its type is a kind of `Object`.
    decoder: msgspec.json.Decoder[Any] | None = None
    #: The dotted path of its switch for suspending, if it has one.
    suspend: str = ""

    @cached_property
    def name(self) -> str:
        return qualified(self.group, self.kind)
