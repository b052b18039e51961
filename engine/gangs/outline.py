"""A gang without its names, pods and counts: all that decides which nodes and flavors it may use."""

from typing import NamedTuple

from ..model.rows import Locality, Selector, Shape, Slice
from .flavors import Wants
from .tags import Tagging


class PartSpec(NamedTuple):
    """A part without its pods and counts."""

    parent: int
    locality: Locality | None
    #: For a leaf with pods to place: their shape and tags, other limits on nodes, and their place in the `wants`.
    shape: Shape | None = None
    tagging: Tagging | None = None
    choices: tuple[tuple[Selector, ...], ...] = ()
    wants: int = -1
    slices: tuple[Slice, ...] = ()
    slice_tree: str = "topology"
    balanced: bool = False


class Outline(NamedTuple):
    specs: tuple[PartSpec, ...]
    wants: tuple[Wants, ...]
    checks_passed: bool
    #: It has lost members and names no level, so that replacements should stay near the rest.
    stay_close: bool
