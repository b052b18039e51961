"""Kueue's topology spreading, which keeps the replicas of a workload from crowding into one domain."""

from typing import Literal

import msgspec

from ...engine.errors import InputError
from ...engine.model.quantity import millis
from ...engine.model.rows import Spreading
from ..kubernetes.metadata import Fields
from ..kubernetes.selectors import Expression, LabelSelector, label_selector
from ..mark_values import Marks, decoded
from .marks import GROUP

SPREADING = f"{GROUP}/podset-topology-spreading"
_MOST_RULES = 2


class _Rule(Fields, forbid_unknown_fields=True):
    topology_key: str
    max_share_allowing_placement: str | float
    enforcement_mode: Literal["Required", "Preferred"] = "Required"


class _Spec(Fields, forbid_unknown_fields=True):
    rules: tuple[_Rule, ...]
    workload_label_selectors: tuple[Expression, ...] = ()


_DECODER = msgspec.json.Decoder(_Spec)


def spreading(annotations: Marks) -> tuple[Spreading, ...]:
    """The rules of a pod template. Without a selector, they count the gangs that one workload makes."""
    if (spec := decoded(annotations, SPREADING, _DECODER)) is None:
        return ()
    levels = {each.topology_key for each in spec.rules} - {""}
    if not 1 <= len(levels) == len(spec.rules) <= _MOST_RULES:
        raise InputError(f"{SPREADING}: needs 1 to {_MOST_RULES} rules, each with a topologyKey of its own")
    selector = label_selector(LabelSelector(match_expressions=spec.workload_label_selectors), SPREADING)
    return tuple(
        Spreading(each.topology_key, _thousandths(each), each.enforcement_mode == "Required", selector)
        for each in spec.rules
    )


def _thousandths(rule: _Rule) -> int:
    text = str(rule.max_share_allowing_placement)
    try:
        share = millis(text.removesuffix("%")) // (100 if text.endswith("%") else 1)
    except InputError:
        share = 0
    if not 0 < share < 1000:
        raise InputError(f"{SPREADING}: maxShareAllowingPlacement: {text!r:.40} is not between 0 and 1")
    return share
